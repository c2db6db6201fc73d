"""`ProcgenEnv`: a Procgen game, with one level for each episode."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from dm_env import specs

from ...core.config import EnvConfig
from ...core.errors import UsageError
from ...core.game_state import ENTITIES_SHAPE, GRID_SHAPE
from ...core.seeds import Stream, generator
from ..env import Env, Observation
from . import procgen_game
from .kinds import Kinds, kinds_of

if TYPE_CHECKING:
    from .state_reader import StateReader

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
        self._observation: Observation = {}
        self._level = 0
        self._terminated = False
        self._complete = False
        self._tracks_game_state = config.game_state
        self._reader: StateReader | None = None
        self._game_state: Observation = {}

    def action_spec(self) -> specs.DiscreteArray:
        return _ACTIONS

    def observation_spec(self) -> dict[str, specs.Array]:
        spec = super().observation_spec()
        if self.config.game_state:
            spec['entities'] = specs.Array(ENTITIES_SHAPE, np.float32, 'entities')
            spec['grid'] = specs.BoundedArray(GRID_SHAPE, np.uint8, 0, len(self.kinds.tiles) - 1, 'grid')
        return spec

    @property
    def kinds(self) -> Kinds:
        """The names of the kinds in this game's state: `kinds.entities` for the table, `kinds.tiles` for the grid."""
        return kinds_of(self.config.task.domain)

    def track_game_state(self) -> None:
        """Makes `game_state` available from the next episode on, even if observations do not include it."""
        self._tracks_game_state = True

    def game_state(self) -> Observation:
        """Returns the `entities` and `grid` of the current frame."""
        assert self._game_state, 'Call `track_game_state` before the episode starts.'
        return self._game_state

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
        if self._tracks_game_state and self._reader is None:
            from .state_reader import StateReader  # Loads Numba, which reading a dataset must not.

            self._reader = StateReader(self.config.task.domain, self.config.distribution_mode)
        return self._observe(self._game, first=True)

    def _advance(self, action: Any) -> tuple[Observation, float, float, bool]:
        assert self._game is not None
        reward, self._terminated = self._game.act(_checked(action))
        if self._terminated:  # Procgen has already reset, so its frame and its state belong to another episode.
            self._complete = self._game.level_complete
            return {key: array.copy() for key, array in self._observation.items()}, reward, 0.0, True
        return self._observe(self._game, first=False), reward, 1.0, False

    def _observe(self, game: procgen_game.Game, first: bool) -> Observation:
        """Returns the observation of the frame that the game has just drawn."""
        if self._reader:
            self._game_state = self._reader.read(game.save(), first)
        self._observation = {'pixels': game.frame.copy()} | (self._game_state if self.config.game_state else {})
        return dict(self._observation)


def _checked(action: Any) -> int:
    """Returns the action as a Python int. Raises UsageError if the game has no such action."""
    try:
        if 0 <= (index := operator.index(action)) < procgen_game.NUM_ACTIONS:
            return index
    except TypeError:
        pass
    raise UsageError(f'An action must be a whole number from 0 to {procgen_game.NUM_ACTIONS - 1}; got {action!r}.')
