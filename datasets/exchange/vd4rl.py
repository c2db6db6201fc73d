"""V-D4RL's hdf5 at 84 pixels: episodes end to end, channels first, aligned as Dreamer's."""

import dataclasses
import itertools
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np

from . import leading
from .raw import FIRST, LAST, MID, Notes, Raw, UnknownLayoutError, blaming
from .subject import Subject

_KEYS = {'observation', 'action', 'reward', 'discount', 'step_type'}


def kind_of(path: pathlib.Path) -> str:
    with h5py.File(path, 'r') as file:
        keys = set(file)
    if keys >= _KEYS:
        return 'vd4rl'
    if 'episode_0' in keys:
        return 'minari'
    raise UnknownLayoutError(keys)


def read(paths: Sequence[pathlib.Path], notes: Notes) -> Iterator[Raw]:
    """V-D4RL cuts its shards wherever their sizes say, so an episode may go on in the next file."""
    pieces: list[dict[str, np.ndarray]] = []
    where = paths[0]

    def joined() -> Raw:
        with blaming(where):
            rows = {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
            types = rows['step_type'].reshape(-1)
            if not np.isin(types, (FIRST, MID, LAST)).all() or LAST in types[:-1]:
                raise ValueError('its step types are not those of episodes in order')
            if types[0] != FIRST or types[-1] != LAST:
                notes["An episode's start or end is in none of the files"] += 1
            return dataclasses.replace(leading.to_raw(rows, True, notes), file=where)

    for path in paths:
        for piece in _pieces(path):
            if pieces and piece['step_type'].flat[0] == FIRST:
                yield joined()
                pieces = []
            pieces.append(piece)
            where = path
    if pieces:
        yield joined()


def _pieces(path: pathlib.Path) -> Iterator[dict[str, np.ndarray]]:
    with blaming(path), h5py.File(path, 'r') as file:
        columns: dict[str, Any] = dict(file)
        types = columns['step_type'][:].reshape(-1)
        if any(len(column) != len(types) for column in columns.values()):
            raise ValueError('its arrays differ in length')
        for start, stop in itertools.pairwise(np.union1d([0, len(types)], np.flatnonzero(types == FIRST))):
            yield {key: column[start:stop] for key, column in columns.items()}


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
