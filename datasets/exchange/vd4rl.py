"""Reads and writes V-D4RL's 84-pixel hdf5 files: episodes end to end, channels first, in Dreamer's alignment."""

import dataclasses
import itertools
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np

from . import dreamer_alignment, hdf5_output
from .export_source import ExportSource
from .hints import Hints
from .source_episode import FIRST, LAST, MID, Notes, SourceEpisode, naming_file

KEYS = {'observation', 'action', 'reward', 'discount', 'step_type'}


def read(paths: Sequence[pathlib.Path], hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes of V-D4RL's shards. An episode may continue in the next consecutively numbered file."""
    pieces: list[dict[str, np.ndarray]] = []
    where = paths[0]

    def joined() -> SourceEpisode:
        with naming_file(where):
            rows = {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
            types = rows['step_type'].reshape(-1)
            if not np.isin(types, (FIRST, MID, LAST)).all() or LAST in types[:-1]:
                raise ValueError('its step types are not those of episodes in order')
            if types[0] != FIRST or types[-1] != LAST:
                notes["An episode's start or end is in none of the files"] += 1
            return dataclasses.replace(
                dreamer_alignment.to_source_episode(rows, hints, notes), channels_first=True, file=where
            )

    for path in paths:
        for piece in _pieces(path):
            if pieces and (piece['step_type'].flat[0] == FIRST or (path != where and not _is_next(where, path))):
                yield joined()
                pieces = []
            pieces.append(piece)
            where = path
    if pieces:
        yield joined()


def _is_next(shard: pathlib.Path, other: pathlib.Path) -> bool:
    """Returns whether `other` directly follows `shard`, by the first number in which their names differ."""
    ours, theirs = ([int(digits) for digits in re.findall(r'\d+', path.stem)] for path in (shard, other))
    gaps = [after - before for before, after in zip(ours, theirs, strict=False) if after != before]
    return shard.parent == other.parent and gaps[:1] in ([], [1])


def _pieces(path: pathlib.Path) -> Iterator[dict[str, np.ndarray]]:
    """Yields a file's rows, cut before each episode's first step."""
    with naming_file(path), h5py.File(path, 'r') as file:
        columns: dict[str, Any] = dict(file)
        types = columns['step_type'][:].reshape(-1)
        if any(len(column) != len(types) for column in columns.values()):
            raise ValueError('its arrays differ in length')
        for start, stop in itertools.pairwise(np.union1d([0, len(types)], np.flatnonzero(types == FIRST))):
            yield {key: column[start:stop] for key, column in columns.items()}


def write(source: ExportSource, path: pathlib.Path) -> None:
    """Writes all episodes into one new hdf5 file."""
    total = source.dataset.num_steps + len(source.dataset)  # Each episode has T+1 rows.
    start = 0
    with hdf5_output.created(path) as (file, check_written):
        for episode in source.episodes():
            main = next(key for key in ('pixels', 'state', *episode.observation) if key in episode.observation)
            rows = dreamer_alignment.observation_columns(episode, main, stored_as='observation')
            if main == 'pixels' and rows['observation'].ndim == 4:
                rows['observation'] = rows['observation'].transpose(0, 3, 1, 2)
            rows |= dreamer_alignment.to_rows(episode, marked=not source.all_finals_valid)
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
            check_written()
