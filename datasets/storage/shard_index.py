"""What the index records about one shard: a summary of its episodes, where its rows are, and its blocks' checksums."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from ..formats.protocol import RowIndex, ShardFormat
from ..metadata.manifest import Shard
from ..metadata.schema import Schema
from . import packed_arrays
from .checked_file import BlockChecksums

VERSION = b'pixelroll index 1'  # Every checksum in the index covers it, so an index of another version counts as stale.
_METADATA = 'metadata/'
_DTYPES = {'int': np.int64, 'bool': np.bool_, 'str': np.str_}


@dataclasses.dataclass(frozen=True)
class Summary:
    """What is known about a run of episodes without reading them.

    Attributes:
        lengths: [E] int64, each episode's steps.
        returns: [E] float64, the undiscounted sum of its rewards.
        terminated: [E] bool, whether it terminated, as against being truncated.
        metadata: for each metadata name, [E] values as shards store them.
    """

    lengths: np.ndarray
    returns: np.ndarray
    terminated: np.ndarray
    metadata: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, file: BinaryIO, rows: RowIndex) -> 'Summary':
        """Returns the summary of a shard's episodes. It reads their rewards and last discounts."""
        returns = []
        terminated = []
        for position, length in enumerate(rows.lengths.tolist()):
            rewards = np.empty(length, np.float32)
            rows.read(file, 'reward', position, range(length), rewards)
            returns.append(rewards.sum(dtype=np.float64))
            discount = np.empty(1, np.float32)
            rows.read(file, 'discount', position, [length - 1], discount)
            terminated.append(discount[0] == 0)
        return cls(rows.lengths, np.array(returns, np.float64), np.array(terminated, bool), rows.metadata)

    @classmethod
    def join(cls, parts: Sequence['Summary'], schema: Schema) -> 'Summary':
        """Returns the summary of the parts' episodes, end to end. There may be no parts."""
        metadata = {name: np.empty(0, _DTYPES[kind]) for name, kind in schema.stored_metadata.items()}
        empty = cls(np.empty(0, np.int64), np.empty(0, np.float64), np.empty(0, bool), metadata)
        columns = [part.arrays() for part in (empty, *parts)]
        return cls.from_arrays({name: np.concatenate([each[name] for each in columns]) for name in columns[0]})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> 'Summary':
        """Undoes `arrays`, and ignores any other arrays."""
        metadata = {name.removeprefix(_METADATA): each for name, each in arrays.items() if name.startswith(_METADATA)}
        return cls(arrays['lengths'], arrays['returns'], arrays['terminated'], metadata)

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns every [E] array, by name."""
        metadata = {_METADATA + name: values for name, values in self.metadata.items()}
        return {'lengths': self.lengths, 'returns': self.returns, 'terminated': self.terminated, **metadata}

    def pick(self, episodes: np.ndarray | slice) -> 'Summary':
        """Returns the summary of the episodes at these positions."""
        return Summary.from_arrays({name: values[episodes] for name, values in self.arrays().items()})

    def episode_metadata(self, position: int, schema: Schema) -> dict[str, Any]:
        """Returns one episode's metadata, as its `Episode` has it."""
        return schema.decode_metadata({name: self.metadata[name][position].item() for name in schema.metadata})


@dataclasses.dataclass(frozen=True)
class ShardIndex:
    """One shard's section of the index."""

    summary: Summary
    rows: RowIndex
    checksums: BlockChecksums

    @classmethod
    def build(cls, file: BinaryIO, format: ShardFormat, schema: Schema) -> 'ShardIndex':
        """Indexes a shard that is known to be intact. It reads the whole file, and decodes no frame."""
        rows = format.index_rows(file, schema)
        return cls(Summary.of(file, rows), rows, BlockChecksums.of(file, int(rows.lengths.sum())))

    @classmethod
    def from_bytes(cls, data: bytes, shard: Shard, format: ShardFormat, schema: Schema) -> 'ShardIndex':
        """Undoes `to_bytes`. Raises ValueError if the data is damaged, or describes another shard or schema."""
        arrays = packed_arrays.unpack(data, key(shard, format, schema), size_limit([shard]))
        try:
            summary = Summary.from_arrays(arrays)
            rows = format.restore_rows(arrays, summary.lengths, summary.metadata, schema)
            return cls(summary, rows, BlockChecksums(shard.bytes, int(arrays['block_bytes']), arrays['block_crcs']))
        except (KeyError, TypeError) as error:
            raise ValueError(f'the index is malformed: {error}') from error

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns all that is stored, by name."""
        blocks = {'block_bytes': np.array(self.checksums.block_bytes, np.int64), 'block_crcs': self.checksums.crcs}
        return self.summary.arrays() | self.rows.layout() | blocks

    def to_bytes(self, shard: Shard, format: ShardFormat, schema: Schema) -> bytes:
        """Returns the section as the index stores it. Only the same shard, format and schema read it back."""
        return packed_arrays.pack(self.arrays(), key(shard, format, schema))


def key(shard: Shard, format: ShardFormat, schema: Schema) -> bytes:
    """Returns a digest of everything that a shard's section depends on. A section made for another key is stale."""
    columns = {name: [column.dtype, column.shape] for name, column in schema.columns.items()}
    facts = [shard.sha256, shard.bytes, shard.episodes, shard.steps, format.name, columns, schema.metadata]
    return hashlib.sha256(VERSION + json.dumps(facts, sort_keys=True).encode()).digest()


def size_limit(shards: Sequence[Shard]) -> int:
    """Returns more bytes than any true index of these shards has, even unpacked. Nothing larger is read."""
    return 2**26 + 8 * sum(shard.bytes for shard in shards)
