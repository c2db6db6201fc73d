"""What every environment offers beyond dm_env, and frame stacking."""

import abc
from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from ..core import seeds
from ..core.config import EnvConfig
from ..core.errors import require_int

Observation = dict[str, np.ndarray]


class FrameStack:
    """The last `depth` frames on the channel axis, oldest first. An episode's first frame fills the whole stack."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self._stack: np.ndarray | None = None

    def push(self, frame: np.ndarray, first: bool = False) -> np.ndarray:
        if self.depth == 1:
            return frame
        if first or self._stack is None:
            self._stack = np.tile(frame, self.depth)
        else:
            # Moving every byte three places ages all frames in one copy. Concatenating takes several times as long.
            flat = self._stack.reshape(-1)
            flat[:-3] = flat[3:]
            for channel in range(3):
                flat[3 * self.depth - 3 + channel :: 3 * self.depth] = frame.reshape(-1)[channel::3]
        return self._stack.copy()


_Environment: Any = dm_env.Environment  # It has no annotations, so its spec methods would seem to return None.


class Env(_Environment):
    """A dm_env whose every episode is a pure function of one seed and the actions.

    Observations are dicts: `pixels` stacked `config.frame_stack` deep, and in the Control Suite `state` and, with
    masks, the newest frame's `segmentation`. A time limit ends an episode with discount 1, a termination with 0.
    """

    def __init__(self, config: EnvConfig, seed: int) -> None:
        require_int('seed', seed, 0, seeds.MAX_SEED)
        self.config = config
        self._seed = seed
        self._following: np.random.Generator | None = None
        self._started = self._running = False
        self._stack = FrameStack(config.frame_stack)

    def reset(self, seed: int | None = None) -> dm_env.TimeStep:
        """Starts the episode with this seed. Without one, episodes follow from the last seed that was given."""
        if seed is not None:
            require_int('seed', seed, 0, seeds.MAX_SEED)
            self._seed, self._following = seed, None
        elif not self._started:
            seed = self._seed
        else:
            self._following = self._following or seeds.generator(seeds.Stream.NEXT_EPISODE, self._seed)
            seed = int(self._following.integers(seeds.MAX_SEED + 1))
        observation = self._start(int(seed))
        self._started = True
        self._running = True
        return dm_env.restart(self._stacked(observation, first=True))

    def step(self, action: Any) -> dm_env.TimeStep:
        if not self._running:
            return self.reset()
        return self._time_step(*self._advance(action))

    def observation_spec(self) -> dict[str, specs.Array]:
        if self.config.obs_type != 'pixels':
            return {}
        size = self.config.image_size
        return {'pixels': specs.BoundedArray((size, size, 3 * self._stack.depth), np.uint8, 0, 255, 'pixels')}

    def stop_stacking(self) -> None:
        """From now on, observations hold single frames. `config.frame_stack` still says what a policy is to see."""
        self._stack = FrameStack(1)

    def physics_state(self) -> np.ndarray | None:
        """The simulator's state, where it has one worth storing."""
        return None

    def mask_labels(self) -> tuple[str, ...]:
        """What each value of `segmentation` stands for."""
        return ()

    def episode_metadata(self) -> dict[str, Any]:
        """What the simulator knows of the current or just finished episode."""
        return {'final_observation_valid': True}

    @abc.abstractmethod
    def action_spec(self) -> specs.BoundedArray: ...

    @abc.abstractmethod
    def _start(self, seed: int) -> Observation: ...

    @abc.abstractmethod
    def _advance(self, action: Any) -> tuple[Observation, float, float, bool]:
        """Returns the unstacked observation, the reward, the discount and whether the episode is over."""

    def _time_step(self, observation: Observation, reward: float, discount: float, last: bool) -> dm_env.TimeStep:
        self._running = not last
        step_type = dm_env.StepType.LAST if last else dm_env.StepType.MID
        return dm_env.TimeStep(step_type, reward, discount, self._stacked(observation, first=False))

    def _stacked(self, observation: Observation, first: bool) -> Observation:
        if 'pixels' in observation:
            observation['pixels'] = self._stack.push(observation['pixels'], first)
        return observation
