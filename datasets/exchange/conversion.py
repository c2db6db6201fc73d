"""Makes an Episode of another tool's. What that lacks is marked missing."""

from typing import Any

import numpy as np

from ...datagen.core import returns
from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from ...datagen.core.tasks import CONTROL_STEPS
from . import observations
from .source_episode import Notes, SourceEpisode

_METADATA = {'seed': int, 'policy': str, 'level_seed': int, 'level_complete': bool}
# The length of a whole Control Suite episode under each action repeat in common use, and that repeat.
CONTROL_LENGTHS = {-(-CONTROL_STEPS // repeat): repeat for repeat in range(1, 17)}


def to_episode(
    raw: SourceEpisode, episode_id: int, env: EnvConfig | None, n_step: int, gamma: float, notes: Notes
) -> Episode:
    """Returns `raw` with our names and types, and its n-step returns. Raises ValueError if its arrays disagree.

    Args:
        env: where it was played, if the user knows.
        notes: gains a line for each decision that the user should know of.
    """
    steps = len(raw.action)
    lengths = {len(array) for array in raw.observation.values()}
    if not lengths:
        raise ValueError('it has no observations')
    if lengths not in ({steps}, {steps + 1}) or np.size(raw.reward) != steps:
        raise ValueError(
            f'an episode has {steps} actions, {np.size(raw.reward)} rewards and {max(lengths)} observations'
        )
    terminated, valid = _ending(raw, env, notes)
    valid = valid and lengths == {steps + 1}
    if not valid:
        notes['The final observation is missing: the one before stands in, marked as not valid'] += 1

    # A false final observation goes first, since it would break the pattern that shows a frame stack.
    real = {key: array[: steps + valid] for key, array in raw.observation.items()}
    converted = observations.convert(real, raw.channels_first, raw.highs, notes)
    physics = None
    if raw.physics is not None:
        physics = _with_final_row(np.asarray(raw.physics, np.float64).reshape(len(raw.physics), -1), steps)
    reward = np.asarray(raw.reward, np.float32).reshape(steps)
    discount = np.ones(steps, np.float32)
    discount[-1] = not terminated
    return Episode(
        {key: _with_final_row(array, steps) for key, array in converted.items()},
        _action(np.asarray(raw.action)),
        reward,
        discount,
        *returns.n_step(reward, discount, n_step, gamma),
        metadata={'episode_id': episode_id, 'final_observation_valid': valid, **_known_metadata(raw)},
        log_prob=None if raw.log_prob is None else np.asarray(raw.log_prob, np.float32).reshape(steps),
        physics=physics,
    )


def _ending(raw: SourceEpisode, env: EnvConfig | None, notes: Notes) -> tuple[bool, bool]:
    """Returns whether the episode terminated, and whether the source's final observation is its own."""
    steps = len(raw.action)
    valid = bool(raw.metadata.get('final_observation_valid', True))
    if raw.terminated is None:
        notes['The source does not say how an episode ended, so it counts as truncated'] += 1
    if not raw.terminated:
        return False, valid
    if env and env.task.suite == 'procgen':  # Procgen has reset by then, and calls a timeout an end.
        return steps <= env.max_steps, False
    at_time_limit = steps == env.max_steps if env else raw.control_suite and steps in CONTROL_LENGTHS
    if at_time_limit:
        notes["An episode was marked terminal at the Control Suite's time limit, and is now truncated"] += 1
    return not at_time_limit, valid


def _with_final_row(array: np.ndarray, steps: int) -> np.ndarray:
    return array if len(array) == steps + 1 else np.concatenate([array, array[-1:]])


def _known_metadata(raw: SourceEpisode) -> dict[str, Any]:
    metadata = {}
    for name, kind in _METADATA.items():
        value = raw.metadata.get(name)
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, bytes):
            value = value.decode(errors='replace')
        if kind is int and isinstance(value, str) and value.removeprefix('-').isdecimal():
            value = int(value)  # HDF5 and TFDS can hold a very large seed only as text.
        if type(value) is kind:
            metadata[name] = value
    return metadata


def _action(action: np.ndarray) -> np.ndarray:
    if action.dtype.kind not in 'biuf':
        raise ValueError('its actions are not numbers')
    flat = observations.numbers(action.reshape(len(action), -1), 'action')
    if flat.dtype == np.float32:
        return flat
    return flat.astype(np.int32)[:, 0] if flat.shape[1] == 1 else flat.astype(np.int32)
