"""TFRecord shards: one RLDS episode in each record, laid out as TFDS lays out its features."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from ...datagen.core.episode import Episode
from ..metadata.schema import METADATA_TYPES, Column, Schema, assemble, rows
from . import example, png, tfrecord

# RLDS adds a last step for the final observation. TF-Agents and others multiply by its discount and zero it themselves
# only where `is_terminal`, so after a time limit these columns hold 1. The step's other columns hold 0.
_DISCOUNTS = ('discount', 'n_step_discount')


def write(file: BinaryIO, episodes: Iterable[Episode], schema: Schema) -> None:
    for episode in episodes:
        tfrecord.write_record(file, example.encode(_features(episode, schema)))


def with_last_discounts(file: BinaryIO) -> Iterator[bytes]:
    """Yields the bytes of a shard with each last step's discounts as `write` sets them. Nothing else changes."""
    for offset, size in tfrecord.find_records(file):
        record = tfrecord.read_record(file, offset, size)
        located = example.locate(record)
        try:
            (truncated,) = example.values(record, *located['truncated'])
            ends = [located[f'steps/{name}'][1][-1][1] for name in _DISCOUNTS]
        except (KeyError, IndexError):
            raise ValueError('a record is not an RLDS episode') from None
        patched = bytearray(record)
        for end in ends:
            patched[end - 4 : end] = np.array(truncated, '<f4').tobytes()
        yield from tfrecord.framed(bytes(patched))


def largest_record(schema: Schema, steps: int) -> int:
    """An upper bound, in bytes: a PNG of noise is a little larger than its pixels."""
    return (steps + 1) * sum(int(column.row_bytes * 1.01) + 200 for column in schema.columns.values())


class Reader:
    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._records = tfrecord.find_records(file)
        self._schema = schema

    def __len__(self) -> int:
        return len(self._records)

    def episode(self, file: BinaryIO, position: int) -> Episode:
        features = example.decode(tfrecord.read_record(file, *self._records[position]))
        steps = len(_take(features, 'steps/is_first', np.int64)) - 1
        if steps < 1:
            raise ValueError('an episode has no steps')
        columns = {
            name: _decode_column(features, f'steps/{name}', column, steps + 1)[: rows(name, steps)]
            for name, column in self._schema.columns.items()
        }
        metadata = decode_metadata(features, self._schema)
        episode = assemble(columns, metadata)
        for name, expected in _flags(episode).items():
            if not np.array_equal(_take(features, name, np.int64), expected):
                raise ValueError(f'{name} contradicts the rest of episode {metadata["episode_id"]}')
        return episode


def decode_metadata(features: dict[str, example.Feature], schema: Schema) -> dict[str, Any]:
    stored = {name: _decode_scalar(features, name, kind) for name, kind in schema.stored_metadata.items()}
    return schema.decode_metadata(stored)


def _features(episode: Episode, schema: Schema) -> dict[str, example.Feature]:
    features: dict[str, example.Feature] = {**_flags(episode)}
    for name, array in schema.flatten(episode).items():
        if len(array) == len(episode):
            last = episode.truncated if name in _DISCOUNTS else 0
            array = np.concatenate([array, np.full_like(array[:1], last)])
        if schema.columns[name].is_image:
            features[f'steps/{name}'] = list(png.encode(array))
        elif array.dtype == np.float64:  # An Example's floats have 32 bits, so TFDS takes these as raw bytes.
            features[f'steps/{name}'] = [row.tobytes() for row in array]
        else:
            features[f'steps/{name}'] = array
    for name, value in schema.encode_metadata(episode.metadata).items():
        features[name] = [value.encode()] if isinstance(value, str) else np.array([value], np.int64)
    return features


def _flags(episode: Episode) -> dict[str, np.ndarray]:
    step = np.arange(len(episode) + 1)
    return {
        'steps/is_first': step == 0,
        'steps/is_last': step == len(episode),
        'steps/is_terminal': (step == len(episode)) & episode.terminated,
        'terminated': np.array([episode.terminated]),
        'truncated': np.array([episode.truncated]),
    }


def _take(features: dict[str, example.Feature], name: str, kind: type) -> Any:
    values = features.get(name)
    if values is None or (bytes if isinstance(values, list) else values.dtype.type) is not kind:
        raise ValueError(f'a record has no {name} of the right type')
    return values


def _decode_column(features: dict[str, example.Feature], name: str, column: Column, length: int) -> np.ndarray:
    if column.is_image:
        values = np.array([png.decode(frame, column.shape) for frame in _take(features, name, bytes)])
    elif column.dtype == 'float64':
        values = np.frombuffer(b''.join(_take(features, name, bytes)), '<f8').copy()
    else:
        values = _take(features, name, np.float32 if column.dtype == 'float32' else np.int64).astype(column.dtype)
    return values.reshape(length, *column.shape)


def _decode_scalar(features: dict[str, example.Feature], name: str, kind: str) -> Any:
    (value,) = _take(features, name, bytes if kind == 'str' else np.int64)
    return value.decode() if kind == 'str' else METADATA_TYPES[kind](value)
