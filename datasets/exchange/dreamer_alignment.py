"""Converts between pixelroll's alignment of steps and that of Dreamer, ExORL and V-D4RL.

In those formats, row t holds an observation with the action and reward that led to it, and row 0 has a dummy action and
reward. In pixelroll, row t holds an observation with the action taken on it and the reward that follows.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from ...datagen.core.episode import Episode
from . import columns
from .hints import Hints
from .source_episode import (
    VALID,
    AmbiguousError,
    Notes,
    SourceEpisode,
    done_is_termination,
    ends_in_termination,
    is_blank,
)

Rows = Mapping[str, np.ndarray]

_BOOKKEEPING = (
    'action', 'reward', 'discount', 'pcont', 'step_type', 'is_first', 'is_last', 'is_terminal', 'physics', 'log_prob',
    'logprob', 'reward_mask', VALID,
)  # fmt: skip
_FOLLOW_THE_ACTION = ('action', 'reward', 'discount', 'pcont', 'is_terminal', 'log_prob', 'logprob')
CHUNK_KEYS = ('stepid', 'reset')  # Only DreamerV3's chunks have these, and they are aligned otherwise.
_LOG_PREFIXES = ('log_', 'log/')
# What these hold comes from later steps, so a policy must not observe them.
_FROM_THE_FUTURE = (
    'return', 'returns', 'return_to_go', 'returns_to_go', 'rtg', 'advantage', 'advantages', 'next_action',
    'next_reward', 'next_step_type', 'next_physics', 'next_done', 'final_observation', 'terminal_observation',
    *columns.NEXT_OBSERVATIONS,
)  # fmt: skip


def to_source_episode(rows: Rows, hints: Hints, notes: Notes) -> SourceEpisode:
    """Converts one episode's arrays, which have a row for each observation, to pixelroll's alignment."""
    marks = {key: bool(rows[key][-1].any()) for key in columns.END_FLAGS if _is_end_flag(key, rows)}
    if columns.any_flag(rows, columns.TRUNCATIONS + columns.DONES)[1:-1].any():
        raise ValueError('an episode goes on after it was marked as done')
    early_terminations = columns.any_flag(rows, ('is_terminal', *columns.TERMINATIONS))[1:-1]
    if future := [key for key in rows if key in _FROM_THE_FUTURE]:
        notes[f'The arrays {", ".join(future)} come from later steps, and were left out'] = 1
    observation = {
        key: column
        for key, column in rows.items()
        if not (key in marks or _is_bookkeeping(key) or columns.marks_starts(key, column))
    }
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
        early_terminations=np.flatnonzero(early_terminations).tolist(),
    )


def check_lengths(rows: Rows) -> None:
    """Raises ValueError unless all arrays have the same number of rows."""
    if len({np.shape(array)[:1] for array in rows.values()}) != 1:
        raise ValueError('its arrays differ in length')


def split_episodes(rows: Rows) -> Iterator[Rows]:
    """Yields the rows of each episode whose start or last row the file declares, as with `is_first` or `step_type`."""
    return _split_after(rows, columns.last_rows(rows) | np.roll(columns.first_rows(rows), -1))


def split_at_end_flags(rows: Rows) -> Iterator[Rows]:
    """Yields the rows up to and including each one that a flag such as `done` marks, and then the rest.

    Beside `is_first` or `is_last`, `is_terminal` is no such flag: Dreamer sets it at a lost life, too.
    """
    declared = any(key in rows for key in ('is_first', 'is_last', 'step_type'))
    return _split_after(rows, columns.any_flag(rows, columns.END_FLAGS + (() if declared else ('is_terminal',))))


def undo_autoreset(episodes: list[Rows], hints: Hints) -> list[Rows]:
    """Returns consecutive episodes in Dreamer's alignment, each with its own first observation in row 0.

    If no `reset` is recorded between two episodes, the second starts on the last observation of the first.

    Raises:
        AmbiguousError: a row that follows an end is no dummy, and `hints` does not say how the environment was reset.
    """
    if hints.autoreset is None and not all(starts_with_dummy(rows) for rows in episodes[1:]):
        raise AmbiguousError(
            'the row after the end of an episode has an action or a reward, so it may not be a reset',
            "give `autoreset='next_step'` if that row only resets, `autoreset='same_step'` if the end's row already "
            "holds the new episode's observation, or `autoreset='none'` if the environment just went on",
        )
    if hints.autoreset in (None, 'next_step'):
        return episodes
    joined = episodes[:1]
    for before, rows in itertools.pairwise(episodes):
        joined.append({key: np.concatenate([before[key][-1:], column]) for key, column in rows.items()})
    if hints.autoreset == 'none':
        return joined
    return [{**rows, VALID: ~columns.any_flag(rows, (*columns.END_FLAGS, 'is_terminal'))} for rows in joined]


def starts_with_dummy(rows: Rows) -> bool:
    """Returns whether row 0's action and reward are zeros or NaNs, as they are in Dreamer's alignment."""
    return is_blank(rows['action'][:1]) and is_blank(rows['reward'][:1])


def delay_actions(rows: Rows) -> dict[str, np.ndarray]:
    """Moves each action down one row, from the observation that it was taken on to the observation that it led to."""
    delayed = {key: np.roll(rows[key], 1, axis=0) for key in ('action', 'log_prob', 'logprob') if key in rows}
    return {**rows, **delayed}


def delay_steps(rows: Rows, padded: bool) -> dict[str, np.ndarray]:
    """Moves each action and reward down one row, from the observation before them to the observation that they led to.

    The last step leads to no stored observation. Its new row repeats the previous observation, marked as not valid.
    If `padded`, the last row is no step and holds the final observation, so no row is added.
    """
    if padded:
        return _delay_padded_steps(rows)
    count = len(rows['action'])
    delayed = {}
    for key, column in rows.items():
        follows = key in _FOLLOW_THE_ACTION or _is_end_flag(key, rows)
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
    named = {}
    for key, array in episode.observation.items():
        name = key
        if key == main:
            name = stored_as
        elif _is_reserved(key) or (key == stored_as and main in episode.observation):
            while name in episode.observation or name in named or _is_bookkeeping(name):
                name = f'observation_{name}'
        named[name] = array
    return named


def _split_after(rows: Rows, ends: np.ndarray) -> Iterator[Rows]:
    cuts = {0, len(ends), *(np.flatnonzero(ends) + 1).tolist()}
    for start, stop in itertools.pairwise(sorted(cuts)):
        yield {key: column[start:stop] for key, column in rows.items()}


def _delay_padded_steps(rows: Rows) -> dict[str, np.ndarray]:
    """Moves each action and reward down one row, and drops the last row's. End flags on the last row stay there."""
    delayed = dict(rows)
    for key, column in rows.items():
        if key == 'is_terminal' or _is_end_flag(key, rows):
            delayed[key] = np.concatenate([np.zeros_like(column[:1]), column[:-1]])
            delayed[key][-1] = column[-2:].any()
        elif key in _FOLLOW_THE_ACTION:
            delayed[key] = np.roll(column, 1, axis=0)
    return delayed


def _is_bookkeeping(key: str) -> bool:
    return key in _BOOKKEEPING + _FROM_THE_FUTURE or key.startswith(_LOG_PREFIXES)


def _is_reserved(key: str) -> bool:
    """Returns whether an import may read a column of this name as something other than an observation."""
    marks = columns.END_FLAGS + columns.START_FLAGS + columns.EPISODE_IDS + CHUNK_KEYS
    return _is_bookkeeping(key) or key in marks or columns.is_next_name(key)


def _is_end_flag(key: str, rows: Rows) -> bool:
    return key in columns.END_FLAGS and key in rows and columns.is_flag(rows[key])


def _terminated(rows: Rows, marks: Mapping[str, bool], hints: Hints, notes: Notes) -> bool | None:
    """Returns whether the episode terminated, by the most explicit column that tells, or None if none does."""
    if 'is_terminal' in rows:
        return bool(rows['is_terminal'][-1])
    if terminations := [marks[key] for key in columns.TERMINATIONS if key in marks]:
        return any(terminations)
    truncations = [marks[key] for key in columns.TRUNCATIONS if key in marks]
    if any(truncations):
        return False
    discount = rows.get('discount', rows.get('pcont'))
    if discount is not None:
        return ends_in_termination(discount[1:], notes)
    if any(marks.get(key) for key in columns.DONES):
        return bool(truncations) or done_is_termination(hints)
    return False if marks else None
