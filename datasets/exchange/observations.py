"""Gives another tool's observations our names, types and channel order."""

import re
from collections.abc import Mapping

import numpy as np

from .raw import Notes

_PICTURE_NAMES = ('pixels', 'image', 'observation')  # The first of these that is there becomes `pixels`.
_CHANNELS = range(3, 13, 3)  # RGB, or a stack of up to four such frames.


def convert(given: Mapping[str, np.ndarray], channels_first: bool, notes: Notes) -> dict[str, np.ndarray]:
    """One picture becomes `pixels`. One vector becomes `state`; several keep their names, and `state` joins them."""
    pictures, vectors, others = {}, {}, {}
    for key, value in given.items():
        array, name = np.asarray(value), re.sub(r'\W', '_', key, flags=re.ASCII)
        if name in pictures | vectors | others:
            raise ValueError(f'two observations would both be named {name}')
        if array.dtype.kind not in 'biuf' or not array.size or array.ndim > 4:
            notes[f'The observation {key} was left out: it is not an array of numbers with up to three axes'] += 1
        elif (frames := _frames(array, channels_first)) is not None:
            pictures[name] = _unstacked(frames, key, notes)
        elif array.ndim <= 2:
            vectors[name] = numbers(array)
        else:
            if key != 'segmentation':
                notes[f'{key} is not 8-bit RGB, so it keeps its name and is never stacked'] = 1
            others[name] = numbers(array[..., 0] if array.dtype == np.uint8 and array.shape[3:] == (1,) else array)
    if pictures and 'pixels' not in vectors | others:
        main = next((name for name in _PICTURE_NAMES if name in pictures), next(iter(pictures)))
        pictures['pixels'] = pictures.pop(main)
        if len(pictures) > 1:
            notes[f'`pixels` is the picture {main}'] = 1
    if vectors and 'state' not in pictures | vectors | others:
        state = np.concatenate([each.reshape(len(each), -1) for each in vectors.values()], 1, dtype=np.float32)
        if len(vectors) > 1:
            notes[f'`state` joins {", ".join(vectors)}, in that order'] = 1
        elif 'observation' not in vectors:
            notes[f'`state` is the vector {next(iter(vectors))}'] = 1
        vectors = {'state': state, **(vectors if len(vectors) > 1 else {})}
    if not pictures | vectors | others:
        raise ValueError('it has no observations')
    return pictures | vectors | others


def numbers(array: np.ndarray) -> np.ndarray:
    """Floats become float32, flags uint8 and other integers int32."""
    if array.dtype.kind == 'f':
        with np.errstate(over='ignore'):  # What overflows is refused later, as not finite.
            return array.astype(np.float32)
    converted = array.astype(np.uint8 if array.dtype in (np.bool_, np.uint8) else np.int32)
    if not np.array_equal(converted, array):
        raise ValueError('it has a whole number that does not fit in 32 bits')
    return converted


def _frames(array: np.ndarray, channels_first: bool) -> np.ndarray | None:
    """Returns [N, H, W, 3K] uint8, or None if the array is not made of 8-bit RGB pictures."""
    if array.ndim != 4:
        return None
    if array.shape[1] in _CHANNELS and (channels_first or array.shape[3] not in _CHANNELS):
        array = array.transpose(0, 2, 3, 1)
    if array.shape[3] not in _CHANNELS:
        return None
    if array.dtype == np.uint8:
        return array
    unit = array.dtype.kind == 'f' and array.max() <= 1
    levels = array.astype(np.float32) * (255 if unit else 1)
    rounded = np.rint(levels)
    whole = np.abs(levels - rounded).max() <= (0.07 if unit else 0)  # float16 is that coarse near 1.
    return rounded.astype(np.uint8) if whole and 0 <= rounded.min() <= rounded.max() <= 255 else None


def _unstacked(stacks: np.ndarray, key: str, notes: Notes) -> np.ndarray:
    if stacks.shape[3] > 3:
        if not np.array_equal(stacks[1:, ..., :-3], stacks[:-1, ..., 3:]):
            raise ValueError(f'{key} has {stacks.shape[3]} channels, which are not a stack of frames, oldest first')
        notes[f'{key} stacked {stacks.shape[3] // 3} frames, and each is now stored once'] = 1
    return np.ascontiguousarray(stacks[..., -3:])
