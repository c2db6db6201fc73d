"""A convolutional decoder from a latent vector to a frame."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..framework import Tensor, tf
from .layers import RELU_GAIN, Conv, Dense


class FrameDecoder(tf.Module):
    """Decodes a vector into an image by sub-pixel convolutions.

    A dense layer makes a coarse feature map, each stage doubles its side, and a last layer expands each cell into a
    patch of pixels.

    Args:
        inputs: the size of the vector.
        side: the side of the square image, in pixels.
        widths: the number of channels at each resolution, coarsest first.
    """

    def __init__(self, rng: np.random.Generator, inputs: int, side: int, widths: Sequence[int]) -> None:
        super().__init__()
        self._side = side
        self._patch = 4 if len(widths) < 3 else 2
        self._cells = -(-side // (self._patch * 2 ** (len(widths) - 1)))
        self._first = widths[0]
        self.entry = Dense(rng, inputs, self._cells**2 * widths[0], RELU_GAIN)
        pairs = itertools.pairwise(widths)
        self.stages = [Conv(rng, before, 4 * after, 3, 1, 'SAME', RELU_GAIN) for before, after in pairs]
        self.patches = Conv(rng, widths[-1], 3 * self._patch**2, 1, 1, 'SAME', 0.1)

    def __call__(self, x: Tensor) -> Tensor:
        """Takes [B, inputs]. Returns [B, side, side, 3] unbounded floats."""
        x = tf.reshape(tf.nn.leaky_relu(self.entry(x)), [-1, self._cells, self._cells, self._first])
        for stage in self.stages:
            x = _depth_to_space(tf.nn.leaky_relu(stage(x)), 2)
        return _depth_to_space(self.patches(x), self._patch)[:, : self._side, : self._side]


def _depth_to_space(x: Tensor, factor: int) -> Tensor:
    """Computes `tf.nn.depth_to_space` by reshapes, because its own kernel moves one element at a time."""
    _, side, _, channels = x.shape
    rows = tf.transpose(tf.reshape(x, [-1, side, factor, channels // factor]), [0, 2, 1, 3])
    return tf.reshape(rows, [-1, side * factor, side * factor, channels // factor**2])
