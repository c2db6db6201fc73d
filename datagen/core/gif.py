"""Saves frames as an animated GIF."""

import os
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
from PIL import Image


def save(frames: Iterable[np.ndarray], path: str | os.PathLike[str] | BinaryIO, milliseconds: int = 70) -> None:
    """Writes frames as a looping GIF, enlarged to twice their size.

    Args:
        frames: [H, W, 3] uint8 RGB arrays; at least one.
        path: a file name, or a file open for writing.
        milliseconds: how long each frame is shown.
    """
    images = (Image.fromarray(frame).quantize() for frame in frames)
    first, *rest = (image.resize((2 * image.width, 2 * image.height), Image.Resampling.NEAREST) for image in images)
    first.save(path, 'GIF', save_all=True, append_images=rest, duration=milliseconds, loop=0)
