"""`ControlEnv`: a DeepMind Control Suite task, rendered once for each agent step."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env import specs

from ...core.config import EnvConfig
from ...core.errors import UsageError
from ...rendering.distractor import Camera, Distractor
from ...rendering.mujoco_import import mujoco
from ...rendering.view import Renderer
from ..env import Observation
from ..physics_env import NoisyStep, PhysicsEnv
from . import distracting, loading, rounding


class ControlEnv(PhysicsEnv):
    """Given the same actions, an episode equals plain dm_control's with `task_kwargs={'random': seed}`."""

    def __init__(self, config: EnvConfig) -> None:
        inner = loading.load_task(config.task)
        self._inner = inner
        self._task = inner.task
        self._substeps = round(inner.control_timestep() / inner.physics.timestep())
        bounds = inner.action_spec()
        self._action_spec = specs.BoundedArray(bounds.shape, np.float32, bounds.minimum, bounds.maximum, 'action')
        self.num_cameras = inner.physics.model.ncam
        self.camera_names = tuple(inner.physics.model.id2name(index, "camera") for index in range(self.num_cameras))
        self.part_names = _part_names(inner.physics.model)
        self._built_in_distractors = distracting.BuiltInDistractors()
        super().__init__(config, inner.physics)

    def action_spec(self) -> specs.BoundedArray:
        return self._action_spec

    def state_parts(self) -> dict[str, range]:
        parts = {}
        start = 0
        for name, spec in self._inner.observation_spec().items():
            stop = start + math.prod(spec.shape)
            parts[name] = range(start, stop)
            start = stop
        return parts

    def reset_physics(self, seed: int) -> None:
        self._task.random.seed(seed)
        self._inner.reset()

    def step_physics(self, action: Any, repeat: int) -> tuple[float, bool]:
        return self._simulate(self.physics, action, repeat), False  # Only lqr, which is refused, can terminate.

    def get_state(self) -> np.ndarray:
        return self.physics.get_state()

    def set_state(self, state: np.ndarray) -> None:
        # A step of dm_control's ends with mj_step1 too. Unlike mj_forward, it keeps what a stored state leaves out:
        # the solver's warm start, and the touch and force readings of the step that led here.
        self.physics.set_state(state)
        mujoco.mj_step1(self.physics.model.ptr, self.physics.data.ptr)

    def observe_state(self) -> np.ndarray:
        return self._state_observation(self.physics)

    def noisy_step(self, action: Any) -> NoisyStep:
        repeat = self._next_repeat

        def step(physics: Any) -> tuple[float, np.ndarray]:
            return self._simulate(physics, action, repeat), self._state_observation(physics)

        warm_start = self.physics.data.qacc_warmstart.copy()
        return functools.partial(rounding.noisy_outcomes, self.physics, self.get_state(), warm_start, step, repeat)

    def noisy_frames(self) -> list[Observation]:
        return rounding.noisy_frames(self.physics, self.view(self.config))

    def _make_distractors(self, config: EnvConfig) -> Mapping[str, Distractor]:
        if config.distraction.is_built_in:
            return self._built_in_distractors.make(config)
        return super()._make_distractors(config)

    def _open_renderer(self, camera: Camera, config: EnvConfig) -> Renderer:
        if config.renderer == 'gl':
            from ...rendering.gl import GlRenderer

            return GlRenderer(self.physics, (camera.height, camera.width), camera.id)
        from ...rendering.raycast.raycaster import Raycaster

        return Raycaster(self.physics, (camera.height, camera.width), camera.id)

    def _set_unrelated_start(self, state: np.ndarray) -> None:
        with self.physics.reset_context():
            self.physics.set_state(state)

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

    def _state_observation(self, physics: Any) -> np.ndarray:
        return np.concatenate(list(self._task.get_observation(physics).values()), axis=None, dtype=np.float32)


def _part_names(model: Any) -> tuple[str, ...]:
    """Returns a name for each label that the renderers give: the sky, then every geom, site and tendon."""
    names = ['sky']
    for kind in ('geom', 'site', 'tendon'):
        count = getattr(model, f'n{kind}')
        names += [f'{kind}/{model.id2name(index, kind) or index}' for index in range(count)]
    return tuple(names)
