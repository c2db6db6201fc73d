"""Transitions, sequences and whole batches as map-style datasets, for PyTorch's DataLoader.

The loader's main process chooses the indices and its workers only read them, so no two workers repeat a random stream.
None of these datasets holds an open file, so the workers may be forked or spawned.
"""

import abc
import operator
from collections.abc import Sequence

import numpy as np

from ....datagen.core.errors import require_int
from .draws import Sampler
from .transitions import Batch, Transitions, map_batch


class _IndexedSamples(abc.ABC):
    """A map-style dataset whose items are single samples, which the DataLoader collates."""

    _noun: str

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def _take(self, numbers: np.ndarray) -> Batch:
        """Returns the items with these [B] numbers, as one batch."""

    def __getitem__(self, index: int) -> Batch:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Batch]:
        """Returns several items, opening each shard once. DataLoader calls this for each batch."""
        numbers = np.array([operator.index(index) for index in indices], np.int64)
        for number in numbers[(numbers < -len(self)) | (numbers >= len(self))]:
            raise IndexError(f'There is no {self._noun} {number}; the dataset has {len(self)}.')
        batch = self._take(numbers % len(self))
        return [map_batch(operator.itemgetter(sample), batch) for sample in range(len(numbers))]


class IndexedTransitions(_IndexedSamples):
    """A dataset's transitions, by index."""

    _noun = 'transition'

    def __init__(self, transitions: Transitions) -> None:
        self._transitions = transitions

    def __len__(self) -> int:
        return len(self._transitions)

    def _take(self, numbers: np.ndarray) -> Batch:
        return self._transitions.take(numbers)


class IndexedSequences(_IndexedSamples):
    """A dataset's windows of consecutive transitions, by index, as `Dataset.indexed_sequences` describes them."""

    _noun = 'sequence'

    def __init__(self, transitions: Transitions, length: int, stride: int) -> None:
        require_int('length', length, 1)
        require_int('stride', stride, 1)
        self._transitions = transitions
        self._length = length
        self._stride = stride
        self._latest = np.maximum(transitions.counts - length, 0)  # [E], the start of each episode's last window.
        windows = np.where(transitions.counts > 0, -(-self._latest // stride) + 1, 0)
        self._starts = np.cumsum([0, *windows])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _take(self, numbers: np.ndarray) -> Batch:
        episodes = np.searchsorted(self._starts, numbers, side='right') - 1
        starts = np.minimum((numbers - self._starts[episodes]) * self._stride, self._latest[episodes])
        return self._transitions.sequences(episodes, starts, self._length)


class IndexedBatches:
    """A run of a sampler's batches, by index. Each item is a whole batch."""

    def __init__(self, sampler: Sampler, transitions: Transitions, numbers: range) -> None:
        self._sampler = sampler
        self._transitions = transitions
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> Batch:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f'There is no batch {index}; the dataset has {len(self)}.')
        return self._sampler(self._transitions, self._numbers[operator.index(index)])
