"""Finds the episodes of one split among its shards."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ...datagen.core.episode import Episode
from ..metadata.manifest import Shard
from ..storage.index_file import IndexFile
from ..storage.shard_file import ShardFile
from ..storage.shard_index import Summary
from ..storage.store import Store
from .shard_reader import ShardReader


class SplitReader:
    """The shards of one split, which a dataset shares with its selections. Positions count episodes from 0.

    Making one checks the shards' sizes and reads the index's directory.
    """

    def __init__(self, store: Store, shards: Sequence[Shard]) -> None:
        self.schema = store.manifest.schema
        files = [ShardFile(store, shard) for shard in shards]
        sizes = store.folder.sizes()
        for file in files:
            file.check_size(sizes)
        stored = IndexFile(store)
        self.shards = [ShardReader(file, stored) for file in files]
        self._starts = np.cumsum([0, *(shard.episodes for shard in shards)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @functools.cached_property
    def summary(self) -> Summary:
        """The summary of every episode. It reads only those shards that the stored index lacks."""
        return Summary.join([shard.summary() for shard in self.shards], self.schema)

    def locate(self, positions: np.ndarray) -> np.ndarray:
        """Returns [N, 2]: the shard of each of these [N] episodes, and its position in that shard."""
        shards = np.searchsorted(self._starts, positions, side='right') - 1
        return np.stack([shards, positions - self._starts[shards]], 1)

    def episodes(self, positions: np.ndarray, encoded: bool = False) -> Iterator[Episode]:
        """Yields the episodes at these positions. `encoded` is as in `EpisodeIndex.episode`."""
        for shard, locations in itertools.groupby(self.locate(positions), key=lambda location: location[0]):
            yield from self.shards[shard].episodes((int(position) for _, position in locations), encoded)
