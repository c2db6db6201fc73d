"""Reads whole episodes and single rows of a numpy shard."""

import dataclasses
import functools
import itertools
import math
import os
import struct
import threading
import tokenize
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import zstandard

from ...datagen.core.episode import Episode
from ..metadata.schema import Column, Schema, assemble, rows
from .encoded import EncodedFrames

_CHUNK_BYTES = 200_000  # 16 Procgen frames or 9 of 84x84: long enough to compress, short enough to sample from.
_MAX_CHUNK_FRAMES = 16
_KINDS = {'int': 'i', 'bool': 'b', 'str': 'U'}
_SPAN_BYTES = 2**16  # Rows that lie within this much are read together, with those between them.
_HAS_CHECKSUM = 0b100  # A flag in the fifth byte of a zstd frame. The checksum is the last four.
_thread = threading.local()


def is_chunked(name: str, column: Column) -> bool:
    """Returns whether a new shard compresses this column: frames, masks and depth maps."""
    return column.is_image or (name == 'observation/depth' and len(column.shape) == 2)


def chunk_frames(column: Column) -> int:
    """Returns how many frames a new shard compresses together."""
    return max(1, min(_MAX_CHUNK_FRAMES, _CHUNK_BYTES // column.row_bytes))


@dataclasses.dataclass(frozen=True)
class _Member:
    """Where one array's data lies in the shard."""

    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def read(self, file: BinaryIO, start: int, stop: int) -> np.ndarray:
        """Returns rows `start` to `stop`, excluding `stop`, as a read-only array."""
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        data = _read(file, self.offset + start * row_bytes, (stop - start) * row_bytes)
        return np.frombuffer(data, self.dtype).reshape(stop - start, *self.shape[1:])

    def pick(self, file: BinaryIO, first: int, picked: Sequence[int], out: np.ndarray) -> None:
        """Fills `out` with the picked rows, which are counted from row `first`."""
        low, high = min(picked), max(picked) + 1
        if high - low <= len(picked) or (high - low) * (out.nbytes // len(out)) <= _SPAN_BYTES:
            out[:] = self.read(file, first + low, first + high)[[row - low for row in picked]]
            return
        for slot, row in enumerate(picked):
            out[slot] = self.read(file, first + row, first + row + 1)[0]


@dataclasses.dataclass(frozen=True)
class _Chunks:
    """Where the compressed chunks of one column of frames are. No chunk holds frames of two episodes."""

    start: int  # of the first chunk in the file
    frames: int
    offsets: np.ndarray  # [chunks + 1], from `start`
    first: np.ndarray  # [episodes + 1]: each episode's first chunk

    def read(self, file: BinaryIO, position: int, length: int, column: Column) -> EncodedFrames:
        """Returns all `length` frames of the episode at `position`, still compressed."""
        offsets = self.offsets[self.first[position] : self.first[position + 1] + 1].tolist()
        data = _read(file, self.start + offsets[0], offsets[-1] - offsets[0])
        chunks = [data[low - offsets[0] : high - offsets[0]] for low, high in itertools.pairwise(offsets)]
        decode = functools.partial(self._all, chunks, length, column)
        return EncodedFrames('zstd', chunks, (length, *column.shape), decode, np.dtype(column.dtype))

    def pick(
        self, file: BinaryIO, position: int, length: int, column: Column, picked: Sequence[int], out: np.ndarray
    ) -> None:
        """Fills `out` with the picked frames of an episode, decompressing each chunk only as far as they reach."""
        places = [divmod(row, self.frames) for row in picked]
        counts = {index: within + 1 for index, within in sorted(places)}  # How many frames each chunk must give.
        first = self.first.item(position)
        chunks = {}
        for index, count in counts.items():
            start, stop = self.offsets[first + index : first + index + 2].tolist()
            chunk = _without_checksum(_read(file, self.start + start, stop - start))
            chunks[index] = np.empty((count, *column.shape), column.dtype)
            self._decompress(chunk, index, length, chunks[index])
        for slot, (index, within) in enumerate(places):
            out[slot] = chunks[index][within]

    def _all(self, chunks: Sequence[bytes], length: int, column: Column) -> np.ndarray:
        """Decompresses every chunk of an episode that has `length` frames."""
        frames = np.empty((length, *column.shape), column.dtype)
        for index, chunk in enumerate(chunks):
            self._decompress(chunk, index, length, frames[index * self.frames :][: self.frames])
        return frames

    def _decompress(self, chunk: bytes, index: int, length: int, out: np.ndarray) -> None:
        """Fills `out` with the first frames of the `index`th chunk of an episode that has `length` frames."""
        count = min(self.frames, length - index * self.frames)
        if not hasattr(_thread, 'decompressor'):
            _thread.decompressor = zstandard.ZstdDecompressor()
        try:
            has_right_size = zstandard.frame_content_size(chunk) == count * (out.nbytes // len(out))
            if not has_right_size or _thread.decompressor.stream_reader(chunk).readinto(out) != out.nbytes:
                raise ValueError('a chunk of frames has the wrong size')
        except zstandard.ZstdError as error:
            raise ValueError(f'a chunk of frames does not decompress: {error}') from error


def _without_checksum(chunk: bytes) -> bytes:
    """Returns a zstd frame as if it had been written with no checksum, as RFC 8878 lays it out in section 3.1.1.

    Otherwise zstd spends a sixth of its time on a hash that it can check only at the chunk's end. A sampler needs none,
    because `CheckedFile` has checked the compressed bytes.
    """
    if len(chunk) < 9 or not chunk[4] & _HAS_CHECKSUM:
        return chunk
    return b''.join((chunk[:4], bytes([chunk[4] ^ _HAS_CHECKSUM]), memoryview(chunk)[5:-4]))


def scan(file: BinaryIO, schema: Schema) -> 'Index':
    """Returns the index of a numpy shard. It reads only the headers and the small arrays."""
    members = _find_members(file)
    lengths = _whole(file, members, 'episode_length', 'i')
    _expect(len(lengths) and 1 <= lengths.min() <= lengths.max() < 2**31, 'episode_length')
    metadata = {
        name: _whole(file, members, f'metadata/{name}', _KINDS[kind]) for name, kind in schema.stored_metadata.items()
    }
    _expect(all(len(values) == len(lengths) for values in metadata.values()), 'metadata')
    layout = {}
    for name, column in schema.columns.items():
        layout |= _locate(file, members, name, column, lengths + rows(name, 0))
    return Index(layout, lengths, metadata, schema)


class Index:
    """The `RowIndex` of a numpy shard."""

    def __init__(
        self, layout: Mapping[str, np.ndarray], lengths: np.ndarray, metadata: Mapping[str, np.ndarray], schema: Schema
    ) -> None:
        self.lengths = lengths
        self.metadata = metadata
        self._schema = schema
        self._layout = {name: array for name, array in layout.items() if name.startswith('layout/')}
        self._starts = np.cumsum([0, *lengths])
        self._columns = {name: self._restore(name, column) for name, column in schema.columns.items()}

    def __len__(self) -> int:
        return len(self.lengths)

    def layout(self) -> dict[str, np.ndarray]:
        return dict(self._layout)

    def episode(self, file: BinaryIO, position: int, encoded: bool = False) -> Episode:
        columns: dict[str, Any] = {}
        for name, stored in self._columns.items():
            column = self._schema.columns[name]
            length = rows(name, int(self.lengths[position]))
            if isinstance(stored, _Chunks):
                frames = stored.read(file, position, length, column)
                can_copy = name.startswith('observation/') and stored.frames == chunk_frames(column)
                columns[name] = frames if encoded and can_copy else frames.decode()
            else:
                start = self._first_row(name, position)
                columns[name] = stored.read(file, start, start + length).copy()
        metadata = {name: self.metadata[name][position].item() for name in self._schema.metadata}
        return assemble(columns, self._schema.decode_metadata(metadata))

    def read(self, file: BinaryIO, column: str, position: int, picked: Sequence[int], out: np.ndarray) -> None:
        stored = self._columns[column]
        if isinstance(stored, _Chunks):
            length = rows(column, int(self.lengths[position]))
            stored.pick(file, position, length, self._schema.columns[column], picked, out)
        else:
            stored.pick(file, self._first_row(column, position), picked, out)

    def _first_row(self, name: str, position: int) -> int:
        return int(self._starts[position]) + rows(name, 0) * position

    def _restore(self, name: str, column: Column) -> _Member | _Chunks:
        start = int(self._layout[f'layout/{name}/start'])
        offsets = self._layout.get(f'layout/{name}/chunk_offsets')
        if offsets is None:
            return _Member(start, np.dtype(column.dtype), (self._first_row(name, len(self)), *column.shape))
        frames = int(self._layout[f'layout/{name}/chunk_frames'])
        return _Chunks(start, frames, offsets, _first_chunks(self.lengths + rows(name, 0), frames))


def _locate(
    file: BinaryIO, members: dict[str, _Member], name: str, column: Column, counts: np.ndarray
) -> dict[str, np.ndarray]:
    """Returns a column's part of the layout, after checking its type and size. `counts` is each episode's rows."""
    if name in members:
        member = members[name]
        _expect(member.dtype == column.dtype and member.shape == (counts.sum(), *column.shape), name)
        return {f'layout/{name}/start': np.array(member.offset, np.int64)}
    data = members.get(f'{name}/zstd')
    (frames,) = _whole(file, members, f'{name}/chunk_frames', 'i')
    offsets = _whole(file, members, f'{name}/chunk_offsets', 'i')
    _expect(data and data.dtype == np.uint8 and is_chunked(name, column) and 1 <= frames <= _MAX_CHUNK_FRAMES, name)
    assert data is not None
    num_chunks = _first_chunks(counts, frames)[-1]
    ordered = len(offsets) == num_chunks + 1 and offsets[0] == 0 and (offsets[1:] > offsets[:-1]).all()
    _expect(ordered and data.shape == (offsets[-1],), f'{name}/chunk_offsets')
    found = {'start': data.offset, 'chunk_frames': frames, 'chunk_offsets': offsets}
    return {f'layout/{name}/{part}': np.array(value, np.int64) for part, value in found.items()}


def _first_chunks(counts: np.ndarray, frames: int) -> np.ndarray:
    """Returns [E + 1]: each episode's first chunk, given the [E] counts of frames, and then the number of chunks."""
    return np.cumsum([0, *-(-counts // frames)])  # The division rounds up.


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    if len(data := file.read(size)) != size:
        raise ValueError('an array is cut short')
    return data


def _expect(condition: object, name: str) -> None:
    if not condition:
        raise ValueError(f'{name} is missing or malformed')


def _whole(file: BinaryIO, members: dict[str, _Member], name: str, kind: str) -> np.ndarray:
    """Reads all of a one-dimensional array whose dtype must be of that numpy kind."""
    _expect(name in members and members[name].dtype.kind == kind and len(members[name].shape) == 1, name)
    array = members[name].read(file, 0, members[name].shape[0])
    _expect(kind != 'U' or (array.view(np.uint32) <= 0x10FFFF).all(), name)
    return array.astype(np.int64) if kind == 'i' else array


def _find_members(file: BinaryIO) -> dict[str, _Member]:
    """Returns where each array of an `.npz` is, by name. Arrays of Python objects are refused."""
    size = file.seek(0, os.SEEK_END)
    members = {}
    try:
        for info in zipfile.ZipFile(file).infolist():
            _expect(info.compress_type == zipfile.ZIP_STORED and 0 <= info.header_offset < size, 'a zip entry')
            file.seek(info.header_offset + 26)
            file.seek(sum(struct.unpack('<HH', file.read(4))), os.SEEK_CUR)  # Past the entry's name and extra field.
            _expect(np.lib.format.read_magic(file) == (1, 0), 'an array header')
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
            plain = shape and min(shape) >= 0 and not fortran and dtype.kind in 'biufU' and dtype.itemsize
            _expect(plain and file.tell() + math.prod(shape) * dtype.itemsize <= size, 'an array header')
            members[info.filename.removesuffix('.npy')] = _Member(file.tell(), dtype, shape)
    except (
        zipfile.BadZipFile,
        NotImplementedError,
        struct.error,
        tokenize.TokenError,
        SyntaxError,
        TypeError,
    ) as error:
        raise ValueError(f'it is not a whole .npz: {error}') from error
    return members
