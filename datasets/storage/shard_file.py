"""Reads the episodes of one shard, once its checksum has held."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError
from .. import formats
from ..metadata.manifest import Shard
from .folder import sha256_of
from .store import Store


class ShardFile:
    def __init__(self, store: Store, shard: Shard) -> None:
        self.shard = shard
        self._store = store
        self._name = store.name(shard.shard_id)
        self._index: formats.ShardReader | None = None
        self._rows: formats.RowReader | None = None

    def episode(self, position: int) -> Episode:
        with self._open() as (file, index):
            return index.episode(file, position)

    def __iter__(self) -> Iterator[Episode]:
        with self._open() as (file, index):
            for position in range(len(index)):
                yield index.episode(file, position)

    def rows(self) -> formats.RowReader:
        if self._rows is None:
            with self._open() as (file, _):
                rows = formats.index_rows(self._store.format, file, self._store.manifest.schema)
            if rows.lengths.sum() != self.shard.steps:
                raise self.damaged(f'has {rows.lengths.sum()} steps where the manifest says {self.shard.steps}')
            self._rows = rows
        return self._rows

    @contextlib.contextmanager
    def opened(self, scattered: bool = False) -> Iterator[BinaryIO]:
        """A reader's ValueError comes out of the block as a DataError that names the shard."""
        try:
            with self._store.folder.open(self._name, scattered) as file:
                try:
                    yield file
                except ValueError as error:
                    raise self.damaged(f'is damaged ({error})') from error
        except FileNotFoundError as error:
            raise self.damaged('is missing') from error

    def check_size(self, sizes: dict[str, int]) -> None:
        if self._name not in sizes:
            raise self.damaged('is missing')
        if sizes[self._name] != self.shard.bytes:
            raise self.damaged(f'has {sizes[self._name]} bytes where the manifest says {self.shard.bytes}')

    def check(self) -> None:
        """Checks the checksum and the count of episodes."""
        with self._open():
            pass

    def damaged(self, cause: str) -> DataError:
        made_by = self._store.manifest.command
        command = '`package`' if self._store.copies else f'the same `{made_by}` command'
        remedy = f'run {command} again to mend it' if self._store.copies or made_by != 'train' else 'restore it'
        return DataError(f'{self._store.folder.where(self._name)} {cause}; {remedy}.')

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[BinaryIO, formats.ShardReader]]:
        with self.opened() as file:
            yield file, self._indexed(file)

    def _indexed(self, file: BinaryIO) -> formats.ShardReader:
        if self._index is None:
            if not self.shard.has_checksum(sha256_of(file)):
                raise self.damaged('does not match its checksum')
            index = formats.index(self._store.format, file, self._store.manifest.schema)
            if len(index) != self.shard.episodes:
                raise self.damaged(f'has {len(index)} episodes where the manifest says {self.shard.episodes}')
            self._index = index
        return self._index
