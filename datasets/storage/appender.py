"""Writes a dataset that has no plan, from episodes as they come. It has one writer, which remembers its shards."""

import collections
from collections.abc import Iterable, Sequence

from ...datagen.core.episode import Episode
from ..metadata.manifest import Manifest, Shard
from . import lifecycle
from . import store as stores
from .folder import Folder
from .store import Store

SHARD_BYTES = 2**28  # Before compression.


class Appender:
    """Appends shards to a dataset, at a cost for each that does not depend on how many there are.

    Making one takes the dataset back to `shards`, removes any later shards, and marks the dataset unfinished. Each new
    shard is recorded by its receipt, and `finish` lists them all in the manifest.

    Attributes:
        num_episodes: the episodes in all of the dataset's shards so far.
    """

    def __init__(self, folder: Folder, manifest: Manifest, shards: Sequence[Shard] = ()) -> None:
        stores.erase_receipts(folder)
        self._store = lifecycle.revise(Store(folder, manifest), shards=tuple(shards), complete=False)
        kept = {self._store.name(shard.shard_id) for shard in shards}
        folder.remove([name for name in stores.shard_names(folder) if name not in kept])
        self._shards = list(shards)
        self._shards_in_split = collections.Counter(shard.split for shard in shards)
        self.num_episodes = sum(shard.episodes for shard in shards)

    @property
    def shards(self) -> tuple[Shard, ...]:
        return tuple(self._shards)

    def append(self, episodes: Iterable[Episode], split: str = 'train') -> None:
        """Writes the episodes as one shard. The training split comes first."""
        shard = self._store.write_shard((split, self._shards_in_split[split]), episodes)
        self._shards.append(shard)
        self._shards_in_split[split] += 1
        self.num_episodes += shard.episodes

    def finish(self) -> Store:
        """Completes the dataset, and returns it."""
        complete = lifecycle.revise(self._store.refreshed(), shards=self.shards, complete=True)
        self._store, _ = lifecycle.finish(complete)
        return self._store
