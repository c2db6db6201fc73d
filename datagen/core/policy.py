"""What a behaviour policy is, to the code that runs one."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Protocol

import numpy as np

from .errors import require, require_choice, require_int


@dataclasses.dataclass(frozen=True)
class Categorical:
    logits: np.ndarray  # [actions], unnormalised

    def __post_init__(self) -> None:
        object.__setattr__(self, 'logits', np.asarray(self.logits))


@dataclasses.dataclass(frozen=True)
class _Normal:
    mean: np.ndarray  # [A], before the squash or the clip
    std: np.ndarray  # [A], or one number for all

    def __post_init__(self) -> None:
        mean, std = np.asarray(self.mean), np.asarray(self.std)
        object.__setattr__(self, 'mean', mean)
        object.__setattr__(self, 'std', std if std.shape == mean.shape else np.broadcast_to(std, mean.shape))


@dataclasses.dataclass(frozen=True)
class SquashedNormal(_Normal):
    """tanh of a Gaussian, stretched from [-1, 1] to the action bounds. A std of 0 makes it deterministic."""


@dataclasses.dataclass(frozen=True)
class ClippedNormal(_Normal):
    """A Gaussian clipped to [-1, 1], and stretched to the action bounds. A std of 0 makes it deterministic.

    An action that was clipped has no density, so its `log_prob` is NaN.
    """


@dataclasses.dataclass(frozen=True)
class Uniform:
    """Every action alike, whatever the action space."""


Distribution = Categorical | SquashedNormal | ClippedNormal | Uniform


@dataclasses.dataclass(frozen=True)
class PolicySpec:
    """What a policy must be given and what it gives. A setting left as None is the environment's.

    Attributes:
        observation: what it reads. Only with `pixels` does it get frames: uint8 RGB, [size, size, 3 * frame_stack].
        task: as `Task.key`: `walker-walk` or `starpilot`.
        action_size: the length of a continuous action, or the number of discrete ones.
    """

    algorithm: str = 'custom'
    observation: Literal['pixels', 'state'] | None = None
    task: str | None = None
    action_repeat: int | None = None
    image_size: int | None = None
    camera_id: int | None = None
    frame_stack: int | None = None
    state_size: int | None = None
    action_size: int | None = None
    discrete: bool | None = None

    def __post_init__(self) -> None:
        if self.observation is not None:
            require_choice("A policy's observation", self.observation, ('pixels', 'state'))
        require(isinstance(self.algorithm, str) and isinstance(self.task, str | None), 'algorithm and task are names.')
        for name in ('action_repeat', 'image_size', 'camera_id', 'frame_stack', 'state_size', 'action_size'):
            if getattr(self, name) is not None:
                require_int(f"A policy's {name}", getattr(self, name), 0 if name == 'camera_id' else 1)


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
        """Takes one observation, with no batch axis. Returns the action's distribution and the next state.

        After an episode's first step, a policy with a state also finds `last_action` in the observation: what the
        environment got, which with exploration need not be a draw from the policy.
        """
        ...


class RandomPolicy:
    spec = PolicySpec(algorithm='random')
    digest = 'random'

    def initial_state(self) -> None:
        return None

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        return Uniform(), None
