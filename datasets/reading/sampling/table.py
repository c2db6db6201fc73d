"""Reads any rows of any episodes of a dataset, from memory where a column is cached and otherwise from shards."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...metadata.schema import Schema, rows
from ...storage.shard_file import ShardFile


class Table:
    """Random access to a dataset's rows. Episodes are addressed by their position here, from 0, and not by their id.

    Making a table checks and indexes the shards. It holds no open file, so threads and processes can share it.

    Args:
        files: the shards.
        locations: [E, 2], each episode's index into `files` and its position in that shard.

    Attributes:
        lengths: [E], each episode's steps.
        ids: [E], each episode's `episode_id`.
        terminated: [E], whether the episode terminated, as against being truncated.
        final_valid: [E], whether its final observation is real.
    """

    def __init__(self, files: Sequence[ShardFile], locations: np.ndarray, schema: Schema) -> None:
        self.schema = schema
        self._files = files
        self._locations = locations
        self._kept: dict[str, np.ndarray] = {}
        self.lengths = np.empty(len(locations), np.int64)
        self.ids = np.empty(len(locations), np.int64)
        self.final_valid = np.empty(len(locations), bool)
        for episode, (shard, position) in enumerate(locations.tolist()):
            index = files[shard].rows()
            metadata = index.metadata(position)
            self.lengths[episode] = index.lengths[position]
            self.ids[episode] = metadata['episode_id']
            self.final_valid[episode] = metadata['final_observation_valid']
        self._starts = np.cumsum([0, *self.lengths])
        last = {'discount': self.lengths[:, None] - 1}
        self.terminated = self.gather(np.arange(len(locations)), last)['discount'][:, 0] == 0

    def metadata(self, episode: int) -> dict[str, Any]:
        """Returns an episode's metadata."""
        shard, position = self._locations[episode].tolist()
        return self._files[shard].rows().metadata(position)

    def keep(self, names: Sequence[str], memory: int) -> None:
        """Caches as many of the named columns as fit in `memory` bytes, smallest first."""
        columns = self.schema.columns
        total = int(self._starts[-1])
        for name in sorted(names, key=lambda name: columns[name].row_bytes):
            count = total + rows(name, 0) * len(self.lengths)
            memory -= count * columns[name].row_bytes
            if memory < 0:
                return
            kept = np.empty((count, *columns[name].shape), columns[name].dtype)
            for episode in range(len(self.lengths)):
                kept[self._span(name, episode)] = self.column(name, episode)
            self._kept[name] = kept

    def column(self, name: str, episode: int) -> np.ndarray:
        """Returns all of one episode's rows of a column."""
        if name in self._kept:
            return self._kept[name][self._span(name, episode)]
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
            if name in self._kept:
                first_rows = self._starts[episodes] + rows(name, 0) * episodes
                found[name] = self._kept[name][first_rows[:, None] + picked]
            else:
                column = self.schema.columns[name]
                found[name] = np.empty((*picked.shape, *column.shape), column.dtype)
                on_disk[name] = picked.tolist()
        if not on_disk:
            return found
        shards, positions = self._locations[episodes].T.tolist()
        # Visit the samples in the order of their episodes, so that each shard is opened once.
        for shard, samples in itertools.groupby(np.argsort(episodes).tolist(), shards.__getitem__):
            read = self._files[shard].rows().read
            with self._files[shard].opened(scattered=True) as file:
                for sample, (name, picked) in itertools.product(samples, on_disk.items()):
                    read(file, name, positions[sample], picked[sample], found[name][sample])
        return found

    def _span(self, name: str, episode: int) -> slice:
        """Returns where an episode's rows are in a cached column."""
        start, stop = (self._starts[each] + rows(name, 0) * each for each in (episode, episode + 1))
        return slice(start, stop)
