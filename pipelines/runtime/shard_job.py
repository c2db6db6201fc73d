"""Writes a dataset's shards on the workers. `generate`, `rerender` and `package` differ only in their episodes."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, PixelrollError, require
from ...datagen.core.progress import Progress
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.plan import ShardId
from ...datasets.storage import lifecycle
from ...datasets.storage import store as stores
from ...datasets.storage.output import Output
from ...datasets.storage.store import Store
from .execution import Execution
from .job import Report

_logger = logging.getLogger(__name__)

ShardEpisodes = Callable[[ShardId], Iterable[Episode]]  # Returns the episodes of one shard, in order.


class EpisodeSource(Protocol):
    """Where a dataset's episodes come from. It is pickled to each worker, so it holds paths and settings only."""

    def open(self, manifest: Manifest) -> tuple[Manifest, ShardEpisodes]:
        """Loads what it needs to make the episodes of the dataset that `manifest` describes, once in each worker.

        Returns:
            The manifest as this worker would write it, from the files and libraries that it has; and the function
            that gives each shard's episodes. A worker whose manifest differs writes nothing.
        """
        ...


@dataclasses.dataclass(frozen=True)
class ShardJob:
    """The job that writes shards. Each item is a shard id.

    Attributes:
        store: the dataset to write to.
        source: gives each shard's episodes.
    """

    store: Store
    source: EpisodeSource

    @property
    def unit(self) -> str:
        """What progress is counted in: 'episodes', or 'steps' when a dataset's size is planned in steps."""
        plan = self.store.manifest.plan
        return plan.unit if plan and not self.store.copies else 'episodes'

    def describe(self, item: ShardId) -> str:
        """Returns the shard's file name."""
        return self.store.name(item)

    def open(self) -> Callable[[ShardId, Report], None]:
        """Checks that this worker has the planned inputs, and returns the function that writes one shard."""
        store = self.store
        if stores.read_manifest(store.folder) is None:
            raise PixelrollError(f'A worker cannot see {store.path}; give a `save_dir` that all share, or a URL.')
        found, episodes_of = self.source.open(store.manifest)
        changes = store.manifest.changes(found)
        require(not changes, f'A worker found other inputs than were planned ({changes}); give all the same ones.')
        originals = {shard.shard_id: shard for shard in store.manifest.shards} if store.copies else {}

        def write(shard_id: ShardId, report: Report) -> None:
            if not store.has_finished(shard_id):  # Dask repeats finished elements, and two runs may share a worker id.
                store.write_shard(shard_id, self._reporting(episodes_of(shard_id), report), originals.get(shard_id))

        return write

    def _reporting(self, episodes: Iterable[Episode], report: Report) -> Iterator[Episode]:
        by_episode = self.unit == 'episodes'
        done = 0
        for episode in episodes:
            yield episode
            done += 1 if by_episode else len(episode)
            report(done)


def write_dataset(
    output: Output,
    manifest: Manifest,
    source: EpisodeSource,
    sizes: Mapping[ShardId, int],
    execution: Execution,
    notices: Iterable[tuple[int, str]] = (),
) -> tuple[Store, int]:
    """Starts, resumes, extends or replaces the dataset that `manifest` describes, and writes this run's shards.

    Args:
        notices: logging levels and messages, which are logged once the folder has accepted the manifest.

    The other arguments and the result are those of `write_shards`.
    """
    execution.connect()
    store = lifecycle.begin(output.folder(), manifest, output.overwrite)
    for level, message in notices:
        _logger.log(level, '%s', message)
    # The job gets the new manifest, which lists no shards and so stays small as the dataset grows.
    return write_shards(store, ShardJob(Store(store.folder, manifest), source), sizes, execution)


def write_shards(store: Store, job: ShardJob, sizes: Mapping[ShardId, int], execution: Execution) -> tuple[Store, int]:
    """Writes those of this run's shards that are missing or damaged, and finishes the dataset if it then has all.

    Args:
        store: the dataset, with its manifest as stored.
        job: writes one shard.
        sizes: maps each of this run's shards to its size in `job.unit`.
        execution: where the job runs.

    Returns:
        The dataset, and how many shards it still lacks because they belong to other runs.
    """
    lacking = {shard_id: sizes[shard_id] for shard_id in lifecycle.missing(store, list(sizes))}
    total = sum(sizes.values())
    before = total - sum(lacking.values())
    try:
        with Progress(total, job.unit, store.manifest.name, initial=before) as progress:
            execution.run(job, lacking, progress, before, store.claimed)
    except BaseException:
        lifecycle.abandon(store)
        raise
    store, others = lifecycle.finish(store)
    # Look twice: another run may finish the dataset, and remove the completion markers, while they are being read.
    if others and len(store.finished(sizes)) < len(sizes) and len(store.refreshed().finished(sizes)) < len(sizes):
        raise DataError(f'The runner reported success, but shards of {store.path} are missing; run the command again.')
    return store, others
