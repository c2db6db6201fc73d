"""What a learner is told of its problem, in place of an environment."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from dm_env import specs

from ...datagen.envs.env import Env


@dataclasses.dataclass(frozen=True)
class Spaces:
    """Learners give continuous actions in [-1, 1]; whoever steps an environment stretches them to its bounds.

    Attributes:
        levels: how many a dataset's episodes were played on. A batch's `level` counts those.
    """

    observations: Mapping[str, specs.Array]
    action: specs.BoundedArray
    levels: int = 1

    @classmethod
    def of(cls, env: Env) -> Self:
        return cls(env.observation_spec(), env.action_spec())

    @property
    def seen(self) -> Literal['pixels', 'state']:
        """The observation that the policy acts on."""
        return 'pixels' if 'pixels' in self.observations else 'state'

    @property
    def discrete(self) -> bool:
        return isinstance(self.action, specs.DiscreteArray)

    @property
    def action_size(self) -> int:
        return self.action.num_values if isinstance(self.action, specs.DiscreteArray) else self.action.shape[0]

    @property
    def no_action(self) -> np.ndarray:
        """Stands for the action before an episode's first. -1 is all zeros once it is one-hot."""
        return np.array(-1, np.int32) if self.discrete else np.zeros(self.action.shape, np.float32)

    def unnormalize(self, action: np.ndarray) -> np.ndarray:
        if self.discrete:
            return action
        low, high = self.action.minimum, self.action.maximum
        return (high + low) / 2 + (high - low) / 2 * action

    def normalize(self, action: np.ndarray) -> np.ndarray:
        """Undoes `stretch`."""
        if self.discrete:
            return action
        low, high = self.action.minimum, self.action.maximum
        return np.clip((2 * action - (high + low)) / (high - low), -1, 1).astype(np.float32)

    def unnormalize_log_prob(self, log_prob: np.ndarray) -> np.ndarray:
        if self.discrete:
            return log_prob
        half = np.broadcast_to((self.action.maximum - self.action.minimum) / 2, self.action.shape)
        return log_prob - np.log(half).sum()

    @property
    def uniform_log_prob(self) -> float:
        return -math.log(self.action_size) if self.discrete else -self.action_size * math.log(2)

    def uniform_choices(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """As a learner's `act` gives them."""
        return {'action': self.uniform_actions(count, rng), 'log_prob': np.full(count, self.uniform_log_prob)}

    def uniform_actions(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.discrete:
            return rng.integers(self.action_size, size=count, dtype=np.int32)
        return rng.uniform(-1, 1, (count, self.action_size)).astype(np.float32)
