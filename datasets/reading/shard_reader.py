"""Reads the parts of a shard that are asked for, and checks only those."""

import contextlib
import typing
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ...datagen.core.episode import Episode
from ..formats.protocol import RowIndex
from ..storage.checked_file import CheckedFile
from ..storage.index_file import IndexFile
from ..storage.shard_file import ShardFile
from ..storage.shard_index import ShardIndex, Summary


class ShardReader:
    """Reads one shard through the dataset's stored index.

    Where that is missing, stale or damaged, the first read checks the whole shard and indexes it in memory. No file
    stays open between calls. A read raises DataError if the bytes that it needs are missing or damaged.
    """

    def __init__(self, file: ShardFile, stored: IndexFile) -> None:
        self.shard = file.shard
        self._file = file
        self._stored = stored
        self._index: ShardIndex | None = None

    def summary(self) -> Summary:
        """Returns the summary of the shard's episodes."""
        return self._stored.summary(self.shard) or self._indexed().summary

    def episodes(self, positions: Iterable[int], encoded: bool = False) -> Iterator[Episode]:
        """Yields the episodes at these positions in the shard. `encoded` is as in `EpisodeIndex.episode`."""
        with self.opened() as (file, rows):
            for position in positions:
                yield rows.episode(file, position, encoded)

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[BinaryIO, RowIndex]]:
        """Opens the shard, and yields the file and the index with which to read its rows."""
        index = self._indexed()
        with self._file.opened(scattered=True) as file:
            yield typing.cast(BinaryIO, CheckedFile(file, index.checksums)), index.rows

    def _indexed(self) -> ShardIndex:
        if self._index is None:
            self._index = self._stored.shard_index(self.shard)
        if self._index is None:
            self._index = self._file.index()
            self._stored.warn_unusable()
        return self._index
