"""An episode as another tool had it, once it is aligned as ours are."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import pathlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...datagen.core.errors import DataError, PixelrollError
from .hints import Hints

FIRST, MID, LAST = range(3)  # dm_env's step types, and TF-Agents'.
VALID = 'observation_valid'  # An export's own column, false on a frame that only stands in for a missing one.
Notes = collections.Counter[str]  # What a user should know of an import, and how often each thing came up.


class AmbiguousError(ValueError):
    """The file can be read in several ways. The message gives the cause, then the flag that settles it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f'{cause}; {remedy}')


class UnknownLayoutError(AmbiguousError):
    def __init__(self, keys: set[str]) -> None:
        super().__init__(
            f'it holds {", ".join(sorted(keys)[:8])[:200] or "nothing"}, which is no layout that pixelroll knows',
            'give --source_format to import only the files of one format',
        )


@dataclasses.dataclass
class SourceEpisode:
    """Row t holds an observation, the action taken on it and the reward that follows.

    Attributes:
        observation: T+1 rows by the source's own names, or T where it lacks the final one.
        terminated: None where the source does not say.
        channels_first: the format declares that its pictures are stored so.
        num_actions: of discrete ones, where the source says.
        highs: the largest value that each observation can take, where the source says.
        early_terminations: the steps before the last one that the source marks as terminating.
        control_suite: the source says that it was played in the Control Suite.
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
    highs: Mapping[str, float] = dataclasses.field(default_factory=dict)
    early_terminations: Sequence[int] = ()
    control_suite: bool = False
    split: str = 'train'
    file: pathlib.Path | None = None

    def part(self, start: int, stop: int) -> 'SourceEpisode':
        """Returns the steps from `start` up to `stop`, with the observation that follows them."""
        metadata = dict(self.metadata)
        if start:
            metadata.pop('seed', None)  # A reset with that seed does not start here.
        if stop < len(self.action):
            metadata.pop('final_observation_valid', None)
        return dataclasses.replace(
            self,
            observation={key: rows[start : stop + 1] for key, rows in self.observation.items()},
            action=self.action[start:stop],
            reward=self.reward[start:stop],
            metadata=metadata,
            physics=None if self.physics is None else self.physics[start : stop + 1],
            log_prob=None if self.log_prob is None else self.log_prob[start:stop],
            early_terminations=[step - start for step in self.early_terminations if start <= step < stop - 1],
        )

    def without_final_observation(self) -> 'SourceEpisode':
        return dataclasses.replace(self, metadata={**self.metadata, 'final_observation_valid': False})


Reader = Callable[[Sequence[pathlib.Path], Hints, Notes], Iterator[SourceEpisode]]


@contextlib.contextmanager
def blaming(path: pathlib.Path | None) -> Iterator[None]:
    """Turns any error into a DataError that names the file. Each library has its own errors for a torn file."""
    try:
        yield
    except PixelrollError:
        raise
    except AmbiguousError as error:
        raise DataError(f'Cannot import {path}: {error}.') from error
    except Exception as error:
        cause = f'it has no {error}' if type(error) is KeyError else ' '.join(str(error).split())[:300].rstrip('.')
        raise DataError(f'Cannot import {path}: {cause or type(error).__name__}; mend it, or move it away.') from error


def file_by_file(read: Callable[[pathlib.Path, Hints, Notes], Iterator[SourceEpisode]]) -> Reader:
    """Makes a Reader of a function that reads one file."""

    @functools.wraps(read)
    def read_all(paths: Sequence[pathlib.Path], hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
        for path in paths:
            with blaming(path):
                for raw in read(path, hints, notes):
                    yield dataclasses.replace(raw, file=path)

    return read_all


def split_at_terminations(raw: SourceEpisode, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields an episode for each termination in `raw`, so that every transition keeps its own discount."""
    if not len(raw.early_terminations):
        yield raw
        return
    notes['An episode went on after a termination, so it was split there'] += 1
    for start, stop in itertools.pairwise([0, *(step + 1 for step in raw.early_terminations), len(raw.action)]):
        yield dataclasses.replace(raw.part(start, stop), terminated=stop < len(raw.action) or raw.terminated)


def ends_in_termination(discount: np.ndarray, notes: Notes) -> bool:
    """Takes the [T] discounts that follow an episode's actions."""
    values = np.asarray(discount, np.float64).reshape(len(discount))
    if not ((values >= 0) & (values <= 1)).all() or not values[:-1].all():
        raise ValueError('a discount is outside 0 to 1, or is 0 before its episode ends')
    if ((values > 0) & (values < 1)).any():
        notes['Discounts between 0 and 1 became 1, since gamma is applied on reading'] += 1
    return bool(len(values) and values[-1] == 0)


def done_is_termination(hints: Hints) -> bool:
    """Returns how an episode ended whose only mark is `done`, which old Gym sets at a time limit too."""
    if hints.episode_end is None:
        raise AmbiguousError(
            'its only mark of an end is `done`, which can be a termination or a time limit',
            'give --episode_end=terminated or --episode_end=truncated',
        )
    return hints.episode_end == 'terminated'


def is_blank(value: Any) -> bool:
    """Returns whether an action or reward holds only zeros or NaNs, as padding does."""
    return not np.any(np.nan_to_num(np.asarray(value, np.float64)))


def flattened(nest: Any, name: str = '') -> dict[str, Any]:
    """Returns the leaves of nested mappings and tuples, by their joined keys. A bare leaf is named `observation`."""
    if not isinstance(nest, Mapping | tuple):
        return {name or 'observation': nest}
    leaves = {}
    for key, branch in nest.items() if isinstance(nest, Mapping) else enumerate(nest):
        for path, leaf in flattened(branch, f'{name}_{key}'.lstrip('_')).items():
            if path in leaves:
                raise ValueError(f'two of its arrays would both be named {path}')
            leaves[path] = leaf
    return leaves


def one_action(parts: Mapping[str, np.ndarray], notes: Notes) -> np.ndarray:
    """Joins the [T, ...] leaves of an action in the order of their names, where 2 comes before 10."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    names = sorted(parts, key=lambda name: re.sub(r'\d+', lambda digits: digits[0].zfill(20), name))
    notes[f'`action` joins {", ".join(names)}, in that order'] = 1
    columns = [np.asarray(parts[name]) for name in names]
    return np.concatenate([column.reshape(len(column), np.prod(column.shape[1:], dtype=int)) for column in columns], 1)
