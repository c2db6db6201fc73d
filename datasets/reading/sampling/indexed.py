"""Transitions as a map-style dataset."""

import operator
from collections.abc import Sequence

import numpy as np

from .transitions import Batch, Transitions, map_batch


class IndexedTransitions:
    """A dataset's transitions, by index. It holds no open file, so DataLoader's workers can be forked or spawned."""

    def __init__(self, transitions: Transitions) -> None:
        self._transitions = transitions

    def __len__(self) -> int:
        return len(self._transitions)

    def __getitem__(self, index: int) -> Batch:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Batch]:
        """Returns several transitions, opening each shard once. DataLoader calls this for each batch."""
        numbers = np.array([operator.index(index) for index in indices], np.int64)
        for number in numbers[(numbers < -len(self)) | (numbers >= len(self))]:
            raise IndexError(f'There is no transition {number}; the dataset has {len(self)}.')
        batch = self._transitions.take(numbers % len(self))
        return [map_batch(operator.itemgetter(sample), batch) for sample in range(len(numbers))]
