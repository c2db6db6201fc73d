"""Encodes and decodes frames as PNG, either RGB or with one channel.

The encoder builds the file around libdeflate's output, which takes half the time of OpenCV's encoder. ISA-L is faster
still, but its output depends on a memory address, so a dataset would not always rebuild byte for byte.
"""

import functools
import struct
from collections.abc import Iterator

import numpy as np

_SIGNATURE = b'\x89PNG\r\n\x1a\n'
_FROM_LEFT = 1  # PNG's Sub filter. On our frames it compresses as well as any.


def encode(frames: np.ndarray) -> Iterator[bytes]:
    """Yields one PNG for each of the [N, H, W, 3] or [N, H, W] uint8 frames."""
    import deflate

    head = _head(frames.shape[1:])
    tail = _chunk(b'IEND', b'')
    rows = frames.reshape(*frames.shape[:2], -1)
    channels = rows.shape[2] // frames.shape[2]
    filtered = np.full((rows.shape[1], 1 + rows.shape[2]), _FROM_LEFT, np.uint8)
    first = filtered[:, 1 : 1 + channels]  # Each row's first byte names its filter.
    rest = filtered[:, 1 + channels :]
    for frame in rows:
        first[:] = frame[:, :channels]
        np.subtract(frame[:, channels:], frame[:, :-channels], out=rest)
        yield b''.join((head, _chunk(b'IDAT', deflate.zlib_compress(filtered.data, 1)), tail))


def decode(data: bytes, shape: tuple[int, ...]) -> np.ndarray:
    """Returns a PNG's uint8 frame. Raises ValueError unless it has `shape`, which is (H, W, 3) or (H, W)."""
    from ...datagen.core.opencv import cv2

    color = len(shape) == 3
    if data.startswith(_head(shape)):  # Checked first, so that a damaged header cannot ask for gigabytes.
        frame = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR if color else cv2.IMREAD_GRAYSCALE)
        if frame is not None and frame.shape == shape:
            return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if color else frame
    raise ValueError(f'a frame is not a PNG of shape {shape}')


@functools.lru_cache(maxsize=16)
def _head(shape: tuple[int, ...]) -> bytes:
    """Returns the signature and header with which a PNG of this shape starts."""
    color_type = 2 if len(shape) == 3 else 0
    return _SIGNATURE + _chunk(b'IHDR', struct.pack('>IIBBBBB', shape[1], shape[0], 8, color_type, 0, 0, 0))


def _chunk(kind: bytes, data: bytes | bytearray) -> bytes:
    import deflate

    return b''.join((len(data).to_bytes(4), kind, data, deflate.crc32(data, deflate.crc32(kind)).to_bytes(4)))
