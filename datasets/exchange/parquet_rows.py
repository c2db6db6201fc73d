"""Converts between an episode and the rows of a Parquet export.

An episode of T steps has T+1 rows, as in RLDS: the last row holds the final observation. Frames and masks are PNGs in
the struct that Hugging Face's `Image` feature reads.
"""

import json

import numpy as np
import pyarrow as pa

from ...datagen.core.episode import Episode
from ..formats import png
from ..formats.encoded import EncodedFrames
from ..formats.rlds_features import DISCOUNTS
from ..metadata.schema import Column, Schema, assemble, columns_of, rows

FLAGS = ('is_first', 'is_last', 'is_terminal')
_IMAGE = pa.struct({'bytes': pa.binary(), 'path': pa.string()})
_METADATA_TYPES = {'int': pa.int64(), 'bool': pa.bool_(), 'str': pa.string()}
_LEADING = ('action', 'reward', 'discount')


def column_name(name: str) -> str:
    """Returns what a column of a dataset's schema is called in the export, such as `observation.pixels`."""
    return name.replace('/', '.')


def metadata_name(name: str) -> str:
    """Returns the export's column for a metadata value. A prefix keeps users' names apart from the other columns."""
    return name if name == 'episode_id' else f'metadata.{name}'


def arrow_schema(schema: Schema) -> pa.Schema:
    """Returns the columns of the export of a dataset, with the pictures first, where the Hub's viewer shows them."""
    arrays = {name: _arrow_type(column) for name, column in schema.columns.items()}
    images = [name for name, column in schema.columns.items() if column.is_image]
    fields = {'episode_id': pa.int64(), 'step': pa.int32()}
    fields |= {column_name(name): arrays[name] for name in (*images, *_LEADING)}
    fields |= dict.fromkeys(FLAGS, pa.bool_())
    fields |= {column_name(name): kind for name, kind in arrays.items()}
    fields |= {metadata_name(name): _METADATA_TYPES[kind] for name, kind in schema.stored_metadata.items()}
    # Hugging Face infers the other features from their Arrow types. Its names for lists differ between versions.
    features = {column_name(name): {'_type': 'Image'} for name in images}
    return pa.schema(fields, metadata={'huggingface': json.dumps({'info': {'features': features}})})


def to_table(episode: Episode, schema: Schema) -> pa.Table:
    """Returns an episode's T+1 rows. Its frames may still be encoded, and PNGs are then copied."""
    step = np.arange(len(episode) + 1, dtype=np.int32)
    is_last = step == len(episode)
    columns = {'step': step, 'is_first': step == 0, 'is_last': is_last, 'is_terminal': is_last & episode.terminated}
    columns = {name: pa.array(values) for name, values in columns.items()}
    for name, values in columns_of(episode).items():
        if schema.columns[name].is_image:
            columns[column_name(name)] = _images(values)
            continue
        array = np.asarray(values)
        if len(array) == len(episode):  # The last row is padded as in the RLDS shards.
            array = np.concatenate([array, np.full_like(array[:1], episode.truncated if name in DISCOUNTS else 0)])
        columns[column_name(name)] = _nested_lists(array)
    for name, value in schema.encode_metadata(episode.metadata).items():
        kind = _METADATA_TYPES[schema.stored_metadata[name]]
        columns[metadata_name(name)] = pa.repeat(pa.scalar(value, kind), len(step))
    return pa.table(columns, schema=arrow_schema(schema))


def to_episode(table: pa.Table, schema: Schema) -> Episode:
    """Undoes `to_table`. Raises ValueError unless the rows are those of one whole episode."""
    steps = table.num_rows - 1
    if steps < 1 or not np.array_equal(table['step'].to_numpy(), np.arange(steps + 1)):
        raise ValueError('the steps of an episode are not 0, 1, 2 and so on')
    columns = {
        name: _to_array(table[column_name(name)].slice(0, rows(name, steps)), name, column)
        for name, column in schema.columns.items()
    }
    metadata = {name: table[metadata_name(name)][0].as_py() for name in schema.metadata}
    if None in metadata.values():
        raise ValueError("an episode's metadata has missing values")
    return assemble(columns, schema.decode_metadata(metadata))


def _arrow_type(column: Column) -> pa.DataType:
    if column.is_image:
        return _IMAGE
    kind = pa.from_numpy_dtype(np.dtype(column.dtype))
    for side in reversed(column.shape):
        kind = pa.list_(kind, side)
    return kind


def _images(frames: np.ndarray | EncodedFrames) -> pa.Array:
    is_png = isinstance(frames, EncodedFrames) and frames.codec == 'png'
    files = frames.pieces if is_png else png.encode(np.asarray(frames))  # pyright: ignore[reportAttributeAccessIssue]
    return pa.array([{'bytes': file, 'path': None} for file in files], _IMAGE)


def _nested_lists(array: np.ndarray) -> pa.Array:
    values = pa.array(array.reshape(-1))
    for side in reversed(array.shape[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, side)
    return values


def _to_array(stored: pa.ChunkedArray, name: str, column: Column) -> np.ndarray:
    if column.is_image:
        files = (image and image['bytes'] for chunk in stored.chunks for image in chunk.to_pylist())
        return np.array([png.decode(file or b'', column.shape) for file in files])
    values = stored.combine_chunks()
    for _ in column.shape:
        values = values.flatten()
    if values.null_count:
        raise ValueError(f'{name} has missing values')
    return values.to_numpy().reshape(len(stored), *column.shape)
