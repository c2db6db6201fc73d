"""Reads the bytes that Procgen's `get_state` writes.

The layout is that of the `serialize` methods in game.cpp, basic-abstract-game.cpp and entity.cpp of Procgen 0.10.7.
Every number takes 4 bytes. A string or a vector follows its length.
"""

import struct
from typing import NamedTuple

import numpy as np

# One entity's fields that decide how it is drawn, with `vx`, `vy` and `age`, which recognise it in the next frame.
_FIELDS = {
    'x': ('f4', 0), 'y': ('f4', 1), 'vx': ('f4', 2), 'vy': ('f4', 3), 'rx': ('f4', 4), 'ry': ('f4', 5),
    'type': ('i4', 6), 'theme': ('i4', 8), 'layer': ('i4', 9), 'rotation': ('f4', 13), 'mirrored': ('i4', 15),
    'age': ('i4', 18),
}  # fmt: skip
ENTITY = np.dtype(
    {
        'names': list(_FIELDS),
        'formats': [kind for kind, _ in _FIELDS.values()],
        'offsets': [4 * index for _, index in _FIELDS.values()],
        'itemsize': 4 * 31,
    }
)
_INTEGER = struct.Struct('i')
_CLOCK = struct.Struct('52xi8xi')  # From the end of the game's generators: the step count and the number of entities.
_VIEW = struct.Struct('8xi4f8x2i4x')  # From the end of the assets' generator, up to the grid's cells.


class Camera(NamedTuple):
    """Maps the level to the frame: (x, y) is at the pixel (x * unit - left, top - y * unit)."""

    unit: float
    left: float
    top: float


class SavedGame(NamedTuple):
    """The parts of a saved game that drawing it needs.

    Attributes:
        time: the steps since the episode began.
        entities: [N] `ENTITY` records, in level coordinates, with y upwards.
        cells: [height, width] int32 types of the level's tiles, the bottom row first.
        outside: the type of the tiles beyond the level's edge, or -1 for none.
        own: the bytes of the fields that only this game has.
    """

    time: int
    entities: np.ndarray
    cells: np.ndarray
    outside: int
    camera: Camera
    own: memoryview


def parse(data: memoryview) -> SavedGame:
    """Returns the parts of what `get_state` wrote. `entities` and `own` are views of `data`."""
    offset = _after_string(data, 4) + 4 * 17  # The version, the game's name, and its options.
    offset = _after_generator(data, _after_generator(data, offset))
    time, count = _CLOCK.unpack_from(data, offset)
    offset += _CLOCK.size
    entities = np.frombuffer(data, ENTITY, count, offset)
    offset = _after_generator(data, offset + entities.nbytes + 4 * 19)
    outside, unit, side, left, bottom, width, height = _VIEW.unpack_from(data, offset)
    offset += _VIEW.size
    cells = np.frombuffer(data, np.int32, width * height, offset).reshape(height, width).copy()  # A copy is aligned.
    camera = Camera(unit, left, side * unit + bottom)
    return SavedGame(time, entities, cells, outside, camera, data[offset + cells.nbytes :])


def after_vectors(data: memoryview, offset: int, count: int) -> int:
    """Returns the offset that follows `count` vectors of numbers, the first of which is at `offset`."""
    for _ in range(count):
        offset += 4 + 4 * _INTEGER.unpack_from(data, offset)[0]
    return offset


def _after_string(data: memoryview, offset: int) -> int:
    return offset + 4 + _INTEGER.unpack_from(data, offset)[0]


def _after_generator(data: memoryview, offset: int) -> int:
    """Skips a random generator: whether it is seeded, and its state as text."""
    return _after_string(data, offset + 4)
