"""Reads a table of transitions, in hdf5 or `.npz`, such as D4RL's or the arrays of a replay buffer.

Row t holds an observation, the action taken on it, and the reward, end flags and next observation that followed.
"""

import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import h5py
import numpy as np

from . import columns, npz_arrays, zero_finals
from .hints import Hints
from .source_episode import AmbiguousError, Notes, SourceEpisode, done_is_termination, file_by_file, flattened

D4RL_KEYS = {'observations', 'actions', 'rewards', 'terminals'}
# The columns other than observations: the name used here, and the names that files give it.
_SPELLINGS = {
    'action': ('action', 'actions', 'act', 'acts', 'acs'),
    'reward': ('reward', 'rewards', 'rew', 'rews'),
    'discount': ('discount', 'discounts', 'masks'),
    'not_done': ('not_done', 'not_dones'),
    'log_prob': ('log_prob', 'logprob'),
} | {
    name: (name,)
    for name in (*columns.END_FLAGS, *columns.START_FLAGS, *columns.EPISODE_IDS, 'is_last', 'is_terminal', 'step_type')
}
_TERMINATIONS = (*columns.TERMINATIONS, 'is_terminal')
_BLOCK_ROWS = 256


class _Table(NamedTuple):
    """One environment's transitions. Observations may be hdf5 datasets, which are read an episode at a time.

    Attributes:
        observations: [N, ...] columns, by the source's names.
        following: the next values of those observations that have them, under the same names.
        rows: the other columns, by the keys of `_SPELLINGS`.
    """

    observations: Mapping[str, Any]
    following: Mapping[str, Any]
    rows: Mapping[str, np.ndarray]


def is_table(file: Any) -> bool:
    """Returns whether an open file has actions, rewards and next observations."""
    has_steps = all(any(name in file for name in _SPELLINGS[key]) for key in ('action', 'reward'))
    return has_steps and bool(columns.next_observations(file))


@file_by_file
def read(path: pathlib.Path, hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes of one file."""
    with npz_arrays.opened(path) if path.suffix.lower() == '.npz' else h5py.File(path, 'r') as file:
        for table in _by_environment(_table(file, notes), notes):
            yield from _episodes(table, hints, notes)


def _table(file: Any, notes: Notes) -> _Table:
    """Finds a file's columns by their names, and notes those that are left out."""
    next_names = columns.next_observations(file)
    names = [name for name in file if name in next_names or columns.is_observation_name(name)]
    if 'observations' in names:  # D4RL's own layout. Whatever lies beside it is no part of the observation.
        names = [name for name in names if name in next_names or name == 'observations']
    observations = {}
    following = {}
    for name in names:
        prefix = name if len(names) > 1 else ''
        observations |= flattened(file[name], prefix)
        if name in next_names:
            following |= flattened(file[next_names[name]], prefix)

    found = {key: name for key, spellings in _SPELLINGS.items() for name in reversed(spellings) if name in file}
    rows = {key: np.asarray(file[name]) for key, name in found.items()}
    if 'not_done' in rows:
        rows.setdefault('done', rows['not_done'] == 0)
    if len({np.shape(each)[:1] for each in (*observations.values(), *following.values(), *rows.values())}) != 1:
        raise ValueError('its arrays differ in length')
    if others := sorted(set(file) - {*names, *next_names.values(), *found.values()}):
        notes[f'The arrays {", ".join(others)} were left out'] = 1
    return _Table(observations, following, rows)


def _by_environment(table: _Table, notes: Notes) -> Iterator[_Table]:
    """Yields a table for each environment. Stable-Baselines3's buffer has an axis for them, after the time axis."""
    action = table.rows['action']
    if not table.following or action.ndim != 3 or table.rows['reward'].shape != action.shape[:2]:
        yield table
        return
    if any(column.shape[:2] != action.shape[:2] for part in table for column in part.values()):
        raise ValueError('its arrays differ in their number of environments')
    written = len(action)
    while written and not any(column[written - 1].any() for part in table for column in part.values()):
        written -= 1
    if written < len(action):
        notes['The end of a buffer, which was never written, was left out'] += 1
    for env in range(action.shape[1] if written else 0):
        yield _Table(*({key: column[:written, env] for key, column in part.items()} for part in table))


def _episodes(table: _Table, hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Splits a table into episodes, at its flags and wherever a row does not start on the previous next observation."""
    rows = table.rows
    padding = columns.last_rows(rows) & columns.last_rows_are_padding(rows, hints)
    flagged = _flagged_ends(rows)
    flagged[:-1] &= padding[:-1] | ~padding[1:]  # A row of padding belongs to the episode before it.
    continues = _continues(table)
    ends = flagged.copy()
    if table.following:
        ends[:-1] |= ~continues
    elif hints.time_limit is None and not any(name in rows for name in columns.TRUNCATIONS + columns.DONES):
        raise AmbiguousError(
            'it has neither timeouts nor next_observations, so nothing shows where a time limit cut an episode',
            'give the steps of a whole episode as `time_limit`',
        )
    ends[-1:] = True
    autoreset = hints.autoreset or _checked_no_autoreset(table, flagged & ~padding, continues)

    start = 0
    for row in range(len(ends)):
        if row == start and row and autoreset == 'next_step' and flagged[row - 1]:
            notes['A step that only reset the environment was left out'] += 1
            start = row + 1
        elif ends[row] or row + 1 - start == hints.time_limit:
            source = _episode(table, start, row + 1, bool(padding[row]), hints)
            if autoreset == 'same_step' and flagged[row]:
                source = source.without_final_observation()
            yield zero_finals.resolve(source, hints)
            start = row + 1


def _flagged_ends(rows: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns [N] flags, true where the file says that an episode ended."""
    for name in (*columns.END_FLAGS, 'is_terminal'):
        if name in rows and not columns.is_flag(rows[name]):
            raise ValueError(f'its {name} is not a single 0 or 1 for each transition')
    flagged = columns.any_flag(rows, (*columns.END_FLAGS, 'is_terminal')) | columns.last_rows(rows)
    flagged[:-1] |= columns.first_rows(rows)[1:]
    if 'discount' in rows:
        flagged |= rows['discount'].reshape(len(flagged)) == 0
    return flagged


def _episode(table: _Table, start: int, stop: int, padded: bool, hints: Hints) -> SourceEpisode:
    """Returns the rows from `start` up to `stop` as an episode. If `padded`, its last row is no step."""
    observation = {key: column[start:stop] for key, column in table.observations.items()}
    if not padded and table.following.keys() == observation.keys():
        for key, column in table.following.items():
            observation[key] = np.concatenate([observation[key], column[stop - 1 : stop]])
    rows = {key: column[start:stop] for key, column in table.rows.items()}
    steps = stop - start - padded
    log_prob = rows['log_prob'][:steps] if 'log_prob' in rows else None
    terminated = _terminated(rows, steps, hints) if steps else None
    return SourceEpisode(observation, rows['action'][:steps], rows['reward'][:steps], terminated, log_prob=log_prob)


def _terminated(rows: Mapping[str, np.ndarray], steps: int, hints: Hints) -> bool | None:
    """Returns whether an episode of `steps` real rows terminated, or None if no column tells."""
    if any(name in rows for name in _TERMINATIONS):
        return bool(columns.any_flag(rows, _TERMINATIONS).any())
    if columns.any_flag(rows, columns.TRUNCATIONS).any():
        return False
    if 'discount' in rows:
        return not rows['discount'][steps - 1].any()
    if not any(name in rows for name in columns.TRUNCATIONS + columns.DONES):
        return None
    if not columns.any_flag(rows, columns.DONES).any():
        return False
    if any(name in rows for name in columns.TRUNCATIONS):
        return True
    return steps != hints.time_limit and done_is_termination(hints)


def _checked_no_autoreset(table: _Table, flagged: np.ndarray, continues: np.ndarray) -> str:
    """Returns 'none', or raises AmbiguousError if the table may hold a new episode's start as a next observation.

    That is so if every end, or every termination, has the first observation of the following episode as its next one.
    """
    terminated = flagged & columns.any_flag(table.rows, _TERMINATIONS)
    suspect = any(ends[:-1].any() and continues[ends[:-1]].all() for ends in (flagged, terminated))
    if not suspect or not _observations_change(table):
        return 'none'
    raise AmbiguousError(
        'its episodes start on the last next observation of the one before, as when the environment resets itself',
        "give `autoreset='same_step'` if that observation is the new episode's, `autoreset='next_step'` if the first "
        "step only resets, or `autoreset='none'` if it is a real final observation",
    )


def _observations_change(table: _Table) -> bool:
    return any(
        np.any(column[start : start + _BLOCK_ROWS] != table.observations[key][start : start + _BLOCK_ROWS])
        for key, column in table.following.items()
        for start in range(0, len(column), _BLOCK_ROWS)
    )


def _continues(table: _Table) -> np.ndarray:
    """Returns [N - 1] flags, true where the table shows that the next row starts on this row's next observation."""
    count = max(len(table.rows['action']) - 1, 0)
    continues = np.full(count, bool(table.following))
    for start in range(0, count, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, count)
        for key, column in table.following.items():
            same = column[start:stop] == table.observations[key][start + 1 : stop + 1]
            continues[start:stop] &= same.reshape(stop - start, -1).all(axis=1)
    return continues
