"""Any rows of any episodes of a dataset: from memory where a column fits there, and otherwise from its shards."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...metadata.schema import Schema, rows
from ...storage.shard_file import ShardFile


class Table:
    """Making one checks and indexes every shard. It holds no open file, so threads and processes can share it.

    Args:
        places: [E, 2]: each episode's index into `files`, and its position in that shard.

    Attributes:
        lengths, ids, terminated, final_valid: [E].
    """

    def __init__(self, files: Sequence[ShardFile], places: np.ndarray, schema: Schema) -> None:
        self.schema = schema
        self._files, self._places = files, places
        self._kept: dict[str, np.ndarray] = {}
        self.lengths, self.ids = np.empty((2, len(places)), np.int64)
        self.final_valid = np.empty(len(places), bool)
        for episode, (shard, position) in enumerate(places.tolist()):
            index = files[shard].rows()
            metadata = index.metadata(position)
            self.lengths[episode], self.ids[episode] = index.lengths[position], metadata['episode_id']
            self.final_valid[episode] = metadata['final_observation_valid']
        self._starts = np.cumsum([0, *self.lengths])
        last = {'discount': self.lengths[:, None] - 1}
        self.terminated = self.gather(np.arange(len(places)), last)['discount'][:, 0] == 0

    def metadata(self, episode: int) -> dict[str, Any]:
        shard, position = self._places[episode].tolist()
        return self._files[shard].rows().metadata(position)

    def keep(self, names: Sequence[str], memory: int) -> None:
        """Reads those of the columns that fit in that many bytes, the smallest first."""
        columns, total = self.schema.columns, int(self._starts[-1])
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
        if name in self._kept:
            return self._kept[name][self._span(name, episode)]
        return self.gather(np.array([episode]), {name: np.arange(rows(name, self.lengths[episode]))[None]})[name][0]

    def gather(self, episodes: np.ndarray, wanted: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Takes [B] episodes and, for each column, [B, K] rows within them. Returns [B, K, ...]."""
        found, on_disk = {}, {}
        for name, picked in wanted.items():
            if name in self._kept:
                found[name] = self._kept[name][(self._starts[episodes] + rows(name, 0) * episodes)[:, None] + picked]
            else:
                column = self.schema.columns[name]
                found[name], on_disk[name] = np.empty((*picked.shape, *column.shape), column.dtype), picked.tolist()
        if not on_disk:
            return found
        shards, positions = self._places[episodes].T.tolist()
        for shard, samples in itertools.groupby(np.argsort(episodes).tolist(), shards.__getitem__):
            read = self._files[shard].rows().read
            with self._files[shard].opened(scattered=True) as file:
                for sample, (name, picked) in itertools.product(samples, on_disk.items()):
                    read(file, name, positions[sample], picked[sample], found[name][sample])
        return found

    def _span(self, name: str, episode: int) -> slice:
        start, stop = (self._starts[each] + rows(name, 0) * each for each in (episode, episode + 1))
        return slice(start, stop)
