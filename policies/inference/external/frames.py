"""Gives a stack of frames the layout, channel order and scale that a model takes."""

import numpy as np

from ....datagen.core.config import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from ....datagen.core.errors import require
from .description import LAYOUTS, MissingSettings
from .network import InputSpec
from .target import Target

_PROCGEN_SIZE = 64


class Frames:
    """A uint8 HWC input is the environment's own form. Any other was prepared somehow, and the user must say how."""

    def __init__(self, port: InputSpec, target: Target, questions: MissingSettings) -> None:
        axes = port.shape
        while len(axes) > 3 and (axes[0] == 1 or (axes[0] is None and axes == port.shape)):
            axes = axes[1:]
        stated = {key: questions.stated(key) for key in ('layout', 'image_size', 'frame_stack')}
        size = stated['image_size'] or (None if target.parts else _PROCGEN_SIZE)
        readings = {layout: _reading(layout, axes, size, stated['frame_stack']) for layout in LAYOUTS}
        fitting = {layout: each for layout, each in readings.items() if each and stated['layout'] in (None, layout)}
        said = ', '.join(f'"{key}"' for key, value in stated.items() if value)
        require(
            fitting,
            f'The input {port} of {questions.model} is not one stack of {f"{size}x{size}" if size else "square"} '
            + (f'colour frames with the {said} in {questions.location}; correct that file.' if said else '')
            + ('' if said else 'colour frames; save it with a batch of 1, or wrap it in a module:factory.'),
        )
        self._layout = questions.needed('layout', *fitting) if len(fitting) > 1 else next(iter(fitting))
        size, stack = fitting[self._layout]
        self.size: int = size or questions.needed('image_size', 84, 64)
        self.stack: int = stack or questions.needed('frame_stack', 3, 1)

        if port.dtype == np.uint8 and self._layout == 'HWC':
            self._order = questions.stated('channel_order') or 'rgb'
        else:
            self._order = questions.needed('channel_order', 'rgb', 'bgr')
        if port.dtype.kind == 'f':
            self._range = questions.needed('pixel_range', [0, 1], [0, 255], [-1, 1], [-0.5, 0.5])
        else:
            self._range = questions.stated('pixel_range') or [0, 255]
            require(
                self._range == [0, 255] and np.can_cast(np.uint8, port.dtype),
                f'The input {port} of {questions.model} cannot hold pixels from {self._range[0]:g} to '
                f'{self._range[1]:g}; correct "pixel_range" in {questions.location}.',
            )
        black, white = self._range
        self._levels = (black + (white - black) * np.arange(256) / 255).astype(port.dtype)
        stacked = 'T' in self._layout
        self._axes = ['HWTC'.index(axis) for axis in (self._layout if stacked else self._layout.replace('C', 'TC'))]
        sizes = {'H': self.size, 'W': self.size, 'T': self.stack, 'C': 3 if stacked else 3 * self.stack}
        self._shape = (1,) * (len(port.shape) - len(axes)) + tuple(sizes[axis] for axis in self._layout)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Takes uint8 RGB, [size, size, 3 * stack], oldest frame first."""
        frames = pixels.reshape(self.size, self.size, self.stack, 3)
        if self._order == 'bgr':
            frames = frames[..., ::-1]
        frames = np.ascontiguousarray(frames.transpose(self._axes)).reshape(self._shape)
        return frames if self._levels.dtype == np.uint8 else self._levels.take(frames)

    def __str__(self) -> str:
        frames = 'one frame' if self.stack == 1 else f'{self.stack} frames, oldest first,'
        black, white = self._range
        return (
            f'{frames} of {self.size}x{self.size} {self._order.upper()} as {self._layout} from {black:g} to {white:g}'
        )


def _reading(
    layout: str, axes: tuple[int | None, ...], size: int | None, stack: int | None
) -> tuple[int | None, int | None] | None:
    """Returns the frames' size and number, each None where it stays open; or None if the axes cannot be so laid out."""
    if len(layout) != len(axes):
        return None
    named = dict(zip(layout, axes, strict=True))
    channels = named['C']
    if channels is not None and (channels != 3 if 'T' in named else channels % 3):
        return None
    sizes = {each for each in (named['H'], named['W'], size) if each is not None}
    stacks = {each for each in (named.get('T', channels and channels // 3), stack) if each is not None}
    if len(sizes) > 1 or len(stacks) > 1:
        return None
    if any(not MIN_IMAGE_SIZE <= each <= MAX_IMAGE_SIZE for each in sizes):
        return None
    return min(sizes, default=None), min(stacks, default=None)
