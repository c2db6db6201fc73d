"""The `DataSource` protocol, and the choice of a source for a preset."""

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
    """Gives the training loop its batches, whether from environments or from a dataset."""

    @property
    def steps(self) -> int:
        """The run's progress, in agent steps or, offline, in updates. Budgets and checkpoints are counted in it."""
        ...

    def advance(self, learner: Learner) -> Iterator[Batch]:
        """Increases `steps`, acting with the learner if need be, and yields a batch for each update that is due."""
        ...

    def take_returns(self) -> list[float]:
        """Returns the returns of the episodes that have ended since the last call."""
        ...

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        """Returns the source's state between two calls of `advance`, ready for JSON.

        Args:
            store: a folder for bulk data that a run's checkpoints share. It need not exist yet.
        """
        ...

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        """Restores the source from what `save` returned and wrote."""
        ...


def open_source(collector: Collector, settings: SourceSettings, seed: int, teacher: Policy | None = None) -> DataSource:
    """Returns the online data source that the type of `settings` stands for.

    Args:
        collector: steps the environments.
        settings: a preset's `source`.
        seed: the run's seed.
        teacher: the policy that labels the steps, for distillation only.
    """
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
