"""Importing this registers each built-in environment with Gymnasium, as `pixelroll/<env_name>-v0`."""

import gymnasium

from .envs import gym_specs, registry

for _env_name in registry.env_names():
    gymnasium.register(gym_specs.registered_id(_env_name), gym_specs.ENTRY_POINT, kwargs={'env_name': _env_name})
