"""Converts another tool's observations to pixelroll's names, shapes and dtypes."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from . import frames
from .source_episode import AmbiguousError, Notes

_PICTURE_NAMES = ('pixels', 'image', 'observation')  # The first of these that is there becomes `pixels`.
_PICTURE, _VECTOR, _OTHER = range(3)


def convert(
    given: Mapping[str, np.ndarray], channels_first: bool, highs: Mapping[str, float], notes: Notes
) -> dict[str, np.ndarray]:
    """Returns the observations as a dataset stores them.

    One picture becomes `pixels`. One vector becomes `state`; several keep their names, and `state` joins them.

    Args:
        given: [N, ...] arrays, by the source's names.
        channels_first: the format declares this order for pictures.
        highs: the largest value of each observation, where the source declares it.
        notes: gains a line for each decision that the user should know of.
    """
    pictures, vectors, others = groups = ({}, {}, {})
    for key, value in given.items():
        for group, part, array in _parts(key, np.asarray(value), channels_first, highs.get(key), notes):
            name = re.sub(r'\W', '_', part, flags=re.ASCII)
            if name in pictures | vectors | others:
                raise AmbiguousError(
                    f'two observations would both be named {name}', f'leave one out with `skip_observations={[key]}`'
                )
            groups[group][name] = array
    if pictures and 'pixels' not in vectors | others:
        main = next((name for name in _PICTURE_NAMES if name in pictures), next(iter(pictures)))
        pictures['pixels'] = pictures.pop(main)
        if len(pictures) > 1:
            notes[f'`pixels` is the picture {main}'] = 1
    if vectors and 'state' not in pictures | vectors | others:
        vectors = _with_state(vectors, notes)
    if not pictures | vectors | others:
        raise ValueError('it has no observations')
    return pictures | vectors | others


def to_stored_dtype(array: np.ndarray, name: str) -> np.ndarray:
    """Returns floats as float32, flags as uint8 and other integers as int32."""
    if array.dtype.kind == 'f':
        with np.errstate(over='ignore'):  # What overflows is refused later, as not finite.
            return array.astype(np.float32)
    converted = array.astype(np.uint8 if array.dtype in (np.bool_, np.uint8) else np.int32)
    if not np.array_equal(converted, array):
        cause = f'{name} has a whole number that does not fit in 32 bits'
        raise ValueError(cause) if name == 'action' else AmbiguousError(cause, f'give `skip_observations={[name]}`')
    return converted


def _parts(
    key: str, array: np.ndarray, channels_first: bool, high: float | None, notes: Notes
) -> Iterator[tuple[int, str, np.ndarray]]:
    """Yields the group, name and array of each observation that the source's `key` holds."""
    if array.dtype.kind not in 'biuf' or not array.size:
        notes[f'The observation {key} was left out: it is not an array of numbers'] = 1
    elif array.ndim <= 2:
        yield _VECTOR, key, to_stored_dtype(array, key)
    elif (stacks := frames.rgb_frames(array, channels_first, high)) is None:
        if key != 'segmentation':
            notes[f'{key} is not 8-bit RGB, so it keeps its name and is never stacked'] = 1
        yield _OTHER, key, to_stored_dtype(_at_most_three_axes(array, key, notes), key)
    elif (single := frames.newest(stacks)) is not None:
        if stacks.shape[1] > 1:
            notes[f'{key} stacked {stacks.shape[1]} frames, and each is now stored once'] = 1
        yield _PICTURE, key, np.ascontiguousarray(single)
    else:
        notes[f'{key} holds {stacks.shape[1]} separate pictures, which are now {key}_0 and so on'] = 1
        for index in range(stacks.shape[1]):
            yield _PICTURE, f'{key}_{index}', np.ascontiguousarray(stacks[:, index])


def _at_most_three_axes(array: np.ndarray, key: str, notes: Notes) -> np.ndarray:
    """Returns the array with at most three axes in each row, by merging leading axes. A grey image loses its last."""
    if array.dtype == np.uint8 and array.ndim > 3 and array.shape[-1] == 1:
        array = array[..., 0]
    if array.ndim > 4:
        notes[f'{key} had the shape {list(array.shape[1:])}; its leading axes are now one'] = 1
        array = array.reshape(len(array), -1, *array.shape[-2:])
    return array


def _with_state(vectors: dict[str, np.ndarray], notes: Notes) -> dict[str, np.ndarray]:
    """Returns the vectors with a `state` that concatenates them. A single vector is only renamed."""
    state = np.concatenate([each.reshape(len(each), -1) for each in vectors.values()], 1, dtype=np.float32)
    if len(vectors) > 1:
        notes[f'`state` joins {", ".join(vectors)}, in that order'] = 1
        return {'state': state, **vectors}
    ((name, vector),) = vectors.items()
    if vector.dtype == np.int32 and not np.array_equal(state.reshape(vector.shape), vector):
        raise ValueError(f'{name} has whole numbers that float32 would round, so it cannot become `state`')
    if name != 'observation':
        notes[f'`state` is the vector {name}'] = 1
    return {'state': state}
