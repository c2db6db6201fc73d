"""Frames as a shard stores them, so that an episode can be copied to another shard without decoding them."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...datagen.core.episode import Episode
from ..metadata.schema import Column, Schema, rows


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedFrames:
    """One episode's frames of one observation. It takes the array's place in an `Episode`, and `np.asarray` decodes it.

    Attributes:
        codec: 'png' or 'zlib', with one piece for each frame, or 'zstd', with one piece for each chunk of frames.
        pieces: the stored bytes.
        shape: the decoded array's shape, [T+1, H, W, 3] or [T+1, H, W].
        decode: returns that array.
        dtype: its dtype.
    """

    codec: str
    pieces: Sequence[bytes] = dataclasses.field(repr=False)
    shape: tuple[int, ...]
    decode: Callable[[], np.ndarray] = dataclasses.field(repr=False)
    dtype: np.dtype = dataclasses.field(default_factory=lambda: np.dtype(np.uint8))

    @property
    def nbytes(self) -> int:
        """The decoded array's size."""
        return math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.decode(), dtype)


def flatten(
    episode: Episode, schema: Schema, codecs: Mapping[str, str | None]
) -> dict[str, np.ndarray | EncodedFrames]:
    """Returns an episode's columns as `Schema.flatten` does, but leaves frames encoded if they can be copied.

    Args:
        codecs: the codec in which the new shard stores each column, where it uses one.

    Raises:
        ValueError: the episode does not fit the schema.
    """
    kept = {}
    others = {}
    for key, frames in episode.observation.items():
        name = f'observation/{key}'
        if _can_copy(frames, codecs.get(name), schema.columns.get(name), rows(name, len(episode))):
            kept[name] = frames
        else:
            others[key] = frames
    if kept:
        episode = dataclasses.replace(episode, observation=others)
        schema = Schema({name: each for name, each in schema.columns.items() if name not in kept}, schema.metadata)
    return {**schema.flatten(episode), **kept}


def _can_copy(frames: object, codec: str | None, column: Column | None, count: int) -> bool:
    if not isinstance(frames, EncodedFrames) or column is None:
        return False
    return (frames.codec, frames.dtype.name, frames.shape) == (codec, column.dtype, (count, *column.shape))
