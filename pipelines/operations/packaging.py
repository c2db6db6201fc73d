"""`package`: makes a finished dataset loadable by TFDS."""

import dataclasses
from collections.abc import Callable, Iterator

from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError
from ...datasets.metadata.plan import ShardId
from ...datasets.reading import reader
from ...datasets.storage import lifecycle
from ...datasets.storage.shard_file import ShardFile
from ...datasets.storage.store import Store
from ..runtime.execution import Execution
from ..runtime.shard_job import write_missing
from ..runtime.worker import Report
from .generation import check_record_size


def package(store: Store, execution: Execution) -> Store:
    """Makes a finished dataset loadable by TFDS, and returns it.

    TFRecord shards need only TFDS's metadata. Numpy shards are kept, and get TFRecord copies beside them. TFRecord
    shards of an older format version are upgraded in place.
    """
    store = lifecycle.finish_replacement(store)
    if store.manifest.complete:
        for shard in store.listed:
            ShardFile(store, shard).check()
    store, lacking = lifecycle.finish(store)
    if lacking:
        raise DataError(f'{reader.unfinished(store)}.')
    if store.format == 'tfrecord':
        return store
    if store.manifest.env:
        check_record_size(store.manifest.schema, store.manifest.env.max_steps, 'read it with datasets.load')
    episodes = {shard.shard_id: shard.episodes for shard in store.listed}
    return write_missing(dataclasses.replace(store, copies=True), _CopyJob(store), episodes, 'episodes', execution)[0]


@dataclasses.dataclass(frozen=True)
class _CopyJob:
    source: Store

    def describe(self, item: ShardId) -> str:
        return self.source.name(item)

    def open(self) -> Callable[[ShardId, Report], None]:
        target = dataclasses.replace(self.source, copies=True)
        shards = {shard.shard_id: shard for shard in self.source.listed}

        def episodes(shard_id: ShardId, report: Report) -> Iterator[Episode]:
            for count, episode in enumerate(ShardFile(self.source, shards[shard_id]), 1):
                yield episode
                report(count)

        def copy(shard_id: ShardId, report: Report) -> None:
            if not target.has_finished(shard_id):
                target.write_shard(shard_id, episodes(shard_id, report), original=shards[shard_id])

        return copy
