"""What the training loop and the feeds need of a learner."""

from collections.abc import Mapping
from typing import Any, Protocol

Batch = Mapping[str, Any]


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
        """Takes a batch of what the actor sees. Returns a sampled `action`, and whatever else `update` wants back."""
        ...

    def update(self, batch: Batch) -> Batch:
        """Takes one gradient step. Returns scalars to log."""
        ...
