"""Chooses the transitions of each batch. A batch is a pure function of the seed and the batch's number."""

import dataclasses
from collections.abc import Callable

import numpy as np

from ....datagen.core.errors import require_int
from .transitions import Batch, Transitions

Sampler = Callable[[Transitions, int], Batch]  # Returns the batch with the given number.


@dataclasses.dataclass(frozen=True)
class Uniform:
    """Samples [batch_size] transitions uniformly, with replacement."""

    batch_size: int
    seed: int

    def __post_init__(self) -> None:
        require_int('batch_size', self.batch_size, 1)
        require_int('seed', self.seed, 0)

    def __call__(self, transitions: Transitions, number: int) -> Batch:
        rng = np.random.default_rng([self.seed, number])
        return transitions.take(rng.integers(len(transitions), size=self.batch_size))


@dataclasses.dataclass(frozen=True)
class Windows(Uniform):
    """Samples [batch_size, length] consecutive transitions, as `Dataset.sequences` describes."""

    length: int
    balance: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        require_int('length', self.length, 1)

    def __call__(self, transitions: Transitions, number: int) -> Batch:
        rng = np.random.default_rng([self.seed, number])
        episodes, steps = transitions.locate(rng.integers(len(transitions), size=self.batch_size))
        latest = np.maximum(transitions.counts[episodes] - self.length, 0)
        starts = np.minimum(steps, latest) if self.balance else rng.integers(latest + 1)
        return transitions.sequences(episodes, starts, self.length)
