"""The `numpy` format: an `.npz` that holds each column's episodes end to end, with frames in short zstd chunks.

The zip itself is not compressed, so that a reader can seek to any row.
"""

import contextlib
import dataclasses
import functools
import math
import os
import struct
import tempfile
import threading
import tokenize
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import zstandard

from ...datagen.core.episode import Episode
from ..metadata.schema import Column, Schema, assemble, rows

_CHUNK_BYTES = 200_000  # 16 Procgen frames or 9 of 84x84: long enough to compress, short enough to sample from.
_MAX_CHUNK_FRAMES = 16
_ZSTD_LEVEL = 1  # Level 3 takes up to twice as long, to save under a tenth of the bytes.
_SPOOL_BYTES = 112 * 2**20  # A default shard of 84x84 frames fits.
_KINDS = {'int': 'i', 'bool': 'b', 'str': 'U'}
_SPAN_BYTES = 2**16  # Rows that lie within this much are read together, with those between them.
_thread = threading.local()


class NumpyFormat:
    """The `ShardFormat` of numpy shards."""

    name = 'numpy'
    compressions = ('zstd', 'none')
    file_suffix = '-{index}.npz'
    tfds_readable = False

    def size_problem(self, schema: Schema, steps: int) -> str | None:
        return None

    def write(self, file: BinaryIO, episodes: Iterable[Episode], schema: Schema, compression: str) -> None:
        _write(file, episodes, schema, compress=compression == 'zstd')

    def index_episodes(self, file: BinaryIO, schema: Schema) -> '_Index':
        return _Index(file, schema)

    def index_rows(self, file: BinaryIO, schema: Schema) -> '_Index':
        return _Index(file, schema)


def _write(file: BinaryIO, episodes: Iterable[Episode], schema: Schema, compress: bool) -> None:
    compressor = zstandard.ZstdCompressor(level=_ZSTD_LEVEL, write_checksum=True)
    # For each compressed column, the offsets at which its chunks start.
    chunked = {name: [0] for name, column in schema.columns.items() if compress and column.is_image}
    lengths = []
    metadata = []
    with contextlib.ExitStack() as stack:
        # An array's header holds its length, so each column waits in a spool until the last episode is known.
        spools = {name: stack.enter_context(contextlib.closing(_Spool())) for name in schema.columns}
        for episode in episodes:
            lengths.append(len(episode))
            metadata.append(schema.encode_metadata(episode.metadata))
            for name, array in schema.flatten(episode).items():
                if name not in chunked:
                    spools[name].write(array.tobytes())
                    continue
                frames = _chunk_frames(schema.columns[name])
                for start in range(0, len(array), frames):
                    spools[name].write(compressor.compress(array[start : start + frames].data))
                    chunked[name].append(spools[name].size)

        with zipfile.ZipFile(file, 'w') as archive:
            _add(archive, 'episode_length', np.array(lengths, np.int64))
            for name in sorted(schema.metadata):
                _add(archive, f'metadata/{name}', np.array([each[name] for each in metadata]))
            for name, column in sorted(schema.columns.items()):
                size = spools[name].size
                if name in chunked:
                    _add(archive, f'{name}/chunk_frames', np.array([_chunk_frames(column)], np.int64))
                    _add(archive, f'{name}/chunk_offsets', np.array(chunked[name], np.int64))
                    _add_stream(archive, f'{name}/zstd', spools[name], np.dtype(np.uint8), (size,))
                else:
                    shape = (size // column.row_bytes, *column.shape)
                    _add_stream(archive, name, spools[name], np.dtype(column.dtype), shape)


def _chunk_frames(column: Column) -> int:
    """Returns how many frames are compressed together."""
    return max(1, min(_MAX_CHUNK_FRAMES, _CHUNK_BYTES // column.row_bytes))


class _Spool:
    """Holds bytes until they are written: in memory, then past a limit on disk. Pieces stay apart to save a copy."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: list[bytes] = []
        self._overflow: BinaryIO | None = None

    def write(self, data: bytes) -> None:
        self.size += len(data)
        if self.size <= _SPOOL_BYTES:
            self._pieces.append(data)
        else:
            self._overflow = self._overflow or tempfile.TemporaryFile()  # noqa: SIM115 (see close)
            self._overflow.write(data)

    def __iter__(self) -> Iterator[bytes]:
        yield from self._pieces
        if self._overflow:
            self._overflow.seek(0)
            yield from iter(functools.partial(self._overflow.read, 2**20), b'')

    def close(self) -> None:
        if self._overflow:
            self._overflow.close()


def _add(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    _add_stream(archive, name, [array.tobytes()], array.dtype, array.shape)


def _add_stream(
    archive: zipfile.ZipFile, name: str, data: Iterable[bytes], dtype: np.dtype, shape: tuple[int, ...]
) -> None:
    # A bare ZipInfo is dated 1980, where np.savez would stamp the time.
    with archive.open(zipfile.ZipInfo(f'{name}.npy'), 'w', force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, {'descr': dtype.str, 'fortran_order': False, 'shape': shape})
        member.writelines(data)


@dataclasses.dataclass(frozen=True)
class _Member:
    """Where one array's data lies in the shard."""

    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def read(self, file: BinaryIO, start: int, stop: int) -> np.ndarray:
        """Returns rows `start` to `stop`, excluding `stop`."""
        array = np.empty((stop - start, *self.shape[1:]), self.dtype)
        file.seek(self.offset + start * array.strides[0])
        if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:  # pyright: ignore[reportAttributeAccessIssue]
            raise ValueError('an array is cut short')
        return array

    def pick(self, file: BinaryIO, first: int, picked: Sequence[int], out: np.ndarray) -> None:
        """Fills `out` with the picked rows, which are counted from row `first`."""
        low, high = min(picked), max(picked) + 1
        if high - low <= len(picked) or (high - low) * out.strides[0] <= _SPAN_BYTES:
            out[:] = self.read(file, first + low, first + high)[[row - low for row in picked]]
            return
        for slot, row in enumerate(picked):
            out[slot] = self.read(file, first + row, first + row + 1)[0]


@dataclasses.dataclass(frozen=True)
class _Chunks:
    """Where the compressed chunks of one column of frames are. No chunk holds frames of two episodes."""

    data: _Member
    frames: int
    offsets: np.ndarray  # [chunks + 1] into `data`
    first: np.ndarray  # [episodes + 1]: each episode's first chunk

    def read(self, file: BinaryIO, position: int, length: int, column: Column) -> np.ndarray:
        """Returns all `length` frames of the episode at `position`."""
        offsets = self.offsets[self.first[position] : self.first[position + 1] + 1]
        chunks = np.split(self.data.read(file, offsets[0], offsets[-1]), offsets[1:-1] - offsets[0])
        return np.concatenate([self._frames(chunk, index, length, column) for index, chunk in enumerate(chunks)])

    def pick(
        self, file: BinaryIO, position: int, length: int, column: Column, picked: Sequence[int], out: np.ndarray
    ) -> None:
        """Fills `out` with the picked frames of an episode, decompressing only the chunks that hold them."""
        chunks = {}
        for slot, row in enumerate(picked):
            index, within = divmod(row, self.frames)
            if index not in chunks:
                start, stop = self.offsets[self.first[position] + index :][:2].tolist()
                chunks[index] = self._frames(self.data.read(file, start, stop), index, length, column)
            out[slot] = chunks[index][within]

    def _frames(self, chunk: np.ndarray, index: int, length: int, column: Column) -> np.ndarray:
        """Decompresses the `index`th chunk of an episode that has `length` frames."""
        count = min(self.frames, length - index * self.frames)
        if not hasattr(_thread, 'decompressor'):
            _thread.decompressor = zstandard.ZstdDecompressor()
        try:
            if zstandard.frame_content_size(chunk.data) != count * column.row_bytes:
                raise ValueError('a chunk of frames has the wrong size')
            return np.frombuffer(_thread.decompressor.decompress(chunk.data), np.uint8).reshape(count, *column.shape)
        except zstandard.ZstdError as error:
            raise ValueError(f'a chunk of frames does not decompress: {error}') from error


class _Index:
    """Both the `EpisodeIndex` and the `RowIndex` of a numpy shard. Building it reads only headers and small arrays."""

    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        members = _find_members(file)
        self._schema = schema
        self.lengths = _whole(file, members, 'episode_length', 'i')
        _expect(len(self.lengths) and 1 <= self.lengths.min() <= self.lengths.max() < 2**31, 'episode_length')
        self._starts = np.cumsum([0, *self.lengths])
        self._metadata = {
            name: _whole(file, members, f'metadata/{name}', _KINDS[kind])
            for name, kind in schema.stored_metadata.items()
        }
        _expect(all(len(values) == len(self) for values in self._metadata.values()), 'metadata')
        self._columns = {name: self._locate(file, members, name, column) for name, column in schema.columns.items()}

    def __len__(self) -> int:
        return len(self.lengths)

    def episode(self, file: BinaryIO, position: int) -> Episode:
        columns = {}
        for name, stored in self._columns.items():
            length = rows(name, int(self.lengths[position]))
            if isinstance(stored, _Chunks):
                columns[name] = stored.read(file, position, length, self._schema.columns[name])
            else:
                start = self._first_row(name, position)
                columns[name] = stored.read(file, start, start + length)
        return assemble(columns, self.metadata(position))

    def metadata(self, position: int) -> dict[str, Any]:
        return self._schema.decode_metadata({name: values[position].item() for name, values in self._metadata.items()})

    def read(self, file: BinaryIO, column: str, position: int, picked: Sequence[int], out: np.ndarray) -> None:
        stored = self._columns[column]
        if isinstance(stored, _Chunks):
            length = rows(column, int(self.lengths[position]))
            stored.pick(file, position, length, self._schema.columns[column], picked, out)
        else:
            stored.pick(file, self._first_row(column, position), picked, out)

    def _first_row(self, name: str, position: int) -> int:
        return int(self._starts[position]) + rows(name, 0) * position

    def _locate(self, file: BinaryIO, members: dict[str, _Member], name: str, column: Column) -> _Member | _Chunks:
        """Returns where a column is stored, after checking its type and size against the schema."""
        if name in members:
            member = members[name]
            _expect(
                member.dtype == column.dtype and member.shape == (self._first_row(name, len(self)), *column.shape), name
            )
            return member
        data = members.get(f'{name}/zstd')
        (frames,) = _whole(file, members, f'{name}/chunk_frames', 'i')
        offsets = _whole(file, members, f'{name}/chunk_offsets', 'i')
        _expect(data and data.dtype == np.uint8 and column.is_image and 1 <= frames <= _MAX_CHUNK_FRAMES, name)
        assert data is not None
        chunks_per_episode = -(-(self.lengths + rows(name, 0)) // frames)  # Rounded up.
        first = np.cumsum([0, *chunks_per_episode])
        ordered = len(offsets) == first[-1] + 1 and offsets[0] == 0 and (offsets[1:] > offsets[:-1]).all()
        _expect(ordered and data.shape == (offsets[-1],), f'{name}/chunk_offsets')
        return _Chunks(data, int(frames), offsets, first)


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
