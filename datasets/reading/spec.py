"""Gives the action spec of a dataset's environment."""

import numpy as np
from dm_env import specs

from ...datagen.core.config import EnvConfig
from ...datagen.envs.registry import open_unstacked


def action_spec(config: EnvConfig) -> specs.BoundedArray:
    """Returns the action spec of a manifest's environment, without running any code that the manifest names.

    For a suite from outside the package, the manifest stores the bounds. A built-in task's simulator is opened to read
    them, with no renderer.
    """
    actions = config.task.actions
    if actions is None:
        with open_unstacked(config.clean().without_frames()) as env:
            return env.action_spec()
    if config.task.discrete:
        return specs.DiscreteArray(int(actions.maximum[0]) + 1, np.int32, 'action')
    return specs.BoundedArray((len(actions.minimum),), np.float32, actions.minimum, actions.maximum, 'action')
