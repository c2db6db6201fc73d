"""Describes observations and actions to a learner, which never sees an environment."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, Self

import numpy as np
from dm_env import specs

from ...datagen.core import game_state
from ...datagen.core.cameras import is_frames_key
from ...datagen.core.choices import Choices, is_discrete
from ...datagen.envs.env import Env, Observation


@dataclasses.dataclass(frozen=True)
class Spaces:
    """The specs of the observations and the action, with conversions between a learner's actions and the environment's.

    Learners give continuous actions in [-1, 1], and discrete ones as an index from 0. Whoever steps an environment
    unnormalizes them to its own.

    Attributes:
        observations: the spec of each observation, by key.
        action: the environment's action spec. Any spec of integers is replaced by the `DiscreteArray` of its indices.
        levels: how many distinct levels a dataset's episodes come from. A batch's `level` is an index below this.
        choices: the actions that those indices stand for, or None if the spec was not replaced.
    """

    observations: Mapping[str, specs.Array]
    action: specs.BoundedArray
    levels: int = 1
    choices: Choices | None = None

    def __post_init__(self) -> None:
        if is_discrete(self.action) and not isinstance(self.action, specs.DiscreteArray):
            choices = Choices(self.action)
            choices.require_few()
            object.__setattr__(self, 'choices', choices)
            object.__setattr__(self, 'action', specs.DiscreteArray(choices.count, np.int32, 'action'))

    @classmethod
    def of(cls, env: Env) -> Self:
        """Returns an environment's spaces. Only `pixels` is a stack, because no policy sees another camera."""
        observations = env.observation_spec()
        others = {key: spec for key, spec in observations.items() if is_frames_key(key) and key != 'pixels'}
        single = {key: specs.Array((*spec.shape[:2], 3), spec.dtype, key) for key, spec in others.items()}
        return cls(observations | single, env.action_spec())

    def without(self, keys: Collection[str]) -> Self:
        """Returns these spaces without some of their observations."""
        kept = {key: spec for key, spec in self.observations.items() if key not in keys}
        return dataclasses.replace(self, observations=kept)

    @property
    def seen(self) -> Literal['pixels', 'state', 'game_state', 'features']:
        """What the policy reads: the key of one observation, or 'game_state' for `entities` and `grid` together."""
        if list(self.observations) == ['features']:  # A frozen encoder's. An environment always has pixels or a state.
            return 'features'
        entities = self.observations.get('entities')  # A user's environment may have another array of that name.
        if entities is not None and entities.shape == game_state.ENTITIES_SHAPE and 'grid' in self.observations:
            return 'game_state'
        return 'pixels' if 'pixels' in self.observations else 'state'

    @property
    def input_spec(self) -> specs.Array:
        """The spec of the array that the policy reads."""
        if self.seen == 'game_state':
            return specs.Array((game_state.PACKED_SIZE,), np.float32, self.seen)
        return self.observations[self.seen]

    def input_of(self, observation: Observation) -> np.ndarray:
        """Returns the array that the policy reads, given one observation."""
        return game_state.pack(observation) if self.seen == 'game_state' else observation[self.seen]

    @property
    def discrete(self) -> bool:
        """Whether actions are discrete."""
        return isinstance(self.action, specs.DiscreteArray)

    @property
    def action_size(self) -> int:
        """The number of discrete actions, or the length of a continuous action."""
        return self.action.num_values if isinstance(self.action, specs.DiscreteArray) else self.action.shape[0]

    @property
    def no_action(self) -> np.ndarray:
        """The stand-in for the action before an episode's first: zeros, or -1, whose one-hot form is zeros."""
        return np.array(-1, np.int32) if self.discrete else np.zeros(self.action.shape, np.float32)

    def action_rows(self, episodes: Iterable[np.ndarray]) -> np.ndarray:
        """Returns the normalized action at each observation, given each episode's actions. Its last has `no_action`."""
        parts = [part for actions in episodes for part in (self.normalize(actions), self.no_action[None])]
        return np.concatenate(parts, dtype=self.no_action.dtype, casting='same_kind')

    def unnormalize(self, action: np.ndarray) -> np.ndarray:
        """Maps actions from [-1, 1] to the environment's bounds, or from indices to its discrete actions."""
        if self.discrete:
            return self.choices.action(action) if self.choices else action
        low, high = self.action.minimum, self.action.maximum
        return (high + low) / 2 + (high - low) / 2 * action

    def normalize(self, action: np.ndarray) -> np.ndarray:
        """Maps actions from the environment's bounds to [-1, 1], or from its discrete actions to indices."""
        if self.discrete:
            return self.choices.index(action) if self.choices else action
        low, high = self.action.minimum, self.action.maximum
        return np.clip((2 * action - (high + low)) / (high - low), -1, 1).astype(np.float32)

    def unnormalize_log_prob(self, log_prob: np.ndarray) -> np.ndarray:
        """Converts the log-density of a normalized action to that of the same action in the environment's units."""
        if self.discrete:
            return log_prob
        half = np.broadcast_to((self.action.maximum - self.action.minimum) / 2, self.action.shape)
        return log_prob - np.log(half).sum()

    @property
    def uniform_log_prob(self) -> float:
        """The log-probability of a normalized action under the uniform policy."""
        return -math.log(self.action_size) if self.discrete else -self.action_size * math.log(2)

    def uniform_choices(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Samples `count` uniform actions. Returns their `action` and `log_prob`, as a learner's `act` does."""
        return {'action': self.uniform_actions(count, rng), 'log_prob': np.full(count, self.uniform_log_prob)}

    def uniform_actions(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Samples [count, ...] normalized actions uniformly."""
        if self.discrete:
            return rng.integers(self.action_size, size=count, dtype=np.int32)
        return rng.uniform(-1, 1, (count, self.action_size)).astype(np.float32)
