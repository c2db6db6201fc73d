"""The set of background clips that an environment samples from, with a bounded cache of decoded frames."""

import collections
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...core import paths
from ...core.config import EnvConfig
from ...core.opencv import cv2
from ...rendering.sky import Sky
from . import folders, procedural

CACHE_BYTES = 64 * 2**20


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
        self._cache: collections.OrderedDict[tuple[int, ...], Any] = collections.OrderedDict()
        self.cached_bytes = 0

    def sky(self, clip: int, frame: int, side: int) -> Sky:
        """Returns one frame of one clip, both given by index, as a sky of `side` pixels square."""
        return self._cached((clip, frame, side), lambda: Sky(self.clips[clip].frame(frame, side)))

    def picture(self, clip: int, frame: int, height: int, width: int) -> np.ndarray:
        """Returns one frame of one clip, stretched to [height, width, 3] uint8 RGB. The caller must not change it."""

        def decode() -> np.ndarray:
            square = self.clips[clip].frame(frame, max(height, width))
            return cv2.resize(square, (width, height), interpolation=cv2.INTER_AREA)

        return self._cached((clip, frame, height, width), decode)

    def _cached(self, key: tuple[int, ...], make: Callable[[], Any]) -> Any:
        if key in self._cache:
            self._cache.move_to_end(key)
            return self._cache[key]
        made = self._cache[key] = make()
        self.cached_bytes += made.nbytes
        while self.cached_bytes > CACHE_BYTES:
            self.cached_bytes -= self._cache.popitem(last=False)[1].nbytes
        return made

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


class Selection(NamedTuple):
    """Which clips an environment shows.

    Attributes:
        folder: its `background_dir`, or None for the built-in clips.
        split: as in `folders.find_clips`.
        limit: how many of the split's first clips are used, or None for all.
        ignore_tags: disregard each video's rotation and colour standard, as `distractor_version` 1 does.
    """

    folder: str | None
    split: str | None
    limit: int | None
    ignore_tags: bool

    @classmethod
    def of(cls, config: EnvConfig) -> 'Selection':
        """Returns the clips of `config.distractor`. A fixed mode shows its one training clip in the test split too."""
        split = 'train' if config.split and config.distraction.fixed else config.split
        return cls(config.background_dir, split, config.distraction.clips, config.distractor_version == 1)

    def open(self) -> Backgrounds:
        """Finds the clips, without decoding them. A folder with fewer than `limit` gives all that it has."""
        if self.folder is None:
            return _built_in(self.limit, self.split == 'test')
        source, clips = folders.find_clips(paths.local_copy(self.folder), self.split, self.ignore_tags)
        return Backgrounds(source, clips[: self.limit])


def open_backgrounds(config: EnvConfig) -> Backgrounds:
    """Returns the clips that `config.distractor` shows in `config.split`, from `background_dir` if there is one."""
    return Selection.of(config).open()


def describe_backgrounds(config: EnvConfig) -> dict[str, Any]:
    """Returns what the manifest of a dataset of `config` records of the backgrounds of its splits."""
    train = config.for_split('train')
    test = config.for_split('test')
    if not train.has_backgrounds:
        return open_backgrounds(test).describe()
    # Built-in held-out clips follow from the generator's version, which the training clips' digest covers already.
    counts_test = config.split and test.background_dir and Selection.of(test) != Selection.of(train)
    return open_backgrounds(train).describe(open_backgrounds(test).clips if counts_test else ())


def share_clips(one: EnvConfig, other: EnvConfig) -> bool:
    """Returns whether some clip can appear in both environments."""
    first, second = ({clip.fingerprint() for clip in open_backgrounds(config).clips} for config in (one, other))
    return not first.isdisjoint(second)


@functools.lru_cache(maxsize=1)  # The environments of one process share the cache.
def _built_in(count: int | None, held_out: bool) -> Backgrounds:
    return Backgrounds('procedural', procedural.clips(held_out, count))
