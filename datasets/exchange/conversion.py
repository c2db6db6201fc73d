"""Converts an episode that was read from another tool's files into an `Episode`."""

import math
from typing import Any

import numpy as np

from ...datagen.core import returns
from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from ...datagen.envs.control.suite import CONTROL_STEPS
from . import observations
from .source_episode import Notes, SourceEpisode

_METADATA = {'seed': int, 'policy': str, 'level_seed': int, 'level_complete': bool}
_COMMON_REPEATS = range(1, 17)


def to_episode(
    source: SourceEpisode, episode_id: int, env: EnvConfig | None, n_step: int, gamma: float, notes: Notes
) -> Episode:
    """Returns `source` as an `Episode`, with pixelroll's observation names, dtypes and n-step returns.

    Args:
        source: the episode as a format's reader gave it.
        episode_id: the id that it gets within its split.
        env: the environment that it was collected in, if the user named one.
        n_step: the window of the stored n-step returns.
        gamma: their discount factor.
        notes: collects each decision that the user should know about.

    Raises:
        ValueError: the episode's arrays differ in length, or cannot be stored.
    """
    steps = len(source.action)
    lengths = {len(array) for array in source.observation.values()}
    if not lengths:
        raise ValueError('it has no observations')
    if lengths not in ({steps}, {steps + 1}) or np.size(source.reward) != steps:
        raise ValueError(
            f'an episode has {steps} actions, {np.size(source.reward)} rewards and {max(lengths)} observations'
        )
    terminated, valid = _ending(source, env, notes)
    valid = valid and lengths == {steps + 1}
    if not valid:
        notes['The final observation is missing: the one before stands in, marked as not valid'] += 1

    # Drop an invalid final observation before converting: it would break the pattern that reveals a frame stack.
    real = {key: array[: steps + valid] for key, array in source.observation.items()}
    converted = observations.convert(real, source.channels_first, source.highs, notes)
    physics = None
    if source.physics is not None:
        physics = _with_final_row(np.asarray(source.physics, np.float64).reshape(len(source.physics), -1), steps)
    reward = np.asarray(source.reward, np.float32).reshape(steps)
    discount = np.ones(steps, np.float32)
    discount[-1] = not terminated
    return Episode(
        {key: _with_final_row(array, steps) for key, array in converted.items()},
        _action(np.asarray(source.action)),
        reward,
        discount,
        *returns.n_step(reward, discount, n_step, gamma),
        metadata={'episode_id': episode_id, 'final_observation_valid': valid, **_known_metadata(source)},
        log_prob=None if source.log_prob is None else np.asarray(source.log_prob, np.float32).reshape(steps),
        physics=physics,
    )


def repeat_for_length(steps: int, simulator_steps: int) -> int | None:
    """Returns the common action repeat that makes an episode of `simulator_steps` last `steps` agent steps, if any."""
    return next((repeat for repeat in _COMMON_REPEATS if math.ceil(simulator_steps / repeat) == steps), None)


def _ending(source: SourceEpisode, env: EnvConfig | None, notes: Notes) -> tuple[bool, bool]:
    """Returns whether the episode terminated, and whether its final observation is valid."""
    steps = len(source.action)
    valid = bool(source.metadata.get('final_observation_valid', True))
    if source.terminated is None:
        notes['The source does not say how an episode ended, so it counts as truncated'] += 1
    if not source.terminated:
        return False, valid
    if env and not env.task.terminal_frame_valid:  # Procgen has already reset, and reports a timeout as an end too.
        return steps <= env.max_steps, False
    if env:
        at_time_limit = steps == env.max_steps
    else:
        at_time_limit = source.control_suite and repeat_for_length(steps, CONTROL_STEPS) is not None
    if at_time_limit:
        notes["An episode was marked terminal at the Control Suite's time limit, and is now truncated"] += 1
    return not at_time_limit, valid


def _with_final_row(array: np.ndarray, steps: int) -> np.ndarray:
    """Returns `array` with `steps` + 1 rows, repeating its last row if the final one is missing."""
    return array if len(array) == steps + 1 else np.concatenate([array, array[-1:]])


def _known_metadata(source: SourceEpisode) -> dict[str, Any]:
    """Returns the metadata entries that pixelroll stores, as plain Python values. Others are dropped."""
    metadata = {}
    for name, kind in _METADATA.items():
        value = source.metadata.get(name)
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
    """Returns continuous actions as [T, A] float32, and discrete ones as [T] int32, or [T, A] if they have parts."""
    if action.dtype.kind not in 'biuf':
        raise ValueError('its actions are not numbers')
    flat = observations.to_stored_dtype(action.reshape(len(action), -1), 'action')
    if flat.dtype == np.float32:
        return flat
    return flat.astype(np.int32)[:, 0] if flat.shape[1] == 1 else flat.astype(np.int32)
