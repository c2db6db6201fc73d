"""Recognises the images among an environment's observations, and converts images to [H, W, 3] uint8 frames."""

import dataclasses
from typing import Any

import numpy as np
from gymnasium import spaces

from ...core.cameras import MIN_IMAGE_SIZE
from ...core.opencv import cv2

_FLOAT_RANGES = ((0, 1), (0, 255), (-1, 1), (-0.5, 0.5))  # Those in which libraries keep images as floats.


@dataclasses.dataclass(frozen=True)
class ImageFormat:
    """How an environment lays out one image.

    Attributes:
        shape: its height and width.
        channel_axis: 0 or 2, or None for a grey image with two axes.
        is_colour: whether it has three channels.
        black: the value that is stored as 0.
        white: the value that is stored as 255.
    """

    shape: tuple[int, int]
    channel_axis: int | None
    is_colour: bool
    black: float
    white: float

    @classmethod
    def of(cls, space: Any) -> 'ImageFormat | None':
        """Returns the format of a space of images, or None if the space holds something else.

        An image is a Box with one or three channels, first or last, whose sides are at least 16 and whose bounds are
        those of pixels. So a grid of symbols such as MiniGrid's 7x7x3 is no image.

        Raises:
            ValueError: the space is shaped like a colour image, but its bounds do not say what black and white are.
        """
        if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
            return None
        sides = list(space.shape)
        channel_axis = None
        channels = 1
        if len(sides) == 3:
            channel_axis = 2 if sides[2] in (1, 3) else 0
            channels = sides.pop(channel_axis)
        if channels not in (1, 3) or min(sides) < MIN_IMAGE_SIZE:
            return None
        shape = (sides[0], sides[1])
        low = float(space.low.min())
        high = float(space.high.max())
        if space.dtype == np.uint8 or (np.issubdtype(space.dtype, np.integer) and (low, high) == (0, 255)):
            return cls(shape, channel_axis, channels == 3, 0, 255)
        if not np.issubdtype(space.dtype, np.floating):
            return None
        if (low, high) in (_FLOAT_RANGES if channels == 3 else _FLOAT_RANGES[:2]):
            return cls(shape, channel_axis, channels == 3, low, high)
        if channels == 3:
            raise ValueError(
                f'looks like an image, but its bounds, {low:g} to {high:g}, do not tell black and white. Declare it '
                'from 0 to 1, or from 0 to 255'
            )
        return None

    def convert(self, image: np.ndarray) -> np.ndarray:
        """Returns a copy of an image as an [H, W, 3] uint8 frame. Raises ValueError if its values are out of range."""
        if image.dtype != np.uint8 or (self.black, self.white) != (0, 255):
            levels = np.rint((image.astype(np.float64) - self.black) * (255 / (self.white - self.black)))
            too_dark = self.white == 255 and image.max() <= 1 and not np.array_equal(levels, image)
            if too_dark or not np.all((levels >= 0) & (levels <= 255)):  # NaN fails too.
                raise ValueError(
                    f'has values from {image.min():g} to {image.max():g}, where its space says {self.black:g} to '
                    f'{self.white:g}'
                )
            image = levels
        image = image[..., None] if self.channel_axis is None else np.moveaxis(image, self.channel_axis, 2)
        frame = np.empty((*self.shape, 3), np.uint8)
        frame[:] = image  # A grey image fills all three channels.
        return frame


def convert_rendering(image: Any) -> np.ndarray:
    """Returns what `render()` gave as an [H, W, 3] uint8 frame, which may share its memory.

    Raises:
        ValueError: it is not an RGB or RGBA image, of bytes or of floats from 0 to 1.
    """
    image = np.asarray(image)
    if image.ndim == 3 and image.shape[0] == 3 and image.shape[2] not in (3, 4):
        image = np.moveaxis(image, 0, 2)
    if image.ndim != 3 or image.shape[2] not in (3, 4) or image.dtype.kind not in 'iuf':
        raise ValueError(f'is {image.dtype} of shape {image.shape}, and must be an [H, W, 3] image')
    image = image[..., :3]
    if image.dtype == np.uint8:
        return image
    white = 1 if image.dtype.kind == 'f' else 255
    try:
        return ImageFormat((image.shape[0], image.shape[1]), 2, True, 0, white).convert(image)
    except ValueError:
        raise ValueError(
            f'is {image.dtype} from {image.min():g} to {image.max():g}, and must be uint8, or floats from 0 to 1'
        ) from None


def resize(frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Returns a new frame of that height and width. Each of its pixels averages the area that it covers."""
    return cv2.resize(np.ascontiguousarray(frame), shape[::-1], interpolation=cv2.INTER_AREA)
