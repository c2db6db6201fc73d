"""`verify`: checks a dataset's files against its manifest, and its episodes against the simulator."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError
from ...datagen.core.progress import Progress
from ...datasets.metadata import checks
from ...datasets.metadata import manifest as manifests
from ...datasets.metadata.manifest import Shard
from ...datasets.reading import reader
from ...datasets.storage import tfds_metadata, upgrade
from ...datasets.storage.shard_file import ShardFile
from ...datasets.storage.store import TFDS_FILES, Store
from .episode_replayer import EpisodeReplayer


@dataclasses.dataclass(frozen=True)
class VerificationReport:
    episodes: int
    replayed: int
    notes: Sequence[str]  # What could not be checked.


def verify(
    store: Store, replay: int | None, background_dir: str | None = None, policy_locations: Sequence[str] = ()
) -> VerificationReport:
    """Checks every file and episode, replays some, and returns the counts with notes on what was not checked.

    Args:
        replay: how many episodes to replay, spread evenly over the dataset; None for all.
        background_dir: the backgrounds that the dataset was made with, if not the built-in ones.
        policy_locations: checkpoints that made the dataset, whose actions are then sampled again and compared.

    Raises:
        DataError: at the first mismatch, naming its shard, episode and step.
    """
    manifest = store.manifest
    reader.require_finished(store)
    notes = [*_check_files(store), *upgrade.notes(store)]
    total = sum(shard.episodes for shard in manifest.shards)
    count = total if replay is None else min(replay, total)
    if count and (manifest.env is None or manifest.command == 'import'):
        notes.append('Nothing was replayed: the episodes were imported, so no seed stands for them.')
        count = 0
    chosen = set(np.linspace(0, total - 1, count).round().astype(int).tolist())

    with contextlib.ExitStack() as stack:
        progress = stack.enter_context(Progress(total, 'episodes', f'verifying {manifest.name}'))
        replayers = {}
        if count:
            for split in filter(manifest.split, manifests.SPLITS):
                replayer = EpisodeReplayer(manifest, split, background_dir, policy_locations)
                replayers[split] = stack.enter_context(contextlib.closing(replayer))
                notes += [note for note in replayer.notes if note not in notes]
        for position, (shard, episode) in enumerate(_checked_episodes(store)):
            if position in chosen:
                replayer = replayers[shard.split]
                fault = replayer.first_difference(episode, shard.machine)
                _refuse(store, shard, episode, fault, replayer.mismatch)
            progress.update_to(position + 1)
    return VerificationReport(total, len(chosen), notes + _rounding_notes(list(replayers.values())))


def _rounding_notes(replayers: Sequence[EpisodeReplayer]) -> list[str]:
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
    sizes, copies = store.folder.sizes(), dataclasses.replace(store, copies=True)
    for each in (store, copies):
        for shard in each.listed:
            ShardFile(each, shard).check_size(sizes)
    for shard in copies.listed:
        ShardFile(copies, shard).check()
    packaged = copies if copies.listed else store
    if packaged.format != 'tfrecord':
        return []
    if not all(name in sizes for name in TFDS_FILES):
        return ["TFDS's metadata is missing; `pixelroll package` writes it."]
    if not tfds_metadata.agrees(packaged):
        raise DataError(f"TFDS's metadata in {store.path} contradicts the manifest; `pixelroll package` rewrites it.")
    return []


def _checked_episodes(store: Store) -> Iterator[tuple[Shard, Episode]]:
    manifest = store.manifest
    plan = manifest.plan or (manifest.origin.plan if manifest.origin else None)
    for _, shards in itertools.groupby(manifest.shards, key=lambda shard: shard.split):
        previous = -1
        for shard in shards:
            file, steps = ShardFile(store, shard), 0
            shard_target = plan.shard_target(*shard.shard_id) if plan else None
            for position, episode in enumerate(file):
                fault = checks.first_problem(episode, manifest)
                if shard_target:
                    late = 'it comes after the shard was full' if shard_target.met(position, steps) else None
                    fault = (
                        checks.plan_mismatch(episode, shard.split, shard_target.first_id + position, manifest)
                        or late
                        or fault
                    )
                if episode.metadata['episode_id'] <= previous:
                    fault = fault or f'its id does not follow {previous}'
                _refuse(store, shard, episode, fault)
                previous, steps = episode.metadata['episode_id'], steps + len(episode)
                yield shard, episode
            if steps != shard.steps:
                raise file.damaged(f'has {steps} steps where the manifest says {shard.steps}')


def _refuse(store: Store, shard: Shard, episode: Episode, fault: str | None, excuse: str | None = None) -> None:
    if fault:
        where = store.folder.where(store.name(shard.shard_id))
        command = store.manifest.command
        remedy = 'Restore it.' if command == 'train' else f'Move that shard away and run the same `{command}` command.'
        raise DataError(f'{where}, episode {episode.metadata["episode_id"]}, {fault}. {excuse or remedy}')
