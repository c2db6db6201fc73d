"""`SourceEpisode`, which every format's reader yields, and the functions that the readers share."""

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
    """A file can be read in several ways. The message gives the cause, then the argument that decides."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f'{cause}; {remedy}')


class UnknownLayoutError(AmbiguousError):
    """A file is intact, but its arrays match no known format."""

    def __init__(self, keys: set[str]) -> None:
        super().__init__(
            f'it holds {", ".join(sorted(keys)[:8])[:200] or "nothing"}, which is no layout that pixelroll knows',
            'give `source_format` to import only the files of one format',
        )


@dataclasses.dataclass
class SourceEpisode:
    """An episode read from another tool's files, in pixelroll's alignment but with the source's names and dtypes.

    Row t holds an observation, the action taken on it and the reward that follows.

    Attributes:
        observation: T+1 rows by the source's own names, or T where it lacks the final one.
        terminated: None where the source does not say.
        channels_first: the format declares that its images have their channels first.
        num_actions: the number of discrete actions, where the source says.
        highs: the largest value that each observation can take, where the source says.
        early_terminations: the steps before the last one that the source marks as terminating.
        control_suite: the source says that it was collected in the Control Suite.
        file: the file that errors about this episode should name.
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
        """Returns a copy whose final observation is marked as not valid."""
        return dataclasses.replace(self, metadata={**self.metadata, 'final_observation_valid': False})


Reader = Callable[[Sequence[pathlib.Path], Hints, Notes], Iterator[SourceEpisode]]


@contextlib.contextmanager
def naming_file(path: pathlib.Path | None) -> Iterator[None]:
    """Turns any error in the `with` block into a DataError that names the file being imported.

    It catches everything, because each library raises its own errors for a damaged file.
    """
    try:
        yield
    except PixelrollError:
        raise
    except AmbiguousError as error:
        raise DataError(f'Cannot import {path}: {error}.') from error
    except Exception as error:
        cause = f'it has no {error}' if type(error) is KeyError else ' '.join(str(error).split())[:300].rstrip('.')
        raise DataError(f'Cannot import {path}: {cause or type(error).__name__}; fix it, or move it away.') from error


def file_by_file(read: Callable[[pathlib.Path, Hints, Notes], Iterator[SourceEpisode]]) -> Reader:
    """Decorates a function that reads one file, so that it reads a sequence of files and names the file in errors."""

    @functools.wraps(read)
    def read_all(paths: Sequence[pathlib.Path], hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
        for path in paths:
            with naming_file(path):
                for source in read(path, hints, notes):
                    yield dataclasses.replace(source, file=path)

    return read_all


def split_at_terminations(source: SourceEpisode, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields an episode for each termination in `source`, so that every transition keeps its own discount."""
    if not len(source.early_terminations):
        yield source
        return
    notes['An episode went on after a termination, so it was split there'] += 1
    for start, stop in itertools.pairwise([0, *(step + 1 for step in source.early_terminations), len(source.action)]):
        yield dataclasses.replace(source.part(start, stop), terminated=stop < len(source.action) or source.terminated)


def ends_in_termination(discount: np.ndarray, notes: Notes) -> bool:
    """Returns whether an episode terminated, given the [T] discounts that follow its actions.

    Raises:
        ValueError: a discount is outside 0 to 1, or is 0 before the last step.
    """
    values = np.asarray(discount, np.float64).reshape(len(discount))
    if not ((values >= 0) & (values <= 1)).all() or not values[:-1].all():
        raise ValueError('a discount is outside 0 to 1, or is 0 before its episode ends')
    if ((values > 0) & (values < 1)).any():
        notes['Discounts between 0 and 1 became 1, since gamma is applied on reading'] += 1
    return bool(len(values) and values[-1] == 0)


def done_is_termination(hints: Hints) -> bool:
    """Returns whether `done` means termination, as the user said. Old Gym also sets `done` at a time limit."""
    if hints.episode_end is None:
        raise AmbiguousError(
            'its only mark of an end is `done`, which can be a termination or a time limit',
            "give `episode_end='terminated'` or `episode_end='truncated'`",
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
    """Concatenates the [T, ...] parts of a nested action, in the natural order of their names (2 before 10)."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    names = sorted(parts, key=lambda name: re.sub(r'\d+', lambda digits: digits[0].zfill(20), name))
    notes[f'`action` joins {", ".join(names)}, in that order'] = 1
    columns = [np.asarray(parts[name]) for name in names]
    return np.concatenate([column.reshape(len(column), np.prod(column.shape[1:], dtype=int)) for column in columns], 1)
