"""Recognizes the columns of an `.npz` or hdf5 file by their names: episode boundaries and next observations."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from .hints import Hints
from .source_episode import FIRST, LAST, MID, AmbiguousError, is_blank

# Gym's flags of an episode's end. A column of such a name that holds anything but 0 and 1 is an observation.
TERMINATIONS = ('terminated', 'termination', 'terminations', 'terminal', 'terminals', 'is_terminated')
TRUNCATIONS = ('truncated', 'truncation', 'truncations', 'timeout', 'timeouts', 'TimeLimit.truncated', 'is_truncated')
DONES = ('done', 'dones', 'dones_float', 'is_done', 'episode_end', 'episode_ends')
END_FLAGS = TERMINATIONS + TRUNCATIONS + DONES
START_FLAGS = ('is_first', 'first', 'episode_start', 'episode_starts')
EPISODE_IDS = ('episode', 'episode_id', 'episode_ids', 'episode_index', 'episode_idx', 'traj_id', 'trajectory_id')
NEXT_OBSERVATIONS = ('next_obs', 'next_observation', 'next_observations', 'next_state', 'next_states')

_OBSERVATION = re.compile(r'(obs|observations?|states?|images?|pixels|frames?)([_/.].+)?')
_NEXT = re.compile(r'(?:next[_/.]?|new_)(?P<prefixed>.+)|(?P<suffixed>.+)_(?:next|tp1)|(?P<numbered>obs)2')
_SYNONYMS = ('observation', 'observations', 'obs', 'state', 'states')
_NOT_OBSERVED = re.compile(r'(actions?|acts?|rewards?|rews?|discount|step_type|physics)')
_SAMPLE_ROWS = 64


def is_flag(column: np.ndarray) -> bool:
    """Returns whether a column holds a single 0 or 1 in each row."""
    return bool(column.size == len(column) and column.dtype.kind in 'biuf' and np.isin(column, (0, 1)).all())


def any_flag(rows: Mapping[str, np.ndarray], names: tuple[str, ...]) -> np.ndarray:
    """Returns [N] flags, true in the rows where any of the named flags is."""
    flags = np.zeros(len(rows['action']), bool)
    for name in names:
        if name in rows and is_flag(rows[name]):
            flags |= rows[name].reshape(-1).astype(bool)
    return flags


def marks_starts(name: str, column: np.ndarray) -> bool:
    """Returns whether a column holds flags of episodes' starts, or episode ids."""
    return (name in START_FLAGS and is_flag(column)) or (name in EPISODE_IDS and column.size == len(column))


def first_rows(rows: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns [N] flags, true where a start flag, a step type or a new episode id declares an episode's first row."""
    first = any_flag(rows, START_FLAGS) | _has_step_type(rows, FIRST)
    for name in EPISODE_IDS:
        if name in rows and marks_starts(name, rows[name]):
            ids = rows[name].reshape(-1)
            first[1:] |= ids[1:] != ids[:-1]
    return first


def last_rows(rows: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns [N] flags, true where `is_last` or a step type declares an episode's last row."""
    return any_flag(rows, ('is_last',)) | _has_step_type(rows, LAST)


def last_rows_are_padding(rows: Mapping[str, np.ndarray], hints: Hints) -> bool:
    """Returns whether only the observation counts in the rows that `last_rows` finds, as RLDS defines it.

    It is for files in which a row's action and reward follow its observation.

    Raises:
        AmbiguousError: none of those rows has an action or a reward, and `hints` does not say what they are.
    """
    last = last_rows(rows)
    if hints.keep_last_step is not None:
        return not hints.keep_last_step
    if last.any() and is_blank(rows['action'][last]) and is_blank(rows['reward'][last]):
        raise AmbiguousError(
            'the last row of each episode has an action and a reward of 0',
            'give `keep_last_step=True` if it is a real step, or `keep_last_step=False` if it is padding',
        )
    return False


def is_observation_name(name: str) -> bool:
    """Returns whether a name is a usual one for an observation, such as `obs` or `observations/camera`."""
    return bool(_OBSERVATION.fullmatch(name)) and not is_next_name(name)


def is_next_name(name: str) -> bool:
    """Returns whether a name is spelled as that of another column's next value, such as `next_obs`."""
    return bool(_NEXT.fullmatch(name))


def next_observations(file: Any) -> dict[str, str]:
    """Returns the name of each observation that has a column of next values, mapped to that column's name.

    Under an unusual name the values must agree too, since Tetris's `next_piece`, for one, is a plain observation.

    Args:
        file: an open `.npz` or hdf5 file, or any other mapping of columns.
    """
    names = list(file)
    pairs = {}
    for name in names:
        match = _NEXT.fullmatch(name)
        if not match:
            continue
        base = match['prefixed'] or match['suffixed'] or match['numbered']
        candidates = (base, f'{base}s', base.removesuffix('s'), f'{base}_t', f'{base}1')
        current = next((each for each in (*candidates, *_SYNONYMS * (base in _SYNONYMS)) if each in names), None)
        if current is None or _NOT_OBSERVED.fullmatch(current) or current in END_FLAGS:
            continue
        if current in pairs and current not in candidates:  # It has a column of next values under its own name.
            continue
        if is_observation_name(current) or _is_one_row_ahead(file[name], file[current]):
            pairs[current] = name
    return {name: pairs[name] for name in names if name in pairs}


def _is_one_row_ahead(following: Any, current: Any) -> bool:
    """Returns whether, in most of the first rows where the two differ, `following` holds `current`'s next row."""
    if getattr(following, 'shape', None) != getattr(current, 'shape', ()) or not current.shape:
        return False
    following = following[:_SAMPLE_ROWS]
    current = current[:_SAMPLE_ROWS]
    moves = [row for row in range(len(current) - 1) if not np.array_equal(following[row], current[row])]
    return sum(np.array_equal(following[row], current[row + 1]) for row in moves) > len(moves) / 2


def _has_step_type(rows: Mapping[str, np.ndarray], step_type: int) -> np.ndarray:
    if 'step_type' not in rows:
        return np.zeros(len(rows['action']), bool)
    types = rows['step_type'].reshape(-1)
    if len(types) != len(rows['action']) or not np.isin(types, (FIRST, MID, LAST)).all():
        raise ValueError("its step types are not dm_env's 0, 1 and 2")
    return types == step_type
