"""Accumulates losses and timings between two rows of the training log."""

import collections
import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..learners.learner import diverged


class Meters:
    """Collects the learner's scalars, and the time spent in each part of the loop."""

    def __init__(self) -> None:
        self._values: dict[str, list[float]] = collections.defaultdict(list)
        self._seconds: dict[str, float] = collections.defaultdict(float)

    def add(self, scalars: Mapping[str, Any]) -> None:
        """Records the scalars of one update. Raises `PixelrollError` if one is not finite."""
        for name, scalar in scalars.items():
            if not math.isfinite(value := float(scalar)):
                raise diverged(f'{name} is {value}')
            self._values[name].append(value)

    @contextlib.contextmanager
    def timing(self, part: str) -> Iterator[None]:
        """Adds the block's wall time to the metric `<part>_seconds`."""
        start = time.perf_counter()
        yield
        self._seconds[f'{part}_seconds'] += time.perf_counter() - start

    def take(self) -> dict[str, float]:
        """Returns the mean of each scalar and the total time of each part since the last call, and starts afresh."""
        metrics = {name: float(np.mean(values)) for name, values in self._values.items()}
        metrics |= {name: round(seconds, 3) for name, seconds in self._seconds.items()}
        self._values.clear()
        self._seconds.clear()
        return metrics
