"""What a task gives a model and takes from it."""

import dataclasses
import functools
import math
from collections.abc import Mapping

import numpy as np

from ....datagen.core import tasks


@dataclasses.dataclass(frozen=True)
class Target:
    """A task's spaces.

    Attributes:
        parts: where each of dm_control's observations lies in `state`, in the task's order. Procgen has none.
        bounds: [2, A], the least and the greatest continuous action; None where actions are discrete.
    """

    key: str
    parts: Mapping[str, range]
    action_size: int
    bounds: np.ndarray | None

    @property
    def discrete(self) -> bool:
        return self.bounds is None

    @property
    def state_size(self) -> int:
        return sum(map(len, self.parts.values()))

    @property
    def actions(self) -> str:
        return f'{self.action_size} {"discrete" if self.discrete else "continuous"} actions'


@functools.cache
def target_of(task: tasks.Task) -> Target:
    if task.suite == 'procgen':
        from ....datagen.envs.procgen.procgen_game import NUM_ACTIONS

        return Target(task.key, {}, NUM_ACTIONS, None)
    from ....datagen.envs.control.control_env import load_task

    env = load_task(task)
    parts, start = {}, 0
    for name, spec in env.observation_spec().items():
        parts[name] = range(start, start := start + math.prod(spec.shape))
    action = env.action_spec()
    bounds = np.array([np.broadcast_to(bound, action.shape) for bound in (action.minimum, action.maximum)], np.float32)
    return Target(task.key, parts, action.shape[0], bounds.astype(np.float64))
