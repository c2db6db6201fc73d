"""The alignment of Dreamer, ExORL and V-D4RL: row t's action and reward led to its observation; row 0's are dummies."""

from collections.abc import Mapping

import numpy as np

from ...datagen.episode import Episode
from .raw import VALID, Notes, Raw, ends_in_termination

_BOOKKEEPING = (
    'action', 'reward', 'discount', 'pcont', 'step_type', 'is_first', 'is_last', 'is_terminal', 'physics', 'log_prob',
    'logprob', 'reward_mask', VALID,
)  # fmt: skip


def to_raw(rows: Mapping[str, np.ndarray], channels_first: bool, notes: Notes) -> Raw:
    """Takes one episode's arrays."""
    if len({np.shape(array)[:1] for array in rows.values()}) != 1:
        raise ValueError('its arrays differ in length')
    discount = rows.get('discount', rows.get('pcont'))
    terminated = None if discount is None else ends_in_termination(discount[1:], notes)
    if 'is_terminal' in rows:
        terminated = bool(rows['is_terminal'][-1])
    log_prob = rows.get('log_prob', rows.get('logprob'))
    observation = {key: rows[key] for key in rows if key not in _BOOKKEEPING and not key.startswith('log_')}
    return Raw(
        observation,
        rows['action'][1:],
        rows['reward'][1:],
        terminated,
        {'final_observation_valid': bool(rows[VALID][-1]) if VALID in rows else True},
        rows.get('physics'),
        None if log_prob is None else log_prob[1:],
        channels_first,
    )


def to_rows(episode: Episode, marked: bool) -> dict[str, np.ndarray]:
    """Returns all but the observations. With `marked`, a column says which of those are real."""
    following = {'action': episode.action, 'reward': episode.reward, 'log_prob': episode.log_prob}
    rows = {name: np.insert(each, 0, 0, axis=0) for name, each in following.items() if each is not None}
    rows['discount'] = np.insert(episode.discount, 0, 1)
    if episode.physics is not None:
        rows['physics'] = episode.physics
    if marked:
        rows[VALID] = np.append(np.ones(len(episode), bool), episode.metadata['final_observation_valid'])
    return rows
