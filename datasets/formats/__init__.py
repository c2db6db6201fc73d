"""The shard formats. A reader raises ValueError on anything that its writer could not have written."""

from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO, Protocol

import numpy as np

from ...datagen.core.episode import Episode
from ..metadata.schema import Schema


class ShardReader(Protocol):
    """An index of one shard. It holds no file, so it can be kept, shared by threads and sent to other processes."""

    def __len__(self) -> int: ...
    def episode(self, file: BinaryIO, position: int) -> Episode: ...


class RowReader(Protocol):
    """An index of every row in one shard. It holds no file either."""

    @property
    def lengths(self) -> np.ndarray: ...

    def metadata(self, position: int) -> dict[str, Any]: ...

    def read(self, file: BinaryIO, column: str, position: int, picked: Sequence[int], out: np.ndarray) -> None:
        """Fills `out` with the picked rows of one episode's column. They may repeat."""
        ...


def write(format: str, file: BinaryIO, episodes: Iterable[Episode], schema: Schema, compression: str) -> None:
    if format == 'numpy':
        from . import npz

        npz.write(file, episodes, schema, compress=compression == 'zstd')
    else:
        from . import rlds

        rlds.write(file, episodes, schema)


def index(format: str, file: BinaryIO, schema: Schema) -> ShardReader:
    if format == 'numpy':
        from . import npz

        return npz.Reader(file, schema)
    from . import rlds

    return rlds.Reader(file, schema)


def index_rows(format: str, file: BinaryIO, schema: Schema) -> RowReader:
    if format == 'numpy':
        from . import npz

        return npz.Reader(file, schema)
    from . import rlds_rows

    return rlds_rows.Reader(file, schema)
