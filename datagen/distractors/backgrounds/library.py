"""The set of background clips that an environment samples from, with a bounded cache of decoded frames."""

import collections
import functools
import hashlib
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ...core import paths
from ...core.config import EnvConfig
from ...rendering.sky import Sky
from . import folders, procedural

CACHE_BYTES = 64 * 2**20
_CLIP_COUNTS = {'easy': 4, 'medium': 8, 'hard': None}


class Clip(Protocol):
    """A sequence of background frames. A still photograph is a clip of length 1."""

    def __len__(self) -> int: ...

    def frame(self, index: int, side: int) -> np.ndarray:
        """Returns the frame at `index`, resized to [side, side, 3] uint8 RGB."""
        ...

    def fingerprint(self) -> bytes:
        """Returns bytes that change whenever the frames do, but not when their files are moved or renamed."""
        ...

    def check(self) -> None:
        """Raises UsageError, naming the file, unless every frame can be read."""
        ...


def sky_side(image_size: int) -> int:
    """Returns the side at which to decode backgrounds for frames of `image_size`.

    Distracting Control's backgrounds are 800x800. A small frame shows only a downscaled copy, so decoding at that
    copy's size gives the same picture for less work.
    """
    return 200 if image_size <= 90 else 400 if image_size <= 180 else 800


class Backgrounds:
    """Clips, with a least-recently-used cache of their frames that holds at most CACHE_BYTES.

    Attributes:
        source: 'procedural', 'davis', 'videos' or 'photographs'.
    """

    def __init__(self, source: str, clips: Sequence[Clip]) -> None:
        self.source = source
        self.clips = clips
        self._cache: collections.OrderedDict[tuple[int, int, int], Sky] = collections.OrderedDict()
        self.cached_bytes = 0

    def sky(self, clip: int, frame: int, side: int) -> Sky:
        """Returns one frame of one clip, both given by index, as a sky of `side` pixels square."""
        key = (clip, frame, side)
        if key in self._cache:
            self._cache.move_to_end(key)
            return self._cache[key]
        sky = self._cache[key] = Sky(self.clips[clip].frame(frame, side))
        self.cached_bytes += sky.nbytes
        while self.cached_bytes > CACHE_BYTES:
            self.cached_bytes -= self._cache.popitem(last=False)[1].nbytes
        return sky

    def check(self) -> None:
        """Raises UsageError, naming the file, unless every frame of every clip can be read."""
        for clip in self.clips:
            clip.check()

    def describe(self, held_out: Sequence[Clip] = ()) -> dict[str, Any]:
        """Returns what a manifest records of the backgrounds: their source, their count and a digest.

        Args:
            held_out: the clips of the dataset's test split. They count too, so that a change to them is noticed.
        """
        clips = [*self.clips, *held_out]
        digest = hashlib.sha256(b''.join(hashlib.sha256(clip.fingerprint()).digest() for clip in clips))
        return {'source': self.source, 'clips': len(clips), 'digest': digest.hexdigest()}


def open_backgrounds(config: EnvConfig) -> Backgrounds:
    """Returns the backgrounds for an environment's `background_dir` and split.

    Easy distractors use the first 4 clips, medium the first 8, and hard all of them.
    """
    count = _CLIP_COUNTS[config.distractor]
    held_out = config.split == 'test'
    if config.background_dir is None:
        return _built_in(count, held_out)
    ignore_tags = config.distractor_version == 1  # That version ignored a video's rotation and colour standard.
    source, clips = folders.find_clips(paths.local_copy(config.background_dir), config.split, ignore_tags)
    return Backgrounds(source, clips[:count])


@functools.lru_cache(maxsize=1)  # The environments of one process share the cache.
def _built_in(count: int | None, held_out: bool) -> Backgrounds:
    return Backgrounds('procedural', procedural.clips(held_out)[:count])
