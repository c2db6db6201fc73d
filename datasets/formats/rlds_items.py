"""Encodes and decodes the columns that an RLDS record stores as one string of bytes for each row.

| codec | columns | TFDS reads it as |
|---|---|---|
| 'png' | frames and masks | `Image` |
| 'zlib' | depth maps | `Tensor(encoding='zlib')` |
| 'bytes' | float64, because an Example's floats have 32 bits | `Tensor(encoding='bytes')` |
"""

import numpy as np

from ..metadata.schema import Column, Schema
from . import png


def codec_of(name: str, schema: Schema) -> str | None:
    """Returns the codec of a column's rows, or None if a record stores the whole column as one list of numbers."""
    column = schema.columns[name]
    if column.is_image:
        return 'png'
    if name == 'observation/depth' and column.dtype == 'float32' and len(column.shape) == 2 and not schema.raw_depth:
        return 'zlib'
    return 'bytes' if column.dtype == 'float64' else None


def encode(array: np.ndarray, codec: str) -> list[bytes]:
    """Returns the bytes of each row of a contiguous array."""
    import deflate

    if codec == 'png':
        return list(png.encode(array))
    if codec == 'zlib':
        return [bytes(deflate.zlib_compress(row.tobytes(), 1)) for row in array]  # Level 6 saves only 1% more.
    return [row.tobytes() for row in array]


def decode(item: bytes, codec: str, column: Column) -> np.ndarray:
    """Returns one row. Raises ValueError unless `item` holds exactly one row of this column."""
    import deflate

    if codec == 'png':
        return png.decode(item, column.shape)
    try:
        data = deflate.zlib_decompress(item, column.row_bytes) if codec == 'zlib' else item
    except deflate.DeflateError as error:
        raise ValueError(f'a depth map does not decompress: {error}') from error
    return np.frombuffer(data, column.dtype).reshape(column.shape)
