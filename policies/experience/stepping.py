"""The data source of a learner that stores its own experience, and so gets each step once."""

import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..learners.learner import Batch, Learner
from .collector import Collector


class StepSource:
    """Serves the transition that each environment has just made, with `step`, the run's step count after it."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    @property
    def steps(self) -> int:
        """The agent steps so far."""
        return self._collector.steps

    def advance(self, learner: Learner) -> Iterator[Batch]:
        """Steps each environment once, and yields those transitions as one batch."""
        collector = self._collector
        observation = collector.observe()
        chosen = {name: np.asarray(value) for name, value in learner.act(observation).items()}
        episodes = collector.step(chosen['action'], chosen['log_prob'])
        yield chosen | {
            'observation': observation,
            'reward': np.array([each.rewards[-1] for each in episodes]),
            'discount': np.array([each.discounts[-1] for each in episodes]),
            'next_observation': np.array([each.observations[-1][collector.spaces.seen] for each in episodes]),
            'step': self.steps,
        }

    def take_returns(self) -> list[float]:
        """Returns the returns of the episodes that have ended since the last call."""
        return self._collector.take_returns()

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        """Returns the state for JSON."""
        return {'collector': self._collector.save()}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        """Restores the state that `save` returned."""
        self._collector.restore(state['collector'])
