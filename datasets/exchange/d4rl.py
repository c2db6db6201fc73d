"""Reads D4RL's layout, in hdf5 or `.npz`: flat arrays of transitions, where `terminals` and `timeouts` end episodes."""

import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import h5py
import numpy as np

from . import npz_arrays
from .hints import Hints
from .source_episode import AmbiguousError, Notes, SourceEpisode, file_by_file, flattened

KEYS = {'observations', 'actions', 'rewards', 'terminals'}
_BLOCK_ROWS = 256


@file_by_file
def read(path: pathlib.Path, hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes of one D4RL file."""
    if path.suffix.lower() == '.npz':
        yield from _episodes(npz_arrays.load(path), hints, notes)
    else:
        with h5py.File(path, 'r') as file:
            yield from _episodes(file, hints, notes)


def _episodes(file: Any, hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Splits a file's flat arrays into episodes, at terminations, timeouts and breaks in the observations."""
    observations = flattened(file['observations'])
    next_observations = flattened(file['next_observations']) if 'next_observations' in file else {}
    terminals = np.asarray(file['terminals'][:], bool).reshape(-1)
    if any(
        len(each) != len(terminals) for each in (*observations.values(), *next_observations.values(), file['actions'])
    ):
        raise ValueError('its arrays differ in length')
    if others := sorted(set(file) - KEYS - {'next_observations', 'timeouts'}):
        notes[f'The arrays {", ".join(others)} were left out'] = 1

    ends = terminals.copy()
    if 'timeouts' in file:
        ends |= np.asarray(file['timeouts'][:], bool).reshape(-1)
    elif not next_observations and hints.time_limit is None:
        raise AmbiguousError(
            'it has neither timeouts nor next_observations, so nothing shows where a time limit cut an episode',
            'give the steps of a whole episode as `time_limit`',
        )
    if next_observations:
        ends[:-1] |= _discontinuities(observations, next_observations, len(ends))
    ends[-1:] = True

    start = 0
    for row in range(len(ends)):
        if ends[row] or row + 1 - start == hints.time_limit:
            steps = slice(start, row + 1)
            observation = {key: column[steps] for key, column in observations.items()}
            for key, column in next_observations.items():
                observation[key] = np.concatenate([observation[key], column[row : row + 1]])
            yield SourceEpisode(observation, file['actions'][steps], file['rewards'][steps], bool(terminals[row]))
            start = row + 1


def _discontinuities(observations: Mapping[str, Any], next_observations: Mapping[str, Any], rows: int) -> np.ndarray:
    """Returns [rows - 1] flags, true where the next row does not start on this row's next observation."""
    jumps = np.zeros(max(rows - 1, 0), bool)
    for start in range(0, rows - 1, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, rows - 1)
        for key, column in next_observations.items():
            differs = column[start:stop] != observations[key][start + 1 : stop + 1]
            jumps[start:stop] |= differs.reshape(stop - start, -1).any(axis=1)
    return jumps
