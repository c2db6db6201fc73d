"""What a shard format must provide. `tests/datasets/test_format_contract.py` checks every format against it."""

from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO, Protocol

import numpy as np

from ...datagen.core.episode import Episode
from ..metadata.schema import Schema


class EpisodeIndex(Protocol):
    """Knows where each episode of one shard is.

    An index holds no open file, so it can be cached, shared by threads and pickled for other processes.
    """

    def __len__(self) -> int:
        """Returns the number of episodes."""
        ...

    def episode(self, file: BinaryIO, position: int) -> Episode:
        """Reads and decodes the episode at `position` in the shard, counted from 0."""
        ...


class RowIndex(Protocol):
    """Knows where each row of one shard is, so that a sampler can read single steps. It holds no open file either."""

    @property
    def lengths(self) -> np.ndarray:
        """[E] int64, the number of steps in each episode."""
        ...

    def metadata(self, position: int) -> dict[str, Any]:
        """Returns the metadata of the episode at `position`, without reading the file."""
        ...

    def read(self, file: BinaryIO, column: str, position: int, picked: Sequence[int], out: np.ndarray) -> None:
        """Reads some rows of one column of one episode, and decodes no other column.

        Args:
            column: a name in the schema, such as 'reward' or 'observation/pixels'.
            position: the episode's index in the shard.
            picked: [K] row numbers within the episode, in any order. They may repeat.
            out: [K, ...], which receives the rows.
        """
        ...


class ShardFormat(Protocol):
    """A way to store a run of episodes in one file.

    Storage is lossless, and the same episodes always give the same bytes. Indexing and reading raise ValueError on
    a file that `write` could not have written, and never run code from it.
    """

    @property
    def name(self) -> str:
        """What users pass as `format`, and what the manifest records."""
        ...

    @property
    def compressions(self) -> tuple[str, ...]:
        """What users may pass as `compression`. The first is the default."""
        ...

    @property
    def file_suffix(self) -> str:
        """What follows `<name>-<split>` in a shard's file name, with `{index}` for the shard's five-digit index."""
        ...

    @property
    def tfds_readable(self) -> bool:
        """Whether `tfds.load` reads the shards as they are. If not, `package` makes TFRecord copies of them."""
        ...

    def size_problem(self, schema: Schema, steps: int) -> str | None:
        """Returns why an episode of this many steps may be too large to store, or None if it is sure to fit."""
        ...

    def write(self, file: BinaryIO, episodes: Iterable[Episode], schema: Schema, compression: str) -> None:
        """Writes one or more episodes to an empty, seekable file. Each is consumed before the next is asked for.

        Raises:
            ValueError: an episode does not match the schema.
        """
        ...

    def index_episodes(self, file: BinaryIO, schema: Schema) -> EpisodeIndex:
        """Returns an index for reading whole episodes."""
        ...

    def index_rows(self, file: BinaryIO, schema: Schema) -> RowIndex:
        """Returns an index for reading single rows. Building it may take a pass over the file, but decodes no frame."""
        ...
