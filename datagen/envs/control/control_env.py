"""DeepMind Control Suite tasks, with action repeat and one render for each agent step."""

import contextlib
import importlib
import logging
import math
from collections.abc import Iterator
from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from ...core import tasks
from ...core.config import EnvConfig
from ...core.errors import UsageError
from ...rendering.mujoco_import import mujoco
from ...rendering.view import View
from ..env import Env, Observation
from . import named_index

# Two starts this close are one start, rounded by two machines. Cheetah's reset simulates 200 steps, so errors grow.
START_TOLERANCE = 1e-6


class ControlEnv(Env):
    """An episode equals plain dm_control's with `task_kwargs={'random': seed}`, given the same actions."""

    def __init__(self, config: EnvConfig, seed: int = 0) -> None:
        super().__init__(config, seed)
        inner = load_task(config.task)
        self.physics: Any = inner.physics
        self._inner = inner
        self._task = inner.task
        self._substeps = round(inner.control_timestep() / self.physics.timestep())
        self._simulator_steps = 0
        bounds = inner.action_spec()
        self._action_spec = specs.BoundedArray(bounds.shape, np.float32, bounds.minimum, bounds.maximum, 'action')
        self._state_size = len(self._state(self.physics))
        self._views: dict[EnvConfig, View] = {}
        self._view = self.view(config) if config.obs_type == 'pixels' else None

    def view(self, config: EnvConfig) -> View:
        """Returns another way to see this simulation. It is kept in step from the next reset on."""
        if config not in self._views:
            self._views[config] = View(self.physics, config)
        return self._views[config]

    def restart(self, seed: int, state: np.ndarray) -> dm_env.TimeStep:
        """Starts an episode from a stored state, which need not be one that this task would start in.

        Args:
            seed: the episode's seed. It decides what the state leaves out: targets, terrain and distractors.
            state: a row of an episode's `physics`.
        """
        time_step = self.reset(seed)
        own = self.physics_state()
        if np.array_equal(state, own):
            return time_step
        if same_start(state, own):
            self._move_to(state)
        else:
            with self.physics.reset_context():
                self.physics.set_state(state)
        for view in self._views.values():
            view.reset(seed)
        return dm_env.restart(self._stacked(self._observe(), first=True))

    def step_to(self, action: Any, state: np.ndarray) -> tuple[dm_env.TimeStep, np.ndarray]:
        """Takes a step, then moves the simulator to the stored `state`, so that rounding errors cannot add up.

        Returns:
            The time step, whose observation shows `state`, and the state that the action really reached.
        """
        reward = self._simulate(self.physics, action, self.next_repeat)
        reached = self.physics_state()
        if not np.array_equal(state, reached):
            self._move_to(state)
        return self._time_step(*self._finish_step(reward)), reached

    def try_step(self, physics: Any, action: Any, repeat: int) -> tuple[float, np.ndarray]:
        """Steps a copy of `self.physics`, leaving the episode alone. Returns the reward and the `state` observation."""
        return self._simulate(physics, action, repeat), self._state(physics)

    @property
    def next_repeat(self) -> int:
        """How many simulator steps the next action lasts: the action repeat, or what is left of the episode."""
        return min(self.config.action_repeat, tasks.CONTROL_STEPS - self._simulator_steps)

    def action_spec(self) -> specs.BoundedArray:
        return self._action_spec

    def observation_spec(self) -> dict[str, specs.Array]:
        spec = super().observation_spec()
        if self.config.masks:
            spec['segmentation'] = specs.Array((self.config.image_size,) * 2, np.uint8, 'segmentation')
        return spec | {'state': specs.Array((self._state_size,), np.float32, 'state')}

    def physics_state(self) -> np.ndarray:
        return self.physics.get_state()

    def mask_labels(self) -> tuple[str, ...]:
        if not self.config.masks:
            return ()
        model = self.physics.model
        kinds = ((kind, index) for kind in ('geom', 'site', 'tendon') for index in range(getattr(model, f'n{kind}')))
        return ('sky', *(f'{kind}/{model.id2name(index, kind) or index}' for kind, index in kinds))

    def close(self) -> None:
        for view in self._views.values():
            view.close()

    def _start(self, seed: int) -> Observation:
        self._task.random.seed(seed)
        self._inner.reset()
        self._simulator_steps = 0
        for view in self._views.values():
            view.reset(seed)
        return self._observe()

    def _advance(self, action: Any) -> tuple[Observation, float, float, bool]:
        return self._finish_step(self._simulate(self.physics, action, self.next_repeat))

    def _simulate(self, physics: Any, action: Any, repeat: int) -> float:
        """Returns the summed reward. This is dm_control's step, less the observations that a repeat throws away."""
        action = np.asarray(action, np.float32)
        if action.shape != self._action_spec.shape or not math.isfinite(sum(action.tolist())):
            raise UsageError(f'An action must be {self._action_spec.shape[0]} finite numbers; got {action.tolist()}.')
        task = self._task
        reward = 0.0
        for _ in range(repeat):
            task.before_step(action, physics)
            physics.step(self._substeps)
            task.after_step(physics)
            reward += float(task.get_reward(physics))
        return reward

    def _finish_step(self, reward: float) -> tuple[Observation, float, float, bool]:
        repeat = self.next_repeat
        self._simulator_steps += repeat
        for view in self._views.values():
            view.advance(repeat)
        # Only lqr, which is refused, can terminate.
        return self._observe(), reward, 1.0, self._simulator_steps == tasks.CONTROL_STEPS

    def _move_to(self, state: np.ndarray) -> None:
        # A step of dm_control's ends with mj_step1 too. Unlike mj_forward, it keeps what a stored state leaves out:
        # the solver's warm start, and the touch and force readings of the step that led here.
        self.physics.set_state(state)
        mujoco.mj_step1(self.physics.model.ptr, self.physics.data.ptr)

    def _state(self, physics: Any) -> np.ndarray:
        return np.concatenate(list(self._task.get_observation(physics).values()), axis=None, dtype=np.float32)

    def _observe(self) -> Observation:
        observation = self._view.observe() if self._view else {}
        observation['state'] = self._state(self.physics)
        return observation


def same_start(one: np.ndarray, other: np.ndarray) -> bool:
    """Returns whether two initial states differ by no more than two machines' rounding."""
    return np.allclose(one, other, rtol=START_TOLERANCE, atol=START_TOLERANCE)


def load_task(task: tasks.Task) -> Any:
    with _without_compiler_warnings():
        # Only now, when MuJoCo has been imported without OpenGL.
        inner = importlib.import_module('dm_control.suite').load(task.domain, task.task)
    named_index.remember_names(inner.physics)
    if task.key == 'quadruped-escape':
        # Its reset uploads the terrain to a GL context, and makes one just for that unless told there is none.
        inner.physics.__class__ = type('Physics', (type(inner.physics),), {'contexts': None})
    return inner


@contextlib.contextmanager
def _without_compiler_warnings() -> Iterator[None]:
    """MuJoCo warns of deprecated attributes in dm_control's own models, which no user can act on."""

    def keep(record: logging.LogRecord) -> bool:
        return 'deprecated' not in record.getMessage()

    logger = logging.getLogger('absl')
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
