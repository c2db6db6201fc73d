"""`MujocoEnv`: what every dm_control task shares, built in or a user's own: cameras, renderers and distractors."""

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
from ..physics_env import PhysicsEnv
from . import distracting, fallback, profiler, rounding


class MujocoEnv(PhysicsEnv):
    """An environment whose `physics` is a dm_control `Physics`. A subclass resets, steps and observes it.

    Args:
        action_spec: the task's own, with finite bounds.
    """

    def __init__(self, config: EnvConfig, physics: Any, action_spec: specs.BoundedArray) -> None:
        profiler.turn_off()
        shape = action_spec.shape
        self._action_spec = specs.BoundedArray(shape, np.float32, action_spec.minimum, action_spec.maximum, 'action')
        self.camera_names = camera_names(physics.model)
        self.num_cameras = len(self.camera_names)
        self.part_names = part_names(physics.model)
        self._built_in_distractors = distracting.BuiltInDistractors()
        super().__init__(config, physics)

    def action_spec(self) -> specs.BoundedArray:
        return self._action_spec

    def get_state(self) -> np.ndarray:
        return self.physics.get_state()

    def set_state(self, state: np.ndarray) -> None:
        # A step of dm_control's ends with mj_step1 too. Unlike mj_forward, it keeps what a stored state leaves out:
        # the solver's warm start, and the touch and force readings of the step that led here.
        self.physics.set_state(state)
        mujoco.mj_step1(self.physics.model.ptr, self.physics.data.ptr)

    def noisy_frames(self) -> list[Observation]:
        return rounding.noisy_frames(self.physics, self.view(self.config))

    def _make_distractors(self, config: EnvConfig) -> Mapping[str, Distractor]:
        if config.distraction.is_built_in:
            return self._built_in_distractors.make(config)
        return super()._make_distractors(config)

    def _open_renderer(self, camera: Camera, config: EnvConfig) -> Renderer:
        size = camera.height, camera.width
        if config.renderer == 'raycast':
            from ...rendering.raycast.raycaster import Raycaster
            from ...rendering.raycast.scene import UnsupportedSceneError

            try:
                return Raycaster(self.physics, size, camera.id)
            except UnsupportedSceneError as error:
                # A config that stores frames has `renderer='gl'` by now. This is a policy's view in one that does not.
                if self.config.obs_type == 'pixels' and self.config.renderer == 'raycast':
                    raise
                fallback.announce(config.task.key, error.cause)
        from ...rendering.gl import GlRenderer

        return GlRenderer(self.physics, size, camera.id)

    def _checked_action(self, action: Any) -> np.ndarray:
        """Returns `action` as float32. Raises UsageError unless it is finite and has the spec's shape."""
        action = np.asarray(action, np.float32)
        if action.shape != self._action_spec.shape or not math.isfinite(sum(action.tolist())):
            raise UsageError(f'An action must be {self._action_spec.shape[0]} finite numbers; got {action.tolist()}.')
        return action


def camera_names(model: Any) -> tuple[str, ...]:
    """Returns the name of each of a model's cameras, or '' for one that has none."""
    return tuple(model.id2name(index, 'camera') for index in range(model.ncam))


def part_names(model: Any) -> tuple[str, ...]:
    """Returns a name for each label that the renderers give: the sky, then every geom, site and tendon."""
    names = ['sky']
    for kind in ('geom', 'site', 'tendon'):
        count = getattr(model, f'n{kind}')
        names += [f'{kind}/{model.id2name(index, kind) or index}' for index in range(count)]
    return tuple(names)


def state_parts(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, range]:
    """Returns where each observation lies in the flat `state`, given their shapes by name and in order."""
    parts = {}
    start = 0
    for name, shape in shapes.items():
        stop = start + math.prod(shape)
        parts[name] = range(start, stop)
        start = stop
    return parts
