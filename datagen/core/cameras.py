"""Reads the options that describe cameras, `image_size` and `extra_cameras`, and names the observations they give."""

import numbers
import re
from collections.abc import Sequence
from typing import Any

from .errors import UsageError, require, require_int

MIN_IMAGE_SIZE = 16
MAX_IMAGE_SIZE = 1024
MAX_EXTRA_CAMERAS = 16

_SIZE = re.compile(r'\s*([0-9]{1,9})\s*(?:[xX\N{MULTIPLICATION SIGN}]\s*([0-9]{1,9})\s*)?')
_EXTRA_PREFIX = 'pixels_'


def frame_shape(image_size: Any) -> tuple[int, int]:
    """Returns the (height, width) of frames of an `image_size`, which is a side or 'WIDTHxHEIGHT'.

    Raises:
        UsageError: it is neither, or a side is out of range.
    """
    if isinstance(image_size, numbers.Integral):
        require_int('image_size', image_size, MIN_IMAGE_SIZE, MAX_IMAGE_SIZE)
        return int(image_size), int(image_size)
    match = _SIZE.fullmatch(image_size) if isinstance(image_size, str) else None
    if match is None:
        raise UsageError(
            f'`image_size` must be a whole number such as 84, or WIDTHxHEIGHT such as 128x96; got {image_size!r}.'
        )
    width = int(match[1])
    height = int(match[2] or width)
    require(
        all(MIN_IMAGE_SIZE <= side <= MAX_IMAGE_SIZE for side in (width, height)),
        f'Each side of `image_size` must be from {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE}; got {image_size}.',
    )
    return height, width


def image_size_of(height: int, width: int) -> int | str:
    """Returns the `image_size` of frames of that shape: the side of a square, and otherwise 'WIDTHxHEIGHT'."""
    return width if width == height else f'{width}x{height}'


def camera_list(extra_cameras: Any) -> tuple[str, ...]:
    """Returns the cameras that `extra_cameras` lists, as sorted text without repeats.

    Args:
        extra_cameras: an id, a name, text with commas between several, or a sequence of these.
    """
    several = isinstance(extra_cameras, Sequence) and not isinstance(extra_cameras, str | bytes)
    cameras = set()
    for item in extra_cameras if several else [extra_cameras]:
        require(
            isinstance(item, str | numbers.Integral) and not isinstance(item, bool),
            f'`extra_cameras` must list ids or names, as in 1,side; got {extra_cameras!r}.',
        )
        for part in filter(None, map(str.strip, str(item).split(','))):
            cameras.add((part.lstrip('0') or '0') if is_camera_id(part) else part)
    require(len(cameras) <= MAX_EXTRA_CAMERAS, f'`extra_cameras` can list at most {MAX_EXTRA_CAMERAS} cameras.')
    by_key: dict[str, str] = {}
    for camera in sorted(cameras):
        other = by_key.setdefault(frames_key(camera), camera)
        require(
            other == camera,
            f'The cameras {other!r} and {camera!r} would both be stored as {frames_key(camera)}; give one by its id.',
        )
    return tuple(by_key.values())


def is_camera_id(camera: str) -> bool:
    """Returns whether an item of `extra_cameras` is an index, and not a name."""
    return re.fullmatch(r'[0-9]{1,9}', camera) is not None


def frames_key(camera: str) -> str:
    """Returns the observation key of an extra camera's frames: `pixels_1`, or `pixels_arm_wrist` for `arm/wrist`."""
    return _EXTRA_PREFIX + re.sub(r'[^A-Za-z0-9]', '_', camera)


def is_frames_key(key: str) -> bool:
    """Returns whether an observation key names a camera's RGB frames. Those are the ones that `frame_stack` stacks."""
    return key == 'pixels' or key.startswith(_EXTRA_PREFIX)
