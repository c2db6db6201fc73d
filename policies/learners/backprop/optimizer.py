"""AdamW for a flat array of weights."""

import numpy as np

from . import kernels


class AdamW:
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019). It changes `weights` in place.

    Attributes:
        count: the number of steps taken, as an array of one element.
        moments: the [2, N] first and second moment estimates of the gradient.
    """

    def __init__(self, weights: np.ndarray, rate: float, decay: float = 0.0) -> None:
        self._weights = weights
        self._rate = float(rate)
        self._decay = float(decay)
        self.count = np.zeros(1, np.int64)
        self.moments = np.zeros((2, len(weights)), np.float32)

    def step(self, gradients: np.ndarray) -> None:
        """Takes one step along flat float32 `gradients`."""
        self.count[0] += 1
        means, squares = self.moments
        kernels.adamw(self._weights, gradients, means, squares, self.count[0], self._rate, self._decay)
