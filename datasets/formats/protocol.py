"""What a shard format must provide. `tests/datasets/test_format_contract.py` checks every format against it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import BinaryIO, Protocol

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

    def episode(self, file: BinaryIO, position: int, encoded: bool = False) -> Episode:
        """Reads the episode at `position` in the shard, counted from 0.

        With `encoded`, compressed frames may be left as `EncodedFrames`, which `write` can copy.
        """
        ...


class RowIndex(EpisodeIndex, Protocol):
    """Also knows where each row of one shard is, so that a sampler can read single steps.

    Its reads use only the file's `seek(offset)` and `read(size)`, which is all that a `CheckedFile` has.
    """

    @property
    def lengths(self) -> np.ndarray:
        """[E] int64, the number of steps in each episode."""
        ...

    @property
    def metadata(self) -> Mapping[str, np.ndarray]:
        """For each metadata name, the [E] values as `Schema.encode_metadata` gives them."""
        ...

    def layout(self) -> dict[str, np.ndarray]:
        """Returns where the rows are, as arrays of numbers whose names start with `layout/`, for `restore_rows`."""
        ...

    def read(self, file: BinaryIO, column: str, position: int, picked: Sequence[int], out: np.ndarray) -> None:
        """Reads some rows of one column of one episode, and decodes no other column.

        It need not notice damaged values, so give it a `CheckedFile` unless the shard is known to be intact.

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

        An observation may be `EncodedFrames`, which are copied if they are in the codec that `compression` uses.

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

    def restore_rows(
        self, layout: Mapping[str, np.ndarray], lengths: np.ndarray, metadata: Mapping[str, np.ndarray], schema: Schema
    ) -> RowIndex:
        """Returns the index that has this layout, these lengths and this metadata, without reading the shard."""
        ...
