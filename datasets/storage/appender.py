"""Writes a dataset whose size is not planned, shard by shard as episodes arrive, from a single process."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

from ...datagen.core.episode import Episode
from ..metadata.manifest import Manifest, Shard
from . import lifecycle
from . import store as stores
from .folder import Folder
from .store import Store

SHARD_STEPS = 5000  # A shard should end once it has this many steps, unless the user chose its size.
SHARD_BYTES = 2**28  # A shard should end once its episodes have this many bytes, before compression.


class Appender:
    """Appends shards to a dataset, at a cost for each that does not depend on how many there are.

    Making one rewinds the dataset to `shards`, removes any later shards, and marks the dataset unfinished. Each new
    shard is recorded by its completion marker, and `finish` lists them all in the manifest.

    Attributes:
        num_episodes: the episodes in all of the dataset's shards so far.
    """

    def __init__(self, folder: Folder, manifest: Manifest, shards: Sequence[Shard] = ()) -> None:
        stores.erase_markers(folder)
        self._store = lifecycle.revise(Store(folder, manifest), shards=tuple(shards), complete=False)
        kept = {self._store.name(shard.shard_id) for shard in shards}
        folder.remove([name for name in stores.shard_names(folder) if name not in kept])
        self._shards = list(shards)
        self._shards_in_split = collections.Counter(shard.split for shard in shards)
        self.num_episodes = sum(shard.episodes for shard in shards)

    @property
    def shards(self) -> tuple[Shard, ...]:
        """The manifest entries of the shards so far."""
        return tuple(self._shards)

    def append(self, episodes: Iterable[Episode], split: str = 'train') -> None:
        """Writes the episodes as one shard. All of the training split must be appended before the test split."""
        shard = self._store.write_shard((split, self._shards_in_split[split]), episodes)
        self._shards.append(shard)
        self._shards_in_split[split] += 1
        self.num_episodes += shard.episodes

    def finish(self, **changes: Any) -> Store:
        """Completes the dataset and returns its store. `changes` replace fields of the manifest."""
        complete = lifecycle.revise(self._store.refreshed(), shards=self.shards, complete=True, **changes)
        self._store, _ = lifecycle.finish(complete)
        return self._store
