"""Keeps one column's rows in memory, episode by episode as they are first needed."""

import mmap
from collections.abc import Callable

import numpy as np

from ...metadata.schema import Column


class ColumnCache:
    """Room for every row of one column. Memory is taken only as rows are stored.

    Forked processes, such as a DataLoader's workers, share the rows. Any two that store the same episode write the same
    values, so they need no lock. A pickled copy starts empty.

    Args:
        column: the dtype and shape of a row.
        starts: [E + 1], each episode's first row, and then the number of rows.

    Attributes:
        stored: [E] bool. Set an episode's flag after writing its `rows`.
    """

    def __init__(self, column: Column, starts: np.ndarray) -> None:
        self._column = column
        self._starts = starts
        self._rows = _shared(int(starts[-1]) * column.row_bytes, column.dtype).reshape(-1, *column.shape)
        self.stored = _shared(len(starts) - 1, 'bool')

    def __reduce__(self) -> tuple[Callable[..., 'ColumnCache'], tuple[Column, np.ndarray]]:
        return ColumnCache, (self._column, self._starts)

    def rows(self, episode: int) -> np.ndarray:
        """Returns a view of one episode's rows."""
        return self._rows[self._starts[episode] : self._starts[episode + 1]]

    def pick(self, episodes: np.ndarray, picked: np.ndarray) -> np.ndarray:
        """Returns the [B, K, ...] rows that have these [B, K] numbers within these [B] stored episodes."""
        return self._rows[self._starts[episodes, None] + picked]


def _shared(size: int, dtype: str) -> np.ndarray:
    """Returns `size` bytes of zeros, as a flat array that stays shared after a fork."""
    return np.frombuffer(mmap.mmap(-1, size), dtype)
