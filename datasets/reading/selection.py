"""Decides which episodes pass the tests of `Dataset.select`."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...datagen.core.errors import require, require_choice
from ..metadata.schema import Schema
from ..storage.shard_index import Summary


class Selection:
    """The tests of one call to `Dataset.select`, whose arguments it takes. Making one checks them."""

    def __init__(
        self, schema: Schema, where: Any, min_return: float | None, max_return: float | None, wanted: Mapping[str, Any]
    ) -> None:
        for name in wanted:
            require_choice('The metadata to select by', name, schema.metadata)
        low = _bound('min_return', min_return, -math.inf)
        high = _bound('max_return', max_return, math.inf)
        require(low <= high, f'`min_return` ({low}) must not be above `max_return` ({high}).')
        self._schema = schema
        self._where = where
        self._bounds = None if min_return is None and max_return is None else (low, high)
        self._tests = {name: _test_for(name, schema.metadata[name], each) for name, each in wanted.items()}

    def passed(self, episodes: Summary) -> np.ndarray:
        """Returns [E] bools: whether each episode passes every test."""
        count = len(episodes.lengths)
        where = self._where
        passed = np.ones(count, bool) if where is None or callable(where) else _mask(where, count)
        if self._tests or callable(where):
            for position in range(count):
                metadata = episodes.episode_metadata(position, self._schema)
                matches = all(test(metadata[name]) for name, test in self._tests.items())
                passed[position] &= matches and (not callable(where) or bool(where(metadata)))
        if self._bounds:
            low, high = self._bounds
            passed &= (low <= episodes.returns) & (episodes.returns <= high)
        return passed


def _bound(name: str, value: float | None, default: float) -> float:
    if value is None:
        return default
    require(isinstance(value, numbers.Real) and not math.isnan(value), f'`{name}` must be a number; got {value!r}.')
    return float(value)


def _mask(where: Any, num_episodes: int) -> np.ndarray:
    """Returns a copy of `select`'s `where` as [episodes] bools. Raises UsageError if it is anything else."""
    mask = np.array(where)
    require(
        mask.dtype == bool and mask.shape == (num_episodes,),
        f'`where` must be a function, or one bool for each of the {num_episodes} episodes; got {where!r:.60}.',
    )
    return mask


def _test_for(name: str, kind: str, wanted: Any) -> Callable[[Any], object]:
    """Returns the test of one metadata field, whose type in the schema is `kind`."""
    if callable(wanted):
        return wanted
    if isinstance(wanted, range):
        return wanted.__contains__
    values = [wanted] if wanted is None or np.isscalar(wanted) else list(wanted)
    for value in values:
        # Python takes True for 1, so a mask given here would silently select the episodes with ids 0 and 1.
        require(
            kind == 'bool' or not isinstance(value, bool | np.bool_),
            f'`{name}` takes the values to keep, not bools. Give a mask as the first argument of `select`.',
        )
        require(
            value is None or isinstance(value, str) == (kind == 'str'),
            f'`{name}` is {"" if kind == "str" else "not "}text in this dataset, so no episode has {value!r}.',
        )
    return set(values).__contains__
