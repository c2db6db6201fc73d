"""Packs a texture and its mipmaps into one array that the kernels can filter without bounds checks."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.opencv import cv2

MAX_LEVELS = 16

TEXTURE = np.dtype(
    [
        ('start', np.int64, MAX_LEVELS),  # Of each level, in texels.
        ('width', np.int32),
        ('height', np.int32),
        ('levels', np.int32),
        ('faces', np.int32),  # A cube that has one face shows it on all six sides.
        ('is_cube', np.bool_),
    ],
    align=True,
)


class Mipmap(NamedTuple):
    """The texels of a texture at all mipmap levels, and their layout.

    Each level stores its faces one below another, each inside a border one texel wide. The border repeats a cube face's
    edge, and wraps a flat texture around. The four texels around any point are therefore always two adjacent pairs.
    """

    texels: np.ndarray  # [N, 4] uint8; the fourth channel is padding.
    layout: np.ndarray  # [1] TEXTURE, shared by all textures of its shape.


def build(faces: Sequence[np.ndarray], is_cube: bool) -> Mipmap:
    """Returns the mipmaps of one or six [H, W, 3] uint8 faces."""
    height, width, _ = faces[0].shape
    layout, levels, total = _plan(width, height, len(faces), is_cube)
    texels = np.empty((total, 4), np.uint8)
    border = cv2.BORDER_REPLICATE if is_cube else cv2.BORDER_WRAP
    for index, face in enumerate(faces):
        image = cv2.cvtColor(face, cv2.COLOR_RGB2RGBA)
        for start, columns, rows in levels:
            if image.shape[:2] != (rows, columns):
                # Mesa also takes one bilinear sample a texel, even where an odd size makes that skip some.
                image = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_LINEAR)
            count = (rows + 2) * (columns + 2)
            destination = texels[start + index * count :][:count].reshape(rows + 2, columns + 2, 4)
            cv2.copyMakeBorder(image, 1, 1, 1, 1, border, dst=destination)
    return Mipmap(texels, layout)


@functools.lru_cache(maxsize=32)
def _plan(width: int, height: int, faces: int, is_cube: bool) -> tuple[np.ndarray, list[tuple[int, int, int]], int]:
    """Returns the layout, each level's (start, columns, rows), and the number of texels."""
    levels = []
    total = 0
    for level in range(min(max(width, height).bit_length(), MAX_LEVELS)):
        columns, rows = max(width >> level, 1), max(height >> level, 1)
        levels.append((total, columns, rows))
        total += faces * (rows + 2) * (columns + 2)
    layout = np.array([(0, width, height, len(levels), faces, is_cube)], TEXTURE)
    layout['start'][0, : len(levels)] = [start for start, _, _ in levels]
    return layout, levels, total
