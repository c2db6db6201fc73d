"""What a behaviour policy is, to the code that runs one."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Protocol

import numpy as np


@dataclasses.dataclass(frozen=True)
class Categorical:
    logits: np.ndarray  # [actions], unnormalised


@dataclasses.dataclass(frozen=True)
class SquashedNormal:
    """tanh of a Gaussian, stretched from [-1, 1] to the action bounds. A std of 0 makes it deterministic."""

    mean: np.ndarray  # [A], before the squash
    std: np.ndarray  # [A]


@dataclasses.dataclass(frozen=True)
class Uniform:
    """Every action alike, whatever the action space."""


Distribution = Categorical | SquashedNormal | Uniform


@dataclasses.dataclass(frozen=True)
class PolicySpec:
    """What a policy must be given and what it gives. None means that anything will do.

    Attributes:
        observation: the key that it reads; `pixels` is uint8 RGB, [image_size, image_size, 3 * frame_stack].
        task: as `Task.key`: `walker-walk` or `starpilot`.
        action_size: the length of a continuous action, or the number of discrete ones.
    """

    algorithm: str
    observation: Literal['pixels', 'state'] | None = None
    task: str | None = None
    action_repeat: int | None = None
    image_size: int | None = None
    camera_id: int | None = None
    frame_stack: int | None = None
    state_size: int | None = None
    action_size: int | None = None
    discrete: bool | None = None


class Policy(Protocol):
    """A deterministic map from observations to distributions. Sampling happens outside, from the episode's seed."""

    @property
    def spec(self) -> PolicySpec: ...

    @property
    def digest(self) -> str:
        """Changes whenever the behaviour could: the SHA-256 of the weights, in hex."""
        ...

    def initial_state(self) -> Any:
        """The state at an episode's start; None for a policy with no memory."""
        ...

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        """Takes one observation, with no batch axis. Returns the action's distribution and the next state."""
        ...


class RandomPolicy:
    spec = PolicySpec(algorithm='random')
    digest = 'random'

    def initial_state(self) -> None:
        return None

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        return Uniform(), None
