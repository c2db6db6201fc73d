"""The shard formats. A reader raises ValueError on anything that its writer could not have written."""

from collections.abc import Iterable
from typing import BinaryIO, Protocol

from ...datagen.episode import Episode
from ..schema import Schema


class ShardReader(Protocol):
    """An index of one shard. It holds no file, so it can be kept, shared by threads and sent to other processes."""

    def __len__(self) -> int: ...
    def episode(self, file: BinaryIO, position: int) -> Episode: ...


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
