"""Pickled transitions: softlearning's replay pools, and the `.npy` files of make_dataset.py."""

import gzip
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import safe_pickle, steps
from .hints import Hints
from .source_episode import Notes, SourceEpisode, blaming, flattened
from .steps import Step

_GZIP, _NPY = b'\x1f\x8b', b'\x93N'
_MARKS = {'first': 'forwards', 'last': 'backwards'}
FAULTS = (
    'make_dataset.py stores sums discounted by their place in the episode as rewards, and normalises those of Procgen. '
    'If it wrote these files, their rewards are not those of the environment'
)


def is_gzipped(path: pathlib.Path) -> bool:
    with path.open('rb') as file:
        return file.read(2) == _GZIP


def read_softlearning(paths: Sequence[pathlib.Path], hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    def stream() -> Iterator[Step]:
        for path in paths:
            with blaming(path):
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
    """It cuts one buffer into files wherever their sizes say, and leaves that buffer's end unwritten."""

    def stream() -> Iterator[Step]:
        for path in paths:
            with blaming(path):
                parts = _load(path)
                if not isinstance(parts, tuple | list) or len(parts) != 5:
                    raise ValueError('it is not a tuple of observations, actions, rewards, next ones and discounts')
                rows = list(_steps(path, *parts))
                while rows and not _was_written(rows[-1]):
                    notes['A row of zeros, which was never written, was left out'] += 1
                    rows.pop()
                yield from rows

    notes[FAULTS] = 1
    return steps.episodes(stream(), notes)


def _was_written(step: Step) -> bool:
    """The buffers are not cleared. Large ones, as of frames, start as zeros all the same."""
    seen = [*step.observation.values(), *(step.following or {}).values()]
    small = [] if all(np.ndim(each) == 3 for each in seen) else [*step.action.values(), step.reward, step.discount]
    return any(map(np.any, seen + small))


def _load(path: pathlib.Path) -> Any:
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
    before, actions, after = map(flattened, (observation, action, following))
    columns = (*before.values(), *actions.values(), *after.values(), discount, *marks.values())
    if any(len(column) != len(reward) for column in columns) or before.keys() != after.keys():
        raise ValueError('its arrays differ in length')
    for row in range(len(reward)):
        now, act, then = ({key: each[row] for key, each in nest.items()} for nest in (before, actions, after))
        flags: dict[str, Any] = {name: bool(each[row].all()) for name, each in marks.items()}
        yield Step(now, act, reward[row], discount[row], then, path, **flags)
