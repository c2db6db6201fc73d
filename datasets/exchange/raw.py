"""An episode as another tool had it, once it is aligned as ours are."""

import collections
import contextlib
import dataclasses
import functools
import pathlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...datagen.errors import DataError, PixelrollError

FIRST, MID, LAST = range(3)  # dm_env's step types, and TF-Agents'.
VALID = 'observation_valid'  # An export's own column, false on a frame that only stands in for a missing one.
Notes = collections.Counter[str]  # What a user should know of an import, and how often each thing came up.


class UnknownLayoutError(ValueError):
    def __init__(self, keys: set[str]) -> None:
        super().__init__(
            f'it holds {", ".join(sorted(keys)[:8]) or "nothing"}, which is no layout that pixelroll knows'
        )


@dataclasses.dataclass
class Raw:
    """Row t holds an observation, the action taken on it and the reward that follows.

    Attributes:
        observation: T+1 rows by the source's own names, or T where it lacks the final one.
        terminated: None where the source does not say.
        num_actions: of discrete ones, where it does say.
    """

    observation: Mapping[str, np.ndarray]
    action: np.ndarray
    reward: np.ndarray
    terminated: bool | None
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    physics: np.ndarray | None = None
    log_prob: np.ndarray | None = None
    channels_first: bool = False
    num_actions: int | None = None
    split: str = 'train'
    file: pathlib.Path | None = None


Reader = Callable[[Sequence[pathlib.Path], Notes], Iterator[Raw]]


@contextlib.contextmanager
def blaming(path: pathlib.Path | None) -> Iterator[None]:
    """Each library has its own family of errors for a torn or strange file."""
    try:
        yield
    except PixelrollError:
        raise
    except Exception as error:
        cause = f'it has no {error}' if type(error) is KeyError else ' '.join(str(error).split())[:300].rstrip('.')
        raise DataError(f'Cannot import {path}: {cause or type(error).__name__}; mend it, or move it away.') from error


def file_by_file(read: Callable[[pathlib.Path, Notes], Iterator[Raw]]) -> Reader:
    @functools.wraps(read)
    def read_all(paths: Sequence[pathlib.Path], notes: Notes) -> Iterator[Raw]:
        for path in paths:
            with blaming(path):
                for raw in read(path, notes):
                    yield dataclasses.replace(raw, file=path)

    return read_all


def ends_in_termination(discount: np.ndarray, notes: Notes) -> bool:
    """Takes the [T] discounts that follow an episode's actions."""
    values = np.asarray(discount, np.float64).reshape(len(discount))
    if not ((values >= 0) & (values <= 1)).all() or not values[:-1].all():
        raise ValueError('a discount is outside 0 to 1, or is 0 before its episode ends')
    if ((values > 0) & (values < 1)).any():
        notes['Discounts between 0 and 1 became 1, since gamma is applied on reading'] += 1
    return bool(len(values) and values[-1] == 0)


def flattened(nest: Any, name: str = '') -> dict[str, Any]:
    """The leaves of nested mappings and tuples, by their joined keys. A bare leaf is named `observation`."""
    if not isinstance(nest, Mapping | tuple):
        return {name or 'observation': nest}
    items = nest.items() if isinstance(nest, Mapping) else enumerate(nest)
    return {path: leaf for key, each in items for path, leaf in flattened(each, f'{name}_{key}'.lstrip('_')).items()}


def one_action(parts: Mapping[str, np.ndarray], notes: Notes) -> np.ndarray:
    """Takes the [T, ...] leaves of an action."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    notes[f'`action` joins {", ".join(sorted(parts))}, in that order'] += 1
    return np.concatenate([np.reshape(parts[key], (len(parts[key]), -1)) for key in sorted(parts)], 1, dtype=np.float32)
