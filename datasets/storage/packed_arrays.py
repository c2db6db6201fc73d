"""Packs named arrays into compressed bytes that carry their own checksum.

The bytes are a SHA-256 and then one zstd frame. The frame holds a line of JSON, which lists each array's name, dtype
and shape, and then the arrays' data in that order.
"""

import hashlib
import json
import math
from collections.abc import Mapping

import numpy as np
import zstandard

_DIGEST_BYTES = 32
_ZSTD_LEVEL = 3


def pack(arrays: Mapping[str, np.ndarray], key: bytes) -> bytes:
    """Returns the arrays as bytes. `key` enters the checksum, so only the same key unpacks them."""
    names = sorted(arrays)
    header = json.dumps([[name, arrays[name].dtype.str, arrays[name].shape] for name in names]).encode()
    frame = zstandard.compress(b''.join([header, b'\n', *(arrays[name].tobytes() for name in names)]), _ZSTD_LEVEL)
    return hashlib.sha256(key + frame).digest() + frame


def is_intact(data: bytes, key: bytes) -> bool:
    """Returns whether `data` is unchanged since `pack` made it with this key."""
    return hashlib.sha256(key + data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]


def unpack(data: bytes, key: bytes, limit: int) -> dict[str, np.ndarray]:
    """Returns the packed arrays by name, read-only.

    Raises:
        ValueError: the data is damaged, was packed with another key, or would unpack to more than `limit` bytes.
    """
    if not is_intact(data, key):
        raise ValueError('the arrays do not match their checksum')
    frame = data[_DIGEST_BYTES:]
    arrays = {}
    try:
        if not 0 <= zstandard.frame_content_size(frame) <= limit:
            raise ValueError('the arrays are too large')
        header, _, body = zstandard.decompress(frame).partition(b'\n')
        offset = 0
        for name, dtype, shape in json.loads(header):
            arrays[name] = np.frombuffer(body, np.dtype(dtype), math.prod(shape), offset).reshape(shape)
            offset += arrays[name].nbytes
    except (zstandard.ZstdError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f'the arrays are malformed: {error}') from error
    return arrays
