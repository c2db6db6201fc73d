"""Replays a stored episode in the simulator, and compares each step's outcome with what was stored.

Two machines round `sin` and `cos` differently, and in a hundred steps a walker turns that last bit into another
episode. So every step starts from its stored state, and only that one step's rounding has to be tolerated.

A few steps magnify rounding beyond any fixed tolerance: a contact that just closes, a sparse reward at its threshold, a
sample on the edge of a shape, a long action repeat. A value outside the tolerance therefore gets a second test. The
step or frame is computed again with noise in the last bits, and the value passes only if the noise explains it.
"""

import enum
from typing import Any

import numpy as np

from ..core.cameras import is_frames_key
from ..core.episode import Episode
from ..envs.physics_env import NoisyStep, same_start

# As shares of 1 + |stored value|. docs/verify.md gives the measured differences that they leave room for.
_TOLERANCES = {'physics': 1e-9, 'reward': 1e-6, 'observation/state': 1e-6}
_DEPTH_TOLERANCE = 1e-5  # As a share of the distance.
_SPREAD_MARGIN = 4  # A value passes within this many times the furthest that noise moved it.
_UNDECIDED_SPREAD = 1e-3  # A state that would pass with a larger error than this counts as not checked.
# OpenCV scales, and decoders decode, a background differently on another CPU.
_BACKGROUND_LEVELS = 4
_BACKGROUND_MEAN_LEVELS = 0.5


class Agreement(enum.Enum):
    """How a stored value compares with the one computed here."""

    EQUAL = enum.auto()
    ROUNDED = enum.auto()  # They differ no more than two machines' rounding explains.
    UNDECIDED = enum.auto()  # Rounding changes the outcome so much that nothing can be concluded.
    DIFFERENT = enum.auto()


class Follower:
    """Replays one episode in an environment from `open_unstacked`. Call `start`, then `step` for each action.

    Args:
        env: the environment to replay in.
        episode: the stored episode.
        exact: tolerate no difference at all. An episode that stores no states is always compared exactly.
        same_backgrounds: this machine decodes and scales backgrounds as the one that rendered the episode did.

    Attributes:
        time_step: the environment's latest, whose observation shows the stored state.
    """

    def __init__(self, env: Any, episode: Episode, exact: bool, same_backgrounds: bool = True) -> None:
        self._env = env
        self._episode = episode
        self._exact = exact or episode.physics is None
        self._background_levels = 0 if same_backgrounds or not env.config.has_backgrounds else _BACKGROUND_LEVELS
        self._row = 0
        self._noisy_step: NoisyStep | None = None
        self._undecided = False
        self.time_step: Any = None

    def start(self) -> Agreement:
        """Starts the episode in its stored state. Returns how that compares with the task's own start for the seed."""
        seed = self._episode.metadata['seed']
        states = self._episode.physics
        self.time_step = self._env.reset(seed)
        if states is None:
            return Agreement.EQUAL
        own = self._env.physics_state()
        if np.array_equal(states[0], own):
            return Agreement.EQUAL
        self.time_step = self._env.restart(seed, states[0])
        return Agreement.ROUNDED if same_start(states[0], own) and not self._exact else Agreement.DIFFERENT

    def step(self) -> Agreement:
        """Takes the next stored action. Returns how the stored next state compares with the one that it reached."""
        action = self._episode.action[self._row]
        states = self._episode.physics
        self._row += 1
        if states is None:
            self.time_step = self._env.step(action)
            return Agreement.EQUAL
        self._noisy_step = self._env.noisy_step(action)
        self._undecided = False
        self.time_step, reached = self._env.step_to(action, states[self._row])
        agreement = self._compare_numbers('physics', states[self._row], reached)
        self._undecided = agreement is Agreement.UNDECIDED
        return agreement

    def compare_outcome(self) -> dict[str, Agreement]:
        """Compares the last step's reward and discount, by column name."""
        episode = self._episode
        row = self._row - 1
        same_discount = episode.discount[row] == self.time_step.discount
        return {
            'reward': self._compare_numbers('reward', episode.reward[row], np.float32(self.time_step.reward)),
            'discount': Agreement.EQUAL if same_discount else Agreement.DIFFERENT,
        }

    def compare_observation(self) -> dict[str, Agreement]:
        """Compares the current observation, by column name. Keys that only one side has are left out."""
        agreements = {}
        for key, found in self.time_step.observation.items():
            if key not in self._episode.observation:
                continue
            name = f'observation/{key}'
            stored = self._episode.observation[key][self._row]
            if key == 'state':
                agreements[name] = self._compare_numbers(name, stored, found)
            else:
                agreements[name] = self._compare_picture(key, stored, found)
        return agreements

    def _compare_numbers(self, name: str, stored: np.ndarray, found: Any) -> Agreement:
        """Compares floats: first within the column's tolerance, then within the spread of the noisy step."""
        if np.array_equal(stored, found):
            return Agreement.EQUAL
        if self._exact:
            return Agreement.DIFFERENT
        excess = np.abs(stored - found) - _TOLERANCES[name] * (1 + np.abs(stored))
        if np.all(excess <= 0):
            return Agreement.ROUNDED
        if self._noisy_step is None:
            return Agreement.DIFFERENT
        if self._undecided:  # The reward and the sensors depend on a path that cannot be retraced.
            return Agreement.UNDECIDED
        for outcomes in self._noisy_step():
            allowed = _SPREAD_MARGIN * np.abs(outcomes[name] - found).max(axis=0)
            if name == 'physics' and allowed.max() > _UNDECIDED_SPREAD and excess.max() <= allowed.max():
                return Agreement.UNDECIDED
            if np.all(excess <= allowed):
                return Agreement.ROUNDED
        return Agreement.DIFFERENT

    def _compare_picture(self, key: str, stored: np.ndarray, found: np.ndarray) -> Agreement:
        """Compares a frame, a mask or depth: each stored pixel must lie among those that noisy renderings give."""
        if np.array_equal(stored, found):
            return Agreement.EQUAL
        if self._exact:
            return Agreement.DIFFERENT
        levels = self._background_levels if is_frames_key(key) else 0

        def lies_among(pictures: np.ndarray) -> bool:
            nearest = np.clip(stored, pictures.min(axis=0), pictures.max(axis=0))
            if stored.dtype.kind == 'f':
                return np.allclose(stored, nearest, rtol=_DEPTH_TOLERANCE, atol=0)
            gap = np.abs(stored.astype(np.int16) - nearest)
            return gap.max() <= levels and gap.mean() <= _BACKGROUND_MEAN_LEVELS

        if lies_among(found[None]):
            return Agreement.ROUNDED
        noisy = [frames[key] for frames in self._env.noisy_frames()]
        return Agreement.ROUNDED if lies_among(np.array([found, *noisy])) else Agreement.DIFFERENT
