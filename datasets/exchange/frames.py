"""Finds the RGB frames in another tool's observation: channels first or last, alone or stacked, bytes or floats."""

import numpy as np

_CHANNELS = range(3, 25, 3)  # RGB, or up to eight such frames joined along the channels.
_FLOAT16_ERROR = 0.07  # How far float16 can put level / 255 from its level, in levels.


def rgb_frames(array: np.ndarray, channels_first: bool, high: float | None) -> np.ndarray | None:
    """Returns an observation's frames as [N, K, H, W, 3] uint8, or None if it is not made of 8-bit RGB frames.

    K is the number of frames in each row: 1 unless the observation is a frame stack or has several cameras.

    Args:
        array: [N, ...] rows of one observation.
        channels_first: the format declares this order.
        high: the largest value that the source declares, if it does.
    """
    if array.ndim not in (4, 5):
        return None
    stacks = _channels_last(array if array.ndim == 5 else array[:, None], channels_first)
    if stacks is None:
        return None
    rows, count, height, width, channels = stacks.shape
    if channels > 3:
        stacks = np.moveaxis(stacks.reshape(rows, count, height, width, channels // 3, 3), 4, 2)
        stacks = stacks.reshape(rows, -1, height, width, 3)
        if newest(stacks) is None:  # Channels that do not slide are features, such as a grid's planes.
            return None
    elif array.ndim == 4 and _is_grey_stack(stacks[:, 0]):
        return None
    return _levels(stacks, high)


def newest(stacks: np.ndarray) -> np.ndarray | None:
    """Returns the newest frame of each row of [N, K, ...], or None unless the rows are a sliding window of frames."""
    if np.array_equal(stacks[1:, :-1], stacks[:-1, 1:]):
        return stacks[:, -1]
    if np.array_equal(stacks[1:, 1:], stacks[:-1, :-1]):
        return stacks[:, 0]
    return None


def _channels_last(stacks: np.ndarray, channels_first: bool) -> np.ndarray | None:
    """Returns [N, K, ...] images with their channel axis last, or None if neither end can be the channels.

    If both ends could be, `channels_first` decides, and otherwise the shorter axis is taken.
    """
    first = stacks.shape[2]
    last = stacks.shape[4]
    if first in _CHANNELS and (channels_first or last not in _CHANNELS or first < last):
        return np.moveaxis(stacks, 2, 4)
    return stacks if last in _CHANNELS else None


def _is_grey_stack(frames: np.ndarray) -> bool:
    """Returns whether [N, H, W, 3] images are stacks of three grey frames, whose channels shift by one each step."""
    return newest(np.moveaxis(frames, 3, 1)) is not None and bool((frames != frames[:1]).any())


def _levels(frames: np.ndarray, high: float | None) -> np.ndarray | None:
    """Returns the frames as uint8 if they are exact 8-bit levels, out of 255 or, for floats, out of 1."""
    if high is not None and not np.isfinite(high):
        high = None
    is_float = frames.dtype.kind == 'f'
    if frames.dtype == np.bool_ or high not in ((None, 1, 255) if is_float else (None, 255)):
        return None
    if frames.dtype == np.uint8:
        return frames
    out_of_one = is_float and (high or frames.max()) <= 1
    levels = frames.astype(np.float32) * (255 if out_of_one else 1)
    rounded = np.rint(levels)
    exact = np.abs(levels - rounded).max() <= (_FLOAT16_ERROR if out_of_one else 0)
    return rounded.astype(np.uint8) if exact and 0 <= rounded.min() <= rounded.max() <= 255 else None
