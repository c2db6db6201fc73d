"""Writes a dataset that has no plan, from episodes as they come. It has one writer, which remembers its shards."""

import dataclasses
from collections.abc import Iterable, Sequence

from ..datagen.episode import Episode
from . import lifecycle
from . import manifest as manifests
from .folder import Folder
from .manifest import Manifest, Shard
from .store import Store

SHARD_BYTES = 2**28  # Before compression.


class Appender:
    """Making one takes the dataset back to `shards`, and marks it unfinished. What lay beyond them is removed."""

    def __init__(self, folder: Folder, manifest: Manifest, shards: Sequence[Shard] = ()) -> None:
        self._store = lifecycle.revise(Store(folder, manifest), shards=tuple(shards))
        kept = {self._store.name(shard.place) for shard in shards}
        folder.remove([name for name in folder.sizes() if manifests.SHARD_PATTERN.fullmatch(name) and name not in kept])

    @property
    def shards(self) -> tuple[Shard, ...]:
        return self._store.listed

    def append(self, episodes: Iterable[Episode], split: str = 'train') -> None:
        """Writes them as one shard. The training split comes first."""
        store = self._store
        shard = store.write_shard((split, len(store.manifest.split(split))), episodes)
        self._store = store.save(dataclasses.replace(store.manifest, shards=(*self.shards, shard)))
        self._store.remove_receipts()

    def finish(self) -> Store:
        self._store, _ = lifecycle.finish(self._store)
        return self._store
