"""Lossless frames, RGB or one-channel."""

import struct

import cv2
import numpy as np

_SIGNATURE = b'\x89PNG\r\n\x1a\n\0\0\0\rIHDR'


def encode(frame: np.ndarray) -> bytes:
    return cv2.imencode('.png', cv2.cvtColor(frame, cv2.COLOR_RGB2BGR) if frame.ndim == 3 else frame)[1].tobytes()


def decode(data: bytes, shape: tuple[int, ...]) -> np.ndarray:
    color = len(shape) == 3
    # The header is checked first, so that a damaged one cannot ask for gigabytes.
    if data.startswith(_SIGNATURE + struct.pack('>IIBB', shape[1], shape[0], 8, 2 if color else 0)):
        frame = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR if color else cv2.IMREAD_GRAYSCALE)
        if frame is not None and frame.shape == shape:
            return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if color else frame
    raise ValueError(f'a frame is not a PNG of shape {shape}')
