"""`GymEnv`: any pixelroll environment behind Gymnasium's interface. `gym_opening` imports it on first use."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from dm_env import specs
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from ..core import seeds
from ..core.config import EnvConfig
from ..core.errors import require, require_choice, require_int
from . import gym_specs, registry

_METADATA = {'render_modes': ['rgb_array'], 'render_fps': 30}


class GymEnv(gymnasium.Env[Any, Any]):
    """A pixelroll environment as a `gymnasium.Env`. Get one from `datagen.make_gym_env` or `Dataset.make_gym_env`.

    Args:
        config: the environment's settings.
        seed: the seed of the first `reset`, if that call gives none.
        keys: the observations to give: one name for a plain array, several for a dict, or None for all as a dict.
        render_mode: 'rgb_array' to enable `render`.

    Attributes:
        dm_env: the pixelroll `Env` that this one steps.
    """

    metadata = _METADATA

    def __init__(
        self,
        config: EnvConfig,
        seed: int | None = None,
        keys: str | Sequence[str] | None = None,
        render_mode: str | None = None,
    ) -> None:
        can_render = config.obs_type == 'pixels' or config.task.has_physics
        require(render_mode in (None, 'rgb_array'), f"`render_mode` must be 'rgb_array' or None; got {render_mode!r}.")
        require(can_render or render_mode is None, f"In {config.task.key}, `render_mode` needs `obs_type='pixels'`.")
        if seed is not None:
            require_int('seed', seed, 0)
        self.metadata = _METADATA | {'render_modes': ['rgb_array'] if can_render else []}
        self.render_mode = render_mode
        self.dm_env: Any = registry.open_env(config)
        self._first_seed = None if seed is None else int(seed)
        self._episode_seed = 0
        self._running = False
        self._pixels: np.ndarray | None = None
        try:
            observations = self.dm_env.observation_spec()
            self._keys = _checked_keys(keys, list(observations))
            # Without frames in the observation, a view of the physics renders one only when asked to.
            self._view = None
            if render_mode and config.obs_type != 'pixels':
                self._view = self.dm_env.view(dataclasses.replace(config, obs_type='pixels'))
        except BaseException:
            self.dm_env.close()
            raise
        chosen = self._chosen({key: _box(spec) for key, spec in observations.items()})
        self.observation_space = spaces.Dict(chosen) if isinstance(chosen, dict) else chosen
        self.action_space = _action_space(self.dm_env.action_spec())
        arguments = gym_specs.arguments(config) | {'keys': self._keys if keys else None, 'render_mode': render_mode}
        self.spec = EnvSpec(
            gym_specs.env_id(config),
            gym_specs.ENTRY_POINT,
            nondeterministic=not config.task.reproducible,
            kwargs=arguments,
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Starts an episode, and returns its first observation and its info.

        Args:
            seed: the episode's seed, as a dataset's metadata stores it. It also seeds `np_random`, from which later
                episodes sample theirs.
            options: must be empty, because settings are fixed when the environment is made.
        """
        require(not options, f'`reset` takes no `options`; give settings to `make_gym_env`. Got {options!r}.')
        if seed is None:
            seed = self._first_seed
        self._first_seed = None
        super().reset(seed=seed)
        if seed is None or seed > seeds.MAX_SEED:  # Gymnasium's seeds may have any size.
            # No generated dataset holds an episode with an evaluation seed.
            seed = seeds.episode_seed(0, seeds.Purpose.EVALUATION, int(self.np_random.integers(seeds.MAX_EPISODES)))
        self._episode_seed = seed
        observation = self.dm_env.reset(seed).observation
        self._running = True
        return self._observed(observation), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Takes `action`. Returns the observation, the reward, `terminated`, `truncated` and the info.

        Raises:
            gymnasium.error.ResetNeeded: no episode is running.
        """
        if not self._running:
            raise gymnasium.error.ResetNeeded('No episode is running; call `reset` before `step`.')
        time_step = self.dm_env.step(action)
        self._running = not time_step.last()
        terminated = bool(time_step.discount == 0)
        truncated = not self._running and not terminated
        return self._observed(time_step.observation), float(time_step.reward), terminated, truncated, self._info()

    def render(self) -> Any:
        """Returns the current [H, W, 3] uint8 frame, with its distractors, or None if there is no `render_mode`."""
        if self.render_mode is None:
            return None
        if self._view:
            return self._view.render()['pixels']
        if self._pixels is None:
            raise gymnasium.error.ResetNeeded('There is no frame yet; call `reset` before `render`.')
        return self._pixels.copy()

    def close(self) -> None:
        """Releases the simulator and its renderers."""
        self._running = False
        self.dm_env.close()

    def _observed(self, observation: dict[str, np.ndarray]) -> Any:
        """Keeps the newest frame for `render`, and returns the part of `observation` that the caller asked for."""
        if self.render_mode and not self._view:
            self._pixels = observation['pixels'][..., -3:].copy()  # A stack has its newest frame last.
        return self._chosen(observation)

    def _chosen(self, by_key: dict[str, Any]) -> Any:
        return by_key[self._keys] if isinstance(self._keys, str) else {key: by_key[key] for key in self._keys}

    def _info(self) -> dict[str, Any]:
        """Returns the same keys at every step, which Minari's collector requires."""
        return self.dm_env.episode_metadata() | {'seed': self._episode_seed}


def _checked_keys(keys: Any, available: list[str]) -> str | list[str]:
    """Returns `keys` as one name or a list of names. Raises UsageError for a name that is not `available`."""
    if keys is None:
        return available
    require(isinstance(keys, Sequence) and keys, f'`keys` must be a name or a list of names; got {keys!r}.')
    for key in [keys] if isinstance(keys, str) else keys:
        require_choice('Each of `keys`', key, available)
    return keys if isinstance(keys, str) else list(keys)


def _box(spec: specs.Array) -> spaces.Box:
    low, high = gym_specs.bounds(spec)
    return spaces.Box(low, high, spec.shape, spec.dtype.type)


def _action_space(spec: specs.BoundedArray) -> spaces.Space[Any]:
    choices = gym_specs.choices(spec)
    if choices is None:
        return _box(spec)
    count, start = choices
    return spaces.MultiDiscrete(count, start=start) if spec.shape else spaces.Discrete(count, start=start)
