"""Stacks consecutive frames, so that a policy can see motion."""

from typing import Any

import numpy as np
from dm_env import specs

from ..core.cameras import is_frames_key
from .env import Env, Observation


class FrameStack:
    """The last `depth` frames on the channel axis, oldest first. An episode's first frame fills the whole stack."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self._stack: np.ndarray | None = None

    def push(self, frame: np.ndarray, first: bool = False) -> np.ndarray:
        """Adds an [H, W, 3] frame and returns the [H, W, 3 * depth] stack. `first` marks an episode's first frame."""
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


class StackedEnv(Env):
    """Wraps an environment so that `pixels`, and any `pixels_<camera>`, hold the last `config.frame_stack` frames.

    Other observations, such as `segmentation` and `depth`, are those of the newest step. Attributes that this class
    lacks, such as `physics`, are the wrapped environment's.
    """

    _reuses_arrays = False

    def __init__(self, env: Env) -> None:
        self._env = env
        self._stacks = {key: FrameStack(env.config.frame_stack) for key in env.observation_spec() if is_frames_key(key)}
        super().__init__(env.config)

    def action_spec(self) -> specs.BoundedArray:
        return self._env.action_spec()

    def observation_spec(self) -> dict[str, specs.Array]:
        spec = self._env.observation_spec()
        return spec | {
            key: specs.BoundedArray((*spec[key].shape[:2], 3 * stack.depth), np.uint8, 0, 255, key)
            for key, stack in self._stacks.items()
        }

    def state_parts(self) -> dict[str, range]:
        return self._env.state_parts()

    def physics_state(self) -> np.ndarray | None:
        return self._env.physics_state()

    def mask_labels(self) -> tuple[str, ...]:
        return self._env.mask_labels()

    def episode_metadata(self) -> dict[str, Any]:
        return self._env.episode_metadata()

    def close(self) -> None:
        self._running = False
        self._env.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith('_'):
            raise AttributeError(name)
        return getattr(self._env, name)

    def _start(self, seed: int) -> Observation:
        return self._stacked(self._env.reset(seed).observation, first=True)

    def _advance(self, action: Any) -> tuple[Observation, float, float, bool]:
        time_step = self._env.step(action)
        observation = self._stacked(time_step.observation, first=False)
        return observation, time_step.reward, time_step.discount, time_step.last()

    def _stacked(self, observation: Observation, first: bool) -> Observation:
        return observation | {key: stack.push(observation[key], first) for key, stack in self._stacks.items()}
