"""Encoders take a batch of observations to [B, size] features. Pixels arrive as uint8."""

from collections.abc import Sequence

import numpy as np

from ..framework import Tensor, tf
from ..settings.network import CONVOLUTIONS, ConvLayer
from .attention import CenteredEncoder, PartsEncoder
from .layers import RELU_GAIN, Conv, Identity
from .stems import PatchStem


def _centered(pixels: Tensor) -> Tensor:
    return tf.cast(pixels, tf.float32) * (1 / 255) - 0.5


class ConvEncoder(tf.Module):
    def __init__(self, rng: np.random.Generator, shape: Sequence[int], layers: Sequence[ConvLayer]) -> None:
        super().__init__()
        side, _, channels = shape
        self.layers = []
        self._pools = tuple(layer.pool for layer in layers)
        for filters, kernel, stride, pool in layers:
            kernel = min(kernel, side)  # Small frames shrink to less than a kernel before the last layer.
            self.layers.append(Conv(rng, channels, filters, kernel, stride, 'VALID', RELU_GAIN))
            side, channels = (side - kernel) // (stride * pool) + 1, filters
        self.size, self.channels = side * side * channels, channels

    def __call__(self, pixels: Tensor) -> Tensor:
        return self.convolve(_centered(pixels))

    def convolve(self, x: Tensor) -> Tensor:
        for layer, pool in zip(self.layers, self._pools, strict=True):
            x = layer(x)
            x = tf.nn.relu(tf.nn.max_pool2d(x, pool, pool, 'SAME') if pool > 1 else x)
        return tf.reshape(x, [-1, self.size])


class MotionEncoder(tf.Module):
    """`narrow`, on the newest frame and the amplified changes between frames."""

    def __init__(self, rng: np.random.Generator, shape: Sequence[int]) -> None:
        super().__init__()
        self.stem = stem = PatchStem(rng, shape)
        self.rest = ConvEncoder(rng, (stem.side, stem.side, stem.filters), CONVOLUTIONS['narrow'][1:])
        self.size = self.rest.size

    def __call__(self, pixels: Tensor) -> Tensor:
        return self.rest.convolve(self.stem(pixels))


class ImpalaEncoder(tf.Module):
    """Three stages, each a convolution, a max-pool and two residual blocks."""

    def __init__(self, rng: np.random.Generator, shape: Sequence[int]) -> None:
        super().__init__()
        side, _, channels = shape
        self.stages = []
        for filters in (16, 32, 32):
            inputs = (channels, filters, filters, filters, filters)
            self.stages.append([Conv(rng, each, filters, 3, 1, 'SAME', 1.0) for each in inputs])
            side, channels = -(-side // 2), filters
        self.size, self.channels = side * side * channels, channels

    def __call__(self, pixels: Tensor) -> Tensor:
        x = _centered(pixels)
        for entry, *blocks in self.stages:
            x = tf.nn.max_pool2d(entry(x), 3, 2, 'SAME')
            for first, second in zip(blocks[::2], blocks[1::2], strict=True):
                x += second(tf.nn.relu(first(tf.nn.relu(x))))
        return tf.reshape(tf.nn.relu(x), [-1, self.size])


Encoder = ConvEncoder | MotionEncoder | ImpalaEncoder | PartsEncoder | CenteredEncoder | Identity
_OTHERS = {'motion': MotionEncoder, 'impala': ImpalaEncoder, 'parts': PartsEncoder, 'centered': CenteredEncoder}


def make_encoder(rng: np.random.Generator, shape: Sequence[int], name: str) -> Encoder:
    """A state vector is its own features, whatever `name` says."""
    if len(shape) == 1:
        return Identity(shape[0])
    if name in CONVOLUTIONS:
        return ConvEncoder(rng, shape, CONVOLUTIONS[name])
    return _OTHERS[name](rng, shape)
