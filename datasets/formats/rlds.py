"""The `tfrecord` format: one RLDS episode in each record, with PNG frames. `tfds.load` reads it directly."""

from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO

import numpy as np

from ...datagen.core.episode import Episode
from ..metadata.schema import Schema
from . import example, rlds_features, rlds_rows, tfrecord


class TFRecordFormat:
    """The `ShardFormat` of TFRecord shards."""

    name = 'tfrecord'
    compressions = ('png',)
    file_suffix = '.tfrecord-{index}'
    tfds_readable = True

    def size_problem(self, schema: Schema, steps: int) -> str | None:
        size = largest_record(schema, steps)
        if size <= tfrecord.MAX_RECORD_BYTES:
            return None
        return f'An episode can take {size / 2**30:.1f} GiB, and a TFRecord holds at most 2'

    def write(self, file: BinaryIO, episodes: Iterable[Episode], schema: Schema, compression: str) -> None:
        for episode in episodes:
            tfrecord.write_record(file, example.encode(rlds_features.from_episode(episode, schema)))

    def index_episodes(self, file: BinaryIO, schema: Schema) -> '_EpisodeIndex':
        return _EpisodeIndex(file, schema)

    def index_rows(self, file: BinaryIO, schema: Schema) -> rlds_rows.Index:
        return rlds_rows.scan(file, schema)

    def restore_rows(
        self, layout: Mapping[str, np.ndarray], lengths: np.ndarray, metadata: Mapping[str, np.ndarray], schema: Schema
    ) -> rlds_rows.Index:
        return rlds_rows.Index(layout, lengths, metadata, schema)


class _EpisodeIndex:
    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._records = tfrecord.find_records(file)
        self._schema = schema

    def __len__(self) -> int:
        return len(self._records)

    def episode(self, file: BinaryIO, position: int, encoded: bool = False) -> Episode:
        record = tfrecord.read_record(file, *self._records[position])
        return rlds_features.to_episode(example.decode(record), self._schema, encoded)


def largest_record(schema: Schema, steps: int) -> int:
    """Returns an upper bound on an episode's record, in bytes. A PNG of noise is a little larger than its pixels."""
    return (steps + 1) * sum(int(column.row_bytes * 1.01) + 200 for column in schema.columns.values())


def with_last_discounts(file: BinaryIO) -> Iterator[bytes]:
    """Yields a shard's bytes with the discounts of each episode's last step set as they are written today.

    Nothing else changes. This upgrades shards of format version 1.
    """
    for offset, size in tfrecord.find_records(file):
        record = tfrecord.read_record(file, offset, size)
        located = example.locate(record)
        try:
            (truncated,) = example.values(record, *located['truncated'])
            ends = [located[f'steps/{name}'][1][-1][1] for name in rlds_features.DISCOUNTS]
        except (KeyError, IndexError):
            raise ValueError('a record is not an RLDS episode') from None
        patched = bytearray(record)
        for end in ends:
            patched[end - 4 : end] = np.array(truncated, '<f4').tobytes()
        yield from tfrecord.framed(bytes(patched))
