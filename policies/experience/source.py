"""What the training loop needs of a feed."""

import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from ...datagen.core.policy import Policy
from ..learners.learner import Batch, Learner
from ..settings.experience import (
    DistillationSourceSettings,
    ReplaySettings,
    RolloutSettings,
    SequenceSettings,
    SourceSettings,
    StepSettings,
)
from .collector import Collector
from .distillation import DistillationSource
from .off_policy import ReplaySource
from .on_policy import RolloutSource
from .sequences import SequenceSource
from .stepping import StepSource


class DataSource(Protocol):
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


def open_source(collector: Collector, settings: SourceSettings, seed: int, teacher: Policy | None = None) -> DataSource:
    if isinstance(settings, DistillationSourceSettings):
        assert teacher
        return DistillationSource(collector, settings, seed, teacher)
    if isinstance(settings, ReplaySettings):
        return ReplaySource(collector, settings, seed)
    if isinstance(settings, SequenceSettings):
        return SequenceSource(collector, settings, seed)
    if isinstance(settings, StepSettings):
        return StepSource(collector)
    assert isinstance(settings, RolloutSettings)
    return RolloutSource(collector, settings, seed)
