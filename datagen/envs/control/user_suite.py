"""The suite of one dm_control task of a user's own, named `dmc:MODULE:FACTORY`."""

import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core import lookup, version
from ...core.config import EnvConfig
from ...core.env_names import DMC_PREFIX
from ...core.errors import require
from ...core.tasks import ActionSpace, TaskDefaults, TaskInfo
from ...rendering.raycast.scene import find_obstacle
from ..env import Env
from . import fallback
from .mujoco_env import camera_names
from .user_env import UserEnv, require_camera
from .user_episode import UserEpisode, find_factory

_DRY_RUN_STEPS = 3
_DIGEST_DECIMALS = 6  # So that two machines' rounding in compiling a model gives the same digest.


class UserTaskSuite:
    """The task that `dmc:MODULE:FACTORY` names. Making one imports `MODULE`."""

    def __init__(self, env_name: str) -> None:
        self._reference = env_name.removeprefix(DMC_PREFIX)
        require(
            lookup.is_reference(self._reference),
            f'A dm_control task of your own is named dmc:MODULE:FACTORY, such as dmc:my_robot:reach; got {env_name!r}. '
            "The Control Suite's tasks have names such as pixels-dm-walker-walk.",
        )
        self._start_episode = functools.partial(UserEpisode, self._reference, find_factory(self._reference))

    def rename(self, config: EnvConfig, key: str) -> str:
        return config.env_name

    def describe(self, name: str, options: Mapping[str, Any]) -> TaskInfo:
        spec = self._first.action_spec()
        return TaskInfo(
            key=self._reference.replace(':', '.')[-100:].lstrip('.'),
            suite='dmc_user',
            suite_title='dm_control',
            discrete=False,
            simulator_steps=self._first.step_limit(),
            may_truncate=True,
            has_physics=True,
            uses_mujoco=True,
            defaults=TaskDefaults(frame_stack=3, image_size=84),
            actions=ActionSpace(tuple(spec.minimum.tolist()), tuple(spec.maximum.tolist())),
        )

    def after_dry_run(self, config: EnvConfig) -> EnvConfig:
        """Returns `config` with a renderer that suits the scene. Raises UsageError if the task ignores its seed."""
        physics = self._first.physics
        if config.obs_type == 'pixels':
            require_camera(config, physics)
        if fallback.wants_ray_caster(config):
            for index, name in enumerate(camera_names(physics.model)):
                is_used = index == config.camera_id or {str(index), name} & set(config.extra_cameras)
                if is_used and (obstacle := find_obstacle(physics, index)):
                    config = fallback.with_opengl(config, obstacle)
        require(
            _first_steps(self._first) == _first_steps(self._start_episode(0)),
            f'{self._reference} gave two different episodes for one seed, so its datasets could not be replayed. Take '
            'every random number from its argument `random`, and pass that to the Task or composer.Environment.',
        )
        del self._first  # It is no longer at its start.
        return config

    def open(self, config: EnvConfig) -> Env:
        return UserEnv(config, self._start_episode)

    def fingerprint(self, task: TaskInfo) -> Mapping[str, str]:
        """Adds digests of the module and of the model, so that shards from before and after an edit are never mixed."""
        own = {'task source': lookup.source_digest(self._reference), 'model': _model_digest(self._first.physics)}
        return version.installed('dm-control', 'mujoco') | own

    @functools.cached_property
    def _first(self) -> UserEpisode:
        """The episode of seed 0, at its start."""
        return self._start_episode(0)


def _first_steps(episode: UserEpisode) -> list[Any]:
    """Takes an episode's first steps with a fixed action. Returns its model, and all that it showed on the way."""
    spec = episode.action_spec()
    seen: list[Any] = [_model_digest(episode.physics)]
    for _ in range(_DRY_RUN_STEPS):
        seen += [episode.observation_shapes(), episode.state_observation().tobytes()]
        seen.append(episode.physics.get_state().tobytes())
        if not episode.is_over:
            seen.append(episode.step(0.25 * spec.minimum + 0.75 * spec.maximum))
    return seen


def _model_digest(physics: Any) -> str:
    """Returns a short digest of a model's numbers, which covers every XML, mesh and texture file behind it."""
    model = physics.model.ptr
    digest = hashlib.sha256()
    for struct in (model, model.opt, model.vis.global_, model.vis.quality, model.vis.headlight, model.vis.map):
        for name in dir(struct):
            if name.startswith(('_', 'nbuffer', 'signature')) or 'path' in name:  # Paths differ between machines.
                continue
            value = getattr(struct, name)
            if isinstance(value, np.ndarray | int | float):
                array = np.ascontiguousarray(value)
                if array.dtype.kind == 'f':
                    array = array.astype(np.float64).round(_DIGEST_DECIMALS) + 0.0  # Adding 0 turns -0 into 0.
                digest.update(array.data if array.size else b'')
    return digest.hexdigest()[:12]
