"""Decodes picture files and video files into square RGB frames."""

import contextlib
import functools
import hashlib
import pathlib
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from ...core.errors import UsageError
from ...core.opencv import cv2
from . import video

# Video decodes only forwards, but a clip is also shown backwards, so frames are decoded in blocks of this size.
_BLOCK_BYTES = 8 * 2**20


class FrameClip:
    """A `Clip` made of picture files, one for each frame."""

    def __init__(self, paths: Sequence[pathlib.Path]) -> None:
        self.paths = paths
        self._stamps = [_stamp(path) for path in paths]

    def __len__(self) -> int:
        return len(self.paths)

    def frame(self, index: int, side: int) -> np.ndarray:
        """Returns the frame at `index`, resized to [side, side, 3] uint8 RGB."""
        picture = _read_picture(self.paths[index], side)
        _require_unchanged(self.paths[index], self._stamps[index])
        return _square(picture, side)

    def fingerprint(self) -> bytes:
        """Returns the SHA-256 of each file, concatenated."""
        return b''.join(map(_file_digest, self.paths))

    def check(self) -> None:
        """Decodes every file, and raises UsageError for the first that cannot be read."""
        for path in self.paths:
            _read_picture(path, 1)


class VideoClip:
    """A `Clip` made of a video file or an animated GIF.

    `ignore_tags` disregards the file's rotation and colour standard, as `distractor_version` 1 does.
    """

    def __init__(self, path: pathlib.Path, ignore_tags: bool = False) -> None:
        self.path = path
        self.ignore_tags = ignore_tags
        self._stamp = _stamp(path)

    def __len__(self) -> int:
        return len(self.index.times)

    def frame(self, index: int, side: int) -> np.ndarray:
        """Returns the frame at `index`, resized to [side, side, 3] uint8 RGB."""
        count = max(8, _BLOCK_BYTES // (3 * side * side))
        try:
            return _read_block(self, index - index % count, count, side)[index % count]
        finally:
            _require_unchanged(self.path, self._stamp)

    def fingerprint(self) -> bytes:
        """Returns the file's SHA-256."""
        return _file_digest(self.path)

    def check(self) -> None:
        """Decodes the whole file, and raises UsageError if it cannot be read."""
        len(self)

    @functools.cached_property
    def index(self) -> video.Index:
        """The frames' timestamps and key frames, found by decoding the file once."""
        try:
            return video.scan(self.path)
        except ValueError as error:
            raise _unreadable(self.path, error) from error


def is_animation(path: pathlib.Path) -> bool:
    """Returns whether the file is a GIF with more than one frame."""
    if path.suffix.lower() == '.gif':
        with contextlib.suppress(OSError), Image.open(path) as picture:  # A corrupt file is reported when read.
            return getattr(picture, 'is_animated', False)
    return False


def _stamp(path: pathlib.Path) -> tuple[int, int]:
    """Returns the file's size and modification time."""
    try:
        status = path.stat()
    except OSError as error:
        raise _unreadable(path, error.strerror) from error
    return status.st_size, status.st_mtime_ns


def _require_unchanged(path: pathlib.Path, stamp: tuple[int, int]) -> None:
    """Raises UsageError if the file has changed. Its digest is taken when a run starts, long before it is decoded."""
    if _stamp(path) != stamp:
        raise UsageError(f'The background {path} changed while it was in use; put it back, and start again.')


def _unreadable(path: pathlib.Path, cause: object) -> UsageError:
    return UsageError(f'The background {path} cannot be read ({cause}); replace or remove it.')


def _file_digest(path: pathlib.Path) -> bytes:
    try:
        with path.open('rb') as file:
            return hashlib.file_digest(file, 'sha256').digest()
    except OSError as error:
        raise _unreadable(path, error.strerror) from error


def _square(picture: np.ndarray, side: int) -> np.ndarray:
    """Resizes a picture to a square. Like the Distracting Control Suite, it stretches and does not crop."""
    shrinks = min(picture.shape[:2]) >= side
    return cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def _read_picture(path: pathlib.Path, side: int) -> np.ndarray:
    """Returns upright RGB, with any transparency over black. A JPEG may come out smaller, but not below `side`."""
    try:
        with Image.open(path) as file:
            file.draft('RGB', (side, side))
            picture = ImageOps.exif_transpose(file)
            if picture.mode.startswith('I;16') or (picture.mode == 'I' and file.format != 'TIFF'):
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))  # Pillow would clip it to white.
            if picture.mode in ('I', 'F'):
                raise ValueError('32-bit samples do not say which value is white')
            if picture.has_transparency_data:
                picture = Image.alpha_composite(Image.new('RGBA', picture.size, 'black'), picture.convert('RGBA'))
            return np.asarray(picture.convert('RGB'))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = 'not a picture' if isinstance(error, Image.UnidentifiedImageError) else error
        raise _unreadable(path, cause) from error


@functools.lru_cache(maxsize=2)
def _read_block(clip: VideoClip, start: int, count: int, side: int) -> list[np.ndarray]:
    """Decodes `count` frames from `start` on. It reopens the file, so the result never depends on earlier reads."""
    try:
        pictures = video.read(clip.path, clip.index, start, start + count, clip.ignore_tags)
        return [_square(picture, side) for picture in pictures]
    except ValueError as error:
        raise _unreadable(clip.path, error) from error
