"""Numbers the actions of an integer action spec from 0, which is how logits and learners index them."""

import math

import numpy as np
from dm_env import specs

from .errors import require

MAX_LOGITS = 2**16  # The most actions that a policy may give one logit each.


def is_discrete(spec: specs.Array) -> bool:
    """Returns whether an action is one integer or several, and not a vector of floats."""
    return np.issubdtype(spec.dtype, np.integer)


class Choices:
    """Every action of an integer spec, in order. With several integers to an action, the last one changes fastest.

    For a `DiscreteArray`, an action is its own index.

    Attributes:
        spec: the action spec, of shape [] or [K].
        low: the lowest value of each integer, in that shape.
        high: the highest value of each.
        count: how many different actions there are.
    """

    def __init__(self, spec: specs.BoundedArray) -> None:
        self.spec = spec
        self.low = np.full(spec.shape, spec.minimum, np.int64)
        self.high = np.full(spec.shape, spec.maximum, np.int64)
        self._sizes = tuple(np.ravel(self.high - self.low + 1).tolist())
        self.count = math.prod(self._sizes)

    def index(self, actions: np.ndarray) -> np.ndarray:
        """Returns the [...] int32 indices of [..., *spec.shape] actions. A batch's padding gets the nearest index."""
        offsets = np.asarray(actions) - self.low
        digits = np.moveaxis(offsets, -1, 0) if self.spec.shape else [offsets]
        return np.asarray(np.ravel_multi_index(tuple(digits), self._sizes, mode='clip'), np.int32)

    def action(self, indices: np.ndarray | int) -> np.ndarray:
        """Returns the [..., *spec.shape] int32 actions that have these [...] indices."""
        digits = np.unravel_index(indices, self._sizes)
        return np.asarray(self.low + (np.stack(digits, -1) if self.spec.shape else digits[0]), np.int32)

    def require_few(self) -> None:
        """Raises UsageError if there are too many actions for a policy to give each a logit."""
        require(
            self.count <= MAX_LOGITS,
            f'This environment has {self.count:,} different actions, and a network here can choose among at most '
            f"{MAX_LOGITS:,}. Collect with `policy='random'`, or with a function that returns the action.",
        )
