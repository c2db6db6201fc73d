"""Decodes frames that another tool stored as JPEG or PNG."""

import io

import numpy as np
from PIL import Image

from .source_episode import Notes

_JPEG, _PNG = b'\xff\xd8\xff', b'\x89PNG'


def is_encoded(data: bytes) -> bool:
    """Returns whether the bytes start as a JPEG or a PNG does."""
    return data.startswith((_JPEG, _PNG))


def decode(data: bytes, notes: Notes) -> np.ndarray:
    """Returns a JPEG's or PNG's pixels. For a JPEG it notes that the frames are lossy."""
    if data.startswith(_JPEG):
        notes['The frames were JPEGs, so they are not exactly what the environment rendered'] = 1
    return np.asarray(Image.open(io.BytesIO(data), formats=('JPEG', 'PNG')))
