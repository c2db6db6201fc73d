"""What a manifest's environment says of its actions."""

import dataclasses

from dm_env import specs

from ...datagen.core.config import EnvConfig
from ...datagen.envs.registry import open_env


def action_spec(config: EnvConfig) -> specs.BoundedArray:
    """Opens the simulator, but no renderer."""
    if config.task.suite == 'dmc':
        config = dataclasses.replace(config, obs_type='state', masks=False)
    with open_env(config) as env:
        return env.action_spec()
