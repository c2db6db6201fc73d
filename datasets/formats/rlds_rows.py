"""Reads single rows of a TFRecord shard."""

import dataclasses
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from ..metadata.schema import Column, Schema
from . import example, png, rlds_features, tfrecord


@dataclasses.dataclass(frozen=True)
class _Feature:
    """Where one column's data is, for all of a shard's episodes."""

    spans: np.ndarray  # [episodes, 2] in the file
    item_bytes: np.ndarray | None  # [rows] where each row is an item of its own
    item_starts: np.ndarray | None  # [rows], from the start of the episode's span


class Index:
    """The `RowIndex` of a TFRecord shard. Building it takes one pass over the file."""

    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._schema = schema
        lengths = []
        metadata = []
        found: dict[str, list[np.ndarray]] = {name: [] for name in schema.columns}
        for offset, size in tfrecord.find_records(file):
            record = tfrecord.read_record(file, offset, size)
            located = example.locate(record)
            wanted = located.keys() & {*schema.metadata, 'steps/is_first'}
            features = {name: example.values(record, *located[name]) for name in wanted}
            lengths.append(len(features.get('steps/is_first', ())) - 1)
            metadata.append(schema.encode_metadata(rlds_features.to_metadata(features, schema)))
            for name, column in schema.columns.items():
                kind, spans = located.get(f'steps/{name}', (None, []))
                if (kind, len(spans)) != _layout(column, lengths[-1] + 1) or lengths[-1] < 1:
                    raise ValueError(f'a record has no steps/{name} of the right type')
                found[name].append(offset + np.array(spans, np.int64))
        self.lengths = np.array(lengths, np.int64)
        self._starts = np.cumsum([0, *self.lengths + 1])
        self._metadata = {name: np.array([each[name] for each in metadata]) for name in schema.metadata}
        self._features = {name: _feature(found[name], column) for name, column in schema.columns.items()}

    def metadata(self, position: int) -> dict[str, Any]:
        return self._schema.decode_metadata({name: values[position].item() for name, values in self._metadata.items()})

    def read(self, file: BinaryIO, column: str, position: int, picked: Sequence[int], out: np.ndarray) -> None:
        feature = self._features[column]
        spec = self._schema.columns[column]
        start, stop = feature.spans[position].tolist()
        if feature.item_starts is not None and feature.item_bytes is not None:
            slots: dict[int, int] = {}
            for slot, row in enumerate(picked):
                if slots.setdefault(row, slot) != slot:  # A repeated row is decoded only once.
                    out[slot] = out[slots[row]]
                    continue
                item = self._starts[position] + row
                data = _read(file, start + int(feature.item_starts[item]), int(feature.item_bytes[item]))
                if spec.is_image:
                    out[slot] = png.decode(data, spec.shape)
                else:
                    out[slot] = _rows(np.frombuffer(data, '<f8'), spec)[0]
        elif spec.dtype == 'float32':
            low, high = min(picked), max(picked) + 1
            data = _read(file, start + low * spec.row_bytes, (high - low) * spec.row_bytes)
            out[:] = _rows(np.frombuffer(data, '<f4'), spec)[[row - low for row in picked]]
        else:  # Integers are stored with varying widths, so the whole column is read.
            numbers = example.values(_read(file, start, stop - start), example.INTEGERS, [(0, stop - start)])
            out[:] = _rows(np.asarray(numbers), spec)[list(picked)]


def _layout(column: Column, rows: int) -> tuple[int, int]:
    """Returns the kind of feature that holds a column, and how many items it has for that many rows."""
    if column.is_image or column.dtype == 'float64':
        return example.BYTES, rows
    return example.FLOATS if column.dtype == 'float32' else example.INTEGERS, 1


def _feature(episodes: list[np.ndarray], column: Column) -> _Feature:
    spans = np.array([(items[0, 0], items[-1, 1]) for items in episodes])
    if _layout(column, 0)[0] != example.BYTES:
        return _Feature(spans, None, None)
    sizes = np.concatenate([items[:, 1] - items[:, 0] for items in episodes])
    starts = np.concatenate([items[:, 0] - items[0, 0] for items in episodes])
    return _Feature(spans, *(each.astype(np.min_scalar_type(each.max())) for each in (sizes, starts)))


def _rows(numbers: np.ndarray, column: Column) -> np.ndarray:
    return numbers.reshape(-1, *column.shape)


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    if len(data := file.read(size)) != size:
        raise ValueError('a record is cut short')
    return data
