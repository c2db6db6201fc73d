"""Gives the action spec of a dataset's environment, and checks episodes made elsewhere against it."""

import dataclasses

from dm_env import specs

from ...datagen.core import cameras
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datagen.envs.registry import open_unstacked
from ..metadata.schema import Schema


def action_spec(config: EnvConfig) -> specs.BoundedArray:
    """Returns the action spec of a manifest's environment, without running any code that the manifest names.

    For a suite from outside the package, the manifest stores the bounds. A built-in task's simulator is opened to read
    them, with no renderer.
    """
    actions = config.task.actions
    if actions is None:
        with open_unstacked(config.clean().without_frames()) as env:
            return env.action_spec()
    return actions.spec(config.task.discrete)


def fit_env(env: EnvConfig, schema: Schema) -> EnvConfig:
    """Returns `env` with the observation type and frame size of episodes that were made elsewhere.

    Raises:
        UsageError: the episodes' actions are not the environment's.
    """
    spec = action_spec(env)
    action = schema.columns['action']
    require(
        (spec.shape, spec.dtype.name) == (action.shape, action.dtype),
        f'{env.env_name} takes actions of {spec.dtype}{list(spec.shape)}, but the episodes have '
        f'{action.dtype}{list(action.shape)}; correct `env_name`, or leave it out.',
    )
    frames = schema.columns.get('observation/pixels')
    if frames is None:
        return dataclasses.replace(env.only_pixels(), obs_type='state')
    return dataclasses.replace(env, obs_type='pixels', image_size=cameras.image_size_of(*frames.shape[:2]))
