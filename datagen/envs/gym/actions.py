"""Converts the flat actions that policies give and datasets store into values of a Gymnasium action space."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ...core.errors import UsageError, require
from ...core.tasks import ActionSpace
from . import leaves

_LARGEST_FLOAT_BOUND = 1e30  # Some environments spell infinity as the largest float.
_INT32 = np.iinfo(np.int32)


class ActionLayout:
    """Lays out an action space as one array: floats for a Box, and integers for the discrete spaces.

    The values are the environment's own, so those of `Discrete(3, start=-1)` are -1, 0 and 1.

    Attributes:
        discrete: whether the values are integers.
        bounds: the lowest and highest value of each.
        notes: sentences on how actions are stored, where that may surprise.

    Raises:
        UsageError: the space is of another kind, has no finite bounds, or mixes floats with integers.
    """

    def __init__(self, space: Any, env_name: str) -> None:
        self._space = space
        found = list(leaves.leaves(space))
        self._leaves = [leaf for _, leaf in found]
        require(found, f'{env_name} has no actions.')
        lows, highs = zip(*(_bounds(path, leaf, env_name) for path, leaf in found), strict=True)
        kinds = {low.dtype.kind for low in lows}
        require(
            len(kinds) == 1,
            f'{env_name} has actions that are partly discrete and partly continuous, which pixelroll cannot store. '
            'Register it with an ActionWrapper whose space is all of one kind.',
        )
        self.discrete = kinds == {'i'}
        self.bounds = ActionSpace(*(tuple(np.concatenate(each).astype(float).tolist()) for each in (lows, highs)))
        self._spec = self.bounds.spec(self.discrete)
        self._ends = np.cumsum([len(low) for low in lows])[:-1]
        self.notes = []
        if found[0][0]:
            names = ', '.join(leaves.name_of(path) for path, _ in found)
            self.notes.append(f'An action is stored as one array, which holds its parts in the order {names}.')

    def to_gym(self, action: Any) -> Any:
        """Returns a flat action as a new value of the space. Raises UsageError if the action does not fit."""
        spec = self._spec
        array = np.asarray(action)
        fits = array.shape == spec.shape and array.dtype.kind in ('iu' if self.discrete else 'iuf')
        if not fits or (self.discrete and not np.all((spec.minimum <= array) & (array <= spec.maximum))):
            raise UsageError(
                f'An action must be {spec.dtype} of shape {spec.shape}, from {spec.minimum.tolist()} to '
                f'{spec.maximum.tolist()}; got {array.tolist()!r}.'
            )
        parts = np.split(array.ravel(), self._ends) if len(self._ends) else [array]
        values = (
            part.item() if isinstance(leaf, spaces.Discrete) else part.astype(leaf.dtype).reshape(leaf.shape)
            for leaf, part in zip(self._leaves, parts, strict=True)
        )
        return leaves.assemble(self._space, values)


def _bounds(path: leaves.Path, space: Any, env_name: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns a leaf's flat lowest and highest values, as float32 or as int64."""
    what = f'In {env_name}, {leaves.in_words("action", path, space)}'
    if isinstance(space, spaces.Discrete):
        low, high = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + (space.nvec - 1)
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
    elif isinstance(space, spaces.Box):
        low, high = space.low, space.high
    else:
        raise UsageError(
            f'{what} is not supported. Actions can be Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple '
            'of those; register the environment with an ActionWrapper that has such a space.'
        )
    low = np.ravel(low)
    high = np.ravel(high)
    if low.dtype.kind == 'f':
        bounded = np.all(np.abs(np.array([low, high], np.float64)) < _LARGEST_FLOAT_BOUND)
    else:
        bounded = np.all((_INT32.min <= low) & (high < _INT32.max))
    require(
        bounded,
        f'{what} is unbounded, so actions can be neither sampled uniformly nor scaled for a learner. Give the space '
        'finite bounds.',
    )
    if low.dtype.kind != 'f':
        return low.astype(np.int64), high.astype(np.int64)

    # Actions are stored as float32. Rounding a float64 bound outwards would allow an action beyond it.
    inner_low = low.astype(np.float32)
    inner_high = high.astype(np.float32)
    inner_low = np.where(inner_low < low, np.nextafter(inner_low, np.float32(np.inf)), inner_low)
    inner_high = np.where(inner_high > high, np.nextafter(inner_high, np.float32(-np.inf)), inner_high)
    require(np.all(inner_low < inner_high), f'{what} has a dimension whose bounds are equal; leave that one out.')
    return inner_low, inner_high
