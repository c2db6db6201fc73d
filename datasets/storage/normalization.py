"""Turns an episode that a user's program built into one that a shard can store, or says what is wrong with it.

Every function here raises ValueError with a clause that names the field, such as `reward has 9 rows, ...`.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...datagen.core import returns
from ...datagen.core.episode import Episode
from ..metadata.schema import DECIMAL, Column, Schema, columns_of

_RESERVED_METADATA = ('steps', 'terminated', 'truncated')  # An RLDS record has these beside its metadata.


def normalize(episode: Episode, episode_id: int, n_step: int, gamma: float) -> Episode:
    """Returns the episode with the stored dtypes, a new id, and n-step fields computed from its rewards."""
    action = _action(episode.action)
    steps = len(action)
    reward = _per_step('reward', episode.reward, steps)
    discount = _per_step('discount', episode.discount, steps)
    with np.errstate(over='ignore', invalid='ignore'):  # Values that are not finite are reported later, by step.
        n_step_return, n_step_discount = returns.n_step(reward, discount, n_step, gamma)
    log_prob = None if episode.log_prob is None else _per_step('log_prob', episode.log_prob, steps)
    physics = None
    if episode.physics is not None:
        physics = _per_observation('physics', _numbers('physics', episode.physics).astype(np.float64), steps)
    return Episode(
        observation=_observation(episode.observation, steps),
        action=action,
        reward=reward,
        discount=discount,
        n_step_return=n_step_return,
        n_step_discount=n_step_discount,
        metadata=_metadata(episode.metadata, episode_id),
        log_prob=log_prob,
        physics=physics,
    )


def schema_of(episode: Episode) -> Schema:
    """Returns the schema that a normalized episode sets for its dataset."""
    columns = {name: Column(array.dtype.name, array.shape[1:]) for name, array in columns_of(episode).items()}
    metadata = {name: _kind(value) for name, value in episode.metadata.items()}
    return Schema(dict(sorted(columns.items())), dict(sorted(metadata.items())))


def check_schema(episode: Episode, schema: Schema) -> None:
    """Raises ValueError unless a normalized episode has the schema's columns and metadata."""
    found = schema_of(episode)
    for name in sorted(found.columns | schema.columns):
        column = found.columns.get(name)
        expected = schema.columns.get(name)
        if column != expected:
            raise ValueError(f"{name} is {_describe(column)}, but the first episode's is {_describe(expected)}")
    for name in sorted(found.metadata | schema.metadata):
        kind = found.metadata.get(name, 'missing')
        expected = schema.metadata.get(name, 'missing')
        if kind != expected and (kind, expected) != ('int', DECIMAL):
            shown = f'{episode.metadata[name]!r:.40}' if name in episode.metadata else 'missing'
            wanted = {'int': 'an int of 64 bits', DECIMAL: 'an int or None', 'bool': 'a bool', 'str': 'a str'}
            raise ValueError(
                f"metadata[{name!r}] is {shown}, but the first episode's is {wanted.get(expected, expected)}"
            )


def _describe(column: Column | None) -> str:
    return 'missing' if column is None else f'{column.dtype} with rows of shape {list(column.shape)}'


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f'{name} is not an array ({error})') from error
    if array.dtype.kind not in 'biuf' or array.ndim == 0:
        raise ValueError(f'{name} must be an array of numbers, with a row for each step')
    if array.ndim > 4 or 0 in array.shape[1:]:
        raise ValueError(f'{name} has the shape {list(array.shape)}, but a row needs up to 3 axes, none of them empty')
    return array


def _float32(array: np.ndarray) -> np.ndarray:
    with np.errstate(over='ignore'):  # What overflows is reported later, as not finite.
        return array.astype(np.float32, copy=False)


def _int32(name: str, array: np.ndarray) -> np.ndarray:
    if array.size and not -(2**31) <= int(array.min()) <= int(array.max()) < 2**31:
        raise ValueError(f'{name} has integers that do not fit in 32 bits')
    return array.astype(np.int32, copy=False)


def _action(values: Any) -> np.ndarray:
    action = _numbers('action', values)
    if not len(action):
        raise ValueError('action is empty, and an episode needs at least one step')
    if action.dtype.kind != 'f':
        return _int32('action', action)
    if action.ndim == 1:
        raise ValueError(f'action must be [T] integers or [T, A] floats; got [{len(action)}] floats')
    return _float32(action)


def _per_step(name: str, values: Any, steps: int) -> np.ndarray:
    array = _numbers(name, values)
    if array.shape != (steps,):
        raise ValueError(f'{name} has the shape {list(array.shape)}, but {steps} actions need [{steps}]')
    return _float32(array)


def _per_observation(name: str, array: np.ndarray, steps: int) -> np.ndarray:
    if len(array) != steps + 1:
        raise ValueError(f'{name} has {len(array)} rows, but {steps} actions need {steps + 1}, with the final one')
    return array


def _observation(observation: Any, steps: int) -> dict[str, np.ndarray]:
    if not isinstance(observation, Mapping) or not observation:
        raise ValueError("observation must be a dict of arrays, such as {'pixels': frames}")
    stored = {}
    for key, values in observation.items():
        if not isinstance(key, str) or not re.fullmatch(r'[A-Za-z0-9_]+', key):
            raise ValueError(f'observation has the key {key!r:.40}, but keys take only letters, digits and underscores')
        name = f'observation/{key}'
        array = _per_observation(name, _numbers(name, values), steps)
        if key == 'pixels' and (array.dtype != np.uint8 or array.shape[3:] != (3,)):
            raise ValueError(f'{name} must be [T+1, H, W, 3] uint8; got {list(array.shape)} {array.dtype}')
        if array.dtype.kind == 'f':
            stored[key] = _float32(array)
        elif array.dtype in (np.uint8, np.bool_):
            stored[key] = array.astype(np.uint8, copy=False)
        else:
            stored[key] = _int32(name, array)
    return stored


def _metadata(metadata: Any, episode_id: int) -> dict[str, Any]:
    if not isinstance(metadata, Mapping):
        raise ValueError('metadata must be a dict, which may be empty')
    stored = {}
    for name, value in {'final_observation_valid': True, **metadata, 'episode_id': episode_id}.items():
        if not isinstance(name, str) or not re.fullmatch(r'[a-z_]+', name):
            raise ValueError(
                f'metadata has the key {name!r:.40}, but keys take only lower-case letters and underscores'
            )
        if name in _RESERVED_METADATA:
            raise ValueError(f'metadata has the key {name!r}, which RLDS uses itself; rename it')
        value = value.item() if isinstance(value, np.generic) else value
        if value is not None and type(value) not in (int, bool, str):
            raise ValueError(f'metadata[{name!r}] must be an int, a bool or a str; got {type(value).__name__}')
        # Numpy drops a string's trailing NUL characters, and UTF-8 has no surrogates.
        if isinstance(value, str) and re.search('[\0\ud800-\udfff]', value):
            raise ValueError(f'metadata[{name!r}] has a NUL or a surrogate character, which shards cannot store')
        stored[name] = value
    if not isinstance(stored['final_observation_valid'], bool):
        raise ValueError("metadata['final_observation_valid'] must be a bool")
    return stored


def _kind(value: int | bool | str | None) -> str:
    """Returns the schema's type for a metadata value."""
    if value is None or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        return DECIMAL
    return type(value).__name__
