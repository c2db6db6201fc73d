"""`ProcgenEnv`: a Procgen game, with one level for each episode."""

import operator
from typing import Any

import numpy as np
from dm_env import specs

from ...core.config import EnvConfig
from ...core.errors import UsageError
from ...core.seeds import Stream, generator
from ..env import Env, Observation
from . import procgen_game

_ACTIONS = specs.DiscreteArray(procgen_game.NUM_ACTIONS, np.int32, 'action')


class ProcgenEnv(Env):
    """Samples each episode's level from its seed.

    The time limit falls a step before the game's own, so every end that the game reports is a termination.
    """

    _reuses_arrays = False

    def __init__(self, config: EnvConfig) -> None:
        super().__init__(config)
        procgen_game.library()  # A missing system library shows here, before any work.
        self._game: procgen_game.Game | None = None
        self._frame = np.empty(0)
        self._level = 0
        self._terminated = False
        self._complete = False

    def action_spec(self) -> specs.DiscreteArray:
        return _ACTIONS

    def episode_metadata(self) -> dict[str, Any]:
        return {
            'final_observation_valid': not self._terminated,
            'level_seed': self._level,
            'level_complete': self._complete,
        }

    def close(self) -> None:
        if self._game:
            self._game.close()
        self._game = None
        self._running = False

    def _start(self, seed: int) -> Observation:
        levels = self.config.levels
        assert levels is not None
        self._level = levels[generator(Stream.LEVEL, seed).integers(len(levels))]
        self.close()
        self._game = procgen_game.Game(self.config.task.domain, self._level, self.config.distribution_mode)
        self._terminated = False
        self._complete = False
        self._frame = self._game.frame.copy()
        return {'pixels': self._frame}

    def _advance(self, action: Any) -> tuple[Observation, float, float, bool]:
        assert self._game is not None
        reward, self._terminated = self._game.act(_checked(action))
        if self._terminated:  # Procgen has already reset, so its frame belongs to another episode.
            self._complete = self._game.level_complete
            return {'pixels': self._frame.copy()}, reward, 0.0, True
        self._frame = self._game.frame.copy()
        return {'pixels': self._frame}, reward, 1.0, False


def _checked(action: Any) -> int:
    """Returns the action as a Python int. Raises UsageError if the game has no such action."""
    try:
        if 0 <= (index := operator.index(action)) < procgen_game.NUM_ACTIONS:
            return index
    except TypeError:
        pass
    raise UsageError(f'An action must be a whole number from 0 to {procgen_game.NUM_ACTIONS - 1}; got {action!r}.')
