"""`verify`: checks a dataset's files against its manifest, and its episodes against the simulator."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence

import numpy as np

from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, require
from ...datagen.core.progress import Progress
from ...datagen.envs.stored import unnamed_code
from ...datasets.metadata import checks
from ...datasets.metadata import manifest as manifests
from ...datasets.metadata.manifest import Manifest, Shard
from ...datasets.reading import reader
from ...datasets.storage import tfds_metadata, upgrade
from ...datasets.storage.shard_file import ShardFile
from ...datasets.storage.store import TFDS_FILES, Store
from ...policies.inference import loading
from ..runtime.execution import Execution
from ..runtime.job import Report
from .episode_replayer import EpisodeReplayer, ReplayInputs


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


def verify(
    store: Store,
    replay: int | None,
    background_dir: str | None = None,
    policies: Sequence[loading.PolicyLike] = (),
    env_name: str | None = None,
    distractor: str | None = None,
) -> VerificationReport:
    """Checks every file and episode, replays some, and returns the counts with notes on what was not checked.

    Args:
        store: the finished dataset.
        replay: how many episodes to replay, spread evenly over the dataset; None for all.
        background_dir: the backgrounds that the dataset was made with, if not the built-in ones.
        policies: policies that made the dataset, whose actions are then sampled again and compared.
        env_name: the dataset's environment. One from outside the package is replayed only if it is named here.
        distractor: the dataset's distractor. A user's own is rendered again only if it is named here.

    Raises:
        DataError: at the first mismatch, naming its shard, episode and step.
    """
    manifest = store.manifest
    reader.require_finished(store)
    if distractor is not None:
        stored = manifest.env.distractor if manifest.env else 'none'
        require(distractor == stored, f'{manifest.name} was made with `distractor={stored!r}`, not {distractor!r}.')
    # A function or an object is resolved here, so that the worker gets a faithful copy or the caller a clear error.
    sources = [each if isinstance(each, str | os.PathLike) else loading.resolve(each) for each in policies]
    inputs = ReplayInputs(background_dir, sources, env_name, distractor)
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

    with contextlib.ExitStack() as stack:
        replayers = {}
        if count:
            for split in filter(manifest.split, manifests.SPLITS):
                replayer = EpisodeReplayer(manifest, split, inputs)
                replayers[split] = stack.enter_context(contextlib.closing(replayer))
                notes += [note for note in replayer.notes if note not in notes]
        for position, (shard, episode) in enumerate(_checked_episodes(store)):
            if position in chosen:
                replayer = replayers[shard.split]
                if difference := replayer.first_difference(episode, shard.machine):
                    raise _bad_episode(store, shard, episode, difference, replayer.mismatch)
            report(position + 1)
    if other_starts := sum(replayer.other_starts for replayer in replayers.values()):
        assert manifest.env
        notes.append(
            f'{other_starts:,} of the replayed episodes start where {manifest.env.task.key} would not, because they '
            "were relabelled from another task. Their transitions are valid, but their returns are not this task's."
        )
    return VerificationReport(total, len(chosen), notes + _rounding_notes(list(replayers.values())))


def _replay_obstacle(manifest: Manifest, inputs: ReplayInputs) -> str | None:
    """Returns why none of the dataset's episodes can be replayed, or None if they can."""
    if manifest.env is None or manifest.command in ('import', 'write'):
        return 'the episodes were imported or written from Python, so no seed reproduces them'
    missing = unnamed_code(manifest.env, inputs.env_name, inputs.distractor)
    if 'env_name' in missing:
        arguments = ' and '.join(f'`{name}={getattr(manifest.env, name)!r}`' for name in missing)
        return f'the environment is code from outside pixelroll. If you trust it, pass {arguments}'
    return None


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


def _checked_episodes(store: Store) -> Iterator[tuple[Shard, Episode]]:
    """Yields every episode with its shard, after checking its values, its id and its agreement with the plan."""
    manifest = store.manifest
    plan = manifest.plan or (manifest.origin.plan if manifest.origin else None)
    for _, shards in itertools.groupby(manifest.shards, key=lambda shard: shard.split):
        previous_id = -1
        for shard in shards:
            file = ShardFile(store, shard)
            target = plan.shard_target(*shard.shard_id) if plan else None
            steps = 0
            for position, episode in enumerate(file):
                problem = None
                if target:
                    problem = checks.plan_mismatch(episode, shard.split, target.first_id + position, manifest)
                    if not problem and target.met(position, steps):
                        problem = 'it comes after the shard was full'
                problem = problem or checks.first_problem(episode, manifest)
                if not problem and episode.metadata['episode_id'] <= previous_id:
                    problem = f'its id does not follow {previous_id}'
                if problem:
                    raise _bad_episode(store, shard, episode, problem)
                previous_id = episode.metadata['episode_id']
                steps += len(episode)
                yield shard, episode
            if steps != shard.steps:
                raise file.damaged(f'has {steps} steps where the manifest says {shard.steps}')


def _bad_episode(store: Store, shard: Shard, episode: Episode, problem: str, cause: str | None = None) -> DataError:
    """Returns the error for a wrong episode. It ends with the likely `cause` if there is one, or else with a remedy."""
    where = store.folder.where(store.name(shard.shard_id))
    remedy = f'Move that shard away and {store.repair_advice()}.'
    return DataError(f'{where}, episode {episode.metadata["episode_id"]}, {problem}. {cause or remedy}')
