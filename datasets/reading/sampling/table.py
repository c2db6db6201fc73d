"""Reads any rows of any episodes of a dataset, from memory where a column is cached and otherwise from shards."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...metadata.schema import rows
from ..shard_reader import ShardReader
from ..split_reader import SplitReader
from .cache import ColumnCache


class Table:
    """Random access to a dataset's rows. Episodes are addressed by their position here, from 0, and not by their id.

    It holds no open file, so threads and processes can share it.

    Args:
        split: the shards.
        positions: [E], each episode's position in the split, in ascending order.

    Attributes:
        lengths: [E], each episode's steps.
        ids: [E], each episode's `episode_id`.
        terminated: [E], whether the episode terminated, as against being truncated.
        final_valid: [E], whether its final observation is real.
        caching: whether a read stores its episodes' rows in the columns that `reserve` chose. It starts false.
    """

    def __init__(self, split: SplitReader, positions: np.ndarray) -> None:
        self.schema = split.schema
        self._shards = split.shards
        self._locations = split.locate(positions)
        self._summary = split.summary.pick(positions)
        self._caches: dict[str, ColumnCache] = {}
        self.lengths = self._summary.lengths
        self.ids = self._summary.metadata['episode_id']
        self.terminated = self._summary.terminated
        self.final_valid = self._summary.metadata['final_observation_valid']
        self.caching = False

    def metadata(self, episode: int) -> dict[str, Any]:
        """Returns an episode's metadata."""
        return self._summary.episode_metadata(episode, self.schema)

    def reserve(self, names: Sequence[str], memory: int) -> None:
        """Chooses to cache as many of the named columns as fit in `memory` bytes, smallest first. It reads nothing."""
        columns = self.schema.columns
        for name in sorted(names, key=lambda name: columns[name].row_bytes):
            starts = np.concatenate([[0], np.cumsum(self.lengths + rows(name, 0))])
            memory -= int(starts[-1]) * columns[name].row_bytes
            if memory < 0:
                return
            self._caches[name] = ColumnCache(columns[name], starts)

    def is_reserved(self, name: str) -> bool:
        """Returns whether `reserve` chose to cache this column."""
        return name in self._caches

    def column(self, name: str, episode: int) -> np.ndarray:
        """Returns all of one episode's rows of a column."""
        if name in self._caches and self._caches[name].stored[episode]:
            return self._caches[name].rows(episode)
        return self.gather(np.array([episode]), {name: np.arange(rows(name, self.lengths[episode]))[None]})[name][0]

    def gather(self, episodes: np.ndarray, wanted: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Returns, for each wanted column, the [B, K, ...] rows asked for.

        Args:
            episodes: [B] episodes, which may repeat.
            wanted: for each column's name, [B, K] row numbers within those episodes.
        """
        found = {}
        on_disk = {}
        for name, picked in wanted.items():
            if self._is_cached(name, episodes):
                found[name] = self._caches[name].pick(episodes, picked)
            else:
                column = self.schema.columns[name]
                found[name] = np.empty((*picked.shape, *column.shape), column.dtype)
                on_disk[name] = picked
        if on_disk:
            self.read_into(found, episodes, on_disk)
        return found

    def read_into(self, out: Mapping[str, np.ndarray], episodes: np.ndarray, wanted: Mapping[str, np.ndarray]) -> None:
        """Reads what `gather` would return from the shards, into the [B, K, ...] arrays of `out`."""
        on_disk = {name: picked.tolist() for name, picked in wanted.items()}
        for shard, samples in self._by_shard(episodes):
            with shard.opened() as (file, index):
                for (sample, position), (name, picked) in itertools.product(samples, on_disk.items()):
                    index.read(file, name, position, picked[sample], out[name][sample])

    def _is_cached(self, name: str, episodes: np.ndarray) -> bool:
        """Returns whether a column's cache has all these episodes. While `caching`, it stores any that it lacks."""
        cache = self._caches.get(name)
        if cache is None:
            return False
        lacking = episodes[~cache.stored[episodes]]
        if not (self.caching and len(lacking)):
            return not len(lacking)
        lacking = np.unique(lacking)
        for shard, samples in self._by_shard(lacking):
            with shard.opened() as (file, index):
                for sample, position in samples:
                    if not cache.stored[lacking[sample]]:  # Another thread may have stored it meanwhile.
                        out = cache.rows(lacking[sample])
                        index.read(file, name, position, range(len(out)), out)
            cache.stored[lacking[[sample for sample, _ in samples]]] = True
        return True

    def _by_shard(self, episodes: np.ndarray) -> Iterator[tuple[ShardReader, list[tuple[int, int]]]]:
        """Groups [B] episodes by shard, so that each shard is opened once.

        Yields:
            A shard, and for each of its episodes the index into `episodes` and the position in the shard.
        """
        shards, positions = self._locations[episodes].T.tolist()
        for shard, samples in itertools.groupby(np.argsort(episodes).tolist(), shards.__getitem__):
            yield self._shards[shard], [(sample, positions[sample]) for sample in samples]
