"""Numba kernels that keep, of a level's entities and tiles, those that the frame shows.

Functions that fill an array take it from the caller, which keeps the time to compile them short.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np

from ...core.game_state import AGENT_ROW, FIRST_CELL_ROW, Column

_FRAME = 64
_MIN_PIXELS = 1.0  # Less of a sprite or a tile than this, inside the frame's edge, does not count as shown.
_UNSEEN_TILE, _EMPTY_TILE = 0, 1
_FIRST_CELL_KIND = 2
KIND, VARIANT, X, Y, WIDTH, HEIGHT, VX, VY, ANGLE, MIRRORED = map(int, Column)

Records: TypeAlias = Any  # A structured array or one of its rows, whose fields Numba reads as attributes.

# One entity as a frame shows it. `x` and `y` are its place in the level, and `next_x` and `next_y` where it is heading.
SPRITE = np.dtype(
    [(name, 'i4') for name in ('kind', 'variant', 'layer', 'mirrored', 'age', 'shown')]
    + [(name, 'f4') for name in ('left', 'top', 'right', 'bottom', 'angle', 'x', 'y', 'next_x', 'next_y', 'gap')]
)


def _kernel(function: Callable[..., Any]) -> Any:
    """Compiles a function at its first call, which takes seconds, and keeps the machine code for later processes."""
    try:
        return numba.njit(cache=True)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written to.
        return numba.njit(function)


@_kernel
def observe(
    entities: Records,
    cells: np.ndarray,
    outside: int,
    unit: float,
    left: float,
    top: float,
    entity_kinds: np.ndarray,
    tile_kinds: np.ndarray,
    indicators: np.ndarray,
    before: Records,
    now: Records,
    table: np.ndarray,
    grid: np.ndarray,
) -> int:
    """Fills `table` and `grid`, which must be zeros, with what the frame shows.

    Args:
        entities, cells, outside: as in `SavedGame`. The agent is the first entity.
        unit, left, top: as in `Camera`.
        entity_kinds, tile_kinds: the kind of each of Procgen's types.
        indicators: [I, columns] finished rows of the table, for what is painted over the frame.
        before: the sprites of the last frame.
        now: room for a `SPRITE` for each entity.

    Returns:
        How many sprites it wrote to `now`.
    """
    sprites = now[: _place(entities, entity_kinds, unit, left, top, now)]
    first_column = math.floor((left + _MIN_PIXELS) / unit)
    first_row = math.floor((top - _MIN_PIXELS) / unit)
    cell_left = first_column * unit - left
    cell_top = top - (first_row + 1) * unit
    for row in range(math.floor((_FRAME - _MIN_PIXELS - cell_top) / unit) + 1):
        for column in range(math.floor((_FRAME - _MIN_PIXELS - cell_left) / unit) + 1):
            x, y = cell_left + column * unit, cell_top + row * unit
            if _is_under_indicator(x, y, x + unit, y + unit, indicators):
                grid[row, column] = _UNSEEN_TILE
            else:
                grid[row, column] = _tile(cells, outside, tile_kinds, first_column + column, first_row - row)

    for index in range(1, len(sprites)):
        sprite = sprites[index]
        is_under_tile = sprite.layer < 0 and (
            _tile(cells, outside, tile_kinds, int(sprite.x), int(sprite.y)) != _EMPTY_TILE
        )
        if is_under_tile or (sprite.shown and _is_covered(sprites, index, indicators)):
            sprite.shown = False

    _write_row(table[AGENT_ROW], sprites[0], before, unit)
    cell = table[FIRST_CELL_ROW]
    cell[KIND] = _FIRST_CELL_KIND
    cell[X], cell[Y] = cell_left + unit / 2, cell_top + unit / 2
    cell[WIDTH] = cell[HEIGHT] = unit
    for index in range(len(indicators)):
        for column in range(table.shape[1]):
            table[FIRST_CELL_ROW + 1 + index, column] = indicators[index, column]
    _write_nearest(table[FIRST_CELL_ROW + 1 + len(indicators) :], sprites, before, unit)
    return len(sprites)


@_kernel
def _place(entities: Records, entity_kinds: np.ndarray, unit: float, left: float, top: float, sprites: Records) -> int:
    """Writes a sprite for each entity of a listed kind, with its box cut to the frame. Returns how many it wrote."""
    count = 0
    for entity in entities:
        kind = entity_kinds[entity.type]
        if not kind:
            continue
        half_width, half_height = entity.rx * unit, entity.ry * unit
        # An angle that kept its whole turns would tell how long an entity has been spinning.
        angle = entity.rotation - math.tau * math.floor(entity.rotation / math.tau + 0.5)
        if math.pi / 4 < abs(angle) < 3 * math.pi / 4:
            half_width, half_height = half_height, half_width
        x, y = entity.x * unit - left, top - entity.y * unit

        sprite = sprites[count]
        count += 1
        sprite.kind, sprite.variant, sprite.layer = kind, entity.theme, entity.layer
        sprite.angle, sprite.mirrored, sprite.age = angle, entity.mirrored, entity.age
        sprite.x, sprite.y = entity.x, entity.y
        sprite.next_x, sprite.next_y = entity.x + entity.vx, entity.y + entity.vy
        sprite.left, sprite.right = _in_frame(x - half_width), _in_frame(x + half_width)
        sprite.top, sprite.bottom = _in_frame(y - half_height), _in_frame(y + half_height)
        is_wide_enough = _spans_a_pixel(sprite.left, sprite.right, half_width)
        sprite.shown = is_wide_enough and _spans_a_pixel(sprite.top, sprite.bottom, half_height)
    return count


@_kernel
def _spans_a_pixel(start: float, stop: float, half_size: float) -> bool:
    """Returns whether enough of a sprite is in the frame along one axis. A tiny one must cover a pixel's centre."""
    return stop - start >= min(_MIN_PIXELS, half_size) and math.floor(start + 0.5) < math.floor(stop + 0.5)


@_kernel
def _in_frame(coordinate: float) -> float:
    return min(max(coordinate, 0.0), _FRAME)


@_kernel
def _tile(cells: np.ndarray, outside: int, tile_kinds: np.ndarray, x: int, y: int) -> int:
    """Returns the kind of the tile at a place in the level, or beyond its edge."""
    tile = cells[y, x] if 0 <= y < cells.shape[0] and 0 <= x < cells.shape[1] else outside
    return _EMPTY_TILE if tile < 0 else tile_kinds[tile]


@_kernel
def _is_covered(sprites: Records, index: int, indicators: np.ndarray) -> bool:
    """Returns whether a sprite lies wholly under an indicator, or under a sprite that is drawn after it."""
    sprite = sprites[index]
    box = float(sprite.left), float(sprite.top), float(sprite.right), float(sprite.bottom)
    for other_index in range(len(sprites)):
        other = sprites[other_index]
        is_drawn_later = other.layer > sprite.layer or (other.layer == sprite.layer and other_index > index)
        margins = (
            sprite.left - other.left, sprite.top - other.top, other.right - sprite.right, other.bottom - sprite.bottom,
        )  # fmt: skip
        if is_drawn_later and min(margins) >= 0:
            x, y = (other.left + other.right) / 2, (other.top + other.bottom) / 2
            is_in_same_place = max(margins) < 0.5  # Such as two of coinrun's crates.
            if is_in_same_place or _is_in_ellipse(*box, x, y, other.right - x, other.bottom - y):
                return True
    return _is_under_indicator(*box, indicators)


@_kernel
def _is_under_indicator(left: float, top: float, right: float, bottom: float, indicators: np.ndarray) -> bool:
    for index in range(len(indicators)):
        row = indicators[index]
        if _is_in_ellipse(left, top, right, bottom, float(row[X]), float(row[Y]), row[WIDTH] / 2, row[HEIGHT] / 2):
            return True
    return False


@_kernel
def _is_in_ellipse(
    left: float, top: float, right: float, bottom: float, x: float, y: float, half_width: float, half_height: float
) -> bool:
    """Returns whether a box lies inside an ellipse, which stands for the opaque part of a sprite."""
    reach_x, reach_y = max(x - left, right - x), max(y - top, bottom - y)
    return (reach_x * half_height) ** 2 + (reach_y * half_width) ** 2 < (half_width * half_height) ** 2


@_kernel
def _write_nearest(rows: np.ndarray, sprites: Records, before: Records, unit: float) -> None:
    """Fills `rows` with the shown sprites other than the agent, by the gap between their box and the agent's centre."""
    agent = sprites[0]
    x, y = (agent.left + agent.right) / 2, (agent.top + agent.bottom) / 2
    for sprite in sprites:
        gap = max(sprite.left - x, x - sprite.right, 0) ** 2 + max(sprite.top - y, y - sprite.bottom, 0) ** 2
        sprite.gap = gap if sprite.shown else math.inf
    agent.gap = math.inf
    for row in range(len(rows)):
        nearest = 0
        for index in range(len(sprites)):
            if sprites[index].gap < sprites[nearest].gap:
                nearest = index
        if nearest == 0:
            return
        _write_row(rows[row], sprites[nearest], before, unit)
        sprites[nearest].gap = math.inf


@_kernel
def _write_row(row: np.ndarray, sprite: Records, before: Records, unit: float) -> None:
    row[KIND], row[VARIANT] = sprite.kind, sprite.variant
    row[X], row[Y] = (sprite.left + sprite.right) / 2, (sprite.top + sprite.bottom) / 2
    row[WIDTH], row[HEIGHT] = sprite.right - sprite.left, sprite.bottom - sprite.top
    row[ANGLE], row[MIRRORED] = sprite.angle, sprite.mirrored
    # Procgen's own velocity is that of the next step: it would tell which way an enemy is about to turn.
    earlier = _find_earlier(sprite, before)
    if earlier >= 0 and before[earlier].shown:
        row[VX], row[VY] = (sprite.x - before[earlier].x) * unit, (before[earlier].y - sprite.y) * unit


@_kernel
def _find_earlier(sprite: Records, before: Records) -> int:
    """Returns the index of the same entity in the last frame, or -1 if it is new.

    Entities have no ids. Of those of its kind that were one step younger, it is the one that was heading closest.
    """
    found, least = -1, math.inf
    for index in range(len(before)):
        earlier = before[index]
        miss = abs(earlier.next_x - sprite.x) + abs(earlier.next_y - sprite.y)
        if earlier.kind == sprite.kind and earlier.age == sprite.age - 1 and miss < least:
            found, least = index, miss
    return found
