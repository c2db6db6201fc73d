"""Reads and writes one `.npz` per episode, as Dreamer, Plan2Explore, V-D4RL at 64 pixels, Crafter and ExORL do."""

import datetime
import hashlib
import pathlib
from collections.abc import Iterator

import numpy as np

from ...datagen.core.errors import UsageError
from . import columns, dreamer_alignment, dreamer_chunks, npz_arrays
from .export_source import ExportSource
from .hints import Hints
from .source_episode import AmbiguousError, Notes, SourceEpisode, file_by_file

_EPOCH = datetime.datetime(2000, 1, 1)  # Dreamer orders episodes by the time in their names.


@file_by_file
def read(path: pathlib.Path, hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes of one `.npz` file, usually one. Raises AmbiguousError if their alignment is unclear."""
    arrays = npz_arrays.load(path)
    dreamer_alignment.check_lengths(arrays)
    if hints.keep_last_step is not None and hints.alignment != 'rlds':
        raise UsageError("In an `.npz`, `keep_last_step` needs `alignment='rlds'`.")
    if hints.autoreset and hints.alignment != 'dreamer':
        raise UsageError("In an `.npz` without next observations, `autoreset` needs `alignment='dreamer'`.")
    if hints.alignment is None and any(key in arrays for key in dreamer_alignment.CHUNK_KEYS):
        raise AmbiguousError(
            "it has a DreamerV3 chunk's columns but not its name, which tells the next chunk",
            "restore the name, or give `alignment='dreamerv3'` to read each file alone",
        )
    if hints.alignment is None and (unpaired := [key for key in columns.NEXT_OBSERVATIONS if key in arrays]):
        raise AmbiguousError(
            f'it has {unpaired[0]}, as a table of transitions does, but no observation of the matching name',
            "rename that observation, or give `alignment='rlds'` to import the file without its next observations",
        )
    if hints.alignment == 'dreamerv3':
        for rows in _episodes(arrays):
            yield dreamer_chunks.to_source_episode(rows, hints, notes)
        return
    for rows in _in_dreamer_alignment(arrays, hints):
        yield dreamer_alignment.decode_one_hot(dreamer_alignment.to_source_episode(rows, hints, notes))


def _episodes(arrays: dreamer_alignment.Rows) -> Iterator[dreamer_alignment.Rows]:
    for rows in dreamer_alignment.split_episodes(arrays):
        yield from dreamer_alignment.split_at_end_flags(rows)


def _in_dreamer_alignment(arrays: dreamer_alignment.Rows, hints: Hints) -> Iterator[dreamer_alignment.Rows]:
    """Yields each episode's rows, with the action and reward that led to each observation."""
    if hints.alignment == 'rlds':
        padded = columns.last_rows_are_padding(arrays, hints)
        for rows in dreamer_alignment.split_episodes(arrays) if padded else _episodes(arrays):
            yield dreamer_alignment.delay_steps(rows, padded)
        return
    if hints.alignment is None and not all(map(dreamer_alignment.starts_with_dummy, _episodes(arrays))):
        raise AmbiguousError(
            "an episode's first action and reward are not both 0, so it is ambiguous which observation they belong to",
            "give `alignment='dreamer'` if both led to their row's observation, `alignment='rlds'` if both "
            "followed it, or `alignment='dreamerv3'` if only the action followed it",
        )
    for rows in dreamer_alignment.split_episodes(arrays):
        yield from dreamer_alignment.undo_autoreset(list(dreamer_alignment.split_at_end_flags(rows)), hints)


def write_dreamer(source: ExportSource, folder: pathlib.Path) -> None:
    """Writes each episode as a compressed `.npz` in the new `folder`, named and aligned as Dreamer expects."""
    folder.mkdir()
    for position, episode in enumerate(source.episodes()):
        rows = dreamer_alignment.observation_columns(episode, 'pixels', stored_as='image')
        rows |= dreamer_alignment.to_rows(episode, marked=not source.all_finals_valid)
        if source.discrete:
            rows['action'] = np.eye(source.action.num_values, dtype=np.float32)[rows['action']]
            rows['action'][0] = 0
        row = np.arange(len(episode) + 1)
        rows |= {'is_first': row == 0, 'is_last': row == row[-1], 'is_terminal': (row == row[-1]) & episode.terminated}
        time = (_EPOCH + datetime.timedelta(seconds=position)).strftime('%Y%m%dT%H%M%S')
        unique = hashlib.sha256(f'{source.manifest.recipe_digest} {episode.metadata}'.encode()).hexdigest()[:32]
        np.savez_compressed(folder / f'{time}-{unique}-{len(row)}.npz', **rows)
