"""`package`: makes a finished dataset loadable by TFDS, and writes its index."""

import dataclasses

from ...datagen.core.errors import DataError
from ...datasets import formats
from ...datasets.metadata.manifest import Manifest
from ...datasets.reading import reader
from ...datasets.storage import index_file, lifecycle
from ...datasets.storage.shard_file import ShardFile
from ...datasets.storage.store import Store
from ..runtime.execution import Execution
from ..runtime.shard_job import ShardEpisodes, ShardJob, write_shards


def package(store: Store, execution: Execution) -> Store:
    """Makes a finished dataset loadable by TFDS, and returns it.

    TFRecord shards need only TFDS's metadata. Numpy shards are kept, and get TFRecord copies beside them. TFRecord
    shards of an older format version are upgraded in place. A missing, stale or damaged index is written again.

    Raises:
        DataError: the dataset is unfinished or damaged.
    """
    store = lifecycle.finish_replacement(store)
    if store.manifest.complete:
        for shard in store.listed:
            ShardFile(store, shard).check()
    store, lacking = lifecycle.finish(store)
    if lacking:
        raise DataError(f'{reader.unfinished(store)}.')
    if store.shard_format.tfds_readable:
        return store
    if store.manifest.env:
        longest = store.manifest.env.max_steps
        formats.require_fits(formats.TFRECORD, store.manifest.schema, longest, 'read it with datasets.load')
    copies = dataclasses.replace(store, copies=True)
    sizes = {shard.shard_id: shard.episodes for shard in store.listed}
    packaged, _ = write_shards(copies, ShardJob(copies, StoredEpisodes(store)), sizes, execution)
    return packaged


def write_index(store: Store) -> Store:
    """Writes a finished dataset's index if it is missing, stale or damaged, and changes no other file."""
    reader.require_finished(store)
    try:
        index_file.write(store)
    finally:
        store.folder.tidy()
    return store


@dataclasses.dataclass(frozen=True)
class StoredEpisodes:
    """The `EpisodeSource` of `package`: the episodes of a dataset's own shards, unchanged."""

    store: Store

    def open(self, manifest: Manifest) -> tuple[Manifest, ShardEpisodes]:
        """Returns the manifest as it is, since copying depends on no simulator, and the episodes."""
        shards = {shard.shard_id: shard for shard in self.store.listed}
        return manifest, lambda shard_id: ShardFile(self.store, shards[shard_id])
