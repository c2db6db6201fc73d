"""Saves a checkpoint's images and videos."""

import math
import pathlib

import numpy as np
from PIL import Image

from ...datagen.core import gif

_GIF_FRAMES = 125


def save(picture: np.ndarray, stem: pathlib.Path) -> pathlib.Path:
    """Saves an image as a PNG or a video as a GIF, and returns the file's path.

    Args:
        picture: uint8, [H, W, 3] for an image or [T, H, W, 3] for a video. A long video is subsampled.
        stem: the path without its suffix.
    """
    stem.parent.mkdir(exist_ok=True)
    path = stem.with_suffix('.gif' if picture.ndim == 4 else '.png')
    if picture.ndim == 4:
        stride = math.ceil(len(picture) / _GIF_FRAMES)
        gif.save(picture[::stride], path)
    else:
        Image.fromarray(picture).save(path)
    return path
