"""Turns a game's saved states, frame after frame, into `entities` and `grid`. Importing it loads Numba."""

import numpy as np

from ...core.game_state import ENTITIES_SHAPE, GRID_SHAPE, Column
from ..env import Observation
from . import kinds, overlays, saved_game, visibility

_NO_INDICATORS = np.zeros((0, len(Column)), np.float32)


class StateReader:
    """Reads what a game's frames show. It remembers the last frame, to measure velocities.

    Args:
        game: the game's name.
        mode: Procgen's `distribution_mode`.
    """

    def __init__(self, game: str, mode: str) -> None:
        self._game = game
        self._mode = mode
        self._lookup_tables = kinds.lookup_tables(game)
        self._sprites = np.empty(0, visibility.SPRITE)

    def read(self, data: memoryview, first: bool) -> Observation:
        """Returns the `entities` and `grid` of one frame. Call it for every frame of an episode, in order.

        Args:
            data: what `get_state` wrote after the frame was drawn. It is changed.
            first: whether this is the episode's first frame.
        """
        saved = saved_game.parse(data)
        indicators = overlays.apply(self._game, self._mode, saved)
        rows = np.array([self._row(each) for each in indicators], np.float32) if indicators else _NO_INDICATORS
        before = self._sprites[:0] if first else self._sprites
        sprites = np.empty(len(saved.entities), visibility.SPRITE)
        table = np.zeros(ENTITIES_SHAPE, np.float32)
        grid = np.zeros(GRID_SHAPE, np.uint8)
        count = visibility.observe(
            saved.entities, saved.cells, saved.outside, *saved.camera, *self._lookup_tables, rows, before, sprites,
            table, grid,
        )  # fmt: skip
        self._sprites = sprites[:count]
        return {'entities': table, 'grid': grid}

    def _row(self, indicator: overlays.Indicator) -> tuple[float, ...]:
        """Returns an indicator's row of the table, in the order of `Column`."""
        name, left, top, right, bottom, variant, angle = indicator
        kind = kinds.kinds_of(self._game).entities.index(name)
        return kind, variant, (left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0, 0, angle, 0
