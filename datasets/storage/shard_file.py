"""Reads one shard, after checking its checksum."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError
from ..formats.protocol import EpisodeIndex
from ..metadata.manifest import Shard
from .checked_file import ChecksumError
from .folder import sha256_of
from .shard_index import ShardIndex
from .store import Store


class ShardFile:
    """One shard of a store, iterable over its episodes.

    The checksum is checked on the first read, and the episodes' offsets are then kept. No file stays open between
    calls. Any read raises DataError if the shard is missing or damaged.
    """

    def __init__(self, store: Store, shard: Shard) -> None:
        self.shard = shard
        self._store = store
        self._name = store.name(shard.shard_id)
        self._index: EpisodeIndex | None = None

    def episode(self, position: int) -> Episode:
        """Returns the episode at `position` in the shard, counted from 0."""
        with self._open() as (file, index):
            return index.episode(file, position)

    def __iter__(self) -> Iterator[Episode]:
        with self._open() as (file, index):
            for position in range(len(index)):
                yield index.episode(file, position)

    def index(self) -> ShardIndex:
        """Reads the whole shard, and returns its section of the dataset's index."""
        with self._open() as (file, _):
            index = ShardIndex.build(file, self._store.shard_format, self._store.manifest.schema)
        if (steps := index.summary.lengths.sum()) != self.shard.steps:
            raise self.damaged(f'has {steps} steps where the manifest says {self.shard.steps}')
        return index

    @contextlib.contextmanager
    def opened(self, scattered: bool = False) -> Iterator[BinaryIO]:
        """Opens the shard's file. A ValueError within the block becomes a DataError that names the shard.

        Args:
            scattered: reads will be small and far apart, so nothing is read ahead.
        """
        try:
            with self._store.folder.open(self._name, scattered) as file:
                try:
                    yield file
                except ChecksumError as error:
                    raise self.damaged('does not match its checksum') from error
                except ValueError as error:
                    raise self.damaged(f'is damaged ({error})') from error
        except FileNotFoundError as error:
            raise self.damaged('is missing') from error

    def check_size(self, sizes: dict[str, int]) -> None:
        """Raises DataError unless `sizes`, a listing of the folder, has this shard at the manifest's size."""
        if self._name not in sizes:
            raise self.damaged('is missing')
        if sizes[self._name] != self.shard.bytes:
            raise self.damaged(f'has {sizes[self._name]} bytes where the manifest says {self.shard.bytes}')

    def check(self) -> None:
        """Raises DataError unless the checksum and the number of episodes are the manifest's."""
        with self._open():
            pass

    def damaged(self, cause: str) -> DataError:
        """Returns an error that names the shard, gives `cause` (such as 'is missing') and says what to do."""
        return DataError(f'{self._store.folder.where(self._name)} {cause}; {self._store.repair_advice()}.')

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[BinaryIO, EpisodeIndex]]:
        with self.opened() as file:
            yield file, self._indexed(file)

    def _indexed(self, file: BinaryIO) -> EpisodeIndex:
        if self._index is None:
            if not self.shard.has_checksum(sha256_of(file)):
                raise self.damaged('does not match its checksum')
            index = self._store.shard_format.index_episodes(file, self._store.manifest.schema)
            if len(index) != self.shard.episodes:
                raise self.damaged(f'has {len(index)} episodes where the manifest says {self.shard.episodes}')
            self._index = index
        return self._index
