"""Frames that another tool stored as JPEG or PNG."""

import io

import numpy as np
from PIL import Image

from .source_episode import Notes

_JPEG, _PNG = b'\xff\xd8\xff', b'\x89PNG'


def is_encoded(data: bytes) -> bool:
    return data.startswith((_JPEG, _PNG))


def decode(data: bytes, notes: Notes) -> np.ndarray:
    if data.startswith(_JPEG):
        notes['The frames were JPEGs, so they are not exactly what the environment drew'] = 1
    return np.asarray(Image.open(io.BytesIO(data), formats=('JPEG', 'PNG')))
