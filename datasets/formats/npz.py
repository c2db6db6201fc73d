"""The `numpy` format: an `.npz` that holds each column's episodes end to end, with frames in short zstd chunks.

The zip itself is not compressed, so that a reader can seek to any row.
"""

import contextlib
import functools
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO

import numpy as np
import zstandard

from ...datagen.core.episode import Episode
from ..metadata.schema import Schema
from . import encoded, npz_rows
from .encoded import EncodedFrames

_ZSTD_LEVEL = 1  # Level 3 takes up to twice as long, to save under a tenth of the bytes.
_SPOOL_BYTES = 112 * 2**20  # A default shard of 84x84 frames fits.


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

    def index_episodes(self, file: BinaryIO, schema: Schema) -> npz_rows.Index:
        return npz_rows.scan(file, schema)

    def index_rows(self, file: BinaryIO, schema: Schema) -> npz_rows.Index:
        return npz_rows.scan(file, schema)

    def restore_rows(
        self, layout: Mapping[str, np.ndarray], lengths: np.ndarray, metadata: Mapping[str, np.ndarray], schema: Schema
    ) -> npz_rows.Index:
        return npz_rows.Index(layout, lengths, metadata, schema)


def _write(file: BinaryIO, episodes: Iterable[Episode], schema: Schema, compress: bool) -> None:
    compressor = zstandard.ZstdCompressor(level=_ZSTD_LEVEL, write_checksum=True)
    # For each compressed column, the offsets at which its chunks start.
    chunked = {name: [0] for name, column in schema.columns.items() if compress and npz_rows.is_chunked(name, column)}
    lengths = []
    metadata = []
    with contextlib.ExitStack() as stack:
        # An array's header holds its length, so each column waits in a spool until the last episode is known.
        spools = {name: stack.enter_context(contextlib.closing(_Spool())) for name in schema.columns}
        for episode in episodes:
            lengths.append(len(episode))
            metadata.append(schema.encode_metadata(episode.metadata))
            for name, array in encoded.flatten(episode, schema, dict.fromkeys(chunked, 'zstd')).items():
                if isinstance(array, EncodedFrames):
                    chunks = array.pieces
                elif name in chunked:
                    frames = npz_rows.chunk_frames(schema.columns[name])
                    chunks = (compressor.compress(array[at : at + frames].data) for at in range(0, len(array), frames))
                else:
                    spools[name].write(array.tobytes())
                    continue
                for chunk in chunks:
                    spools[name].write(chunk)
                    chunked[name].append(spools[name].size)

        with zipfile.ZipFile(file, 'w') as archive:
            _add(archive, 'episode_length', np.array(lengths, np.int64))
            for name in sorted(schema.metadata):
                _add(archive, f'metadata/{name}', np.array([each[name] for each in metadata]))
            for name, column in sorted(schema.columns.items()):
                size = spools[name].size
                if name in chunked:
                    _add(archive, f'{name}/chunk_frames', np.array([npz_rows.chunk_frames(column)], np.int64))
                    _add(archive, f'{name}/chunk_offsets', np.array(chunked[name], np.int64))
                    _add_stream(archive, f'{name}/zstd', spools[name], np.dtype(np.uint8), (size,))
                else:
                    shape = (size // column.row_bytes, *column.shape)
                    _add_stream(archive, name, spools[name], np.dtype(column.dtype), shape)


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
