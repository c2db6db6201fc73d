"""Frames that are still compressed, so that they can move from one shard to another without being decoded."""

import dataclasses
from collections.abc import Sequence

import numpy as np


@dataclasses.dataclass(frozen=True)
class EncodedFrames:
    """One episode's column of frames, as a shard stores it.

    It stands in for the array in an `Episode` that was read with `encoded=True`. Such an episode can only be written
    to a shard of the same format and compression.

    Attributes:
        compression: 'png' or 'zstd'.
        pieces: a PNG for each frame, or the zstd chunks, in order.
        shape: the shape of the decoded array, which starts with T+1.
        dtype: the dtype of the decoded array.
    """

    compression: str
    pieces: Sequence[bytes]
    shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def pieces_in(self, compression: str) -> Sequence[bytes]:
        """Returns the pieces. Raises ValueError unless they have that compression."""
        if compression != self.compression:
            raise ValueError(f'frames that are encoded as {self.compression} cannot be stored as {compression}')
        return self.pieces
