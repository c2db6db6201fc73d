"""Reads single rows of a TFRecord shard."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import BinaryIO

import numpy as np

from ...datagen.core.episode import Episode
from ..metadata.schema import Column, Schema
from . import example, rlds_features, rlds_items, tfrecord


@dataclasses.dataclass(frozen=True)
class _Feature:
    """Where one column's data is, for all of a shard's episodes."""

    spans: np.ndarray  # [episodes, 2] in the file
    item_bytes: np.ndarray | None  # [rows] where each row is an item of its own
    item_starts: np.ndarray | None  # [rows], from the start of the episode's span


def scan(file: BinaryIO, schema: Schema) -> 'Index':
    """Returns the index of a TFRecord shard, from one pass over the file."""
    lengths = []
    metadata = []
    found: dict[str, list[np.ndarray]] = {name: [] for name in schema.columns}
    records = tfrecord.find_records(file)
    for offset, size in records:
        record = tfrecord.read_record(file, offset, size)
        located = example.locate(record)
        wanted = located.keys() & {*schema.metadata, 'steps/is_first'}
        features = {name: example.values(record, *located[name]) for name in wanted}
        lengths.append(len(features.get('steps/is_first', ())) - 1)
        metadata.append(schema.encode_metadata(rlds_features.to_metadata(features, schema)))
        for name in schema.columns:
            kind, spans = located.get(f'steps/{name}', (None, []))
            if (kind, len(spans)) != _kind_and_items(name, schema, lengths[-1] + 1) or lengths[-1] < 1:
                raise ValueError(f'a record has no steps/{name} of the right type')
            found[name].append(offset + np.array(spans, np.int64))
    features = {name: _feature(found[name], rlds_items.codec_of(name, schema)) for name in schema.columns}
    by_name = {name: np.array([each[name] for each in metadata]) for name in schema.metadata}
    return Index(_layout(np.array(records, np.int64), features), np.array(lengths, np.int64), by_name, schema)


class Index:
    """The `RowIndex` of a TFRecord shard."""

    def __init__(
        self, layout: Mapping[str, np.ndarray], lengths: np.ndarray, metadata: Mapping[str, np.ndarray], schema: Schema
    ) -> None:
        self.lengths = lengths
        self.metadata = metadata
        self._schema = schema
        self._starts = np.cumsum([0, *lengths + 1])
        self._records = layout['layout/records']  # [episodes, 2]: each record's offset and size
        self._features = {name: _restore_feature(layout, name) for name in schema.columns}

    def __len__(self) -> int:
        return len(self.lengths)

    def layout(self) -> dict[str, np.ndarray]:
        return _layout(self._records, self._features)

    def episode(self, file: BinaryIO, position: int, encoded: bool = False) -> Episode:
        record = tfrecord.read_record(file, *self._records[position].tolist())
        return rlds_features.to_episode(example.decode(record), self._schema, encoded)

    def read(self, file: BinaryIO, column: str, position: int, picked: Sequence[int], out: np.ndarray) -> None:
        feature = self._features[column]
        spec = self._schema.columns[column]
        start, stop = feature.spans[position].tolist()
        if codec := rlds_items.codec_of(column, self._schema):
            assert feature.item_starts is not None and feature.item_bytes is not None
            rows = slice(self._starts[position], self._starts[position + 1])
            items = _read_items(file, start, feature.item_starts[rows], feature.item_bytes[rows], picked)
            slots: dict[int, int] = {}
            for slot, row in enumerate(picked):
                if slots.setdefault(row, slot) != slot:  # A repeated row is decoded only once.
                    out[slot] = out[slots[row]]
                else:
                    out[slot] = rlds_items.decode(items[row], codec, spec)
        elif spec.dtype == 'float32':
            low, high = min(picked), max(picked) + 1
            data = _read(file, start + low * spec.row_bytes, (high - low) * spec.row_bytes)
            out[:] = _rows(np.frombuffer(data, '<f4'), spec)[[row - low for row in picked]]
        else:  # Integers are stored with varying widths, so the whole column is read.
            numbers = example.values(_read(file, start, stop - start), example.INTEGERS, [(0, stop - start)])
            out[:] = _rows(np.asarray(numbers), spec)[list(picked)]


def _kind_and_items(name: str, schema: Schema, rows: int) -> tuple[int, int]:
    """Returns the kind of feature that holds a column, and how many items it has for that many rows."""
    if rlds_items.codec_of(name, schema):
        return example.BYTES, rows
    return example.FLOATS if schema.columns[name].dtype == 'float32' else example.INTEGERS, 1


def _feature(episodes: list[np.ndarray], codec: str | None) -> _Feature:
    spans = np.array([(items[0, 0], items[-1, 1]) for items in episodes])
    if codec is None:
        return _Feature(spans, None, None)
    sizes = np.concatenate([items[:, 1] - items[:, 0] for items in episodes])
    starts = np.concatenate([items[:, 0] - items[0, 0] for items in episodes])
    return _Feature(spans, *(each.astype(np.min_scalar_type(each.max())) for each in (sizes, starts)))


def _layout(records: np.ndarray, features: Mapping[str, _Feature]) -> dict[str, np.ndarray]:
    """Returns the arrays that the index stores. Items' starts are stored as differences, which compress better."""
    layout = {'layout/records': records}
    for name, feature in features.items():
        layout[f'layout/{name}/spans'] = feature.spans
        if feature.item_starts is not None and feature.item_bytes is not None:
            starts = feature.item_starts  # Unsigned, so a difference wraps around, and the sum wraps back.
            layout[f'layout/{name}/item_steps'] = np.diff(starts, prepend=np.zeros(1, starts.dtype))
            layout[f'layout/{name}/item_bytes'] = feature.item_bytes
    return layout


def _restore_feature(layout: Mapping[str, np.ndarray], name: str) -> _Feature:
    steps = layout.get(f'layout/{name}/item_steps')
    starts = None if steps is None else np.cumsum(steps, dtype=steps.dtype)
    return _Feature(layout[f'layout/{name}/spans'], layout.get(f'layout/{name}/item_bytes'), starts)


def _read_items(
    file: BinaryIO, offset: int, starts: np.ndarray, sizes: np.ndarray, picked: Sequence[int]
) -> dict[int, bytes]:
    """Returns the picked rows' items by row, with one read for each run of consecutive rows.

    Args:
        offset: where the episode's first item starts in the file.
        starts: [T+1], where each of the episode's items starts, from `offset`.
        sizes: [T+1], their sizes.
    """
    runs: list[list[int]] = []
    for row in sorted(set(picked)):
        if runs and runs[-1][-1] == row - 1:
            runs[-1].append(row)
        else:
            runs.append([row])
    items = {}
    for run in runs:
        low = starts.item(run[0])
        data = _read(file, offset + low, starts.item(run[-1]) + sizes.item(run[-1]) - low)
        for row in run:
            start = starts.item(row) - low
            items[row] = data[start : start + sizes.item(row)]
    return items


def _rows(numbers: np.ndarray, column: Column) -> np.ndarray:
    return numbers.reshape(-1, *column.shape)


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    if len(data := file.read(size)) != size:
        raise ValueError('a record is cut short')
    return data
