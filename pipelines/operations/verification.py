"""`verify`: checks a dataset's files against its manifest, and its episodes against the simulator."""

import collections
import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...datagen.core import distraction
from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, require
from ...datagen.core.progress import Progress
from ...datagen.envs.stored import unnamed_code
from ...datasets.metadata import checks
from ...datasets.metadata.manifest import Manifest, Shard
from ...datasets.metadata.source import Source
from ...datasets.reading import reader
from ...datasets.storage import index_file, tfds_metadata, upgrade
from ...datasets.storage.shard_file import ShardFile
from ...datasets.storage.store import TFDS_FILES, Store
from ...policies.inference import loading
from ..runtime.execution import Execution
from ..runtime.job import Report
from .episode_replayer import EpisodeReplayer, ReplayInputs

_NO_SEEDS = 'were imported or written from Python, so no seed reproduces them'


@dataclasses.dataclass(frozen=True)
class VerificationReport:
    """What `verify` checked in a dataset in which it found nothing wrong.

    Attributes:
        episodes: how many episodes were read and checked.
        replayed: how many of those were also replayed in the simulator.
        notes: what could not be checked, and why.
    """

    episodes: int
    replayed: int
    notes: Sequence[str]


class _Checked(NamedTuple):
    """An episode whose values are sound. `episode` has the id that it has in its source, and `stored_id` its own."""

    shard: Shard
    stored_id: int
    source: Source
    episode: Episode


def verify(
    store: Store,
    replay: int | None,
    background_dir: str | None = None,
    policies: Sequence[loading.PolicyLike] = (),
    env_name: str | None = None,
    distractor: str | None = None,
    test_distractor: str | None = None,
) -> VerificationReport:
    """Checks every file and episode, replays some, and returns the counts with notes on what was not checked.

    Args:
        store: the finished dataset.
        replay: how many episodes to replay, spread evenly over the dataset; None for all.
        background_dir: the backgrounds that the dataset was made with, if not the built-in ones.
        policies: policies that made the dataset, whose actions are then sampled again and compared.
        env_name: the dataset's environment. One from outside the package is replayed only if it is named here.
        distractor: the dataset's distractor. A user's own is rendered again only if it is named here.
        test_distractor: the test split's distractor, likewise.

    Raises:
        DataError: at the first mismatch, naming its shard, episode and step.
    """
    manifest = store.manifest
    reader.require_finished(store)
    for option, split, given in (('distractor', 'train', distractor), ('test_distractor', 'test', test_distractor)):
        if given is not None:
            stored = manifest.env.for_split(split).distractor if manifest.env else 'none'
            same = distraction.parse(given, option).name == stored
            require(same, f'{manifest.name} was made with `{option}={stored!r}`, not {given!r}.')
    # A function or an object is resolved here, so that the worker gets a faithful copy or the caller a clear error.
    sources = [each if isinstance(each, str | os.PathLike) else loading.resolve(each) for each in policies]
    inputs = ReplayInputs(background_dir, sources, env_name, distractor, test_distractor)
    total = sum(shard.episodes for shard in manifest.shards)
    with Progress(total, 'episodes', f'verifying {manifest.name}') as progress, Execution() as execution:
        return execution.call(lambda report: _verify(store, replay, inputs, report), progress.update_to)


def _verify(store: Store, replay: int | None, inputs: ReplayInputs, report: Report) -> VerificationReport:
    manifest = store.manifest
    notes = [*_check_files(store), *upgrade.notes(store)]
    total = sum(shard.episodes for shard in manifest.shards)
    count = total if replay is None else min(replay, total)
    if count and (obstacle := _replay_obstacle(manifest, inputs)):
        notes.append(f'Nothing was replayed: {obstacle}.')
        count = 0
    chosen = set(np.linspace(0, total - 1, count).round().astype(int).tolist())

    replayers = []
    replayed: dict[str, int] = collections.Counter()  # By the source's name.
    runs = itertools.groupby(enumerate(_checked_episodes(store)), lambda each: (each[1].shard.split, each[1].source))
    for (split, source), run in runs:
        with contextlib.ExitStack() as stack:  # One simulator is open at a time, however many sources there are.
            replayer = None
            for position, checked in run:
                if position in chosen and source.replayable:
                    if replayer is None:
                        replayer = EpisodeReplayer(manifest, source, split, inputs)
                        replayers.append(stack.enter_context(contextlib.closing(replayer)))
                    if difference := replayer.first_difference(checked.episode, checked.shard.machine):
                        raise _bad_episode(store, checked.shard, checked.stored_id, difference, replayer.mismatch)
                    replayed[source.name] += 1
                report(position + 1)
    notes += index_file.verify(store)  # After the episodes, so that a damaged shard is not blamed on the index.
    notes += dict.fromkeys(note for replayer in replayers for note in replayer.notes)
    if count:
        notes += _unreplayed_notes([source for source in manifest.sources if source.name not in replayed])
    if other_starts := sum(replayer.other_starts for replayer in replayers):
        assert manifest.env
        notes.append(
            f'{other_starts:,} of the replayed episodes start where {manifest.env.task.key} would not, because they '
            "were relabelled from another task. Their transitions are valid, but their returns are not this task's."
        )
    return VerificationReport(total, sum(replayed.values()), notes + _rounding_notes(replayers))


def _replay_obstacle(manifest: Manifest, inputs: ReplayInputs) -> str | None:
    """Returns why none of the dataset's episodes can be replayed, or None if they can."""
    if manifest.env is None or not any(source.replayable for source in manifest.sources):
        return f'the episodes {_NO_SEEDS}'
    if not manifest.env.task.reproducible:
        return 'its environment gives different episodes for the same seed and actions, so it cannot be rebuilt'
    missing = unnamed_code(manifest.env, inputs.env_name, inputs.distractor)
    if 'env_name' in missing:
        arguments = ' and '.join(f'`{name}={getattr(manifest.env, name)!r}`' for name in missing)
        return f'the environment is code from outside pixelroll. If you trust it, pass {arguments}'
    return None


def _unreplayed_notes(sources: Sequence[Source]) -> list[str]:
    """Returns notes on those sources of a merge of which no episode was replayed."""
    notes = []
    if names := ', '.join(source.name for source in sources if not source.replayable):
        notes.append(f'The episodes from {names} were not replayed: they {_NO_SEEDS}.')
    if names := ', '.join(source.name for source in sources if source.replayable):
        notes.append(f'No episode from {names} was among those replayed; raise `replay` to include some.')
    return notes


def _rounding_notes(replayers: Sequence[EpisodeReplayer]) -> list[str]:
    """Returns notes on the values that agreed only within rounding, and on the steps that rounding left unchecked."""
    notes = []
    if any(replayer.rounded for replayer in replayers):
        notes.append(
            'Some values differ in their last bits, within the tolerance, as they do on another CPU type or with '
            'other libraries.'
        )
    if undecided := sum(len(replayer.undecided) for replayer in replayers):
        notes.append(
            f'The states and rewards of {undecided:,} steps were not checked: within one action, a difference in the '
            'last bit grows too large. To check them, verify on a machine like the one that generated the episodes.'
        )
    return notes


def _check_files(store: Store) -> list[str]:
    """Checks the shards' sizes, any TFRecord copies, and TFDS's metadata. Returns notes for the report."""
    sizes = store.folder.sizes()
    copies = dataclasses.replace(store, copies=True)
    for each in (store, copies):
        for shard in each.listed:
            ShardFile(each, shard).check_size(sizes)
    for shard in copies.listed:
        ShardFile(copies, shard).check()
    packaged = copies if copies.listed else store
    if not packaged.shard_format.tfds_readable:
        return []
    if not all(name in sizes for name in TFDS_FILES):
        return ["TFDS's metadata is missing; `pixelroll package` writes it."]
    if not tfds_metadata.agrees(packaged):
        raise DataError(f"TFDS's metadata in {store.path} contradicts the manifest; `pixelroll package` rewrites it.")
    return []


def _checked_episodes(store: Store) -> Iterator[_Checked]:
    """Yields every episode, after checking its values, its id and its agreement with the plan that collected it."""
    manifest = store.manifest
    # The shards of a merge hold chosen episodes, and so follow no source's plan.
    shard_plan = None if manifest.is_merged else manifest.sources[0].plan
    for split, shards in itertools.groupby(manifest.shards, key=lambda shard: shard.split):
        previous_id = -1
        seen: set[tuple[str, int]] = set()  # In a merge, each episode's source and its id there.
        for shard in shards:
            file = ShardFile(store, shard)
            target = shard_plan.shard_target(*shard.shard_id) if shard_plan else None
            steps = 0
            for position, stored in enumerate(file):
                stored_id = stored.metadata['episode_id']
                source, source_id = manifest.source_of(stored.metadata)
                episode = dataclasses.replace(stored, metadata={**stored.metadata, 'episode_id': source_id})
                problem = None
                if source.plan and manifest.env:
                    planned_id = target.first_id + position if target else source_id
                    problem = checks.plan_mismatch(episode, split, planned_id, source.plan, manifest.env)
                if not problem and target and target.met(position, steps):
                    problem = 'it comes after the shard was full'
                problem = problem or checks.first_problem(episode, manifest)
                if not problem and stored_id <= previous_id:
                    problem = f'its id does not follow {previous_id}'
                if not problem and (source.name, source_id) in seen:
                    problem = f'it is a second copy of episode {source_id} of {source.name}'
                if problem:
                    raise _bad_episode(store, shard, stored_id, problem)
                if manifest.is_merged:
                    seen.add((source.name, source_id))
                previous_id = stored_id
                steps += len(episode)
                yield _Checked(shard, stored_id, source, episode)
            if steps != shard.steps:
                raise file.damaged(f'has {steps} steps where the manifest says {shard.steps}')


def _bad_episode(store: Store, shard: Shard, episode_id: int, problem: str, cause: str | None = None) -> DataError:
    """Returns the error for a wrong episode. It ends with the likely `cause` if there is one, or else with a remedy."""
    where = store.folder.where(store.name(shard.shard_id))
    remedy = f'Move that shard away and {store.repair_advice()}.'
    return DataError(f'{where}, episode {episode_id}, {problem}. {cause or remedy}')
