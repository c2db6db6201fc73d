"""Reads, writes and verifies `index.bin`, with which a reader finds episodes and rows without reading the shards.

The file has one section for each shard, in the manifest's order; then a directory, with each section's key and size
and the summary of every episode; then the directory's size, in eight bytes. The index is derived from the shards
alone, so a reader that cannot use it loses only time.

A worker indexes its shard while the file is still local, and leaves that section beside the completion marker.
Whichever worker finishes the dataset joins the sections.
"""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from ...datagen.core.errors import DataError, PixelrollError
from ..metadata.manifest import Shard
from . import packed_arrays, shard_index
from .folder import WORK, Folder
from .shard_file import ShardFile
from .shard_index import ShardIndex, Summary
from .store import INDEX, SECTION_SUFFIX, Store

_TRAILER_BYTES = 8
_WRITE_IT = 'run `package` with `index_only=True`'
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Entry:
    """Where one shard's section is in the file, and where its episodes are in the directory's summary."""

    offset: int
    size: int
    episodes: slice


class IndexFile:
    """A dataset's stored index. Making one reads the directory, and a shard's section is read when it is asked for.

    A missing index is no error, and neither is a stale or damaged one: the methods return None for a shard that it
    cannot vouch for. It holds no open file.

    Attributes:
        exists: whether the folder has an index, usable or not.
    """

    def __init__(self, store: Store) -> None:
        self.exists = True
        self._store = store
        self._entries: dict[bytes, _Entry] = {}
        self._summary = Summary.join([], store.manifest.schema)
        self._warned = False
        try:
            with store.folder.open(INDEX, scattered=True) as file, contextlib.suppress(ValueError, KeyError):
                self._entries, self._summary = _read_directory(file, shard_index.size_limit(store.manifest.shards))
        except FileNotFoundError:
            self.exists = False

    def summary(self, shard: Shard) -> Summary | None:
        """Returns the summary of a shard's episodes, without reading the file again."""
        entry = self._entries.get(_key(self._store, shard))
        return self._summary.pick(entry.episodes) if entry else None

    def section(self, shard: Shard) -> bytes | None:
        """Reads a shard's section, and returns it if it passes its checksum."""
        key = _key(self._store, shard)
        if (entry := self._entries.get(key)) is None:
            return None
        try:
            with self._store.folder.open(INDEX, scattered=True) as file:
                file.seek(entry.offset)
                data = file.read(entry.size)
        except FileNotFoundError:
            return None
        return data if packed_arrays.is_intact(data, key) else None

    def shard_index(self, shard: Shard) -> ShardIndex | None:
        """Reads a shard's section, and returns it decoded."""
        return _decode(self._store, shard, self.section(shard))

    def lists_only(self, shards: Sequence[Shard]) -> bool:
        """Returns whether the directory lists these shards, in this order, and no others."""
        return list(self._entries) == list(dict.fromkeys(_key(self._store, shard) for shard in shards))

    def warn_unusable(self) -> None:
        """Warns, once, that a finished dataset has an index that had to be passed over."""
        if self.exists and self._store.manifest.complete and not self._warned:
            self._warned = True
            where = self._store.folder.where(INDEX)
            _log.warning('%s is stale or damaged, so whole shards are read instead. To renew it, %s.', where, _WRITE_IT)


def write(store: Store, work: Folder | None = None) -> None:
    """Writes the index of a finished dataset, unless the one that is there is right.

    Each section comes from the shard's worker or from the old index. Only where neither has it is the shard read.

    Args:
        store: the dataset.
        work: the folder in which the shards were written, if they have been moved since.

    Raises:
        PixelrollError: the file cannot be written, or a shard that had to be read is damaged.
    """
    store = dataclasses.replace(store, copies=False)
    old = IndexFile(store)
    if old.lists_only(store.listed) and all(old.section(shard) for shard in store.listed):
        return
    if any(shard.format_version == 1 and shard.upgraded_from for shard in store.listed):  # It may be either file.
        raise DataError(f'The upgrade of {store.path} was interrupted; run `package` to complete it.')
    store.folder.publish(INDEX, lambda file: _join_sections(file, store, old, work or store.folder))


def write_if_possible(store: Store, work: Folder | None = None) -> None:
    """Calls `write`, and only warns if it fails. A dataset is whole without its index, as in a read-only folder."""
    try:
        write(store, work)
    except PixelrollError as error:
        _log.warning('%s has no current index, so reading it starts more slowly. %s', store.path, error)


def verify(store: Store) -> list[str]:
    """Indexes every shard afresh, and compares the result with the stored index. Returns a note if there is none.

    Raises:
        DataError: the index is stale or damaged.
    """
    index = IndexFile(store)
    if not index.exists:
        return [f'It has no index, so sampling first reads every shard. To add one, {_WRITE_IT}.']
    where = store.folder.where(INDEX)
    for shard in store.listed:
        expected = ShardFile(store, shard).index()
        section = index.shard_index(shard)
        summary = index.summary(shard)
        same = section and summary and _equal(section, expected) and _equal(summary, expected.summary)
        if not same:
            raise DataError(f'{where} does not describe {store.name(shard.shard_id)}; delete it, and {_WRITE_IT}.')
    return []


def _join_sections(file: BinaryIO, store: Store, old: IndexFile, work: Folder) -> None:
    """Writes the whole index, holding one section in memory at a time."""
    left_by_workers = work.sizes(WORK)
    sizes = []
    summaries = []
    for shard in store.listed:
        name = store.name(shard.shard_id) + SECTION_SUFFIX
        data = work.read(f'{WORK}/{name}', shard_index.size_limit([shard])) if name in left_by_workers else None
        if (section := _decode(store, shard, data)) is None:
            section = old.shard_index(shard) or ShardFile(store, shard).index()
        sizes.append(file.write(section.to_bytes(shard, store.shard_format, store.manifest.schema)))
        summaries.append(Summary.join([section.summary], store.manifest.schema))  # A copy, which frees the section.
    directory = Summary.join(summaries, store.manifest.schema).arrays() | {
        'shard_keys': np.array([list(_key(store, shard)) for shard in store.listed], np.uint8),
        'shard_episodes': np.array([shard.episodes for shard in store.listed], np.int64),
        'section_bytes': np.array(sizes, np.int64),
    }
    size = file.write(packed_arrays.pack(directory, shard_index.VERSION))
    file.write(size.to_bytes(_TRAILER_BYTES, 'little'))


def _read_directory(file: BinaryIO, limit: int) -> tuple[dict[bytes, _Entry], Summary]:
    """Returns each section's entry by its key, and the summary of all episodes. Raises ValueError if it is damaged."""
    file.seek(0, os.SEEK_END)
    end = file.tell() - _TRAILER_BYTES
    file.seek(max(end, 0))
    size = int.from_bytes(file.read(_TRAILER_BYTES), 'little')
    if size > min(end, limit):
        raise ValueError('the directory has an impossible size')
    file.seek(end - size)
    arrays = packed_arrays.unpack(file.read(size), shard_index.VERSION, limit)

    entries = {}
    offset = 0
    first = 0
    sections = zip(
        arrays['shard_keys'], arrays['section_bytes'].tolist(), arrays['shard_episodes'].tolist(), strict=True
    )
    for key, section_bytes, episodes in sections:
        entries[key.tobytes()] = _Entry(offset, section_bytes, slice(first, first + episodes))
        offset += section_bytes
        first += episodes
    summary = Summary.from_arrays(arrays)
    if offset != end - size or any(values.shape != (first,) for values in summary.arrays().values()):
        raise ValueError('the directory contradicts itself')
    return entries, summary


def _key(store: Store, shard: Shard) -> bytes:
    return shard_index.key(shard, store.shard_format, store.manifest.schema)


def _decode(store: Store, shard: Shard, data: bytes | None) -> ShardIndex | None:
    """Returns the decoded section, or None if `data` is not this shard's section."""
    try:
        return ShardIndex.from_bytes(data, shard, store.shard_format, store.manifest.schema) if data else None
    except ValueError:
        return None


def _equal(one: ShardIndex | Summary, other: ShardIndex | Summary) -> bool:
    ours = one.arrays()
    theirs = other.arrays()
    return ours.keys() == theirs.keys() and all(
        np.array_equal(ours[name], theirs[name], equal_nan=name == 'returns') for name in ours
    )
