"""The layout of Procgen's game state: a table of the entities on screen, and a grid of the tiles on screen."""

import enum
from collections.abc import Mapping

import numpy as np


class Column(enum.IntEnum):
    """The columns of `entities`. Lengths are in the frame's pixels, from its top left corner, with y downwards."""

    KIND = 0  # An index into the game's names of entities. It is 0 in a padding row, like every other column.
    VARIANT = 1  # Which of the kind's sprites is shown, such as a key's colour.
    X = 2  # The centre and the size of the part of the entity's box that is inside the frame.
    Y = 3
    WIDTH = 4
    HEIGHT = 5
    VX = 6  # How far it moved through the level since the last frame, or 0 if that frame did not show it.
    VY = 7
    ANGLE = 8  # Clockwise, in radians from -pi to pi.
    MIRRORED = 9


AGENT_ROW = 0
FIRST_CELL_ROW = 1  # This row is the box of `grid[0, 0]`, which places the whole grid on the frame.
MAX_ENTITY_KINDS = 12
ENTITIES_SHAPE = (64, len(Column))
GRID_SHAPE = (25, 25)  # The widest view is that of maze's hard mode.
KEYS = ('entities', 'grid')
PACKED_SIZE = ENTITIES_SHAPE[0] * ENTITIES_SHAPE[1] + GRID_SHAPE[0] * GRID_SHAPE[1]


def pack(observation: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns the [PACKED_SIZE] float32 input of a network: one observation's `entities`, then its `grid`, by rows."""
    return np.concatenate([observation[key] for key in KEYS], axis=None, dtype=np.float32)
