"""Saves what a checkpoint has to show."""

import pathlib

import numpy as np
from PIL import Image

from ...datagen.core import gif

_GIF_FRAMES = 125


def save(picture: np.ndarray, stem: pathlib.Path) -> pathlib.Path:
    """Takes one [H, W, 3] uint8 frame to a PNG, and several to a GIF. Returns the file."""
    stem.parent.mkdir(exist_ok=True)
    path = stem.with_suffix('.gif' if picture.ndim == 4 else '.png')
    if picture.ndim == 4:
        gif.save(picture[:: -(-len(picture) // _GIF_FRAMES)], path)
    else:
        Image.fromarray(picture).save(path)
    return path
