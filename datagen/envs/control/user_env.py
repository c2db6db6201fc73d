"""`UserEnv`: a user's own dm_control task as a pixelroll environment."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.config import EnvConfig
from ...core.errors import UsageError, require
from ...rendering.view import View
from ..env import Observation
from .mujoco_env import MujocoEnv, camera_names, part_names, state_parts
from .user_episode import UserEpisode


class UserEnv(MujocoEnv):
    """Given the same actions, an episode equals the first one of `FACTORY(random=seed)`.

    `physics` is a new object after each reset.

    Args:
        start_episode: returns the episode of a seed.
    """

    def __init__(self, config: EnvConfig, start_episode: Callable[[int], UserEpisode]) -> None:
        self._start_episode = start_episode
        self._episode = start_episode(0)
        self._observation_shapes = self._episode.observation_shapes()
        self._layout = _layout(self._episode)
        super().__init__(config, self._episode.physics, self._episode.action_spec())

    def view(self, config: EnvConfig) -> View:
        require_camera(config, self.physics)
        return super().view(config)

    def state_parts(self) -> dict[str, range]:
        return state_parts(self._observation_shapes)

    def reset_physics(self, seed: int) -> None:
        episode = self._start_episode(seed)
        for name, value in _layout(episode).items():
            require(
                value == self._layout[name],
                f'{self.config.env_name} has other {name} with the seed {seed} than with 0, and a dataset needs the '
                'same in every episode.',
            )
        require(
            not self.config.masks or part_names(episode.physics.model) == self.part_names,
            f'{self.config.env_name} has other geoms, sites or tendons with the seed {seed} than with 0, so a label '
            'would not mean the same in every episode; leave out `masks`.',
        )
        self._episode = episode
        self.physics = episode.physics

    def step_physics(self, action: Any, repeat: int) -> tuple[float, bool]:
        action = self._checked_action(action)
        episode = self._episode
        reward = 0.0
        for _ in range(repeat):
            if not episode.is_over:  # Another step would start a new episode.
                reward += episode.step(action)
        return reward, episode.terminated

    def observe_state(self) -> np.ndarray:
        """Returns what the task observed in its last step. Asking it again could use up its random numbers."""
        if self._episode.observation_shapes() != self._observation_shapes:
            raise UsageError(
                f'The observations of {self.config.env_name} changed from {self._observation_shapes} to '
                f'{self._episode.observation_shapes()}, and a dataset needs the same in every step.'
            )
        return self._episode.state_observation()

    def _set_unrelated_start(self, state: np.ndarray) -> None:
        self._episode.start_at(state)

    def _finish_step(self, reward: float, terminated: bool) -> tuple[Observation, float, float, bool]:
        observation, reward, discount, _ = super()._finish_step(reward, terminated)
        return observation, reward, discount, self._episode.is_over


def require_camera(config: EnvConfig, physics: Any) -> None:
    """Raises UsageError if the model has no camera to render frames from."""
    require(
        physics.model.ncam,
        f"{config.env_name} has no camera to render from; add a <camera> to its model, or use `obs_type='state'`.",
    )


def _layout(episode: UserEpisode) -> dict[str, Any]:
    """Returns what must be the same in all the episodes of a dataset, by its name in a message."""
    model = episode.physics.model
    spec = episode.action_spec()
    return {
        'numbers of joints': (model.nq, model.nv, len(episode.physics.get_state())),
        'action bounds': (spec.minimum.tolist(), spec.maximum.tolist()),
        'observations': list(episode.observation_shapes().items()),
        'cameras': camera_names(model),
        'time limits': episode.step_limit(),
    }
