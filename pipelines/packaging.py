"""`package`: makes a finished dataset loadable by TFDS."""

import dataclasses
from collections.abc import Callable, Iterator

from ..datagen.episode import Episode
from ..datagen.errors import DataError
from ..datasets import lifecycle, reader
from ..datasets.plan import Place
from ..datasets.shard_file import ShardFile
from ..datasets.store import Store
from .execution import Execution
from .generation import check_record_size
from .shard_work import write_missing
from .worker import Report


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
    episodes = {shard.place: shard.episodes for shard in store.listed}
    return write_missing(dataclasses.replace(store, copies=True), _CopyJob(store), episodes, 'episodes', execution)[0]


@dataclasses.dataclass(frozen=True)
class _CopyJob:
    source: Store

    def describe(self, item: Place) -> str:
        return self.source.name(item)

    def open(self) -> Callable[[Place, Report], None]:
        target = dataclasses.replace(self.source, copies=True)
        shards = {shard.place: shard for shard in self.source.listed}

        def episodes(place: Place, report: Report) -> Iterator[Episode]:
            for count, episode in enumerate(ShardFile(self.source, shards[place]), 1):
                yield episode
                report(count)

        def copy(place: Place, report: Report) -> None:
            if not target.has_finished(place):
                target.write_shard(place, episodes(place, report), original=shards[place])

        return copy
