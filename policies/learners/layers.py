"""Network layers as plain `tf.Module`s.

They take their initial weights from a numpy generator, so a seed gives the same network whichever Keras is installed.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..framework import Tensor, tf

RELU_GAIN = math.sqrt(2)


def orthogonal(rng: np.random.Generator, shape: Sequence[int], gain: float) -> np.ndarray:
    """Returns float32 weights of `shape` that are orthogonal as a [fan_in, outputs] matrix, scaled by `gain`."""
    rows = math.prod(shape[:-1])
    columns = shape[-1]
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return gain * (q if rows >= columns else q.T).reshape(shape).astype(np.float32)


def pad_edges(x: Tensor, count: int) -> Tensor:
    """Adds `count` rows of zeros below a [B, H, W, C] batch, and as many columns to its right."""
    return tf.pad(x, [[0, 0], [0, count], [0, count], [0, 0]]) if count else x


class Dense(tf.Module):
    """A linear layer from [B, inputs] to [B, outputs], with orthogonal initial weights scaled by `gain`."""

    def __init__(self, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.kernel = tf.Variable(orthogonal(rng, (inputs, outputs), gain))
        self.bias = tf.Variable(tf.zeros(outputs))

    def __call__(self, x: Tensor) -> Tensor:
        return tf.nn.bias_add(tf.matmul(x, self.kernel), self.bias)


class Conv(tf.Module):
    """A 2D convolution of [B, H, W, inputs], with a square kernel of side `size` and no activation."""

    def __init__(
        self, rng: np.random.Generator, inputs: int, outputs: int, size: int, stride: int, padding: str, gain: float
    ) -> None:
        super().__init__()
        self.kernel = tf.Variable(orthogonal(rng, (size, size, inputs, outputs), gain))
        self.bias = tf.Variable(tf.zeros(outputs))
        self._stride = stride
        self._padding = padding

    def __call__(self, x: Tensor) -> Tensor:
        return tf.nn.bias_add(tf.nn.conv2d(x, self.kernel, self._stride, self._padding), self.bias)


class BatchRenorm(tf.Module):
    """Batch renormalisation (Ioffe, 2017).

    Its gradient is that of batch normalisation. Within clipping limits, its output is normalised by the running
    statistics, so training and inference agree.
    """

    _STEP = 0.01
    _EPSILON = 1e-3
    _MAX_RATIO = 3.0
    _MAX_OFFSET = 5.0

    def __init__(self, size: int) -> None:
        super().__init__()
        self.scale = tf.Variable(tf.ones(size))
        self.offset = tf.Variable(tf.zeros(size))
        self.mean = tf.Variable(tf.zeros(size), trainable=False)
        self.std = tf.Variable(tf.ones(size), trainable=False)

    def __call__(self, x: Tensor, training: bool) -> Tensor:
        """Normalises [B, size]. With `training`, it also updates the running statistics."""
        if not training:
            return (x - self.mean) / self.std * self.scale + self.offset
        mean, variance = tf.nn.moments(x, [0])
        std = tf.sqrt(variance + self._EPSILON)
        ratio = tf.stop_gradient(tf.clip_by_value(std / self.std, 1 / self._MAX_RATIO, self._MAX_RATIO))
        gap = tf.stop_gradient(tf.clip_by_value((mean - self.mean) / self.std, -self._MAX_OFFSET, self._MAX_OFFSET))
        self.mean.assign_add(self._STEP * (mean - self.mean))
        self.std.assign_add(self._STEP * (std - self.std))
        return ((x - mean) / std * ratio + gap) * self.scale + self.offset


class Mlp(tf.Module):
    """Dense layers of the given `widths`, each followed by a ReLU; with `renormalized`, by `BatchRenorm` first."""

    def __init__(
        self, rng: np.random.Generator, inputs: int, widths: Sequence[int], renormalized: bool = False
    ) -> None:
        super().__init__()
        self.layers = [Dense(rng, *pair, RELU_GAIN) for pair in zip((inputs, *widths), widths, strict=False)]
        self.norms = [BatchRenorm(width) for width in widths] if renormalized else None
        self.size = widths[-1]

    def __call__(self, x: Tensor, training: bool = False) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = tf.nn.relu(self.norms[index](layer(x), training) if self.norms else layer(x))
        return x


class Head(tf.Module):
    """An `Mlp` followed by a linear output layer, whose initial weights are scaled by `gain`."""

    def __init__(
        self, rng: np.random.Generator, inputs: int, widths: Sequence[int], outputs: int, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.trunk = Mlp(rng, inputs, widths)
        self.head = Dense(rng, self.trunk.size, outputs, gain)

    def __call__(self, x: Tensor) -> Tensor:
        return self.head(self.trunk(x))


class Projection(tf.Module):
    """DrQ's bottleneck: a dense layer, layer normalisation and tanh."""

    def __init__(self, rng: np.random.Generator, inputs: int, size: int) -> None:
        super().__init__()
        self.dense = Dense(rng, inputs, size)
        self.scale = tf.Variable(tf.ones(size))
        self.offset = tf.Variable(tf.zeros(size))
        self.size = size

    def __call__(self, x: Tensor) -> Tensor:
        x = self.dense(x)
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return tf.tanh((x - mean) * tf.math.rsqrt(variance + 1e-5) * self.scale + self.offset)


class Identity(tf.Module):
    """Returns its input. It stands in for an encoder or a projection whose output has `size` features."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def __call__(self, x: Tensor) -> Tensor:
        return x


class Standardized(Identity):
    """Standardises each dimension of a vector by a running mean and variance, which `track` updates."""

    # The variance floor and the clip guard a dimension that has hardly varied so far, such as a touch sensor.
    FLOOR = 1e-4
    LIMIT = 10.0

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.count = tf.Variable(0.0, trainable=False)
        self.mean = tf.Variable(tf.zeros(size), trainable=False)
        self.variance = tf.Variable(tf.ones(size), trainable=False)

    def __call__(self, x: Tensor) -> Tensor:
        return tf.clip_by_value((x - self.mean) * tf.math.rsqrt(self.variance + self.FLOOR), -self.LIMIT, self.LIMIT)

    def track(self, x: Tensor) -> None:
        """Updates the statistics from a [B, size] batch. They average over roughly the last 1,000 batches."""
        step = 1 / self.count.assign(tf.minimum(self.count + 1, 1000))
        mean = self.mean.assign_add(step * (tf.reduce_mean(x, 0) - self.mean))
        self.variance.assign_add(step * (tf.reduce_mean(tf.square(x - mean), 0) - self.variance))
