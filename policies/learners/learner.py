"""What the training loop and the feeds need of a learner."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ...datagen.core.errors import PixelrollError

Batch = Mapping[str, Any]


def diverged(cause: str) -> PixelrollError:
    return PixelrollError(
        f'Training diverged: {cause}. The earlier checkpoints are sound; for a new run, lower --set=learning_rate.'
    )


class Learner(Protocol):
    """A `tf.Module` built from `(spaces, network settings, its own settings, seed)`.

    It owns no environment, path or logger, and all that changes in it is a variable, so saving it resumes it exactly.
    """

    @property
    def actor(self) -> Any:
        """What checkpoints export: a module from observations to a distribution, or a `Recurrent` one."""
        ...

    @property
    def method(self) -> str:
        """What the policy learned from, for its provenance."""
        ...

    def act(self, observation: Any) -> Batch:
        """Takes a batch of what the actor sees. Returns a sampled `action`, and whatever else `update` wants back.

        A learner that only learns from datasets need not have it. To be recorded, a learner also returns the
        action's `log_prob`, which if continuous is on [-1, 1]. One whose actor is `Recurrent` also takes its memory,
        the last actions and the run's step, and also returns the next `memory`.
        """
        ...

    def update(self, batch: Batch) -> Batch:
        """Takes one gradient step. Returns scalars to log."""
        ...


@runtime_checkable
class Recurrent(Protocol):
    """An actor with a memory: [B, memory_size] floats, which are zeros at an episode's start."""

    memory_size: int

    def __call__(self, observation: Any, memory: Any, last_action: Any) -> tuple[Any, Any]:
        """Returns the distribution and the next memory."""
        ...


@runtime_checkable
class Remembering(Protocol):
    """A learner that has more than variables to save."""

    def publish(self) -> Mapping[str, np.ndarray]:
        """Brings the actor up to date with all that, and returns it."""
        ...

    def recall(self, arrays: Mapping[str, np.ndarray]) -> None: ...


@runtime_checkable
class Illustrated(Protocol):
    def pictures(self, batch: Batch) -> Mapping[str, np.ndarray]:
        """Returns uint8 frames or clips by name, given its latest batch. It must change nothing."""
        ...


@runtime_checkable
class Exploring(Protocol):
    other_actors: Mapping[str, Any]  # Each is exported too, into a folder of its name within the checkpoint.
