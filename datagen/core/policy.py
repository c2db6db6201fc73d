"""The `Policy` protocol, and the action distributions that a policy may return."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Protocol

import numpy as np

from . import cameras
from .errors import require, require_choice, require_int


@dataclasses.dataclass(frozen=True)
class Categorical:
    """A distribution over discrete actions: the softmax of `logits`.

    Attributes:
        logits: [number of actions], unnormalized log-probabilities, from the lowest action to the highest. Where an
            action is several integers, there is one for each combination, and the last integer changes fastest.
    """

    logits: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, 'logits', np.asarray(self.logits))


@dataclasses.dataclass(frozen=True)
class _Normal:
    """The parameters of a diagonal Gaussian."""

    mean: np.ndarray
    std: np.ndarray

    def __post_init__(self) -> None:
        mean = np.asarray(self.mean)
        std = np.asarray(self.std)
        object.__setattr__(self, 'mean', mean)
        object.__setattr__(self, 'std', std if std.shape == mean.shape else np.broadcast_to(std, mean.shape))


@dataclasses.dataclass(frozen=True)
class SquashedNormal(_Normal):
    """A Gaussian whose samples pass through tanh and are then rescaled from [-1, 1] to the action bounds, as in SAC.

    Attributes:
        mean: [A], before the tanh.
        std: [A], or one number for all dimensions. 0 makes the policy deterministic.
    """


@dataclasses.dataclass(frozen=True)
class ClippedNormal(_Normal):
    """A Gaussian whose samples are clipped to [-1, 1] and then rescaled to the action bounds, as in most PPO code.

    An action that was clipped has no density, so its `log_prob` is NaN.

    Attributes:
        mean: [A], before the clip.
        std: [A], or one number for all dimensions. 0 makes the policy deterministic.
    """


@dataclasses.dataclass(frozen=True)
class Uniform:
    """The uniform distribution over the environment's actions, whether discrete or continuous."""


@dataclasses.dataclass(frozen=True)
class Deterministic:
    """One action, in the environment's own units. It is stored exactly as given, unless exploration changes it.

    Attributes:
        action: [A] for continuous actions, or a whole number for discrete ones, or [K] of those if it takes several.
    """

    action: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, 'action', np.array(self.action))  # A copy: the policy may reuse its buffer.


Distribution = Categorical | SquashedNormal | ClippedNormal | Uniform | Deterministic


@dataclasses.dataclass(frozen=True)
class PolicySpec:
    """Describes a policy's inputs and outputs, so that they can be checked against an environment.

    A field left as None takes the environment's value.

    Attributes:
        algorithm: a one-word name, stored in the episodes' metadata.
        observation: what the policy reads: 'pixels', 'state', 'game_state' for Procgen's `entities` and `grid`, or
            'all' for whatever the environment gives. Frames are uint8 RGB, [height, width, 3 * frame_stack], oldest
            first.
        task: the task that it was made for, such as 'walker-walk' or 'starpilot'.
        action_repeat: the simulator steps for each of its actions.
        image_size: the side of its frames, or 'WIDTHxHEIGHT'.
        camera_id: the camera that renders its frames.
        frame_stack: the number of frames in one observation.
        state_size: the length of the state vector.
        action_size: the length of a continuous action, or the number of discrete actions.
        discrete: whether its actions are discrete.
    """

    algorithm: str = 'custom'
    observation: Literal['pixels', 'state', 'game_state', 'all'] | None = None
    task: str | None = None
    action_repeat: int | None = None
    image_size: int | str | None = None
    camera_id: int | None = None
    frame_stack: int | None = None
    state_size: int | None = None
    action_size: int | None = None
    discrete: bool | None = None

    def __post_init__(self) -> None:
        if self.observation is not None:
            require_choice("A policy's observation", self.observation, ('pixels', 'state', 'game_state', 'all'))
        require(
            isinstance(self.algorithm, str) and isinstance(self.task, str | None),
            '`algorithm` and `task` must be strings.',
        )
        if isinstance(self.image_size, str):
            object.__setattr__(self, 'image_size', cameras.image_size_of(*cameras.frame_shape(self.image_size)))
        elif self.image_size is not None:
            require_int("A policy's image_size", self.image_size, 1)
        for name in ('action_repeat', 'camera_id', 'frame_stack', 'state_size', 'action_size'):
            if getattr(self, name) is not None:
                require_int(f"A policy's {name}", getattr(self, name), 0 if name == 'camera_id' else 1)

    def sees_pixels(self, obs_type: str) -> bool:
        """Returns whether the policy receives frames in an environment of this `obs_type`."""
        return self.observation == 'pixels' or (self.observation == 'all' and obs_type == 'pixels')


class Policy(Protocol):
    """A behaviour policy: a deterministic map from an observation to a distribution over actions.

    The policy never samples. The rollout samples the action with the episode's own seed, which makes episodes
    reproducible.
    """

    @property
    def spec(self) -> PolicySpec:
        """The policy's inputs and outputs."""
        ...

    @property
    def digest(self) -> str:
        """A string that changes whenever the behaviour could, such as the weights' SHA-256. Datasets record it."""
        ...

    def initial_state(self) -> Any:
        """Returns the recurrent state at the start of an episode, or None for a policy with no memory."""
        ...

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        """Returns the distribution of the next action, and the next recurrent state.

        Args:
            observation: one observation, with no batch axis. After an episode's first step, a recurrent policy also
                finds `last_action` here. That is the action that the environment received, which exploration may have
                changed. A discrete one is given as the index of its logit.
            state: the recurrent state, from `initial_state` or from the previous call.
        """
        ...


class RandomPolicy:
    """The policy that takes uniformly random actions."""

    spec = PolicySpec(algorithm='random')
    digest = 'random'

    def initial_state(self) -> None:
        return None

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        return Uniform(), None
