"""The `Learner` protocol, which the training loop and the collectors rely on, and its optional extensions."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ...datagen.core.errors import PixelrollError

Batch = Mapping[str, Any]


def diverged(cause: str) -> PixelrollError:
    """Returns the error to raise when training produces NaN or infinity. `cause` says where that was seen."""
    return PixelrollError(
        f'Training diverged: {cause}. The earlier checkpoints are sound; for a new run, lower `learning_rate` in '
        '`settings`.'
    )


class Learner(Protocol):
    """A learning algorithm: a `tf.Module` built from `(spaces, network settings, its own settings, seed)`.

    It owns no environment, path or logger. All its changing state is in variables, so a checkpoint resumes it exactly.
    """

    @property
    def actor(self) -> Any:
        """The policy that checkpoints export: a module from observations to a distribution, or a `Recurrent` one."""
        ...

    @property
    def method(self) -> str:
        """A phrase for the policy's provenance that says how it was trained, such as 'from pixels alone'."""
        ...

    def act(self, observation: Any) -> Batch:
        """Samples actions for a batch of the observations that the actor reads. Offline learners may omit it.

        A learner with a `Recurrent` actor also takes the memory, the previous actions and the run's step.

        Returns:
            `action`, and anything else that `update` needs later. A learner whose experience is to be recorded adds the
            action's `log_prob`, which for continuous actions is a density on [-1, 1]. A recurrent learner adds the next
            `memory`.
        """
        ...

    def update(self, batch: Batch) -> Batch:
        """Takes one gradient step on a batch. Returns scalars to log, by name."""
        ...


@runtime_checkable
class Recurrent(Protocol):
    """An actor with a recurrent state, its memory: [B, memory_size] floats, which are zero at an episode's start."""

    memory_size: int

    def __call__(self, observation: Any, memory: Any, last_action: Any) -> tuple[Any, Any]:
        """Returns the action distribution and the next memory."""
        ...


@runtime_checkable
class Remembering(Protocol):
    """A learner with state outside its variables, such as an episodic memory, that checkpoints must save."""

    def publish(self) -> Mapping[str, np.ndarray]:
        """Copies that state into the actor, ready for export, and returns it as arrays to save."""
        ...

    def recall(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Restores the state from the arrays that `publish` returned."""
        ...


@runtime_checkable
class Illustrated(Protocol):
    """A learner that can log images of what it has learned."""

    def pictures(self, batch: Batch) -> Mapping[str, np.ndarray]:
        """Returns uint8 images or clips by name, made from the latest batch. It must not change the learner."""
        ...


@runtime_checkable
class Exploring(Protocol):
    """A learner that trains further policies beside `actor`, such as Plan2Explore's explorer."""

    other_actors: Mapping[str, Any]  # Each is exported too, into a folder of its name within the checkpoint.
