"""Encoders take a batch of observations to [B, size] features. Pixels arrive as uint8."""

from collections.abc import Sequence

import numpy as np

from ..framework import Tensor, tf
from ..settings import CONVOLUTIONS, ConvLayer
from .layers import RELU_GAIN, Conv, Dense, Identity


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
        self.size = side * side * channels

    def __call__(self, pixels: Tensor) -> Tensor:
        return self.convolve(_centered(pixels))

    def convolve(self, x: Tensor) -> Tensor:
        for layer, pool in zip(self.layers, self._pools, strict=True):
            x = layer(x)
            x = tf.nn.relu(tf.nn.max_pool2d(x, pool, pool, 'SAME') if pool > 1 else x)
        return tf.reshape(x, [-1, self.size])


class MotionEncoder(tf.Module):
    """`narrow`, on the newest frame and the amplified changes between frames. A still background cancels in those.

    The change of basis and the scaling are folded into the first kernel, which is applied to patches by one matmul.
    """

    _GAIN = 8.0

    def __init__(self, rng: np.random.Generator, shape: Sequence[int]) -> None:
        super().__init__()
        (filters, self._patch, _, _), *others = CONVOLUTIONS['narrow']
        self._side, channels = shape[0] // self._patch, shape[2]
        basis = self._GAIN * (np.eye(channels, k=-3) - np.eye(channels))
        basis[:, -3:] = np.eye(channels)[:, -3:]
        self._basis = basis.astype(np.float32)
        self.stem = Dense(rng, self._patch**2 * channels, filters, RELU_GAIN)
        self.rest = ConvEncoder(rng, (self._side, self._side, filters), others)
        self.size = self.rest.size

    def __call__(self, pixels: Tensor) -> Tensor:
        side, patch, channels = self._side, self._patch, len(self._basis)
        inputs, filters = self.stem.kernel.shape
        kernel = tf.reshape(self._basis @ tf.reshape(self.stem.kernel, [-1, channels, filters]), [inputs, filters])
        rows = tf.reshape(pixels[:, : side * patch, : side * patch], [-1, patch, side, patch * channels])
        patches = tf.cast(tf.reshape(tf.transpose(rows, [0, 2, 1, 3]), [-1, inputs]), tf.float32)
        x = tf.nn.bias_add(patches @ (kernel / 255), self.stem.bias - 0.5 * tf.reduce_sum(kernel, 0))
        return self.rest.convolve(tf.reshape(tf.nn.relu(x), [-1, side, side, filters]))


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
        self.size = side * side * channels

    def __call__(self, pixels: Tensor) -> Tensor:
        x = _centered(pixels)
        for entry, *blocks in self.stages:
            x = tf.nn.max_pool2d(entry(x), 3, 2, 'SAME')
            for first, second in zip(blocks[::2], blocks[1::2], strict=True):
                x += second(tf.nn.relu(first(tf.nn.relu(x))))
        return tf.reshape(tf.nn.relu(x), [-1, self.size])


Encoder = ConvEncoder | MotionEncoder | ImpalaEncoder | Identity


def make_encoder(rng: np.random.Generator, shape: Sequence[int], name: str) -> Encoder:
    """A state vector is its own features, whatever `name` says."""
    if len(shape) == 1:
        return Identity(shape[0])
    if name in CONVOLUTIONS:
        return ConvEncoder(rng, shape, CONVOLUTIONS[name])
    return {'motion': MotionEncoder, 'impala': ImpalaEncoder}[name](rng, shape)
