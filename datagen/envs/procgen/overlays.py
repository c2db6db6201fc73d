"""What single games draw from fields of their own: sprites that change or vanish, and indicators over the frame.

Each function follows its game's `image_for_type`, `should_draw_entity` and `game_draw`, and reads the fields in the
order of the game's `serialize`.
"""

import math
import struct
from collections.abc import Callable
from typing import NamedTuple

from .kinds import HIDDEN
from .saved_game import SavedGame, after_vectors

_FRAME = 64


class Indicator(NamedTuple):
    """Something that a game paints over the frame. Its box is in pixels."""

    name: str
    left: float
    top: float
    right: float
    bottom: float
    variant: int = 0
    angle: float = 0.0


def apply(game: str, mode: str, saved: SavedGame) -> list[Indicator]:
    """Changes the types in `saved.entities` to those that the frame shows, and returns the frame's indicators."""
    if game not in _OVERLAYS or (game, mode) == ('jumper', 'memory'):  # That mode has no compass.
        return []
    return _OVERLAYS[game](saved)


def _bossfight(saved: SavedGame) -> list[Indicator]:
    (shield_is_up,) = struct.unpack_from('52xi', saved.own, after_vectors(saved.own, 0, 1))
    if not shield_is_up:
        _retype(saved, old=3, new=HIDDEN)
    return []


def _chaser(saved: SavedGame) -> list[Indicator]:
    weak_steps, star_eaten_at = struct.unpack_from('i4xi', saved.own, after_vectors(saved.own, 0, 2))
    if saved.time - star_eaten_at < weak_steps:
        _retype(saved, old=6, new=3)
    return []


def _dodgeball(saved: SavedGame) -> list[Indicator]:
    (enemies,) = struct.unpack_from('20xi', saved.own)
    if not enemies:
        _retype(saved, old=5, new=7)
    return []


def _heist(saved: SavedGame) -> list[Indicator]:
    (count,) = struct.unpack_from('i', saved.own)
    is_held = struct.unpack_from(f'12x{count}i', saved.own)
    indicators = []
    for colour, key in enumerate(saved.entities[len(saved.entities) - count :] if any(is_held) else ()):
        if is_held[colour]:  # Its coordinates are shares of the frame, and it is drawn upright.
            x, y = _FRAME * key['x'], _FRAME * (key['y'] + 2 * key['ry'])
            half_width, half_height = _FRAME * key['ry'], _FRAME * key['rx']
            indicators.append(
                Indicator('held_key', x - half_width, y - half_height, x + half_width, y + half_height, colour)
            )
    return indicators


def _jumper(saved: SavedGame) -> list[Indicator]:
    has_jumped, is_supported, side = struct.unpack_from('4xi4xi8xf', saved.own)
    agent, carrot = saved.entities[:2]
    unit, camera_left, camera_top = saved.camera
    dx, dy = float(carrot['x'] - agent['x']), float(carrot['y'] - agent['y'])

    diameter = side * unit
    left, top = _FRAME - diameter - unit / 4, unit / 4
    x, y = left + diameter / 2, top + diameter / 2
    direction = math.atan2(dy, dx)
    needle = 0.95 * diameter / 2
    # The needle joins two whole pixels, so the frame shows the direction no more exactly than this.
    angle = math.atan2(int(y - needle * math.sin(direction)) - int(y), int(x + needle * math.cos(direction)) - int(x))
    distance = math.hypot(dx, dy) / (saved.cells.shape[1] * math.sqrt(2))
    indicators = [
        Indicator('compass', left, top, left + diameter, top + diameter, angle=angle),
        *_bar('distance_bar', left, top + diameter, diameter * distance, diameter / 8),
    ]
    if has_jumped and not is_supported:
        x, feet = agent['x'] * unit - camera_left, camera_top - (agent['y'] - agent['ry']) * unit
        half_width, half_height = agent['rx'] * unit, agent['ry'] * unit / 3
        indicators.append(Indicator('air_jump', x - half_width, feet - half_height, x + half_width, feet + half_height))
    return indicators


def _ninja(saved: SavedGame) -> list[Indicator]:
    (charge,) = struct.unpack_from('24xf', saved.own)
    unit = saved.camera.unit
    height = 3 * charge * unit
    return _bar('charge_bar', unit / 4, _FRAME - unit / 2 - height, unit / 2, height)


def _plunder(saved: SavedGame) -> list[Indicator]:
    hits, quota, time_left = struct.unpack_from('8x2if', saved.own, after_vectors(saved.own, 4, 4))
    unit = saved.camera.unit
    return [
        *_bar('time_bar', unit / 4, unit / 4, _FRAME * time_left, unit / 2),
        *_bar('progress_bar', unit / 4, 3 * unit / 4, _FRAME * hits / quota, unit / 2),
    ]


def _bar(name: str, left: float, top: float, width: float, height: float) -> list[Indicator]:
    """Returns a bar as the whole pixels that it fills, or nothing if it fills none."""
    edges = [min(int(edge + 0.5), _FRAME) for edge in (left, top, left + width, top + height)]
    left, top, right, bottom = edges
    return [Indicator(name, left, top, right, bottom)] if right > left and bottom > top else []


def _retype(saved: SavedGame, old: int, new: int) -> None:
    types = saved.entities['type']
    types[types == old] = new


_OVERLAYS: dict[str, Callable[[SavedGame], list[Indicator]]] = {
    'bossfight': _bossfight, 'chaser': _chaser, 'dodgeball': _dodgeball, 'heist': _heist, 'jumper': _jumper,
    'ninja': _ninja, 'plunder': _plunder,
}  # fmt: skip
