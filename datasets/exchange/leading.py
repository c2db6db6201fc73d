"""Converts between pixelroll's alignment of steps and that of Dreamer, ExORL and V-D4RL.

In those formats, row t holds an observation with the action and reward that led to it, and row 0 has a dummy action and
reward. In pixelroll, row t holds an observation with the action taken on it and the reward that follows.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from ...datagen.core.episode import Episode
from .hints import Hints
from .source_episode import VALID, Notes, SourceEpisode, done_is_termination, ends_in_termination, is_blank

Rows = Mapping[str, np.ndarray]

_BOOKKEEPING = (
    'action', 'reward', 'discount', 'pcont', 'step_type', 'is_first', 'is_last', 'is_terminal', 'physics', 'log_prob',
    'logprob', 'reward_mask', VALID,
)  # fmt: skip
_FOLLOW_THE_ACTION = ('action', 'reward', 'discount', 'pcont', 'is_terminal', 'log_prob', 'logprob')
CHUNK_KEYS = ('stepid', 'reset')  # Only DreamerV3's chunks have these, and they are aligned otherwise.
_LOG_PREFIXES = ('log_', 'log/')
# Gym's marks of an episode's end. A column of such a name that is not a mark is an observation.
_TERMINATIONS = ('terminated', 'termination', 'terminations', 'terminal', 'terminals')
_TRUNCATIONS = ('truncated', 'truncation', 'truncations', 'timeout', 'timeouts', 'TimeLimit.truncated')
_DONES = ('done', 'dones')
_MARKS = _TERMINATIONS + _TRUNCATIONS + _DONES


def to_source_episode(rows: Rows, hints: Hints, notes: Notes) -> SourceEpisode:
    """Converts one episode's arrays, which have a row for each observation, to pixelroll's alignment."""
    marks = {key: bool(rows[key][-1].any()) for key in _MARKS if key in rows and _is_end_mark(rows[key])}
    observation = {key: rows[key] for key in rows if key not in marks and not _is_bookkeeping(key)}
    if 'image' in observation and any(key.startswith('ainventory_') for key in rows):
        # Crafter's recorder stores `info` beside the observation, with zeros in place of the reset's.
        notes["Crafter's infos, such as its inventory and achievements, were left out"] = 1
        observation = {'image': observation['image']}
    log_prob = rows.get('log_prob', rows.get('logprob'))
    return SourceEpisode(
        observation,
        rows['action'][1:],
        rows['reward'][1:],
        _terminated(rows, marks, hints, notes),
        {'final_observation_valid': bool(rows[VALID][-1]) if VALID in rows else True},
        rows.get('physics'),
        None if log_prob is None else log_prob[1:],
        early_terminations=np.flatnonzero(rows['is_terminal'][1:-1]).tolist() if 'is_terminal' in rows else (),
    )


def check_lengths(rows: Rows) -> None:
    """Raises ValueError unless all arrays have the same number of rows."""
    if len({np.shape(array)[:1] for array in rows.values()}) != 1:
        raise ValueError('its arrays differ in length')


def split_episodes(rows: Rows) -> Iterator[Rows]:
    """Yields the rows of each episode, where `is_first` or `is_last` marks several."""
    cuts = {0, len(rows['action'])}
    cuts.update(np.flatnonzero(rows.get('is_first', ())).tolist())
    cuts.update((np.flatnonzero(rows.get('is_last', ())) + 1).tolist())
    for start, stop in itertools.pairwise(sorted(cuts)):
        yield {key: column[start:stop] for key, column in rows.items()}


def starts_with_dummy(rows: Rows) -> bool:
    """Returns whether row 0's action and reward are zeros or NaNs, as they are in Dreamer's alignment."""
    return is_blank(rows['action'][:1]) and is_blank(rows['reward'][:1])


def delay_actions(rows: Rows) -> dict[str, np.ndarray]:
    """Moves each action down one row, from the observation that it was taken on to the observation that it led to."""
    delayed = {key: np.roll(rows[key], 1, axis=0) for key in ('action', 'log_prob', 'logprob') if key in rows}
    return {**rows, **delayed}


def delay_steps(rows: Rows) -> dict[str, np.ndarray]:
    """Moves each action and reward down one row, from the observation before them to the observation that they led to.

    The last step leads to no stored observation. Its new row repeats the previous observation, marked as not valid.
    """
    count = len(rows['action'])
    delayed = {}
    for key, column in rows.items():
        follows = key in _FOLLOW_THE_ACTION or (key in _MARKS and _is_end_mark(column))
        delayed[key] = np.concatenate([np.zeros_like(column[:1]), column] if follows else [column, column[-1:]])
    delayed[VALID] = np.arange(count + 1) < count
    return delayed


def decode_one_hot(source: SourceEpisode) -> SourceEpisode:
    """Returns `source` with integer actions if it has one-hot ones, as Dreamer stores discrete actions."""
    action = source.action
    if action.ndim == 2 and action.shape[1] > 1 and np.isin(action, (0, 1)).all() and (action.sum(1) == 1).all():
        return dataclasses.replace(source, action=action.argmax(1), num_actions=action.shape[1])
    return source


def to_rows(episode: Episode, marked: bool) -> dict[str, np.ndarray]:
    """Returns all of an episode's arrays but its observations, as T+1 rows in Dreamer's alignment.

    Args:
        episode: the episode to export.
        marked: also return a column that says which observations are valid.
    """
    following = {'action': episode.action, 'reward': episode.reward, 'log_prob': episode.log_prob}
    rows = {name: np.insert(each, 0, 0, axis=0) for name, each in following.items() if each is not None}
    rows['discount'] = np.insert(episode.discount, 0, 1)
    if episode.physics is not None:
        rows['physics'] = episode.physics
    if marked:
        rows[VALID] = np.append(np.ones(len(episode), bool), episode.metadata['final_observation_valid'])
    return rows


def observation_columns(episode: Episode, main: str, stored_as: str) -> dict[str, np.ndarray]:
    """Returns the observations by the names that an export gives them.

    The observation `main` is named `stored_as`. Another whose name the format uses gets the prefix `observation_`.
    """
    columns = {}
    for key, array in episode.observation.items():
        name = key
        if key == main:
            name = stored_as
        elif _is_bookkeeping(key) or key in _MARKS + CHUNK_KEYS or (key == stored_as and main in episode.observation):
            while name in episode.observation or name in columns or _is_bookkeeping(name):
                name = f'observation_{name}'
        columns[name] = array
    return columns


def _is_bookkeeping(key: str) -> bool:
    return key in _BOOKKEEPING or key.startswith(_LOG_PREFIXES)


def _is_end_mark(column: np.ndarray) -> bool:
    """Returns whether a column is a flag that can be true only in its last row."""
    is_flag = column.size == len(column) and column.dtype.kind in 'biuf' and np.isin(column, (0, 1)).all()
    return bool(is_flag and not column[:-1].any())


def _terminated(rows: Rows, marks: Mapping[str, bool], hints: Hints, notes: Notes) -> bool | None:
    """Returns whether the episode terminated, by the most explicit column that tells, or None if none does."""
    if 'is_terminal' in rows:
        return bool(rows['is_terminal'][-1])
    if terminations := [marks[key] for key in _TERMINATIONS if key in marks]:
        return any(terminations)
    truncations = [marks[key] for key in _TRUNCATIONS if key in marks]
    if any(truncations):
        return False
    discount = rows.get('discount', rows.get('pcont'))
    if discount is not None:
        return ends_in_termination(discount[1:], notes)
    if any(marks.get(key) for key in _DONES):
        return bool(truncations) or done_is_termination(hints)
    return False if marks else None
