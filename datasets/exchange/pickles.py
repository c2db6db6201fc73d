"""Reads pickled transitions: softlearning's replay pools, and the `.npy` files of make_dataset.py."""

import gzip
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import safe_pickle, steps
from .hints import Hints
from .source_episode import Notes, SourceEpisode, flattened, naming_file
from .steps import Step

_GZIP, _NPY = b'\x1f\x8b', b'\x93N'
_MARKS = {'first': 'forwards', 'last': 'backwards'}
MAKE_DATASET_WARNING = (
    'make_dataset.py stores sums discounted by their place in the episode as rewards, and normalises those of Procgen. '
    'If it wrote these files, their rewards are not those of the environment'
)


def is_gzipped(path: pathlib.Path) -> bool:
    """Returns whether the file starts with gzip's magic number."""
    with path.open('rb') as file:
        return file.read(2) == _GZIP


def read_softlearning(paths: Sequence[pathlib.Path], hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes in softlearning's replay pools. An episode may continue in the next checkpoint's file."""

    def stream() -> Iterator[Step]:
        for path in paths:
            with naming_file(path):
                pool = _load(path)
                if not isinstance(pool, dict):
                    raise ValueError('it is not a dict of fields')
                marks = {name: pool.get(f'episode_index_{way}', 0) for name, way in _MARKS.items()}
                # Samples that were added one by one have indices of 0 throughout.
                marks = {name: np.equal(each, 0) for name, each in marks.items() if np.any(each)}
                alive = np.logical_not(pool['terminals'])
                parts = (pool['observations'], pool['actions'], pool['rewards'], pool['next_observations'], alive)
                yield from _steps(path, *parts, **marks)

    return steps.episodes(stream(), notes)


def read_make_dataset(paths: Sequence[pathlib.Path], hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes in the `.npy` files of make_dataset.py.

    That script cuts one buffer into files without regard to episodes, and also saves the buffer's unwritten end.
    """

    def stream() -> Iterator[Step]:
        for path in paths:
            with naming_file(path):
                parts = _load(path)
                if not isinstance(parts, tuple | list) or len(parts) != 5:
                    raise ValueError('it is not a tuple of observations, actions, rewards, next ones and discounts')
                rows = list(_steps(path, *parts))
                while rows and not _was_written(rows[-1]):
                    notes['A row of zeros, which was never written, was left out'] += 1
                    rows.pop()
                yield from rows

    notes[MAKE_DATASET_WARNING] = 1
    return steps.episodes(stream(), notes)


def _was_written(step: Step) -> bool:
    """Returns whether a buffer's row was ever written, judging by whether it has any value other than zero.

    The script does not clear its buffers. Large ones, such as those of frames, start as zeros anyway, so where the
    observations are frames only they are examined.
    """
    seen = [*step.observation.values(), *(step.following or {}).values()]
    small = [] if all(np.ndim(each) == 3 for each in seen) else [*step.action.values(), step.reward, step.discount]
    return any(map(np.any, seen + small))


def _load(path: pathlib.Path) -> Any:
    """Safely unpickles a file, which may be gzipped or have an `.npy` header."""
    with gzip.open(path) if is_gzipped(path) else path.open('rb') as file:
        is_npy = file.read(2) == _NPY
        file.seek(0)
        if is_npy and (np.lib.format.read_magic(file) != (1, 0) or np.lib.format.read_array_header_1_0(file)[2] != 'O'):
            raise ValueError('it is a single array')
        loaded = safe_pickle.load(file)
        file.read(1)  # gzip compares its checksum on reaching the end.
        return loaded


def _steps(
    path: pathlib.Path, observation: Any, action: Any, reward: Any, following: Any, discount: Any, **marks: Any
) -> Iterator[Step]:
    """Yields a `Step` for each row of a file's arrays. `marks` may hold the columns `first` and `last`."""
    before, actions, after = map(flattened, (observation, action, following))
    columns = (*before.values(), *actions.values(), *after.values(), discount, *marks.values())
    if any(len(column) != len(reward) for column in columns) or before.keys() != after.keys():
        raise ValueError('its arrays differ in length')
    for row in range(len(reward)):
        now, act, then = ({key: each[row] for key, each in nest.items()} for nest in (before, actions, after))
        flags: dict[str, Any] = {name: bool(each[row].all()) for name, each in marks.items()}
        yield Step(now, act, reward[row], discount[row], then, path, **flags)
