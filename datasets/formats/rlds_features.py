"""Converts between an Episode and the features of one RLDS record, laid out as TFDS lays them out."""

import functools
from typing import Any

import numpy as np

from ...datagen.core.episode import Episode
from ..metadata.schema import METADATA_TYPES, Schema, assemble, rows
from . import encoded, example, rlds_items
from .encoded import EncodedFrames

Features = dict[str, example.Feature]

# RLDS adds a last step for the final observation. TF-Agents and others multiply by its discount and zero it themselves
# only where `is_terminal`, so after a time limit these columns hold 1. The step's other columns hold 0.
DISCOUNTS = ('discount', 'n_step_discount')


def from_episode(episode: Episode, schema: Schema) -> Features:
    """Returns an episode's features, each with T+1 steps. Raises ValueError if it does not match the schema."""
    features: Features = {**_flags(episode)}
    codecs = {name: rlds_items.codec_of(name, schema) for name in schema.columns}
    for name, array in encoded.flatten(episode, schema, codecs).items():
        if isinstance(array, EncodedFrames):
            features[f'steps/{name}'] = list(array.pieces)
            continue
        if len(array) == len(episode):
            last = episode.truncated if name in DISCOUNTS else 0
            array = np.concatenate([array, np.full_like(array[:1], last)])
        codec = codecs[name]
        features[f'steps/{name}'] = rlds_items.encode(array, codec) if codec else array
    for name, value in schema.encode_metadata(episode.metadata).items():
        features[name] = [value.encode()] if isinstance(value, str) else np.array([value], np.int64)
    return features


def to_episode(features: Features, schema: Schema, keep_encoded: bool = False) -> Episode:
    """Undoes `from_episode`. With `keep_encoded`, frames and depth maps are left as `EncodedFrames`.

    Raises:
        ValueError: a feature is missing, or contradicts the others.
    """
    steps = len(_take(features, 'steps/is_first', np.int64)) - 1
    if steps < 1:
        raise ValueError('an episode has no steps')
    columns: dict[str, Any] = {}
    for name, column in schema.columns.items():
        decode = functools.partial(_decode_column, features, name, schema, steps + 1)
        codec = rlds_items.codec_of(name, schema)
        if keep_encoded and codec in ('png', 'zlib') and name.startswith('observation/'):
            frames = _take(features, f'steps/{name}', bytes)
            columns[name] = EncodedFrames(codec, frames, (len(frames), *column.shape), decode, np.dtype(column.dtype))
        else:
            columns[name] = decode()[: rows(name, steps)]
    metadata = to_metadata(features, schema)
    episode = assemble(columns, metadata)
    for name, expected in _flags(episode).items():
        if not np.array_equal(_take(features, name, np.int64), expected):
            raise ValueError(f'{name} contradicts the rest of episode {metadata["episode_id"]}')
    return episode


def to_metadata(features: Features, schema: Schema) -> dict[str, Any]:
    """Returns an episode's metadata. `features` need not include the steps."""
    stored = {name: _decode_scalar(features, name, kind) for name, kind in schema.stored_metadata.items()}
    return schema.decode_metadata(stored)


def _flags(episode: Episode) -> dict[str, np.ndarray]:
    step = np.arange(len(episode) + 1)
    return {
        'steps/is_first': step == 0,
        'steps/is_last': step == len(episode),
        'steps/is_terminal': (step == len(episode)) & episode.terminated,
        'terminated': np.array([episode.terminated]),
        'truncated': np.array([episode.truncated]),
    }


def _take(features: Features, name: str, kind: type) -> Any:
    values = features.get(name)
    if values is None or (bytes if isinstance(values, list) else values.dtype.type) is not kind:
        raise ValueError(f'a record has no {name} of the right type')
    return values


def _decode_column(features: Features, name: str, schema: Schema, length: int) -> np.ndarray:
    column = schema.columns[name]
    feature = f'steps/{name}'
    if codec := rlds_items.codec_of(name, schema):
        values = np.array([rlds_items.decode(item, codec, column) for item in _take(features, feature, bytes)])
    else:
        values = _take(features, feature, np.float32 if column.dtype == 'float32' else np.int64).astype(column.dtype)
    return values.reshape(length, *column.shape)


def _decode_scalar(features: Features, name: str, kind: str) -> Any:
    (value,) = _take(features, name, bytes if kind == 'str' else np.int64)
    return value.decode() if kind == 'str' else METADATA_TYPES[kind](value)
