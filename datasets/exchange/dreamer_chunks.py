"""Reads DreamerV3's replay chunks, which are named `<time>-<id>-<successor's id>-<rows>.npz`.

Each environment's steps form a chain of chunks, cut without regard to episodes. A row holds an observation, the reward
that led to it and the action taken on it.
"""

import pathlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from . import dreamer_alignment, npz_arrays
from .hints import Hints
from .source_episode import Notes, SourceEpisode, naming_file

NAME = re.compile(r'[^-]+-(?P<id>[0-9A-Za-z]{22})-(?P<successor>[0-9A-Za-z]{22})-(?P<rows>\d+)')
# The replay's and the driver's own columns, and the latent states that the agent stores to resume its model from.
_NOT_OBSERVED = re.compile(r'id|stepid|consec|reset|priority|deter|stoch|(enc|dyn|dec)/.*')


class _Chunk(NamedTuple):
    path: pathlib.Path
    successor: tuple[pathlib.Path, str]
    rows: int


def read(paths: Sequence[pathlib.Path], hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes in each chain of chunks. Chains are never joined, so no transition spans a missing chunk."""
    for chain in _chains(paths):
        pieces: list[dreamer_alignment.Rows] = []
        for chunk in chain:
            with naming_file(chunk.path):
                for piece in dreamer_alignment.split_episodes(_rows(chunk)):
                    if pieces and (piece['is_first'][0] or pieces[-1]['is_last'][-1]):
                        yield _joined(pieces, chunk.path, hints, notes)
                        pieces = []
                    pieces.append(piece)
        if pieces:
            with naming_file(chain[-1].path):
                yield _joined(pieces, chain[-1].path, hints, notes)


def to_source_episode(rows: dreamer_alignment.Rows, hints: Hints, notes: Notes) -> SourceEpisode:
    """Converts one episode's rows from DreamerV3's alignment to pixelroll's."""
    return dreamer_alignment.decode_one_hot(
        dreamer_alignment.to_source_episode(dreamer_alignment.delay_actions(_observed(rows)), hints, notes)
    )


def _chains(paths: Iterable[pathlib.Path]) -> Iterator[list[_Chunk]]:
    """Yields the chunks grouped into chains, each in order, by following the successor ids in their names."""
    chunks: dict[tuple[pathlib.Path, str], _Chunk] = {}
    for path in paths:
        name = NAME.fullmatch(path.stem)
        assert name
        key = (path.parent, name['id'])
        chunk = _Chunk(path, (path.parent, name['successor']), int(name['rows']))
        # Early versions save a chunk again as it fills. Only its last copy names a successor other than zeros.
        if key not in chunks or (chunk.rows, chunk.successor) > (chunks[key].rows, chunks[key].successor):
            chunks[key] = chunk
    successors = {chunk.successor for chunk in chunks.values()}
    for key in [key for key in chunks if key not in successors]:
        chain = []
        while key in chunks:
            chain.append(chunks.pop(key))
            key = chain[-1].successor
        yield chain
    for chunk in chunks.values():
        with naming_file(chunk.path):
            raise ValueError('the successors in the names of its chunks form a loop')


def _rows(chunk: _Chunk) -> dreamer_alignment.Rows:
    """Returns a chunk's arrays, cut to the number of rows in its name."""
    rows = _observed(npz_arrays.load(chunk.path))
    dreamer_alignment.check_lengths(rows)
    if len(rows['action']) < chunk.rows:
        raise ValueError(f'it has {len(rows["action"])} rows, and its name says {chunk.rows}')
    return {key: column[: chunk.rows] for key, column in rows.items()}  # Early versions save the unwritten rows too.


def _observed(rows: dreamer_alignment.Rows) -> dreamer_alignment.Rows:
    """Returns the rows without the replay's bookkeeping and the agent's latent states."""
    return {key: column for key, column in rows.items() if not _NOT_OBSERVED.fullmatch(key)}


def _joined(pieces: Sequence[dreamer_alignment.Rows], path: pathlib.Path, hints: Hints, notes: Notes) -> SourceEpisode:
    """Concatenates the pieces of one episode. Errors about the episode will name `path`."""
    rows = {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
    if not rows['is_first'][0] or not rows['is_last'][-1]:
        notes["An episode's start or end is in none of the files, so only the steps that are there were kept"] += 1
    source = to_source_episode(rows, hints, notes)
    source.file = path
    return source
