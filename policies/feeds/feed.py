"""What the training loop needs of a feed."""

import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from ...datagen.policy import Policy
from ..learners.learner import Batch, Learner
from ..settings.feeds import (
    FeedSettings,
    ReplaySettings,
    RolloutSettings,
    SequenceSettings,
    StepSettings,
    TeachingSettings,
)
from .collector import Collector
from .off_policy import ReplayFeed
from .on_policy import RolloutFeed
from .sequences import SequenceFeed
from .stepping import StepFeed
from .teaching import TeachingFeed


class Feed(Protocol):
    @property
    def steps(self) -> int:
        """The run's clock, which budgets and checkpoints count in."""
        ...

    def advance(self, learner: Learner) -> Iterator[Batch]:
        """Moves the clock on, and yields the batches that have become due, if any."""
        ...

    def take_returns(self) -> list[float]:
        """The returns of the episodes that have ended since the last call."""
        ...

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        """Returns, ready for JSON, what resumes the feed between two calls of `advance`.

        Args:
            store: a folder for bulk data that a run's checkpoints share. It need not exist yet.
        """
        ...

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None: ...


def open_feed(collector: Collector, settings: FeedSettings, seed: int, teacher: Policy | None = None) -> Feed:
    if isinstance(settings, TeachingSettings):
        assert teacher
        return TeachingFeed(collector, settings, seed, teacher)
    if isinstance(settings, ReplaySettings):
        return ReplayFeed(collector, settings, seed)
    if isinstance(settings, SequenceSettings):
        return SequenceFeed(collector, settings, seed)
    if isinstance(settings, StepSettings):
        return StepFeed(collector)
    assert isinstance(settings, RolloutSettings)
    return RolloutFeed(collector, settings, seed)
