"""Reads gen_dgrl's Procgen episodes: one `.npz` each, with T actions and T+1 frames, channels first."""

import pathlib
import re
from collections.abc import Iterator, Sequence

import numpy as np

from . import npz_arrays
from .hints import Hints
from .source_episode import Notes, SourceEpisode, done_is_termination, naming_file

_NAME = re.compile(r'.*_\d+_\d+_(?P<level>\d+)_-?[\d.]+')
_TIME_LIMITS = (500, 1000, 2000, 4000, 6000)  # Each game has one of these.
_FRAME_SHAPES = ((3, 64, 64), (64, 64, 3))


def read(paths: Sequence[pathlib.Path], hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields one episode for each file.

    Procgen also sets `done` at its time limit. If the longest episodes have the length of one of Procgen's limits, they
    are taken to be truncated.
    """
    longest = max(map(_length, paths))
    time_limit = longest if longest in _TIME_LIMITS else None
    for path in paths:
        with naming_file(path):
            yield _episode(path, time_limit, hints, notes)


def _length(path: pathlib.Path) -> int:
    with naming_file(path), npz_arrays.opened(path) as file:
        return len(file['actions'])


def _episode(path: pathlib.Path, time_limit: int | None, hints: Hints, notes: Notes) -> SourceEpisode:
    rows = npz_arrays.load(path)
    observations = rows['observations']
    action = rows['actions']
    done = rows['dones'].reshape(-1).astype(bool)
    if done[:-1].any() or len(done) != len(action):
        raise ValueError('it is not one episode')
    if len(observations) != len(action) + 1:
        raise ValueError(f'it has {len(action)} actions and {len(observations)} observations')
    ended = bool(done[-1:].any())
    name = _NAME.fullmatch(path.stem)
    if not name and observations.shape[1:] not in _FRAME_SHAPES:  # Another environment's episode, under the same keys.
        return SourceEpisode(
            {'observation': observations}, action, rows['rewards'], ended and done_is_termination(hints), file=path
        )

    if not np.array_equal(action.astype(np.int64), action):
        raise ValueError("its actions are not Procgen's")
    terminated = ended
    if ended and hints.episode_end:
        terminated = hints.episode_end == 'terminated'
    elif ended and len(action) == time_limit:
        notes[f"An episode ended at Procgen's time limit of {time_limit} steps, so it is truncated"] += 1
        terminated = False
    return SourceEpisode(
        {'pixels': observations[:-1] if ended else observations},  # The last frame belongs to the next level.
        action.astype(np.int64),
        rows['rewards'],
        terminated,
        {'level_seed': int(name['level'])} if name else {},
        channels_first=True,
        num_actions=15,
        file=path,
    )
