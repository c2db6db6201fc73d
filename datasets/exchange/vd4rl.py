"""V-D4RL's hdf5 at 84 pixels: episodes end to end, channels first, aligned as Dreamer's."""

import itertools
import pathlib
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from . import leading
from .raw import FIRST, LAST, MID, Notes, Raw, file_by_file
from .subject import Subject

_KEYS = {'observation', 'action', 'reward', 'discount', 'step_type'}


def kind_of(path: pathlib.Path) -> str:
    with h5py.File(path, 'r') as file:
        keys = set(file)
    if keys >= _KEYS:
        return 'vd4rl'
    if 'episode_0' in keys:
        return 'minari'
    raise ValueError(f'it holds {", ".join(sorted(keys)[:8]) or "nothing"}, which is no layout that pixelroll knows')


@file_by_file
def read(path: pathlib.Path, notes: Notes) -> Iterator[Raw]:
    with h5py.File(path, 'r') as file:
        columns: dict[str, Any] = dict(file)
        types = columns['step_type'][:].reshape(-1)
        if any(len(column) != len(types) for column in columns.values()):
            raise ValueError('its arrays differ in length')
        if not np.isin(types, (FIRST, MID, LAST)).all() or (types[1:][types[:-1] == LAST] != FIRST).any():
            raise ValueError('its step types are not those of episodes in order')
        for start, stop in itertools.pairwise(np.union1d([0, len(types)], np.flatnonzero(types == FIRST))):
            if types[start] != FIRST or types[stop - 1] != LAST:
                notes['An episode is cut short in the source'] += 1
            yield leading.to_raw({key: column[start:stop] for key, column in columns.items()}, True, notes)


def write(subject: Subject, path: pathlib.Path) -> None:
    total, start = subject.dataset.num_steps + len(subject.dataset), 0
    with h5py.File(path, 'w') as file:
        for episode in subject.episodes():
            rows = dict(episode.observation)
            if 'pixels' in rows:
                rows['observation'] = rows.pop('pixels').transpose(0, 3, 1, 2)
            else:
                rows['observation'] = rows.pop('state' if 'state' in rows else next(iter(rows)))
            rows |= leading.to_rows(episode, marked=not subject.whole)
            rows['step_type'] = np.array([FIRST, *[MID] * (len(episode) - 1), LAST], np.int32)
            for key, array in rows.items():
                if key not in file:
                    packing = {
                        'chunks': (min(total, 8), *array.shape[1:]),
                        'compression': 'gzip',
                        'compression_opts': 1,
                    }
                    file.create_dataset(
                        key, (total, *array.shape[1:]), array.dtype, **packing if array.ndim > 2 else {}
                    )
                column: Any = file[key]
                column[start : start + len(array)] = array
            start += len(episode) + 1
