"""Reads and writes one `.npz` per episode, as Dreamer, Plan2Explore, V-D4RL at 64 pixels, Crafter and ExORL do."""

import datetime
import hashlib
import pathlib
from collections.abc import Iterator

import numpy as np

from . import dreamer_chunks, leading, npz_arrays
from .export_source import ExportSource
from .hints import Hints
from .source_episode import AmbiguousError, Notes, SourceEpisode, file_by_file

_EPOCH = datetime.datetime(2000, 1, 1)  # Dreamer orders episodes by the time in their names.


@file_by_file
def read(path: pathlib.Path, hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes of one `.npz` file, usually one. Raises AmbiguousError if their alignment is unclear."""
    arrays = npz_arrays.load(path)
    leading.check_lengths(arrays)
    if hints.alignment is None and any(key in arrays for key in leading.CHUNK_KEYS):
        raise AmbiguousError(
            "it has a DreamerV3 chunk's columns but not its name, which tells the next chunk",
            "restore the name, or give `alignment='dreamerv3'` to read each file alone",
        )
    for rows in leading.split_episodes(arrays):
        if hints.alignment == 'dreamerv3':
            yield dreamer_chunks.to_source_episode(rows, hints, notes)
            continue
        if hints.alignment == 'rlds':
            rows = leading.delay_steps(rows)
        elif hints.alignment is None and not leading.starts_with_dummy(rows):
            raise AmbiguousError(
                'its first action and reward are not both 0, so it is ambiguous which observation they belong to',
                "give `alignment='dreamer'` if both led to their row's observation, `alignment='rlds'` if both "
                "followed it, or `alignment='dreamerv3'` if only the action followed it",
            )
        yield leading.decode_one_hot(leading.to_source_episode(rows, hints, notes))


def write_dreamer(source: ExportSource, folder: pathlib.Path) -> None:
    """Writes each episode as a compressed `.npz` in the new `folder`, named and aligned as Dreamer expects."""
    folder.mkdir()
    for position, episode in enumerate(source.episodes()):
        rows = leading.observation_columns(episode, 'pixels', stored_as='image')
        rows |= leading.to_rows(episode, marked=not source.all_finals_valid)
        if source.discrete:
            rows['action'] = np.eye(source.action.num_values, dtype=np.float32)[rows['action']]
            rows['action'][0] = 0
        row = np.arange(len(episode) + 1)
        rows |= {'is_first': row == 0, 'is_last': row == row[-1], 'is_terminal': (row == row[-1]) & episode.terminated}
        time = (_EPOCH + datetime.timedelta(seconds=position)).strftime('%Y%m%dT%H%M%S')
        unique = hashlib.sha256(f'{source.manifest.recipe_digest} {episode.metadata}'.encode()).hexdigest()[:32]
        np.savez_compressed(folder / f'{time}-{unique}-{len(row)}.npz', **rows)
