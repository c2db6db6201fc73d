"""What the training loop and the feeds need of a learner."""

from collections.abc import Mapping
from typing import Any, Protocol

from ...datagen.errors import PixelrollError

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
        """The `networks.Actor` that checkpoints export."""
        ...

    @property
    def method(self) -> str:
        """What the policy learned from, for its provenance."""
        ...

    def act(self, observation: Any) -> Batch:
        """Takes a batch of what the actor sees. Returns a sampled `action`, and whatever else `update` wants back.

        A learner that only learns from datasets need not have it. To be recorded, a learner also returns the
        action's `log_prob`, which if continuous is on [-1, 1].
        """
        ...

    def update(self, batch: Batch) -> Batch:
        """Takes one gradient step. Returns scalars to log."""
        ...
