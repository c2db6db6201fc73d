"""Sorts the parts of a Gymnasium observation into frames, one `state` vector and text."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ...core.cameras import frames_key
from ...core.errors import UsageError, require
from ..env import Observation
from . import leaves
from .images import ImageFormat

_MAX_STATE_SIZE = 2**14
_MAIN_IMAGE_NAMES = ('pixels', 'image', 'rgb')  # Among several images, the first with such a name is `pixels`.
_NUMERIC_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class ObservationLayout:
    """Says where each part of an observation space is stored, and converts observations.

    Images become `pixels` and `pixels_KEY`. Other numbers are flattened into `state` as `gymnasium.spaces.flatten`
    does it, so discrete values are one-hot. Text becomes the episode's metadata `text_KEY`.

    One channel of floats may be a grey picture, or a depth map or a table that rounding to 256 levels would spoil. The
    space does not say which, so it is stored both as an image and in `state`.

    Args:
        space: the observation space.
        example: one observation. It shows which custom spaces, such as MiniGrid's mission, hold text.
        env_name: for errors.

    Attributes:
        frame_shapes: the height and width of each image, by its key.
        state_parts: where each of the other numeric parts lies in `state`.
        text_keys: the metadata names of the parts that are text.
        notes: sentences on how observations are stored, where that may surprise.

    Raises:
        UsageError: a part is none of these, or is too large for `state`.
    """

    def __init__(self, space: Any, example: Any, env_name: str) -> None:
        self._env_name = env_name
        self._numbers: list[tuple[leaves.Path, Any, slice]] = []
        self._texts: dict[str, tuple[leaves.Path, Any]] = {}
        self._images: dict[str, tuple[leaves.Path, Any, ImageFormat]] = {}
        self._state_size = 0
        self.state_parts: dict[str, range] = {}
        self.notes: list[str] = []
        images = []
        for path, leaf in leaves.leaves(space):
            with self._naming(path, leaf):
                if image_format := ImageFormat.of(leaf):
                    images.append((path, leaf, image_format))
                    if not image_format.is_colour and np.issubdtype(leaf.dtype, np.floating):
                        self._add_unrounded(path, leaf)
                elif isinstance(leaf, _NUMERIC_SPACES):
                    self._add_numbers(path, leaf)
                elif isinstance(leaves.value_at(example, path), str):
                    self._add_text(path, leaf)
                else:
                    raise ValueError(
                        'is not supported. Observations can be Box, Discrete, MultiDiscrete, MultiBinary or text, or a '
                        'Dict or Tuple of those; register the environment with an ObservationWrapper that gives these'
                    )
        images.sort(key=lambda each: (leaves.name_of(each[0]) not in _MAIN_IMAGE_NAMES, not each[2].is_colour))
        for image in images:
            key = frames_key(leaves.name_of(image[0])) if self._images else 'pixels'
            require(key not in self._images, f'In {env_name}, two images would both be stored as {key}; rename one.')
            self._images[key] = image
        self.frame_shapes = {key: image_format.shape for key, (_, _, image_format) in self._images.items()}
        self.text_keys = tuple(self._texts)

    def frames(self, observation: Any) -> Observation:
        """Returns copies of an observation's images as [H, W, 3] uint8, by key."""
        frames = {}
        for key, (path, space, image_format) in self._images.items():
            with self._naming(path, space):
                frames[key] = image_format.convert(_array_at(observation, path, space))
        return frames

    def state(self, observation: Any) -> Observation:
        """Returns a dict with the observation's `state` as a new float32 vector, or {} if it has no such numbers."""
        state = np.empty(self._state_size, np.float32)
        for path, space, where in self._numbers:
            with self._naming(path, space):
                array = _array_at(observation, path, space)
                if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
                    if not space.contains(array.astype(space.dtype)):
                        raise ValueError(f'is {array.tolist()}, which is outside its space')
                    array = np.asarray(spaces.flatten(space, array.astype(space.dtype)))
                state[where] = np.ravel(array)
        return {'state': state} if self._numbers else {}

    def texts(self, observation: Any) -> dict[str, str]:
        """Returns an observation's text, by metadata name."""
        texts = {}
        for key, (path, space) in self._texts.items():
            with self._naming(path, space):
                texts[key] = str(leaves.value_at(observation, path))
        return texts

    def _add_numbers(self, path: leaves.Path, space: Any) -> None:
        start = self._state_size
        self._state_size += int(spaces.flatdim(space))
        if self._state_size > _MAX_STATE_SIZE:
            stacked = len(space.shape) > 2 and math.prod(space.shape) > _MAX_STATE_SIZE
            advice = 'Give single frames, and stack them with `frame_stack`' if stacked else 'Make it smaller'
            raise ValueError(
                f'is not an image with 1 or 3 channels, and would take `state` past {_MAX_STATE_SIZE:,} numbers. '
                + advice
            )
        self._numbers.append((path, space, slice(start, self._state_size)))
        self.state_parts[leaves.name_of(path) or 'state'] = range(start, self._state_size)

    def _add_unrounded(self, path: leaves.Path, space: Any) -> None:
        if self._state_size + math.prod(space.shape) > _MAX_STATE_SIZE:
            raise ValueError(
                f'is one channel of floats, which `state` keeps unrounded, and would take it past {_MAX_STATE_SIZE:,} '
                'numbers. Make it smaller, or give it as uint8 if 256 levels are enough'
            )
        self._add_numbers(path, space)
        self.notes.append(
            f'In {self._env_name}, {leaves.in_words("observation", path, space)} is one channel of floats, so it is '
            'stored both as an image and, unrounded, in `state`. If it is only a picture, uint8 would save that space.'
        )

    def _add_text(self, path: leaves.Path, space: Any) -> None:
        name = leaves.name_of(path) or 'observation'
        key = 'text_' + (re.sub(r'[^a-z]+', '_', name.lower()).strip('_') or 'observation')
        if key in self._texts:
            raise ValueError(f'would be stored as {key}, like another; tell their names apart by letters')
        self._texts[key] = (path, space)
        self.notes.append(f"The text {name} is stored once an episode, as `metadata['{key}']`. Policies do not see it.")

    @contextlib.contextmanager
    def _naming(self, path: leaves.Path, space: Any) -> Iterator[None]:
        """Turns a complaint about one part of the observation into a UsageError that names the part."""
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            problem = error if isinstance(error, ValueError) else 'is not in what the environment returned'
            what = leaves.in_words('observation', path, space)
            raise UsageError(f'In {self._env_name}, {what} {problem}.') from None


def _array_at(observation: Any, path: leaves.Path, space: Any) -> np.ndarray:
    array = np.asarray(leaves.value_at(observation, path))
    if array.shape != space.shape or array.dtype.kind not in 'biuf':
        raise ValueError(f'came as {array.dtype} of shape {array.shape}')
    return array
