"""The observations and actions of the task that an external model has to fit."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np
from dm_env import specs

from ....datagen.core.errors import require
from ....datagen.envs.registry import open_unstacked, resolve_config


@dataclasses.dataclass(frozen=True)
class Target:
    """A task's observation and action spaces.

    Attributes:
        key: the task's name, such as 'walker-walk'.
        parts: the indices in `state` of each named observation, in the task's order. Empty if the task has no state.
        action_size: the number of discrete actions, or the size of a continuous one.
        bounds: [2, A], the lowest and the highest continuous action; None if actions are discrete.
        fixed_image_size: the side of the task's frames, or None if `image_size` can choose it.
    """

    key: str
    parts: Mapping[str, range]
    action_size: int
    bounds: np.ndarray | None
    fixed_image_size: int | None

    @property
    def discrete(self) -> bool:
        """Whether actions are discrete."""
        return self.bounds is None

    @property
    def state_size(self) -> int:
        """The length of the `state` vector."""
        return sum(map(len, self.parts.values()))

    @property
    def actions(self) -> str:
        """The action space in words, for error messages: '6 continuous actions'."""
        return f'{self.action_size} {"discrete" if self.discrete else "continuous"} actions'


@functools.cache
def target_of(env_name: str) -> Target:
    """Returns the spaces of the environment `env_name`. It opens the environment once in each process to read them."""
    config = resolve_config(env_name)
    task = config.task
    with open_unstacked(config.clean().without_frames()) as env:
        parts = env.state_parts()
        action = env.action_spec()

    resizable = task.has_physics or 'image_size' in task.extra_options
    height, width = config.frame_shape
    fixed_image_size = None if resizable or height != width else width
    if task.discrete:
        require(
            isinstance(action, specs.DiscreteArray),
            f"An ONNX or TF-Agents model must choose one action that counts from 0, and {env_name}'s actions are of "
            'another kind. Call the model in a function that returns the action, and give that as `policy`.',
        )
        return Target(task.key, parts, int(action.maximum) + 1, None, fixed_image_size)
    bounds = np.array([np.broadcast_to(bound, action.shape) for bound in (action.minimum, action.maximum)], np.float32)
    return Target(task.key, parts, action.shape[0], bounds.astype(np.float64), fixed_image_size)
