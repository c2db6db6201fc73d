"""Describes an environment in Gymnasium's terms: its id, the arguments that make it, and the bounds of its spaces.

This imports no Gymnasium, so that exports can write the same description as the adapter has.
"""

from typing import Any

import numpy as np
from dm_env import specs

from ..core.config import EnvConfig

# Minari datasets store this name, so it must go on working in every later release.
ENTRY_POINT = 'pixelroll.datagen:make_gym_env'


def registered_id(env_name: str) -> str:
    """Returns the Gymnasium id of a built-in `env_name`, such as `pixelroll/dm-cheetah-run-v0`."""
    return f'pixelroll/{env_name}-v0'


def env_id(config: EnvConfig) -> str:
    """Returns the id for an environment's spec. A name with a prefix is no valid id, so the task's key stands in."""
    return registered_id(config.task.key if ':' in config.env_name else config.env_name)


def arguments(config: EnvConfig) -> dict[str, Any]:
    """Returns the arguments with which `make_gym_env` opens `config`: its name, and what differs from the defaults."""
    defaults = config.default_options()
    changed = {name: value for name, value in config.options().items() if value != defaults[name]}
    return {'env_name': config.env_name} | changed


def choices(spec: specs.Array) -> tuple[Any, Any] | None:
    """Returns how many values a discrete action can take and the first of them, or None for any other action.

    For an action of one integer, a `Discrete` space, both are ints. For a `MultiDiscrete` space both are lists.
    """
    if not (isinstance(spec, specs.BoundedArray) and np.issubdtype(spec.dtype, np.integer)):
        return None
    low, high = bounds(spec)
    return (high.astype(np.int64) - low + 1).tolist(), low.tolist()


def bounds(spec: specs.Array) -> tuple[np.ndarray, np.ndarray]:
    """Returns the lowest and highest values of `spec`, in its shape. A spec without bounds gets those of its dtype."""
    if isinstance(spec, specs.BoundedArray):
        low, high = spec.minimum, spec.maximum
    elif np.issubdtype(spec.dtype, np.floating):
        low, high = -np.inf, np.inf
    else:
        low, high = np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max
    return np.full(spec.shape, low, spec.dtype), np.full(spec.shape, high, spec.dtype)
