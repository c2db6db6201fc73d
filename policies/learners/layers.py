"""Layers as plain `tf.Module`s: their first weights follow from a numpy generator, whichever Keras is installed."""

import math
from collections.abc import Sequence

import numpy as np

from ..framework import Tensor, tf

RELU_GAIN = math.sqrt(2)


def orthogonal(rng: np.random.Generator, shape: Sequence[int], gain: float) -> np.ndarray:
    rows, columns = math.prod(shape[:-1]), shape[-1]
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return gain * (q if rows >= columns else q.T).reshape(shape).astype(np.float32)


def pad_edges(x: Tensor, count: int) -> Tensor:
    """Adds `count` rows of zeros below a [B, H, W, C] batch, and as many columns to its right."""
    return tf.pad(x, [[0, 0], [0, count], [0, count], [0, 0]]) if count else x


class Dense(tf.Module):
    def __init__(self, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.kernel = tf.Variable(orthogonal(rng, (inputs, outputs), gain))
        self.bias = tf.Variable(tf.zeros(outputs))

    def __call__(self, x: Tensor) -> Tensor:
        return tf.nn.bias_add(tf.matmul(x, self.kernel), self.bias)


class Conv(tf.Module):
    def __init__(
        self, rng: np.random.Generator, inputs: int, outputs: int, size: int, stride: int, padding: str, gain: float
    ) -> None:
        super().__init__()
        self.kernel = tf.Variable(orthogonal(rng, (size, size, inputs, outputs), gain))
        self.bias = tf.Variable(tf.zeros(outputs))
        self._stride, self._padding = stride, padding

    def __call__(self, x: Tensor) -> Tensor:
        return tf.nn.bias_add(tf.nn.conv2d(x, self.kernel, self._stride, self._padding), self.bias)


class BatchRenorm(tf.Module):
    """Batch renormalisation (Ioffe, 2017). Its gradient is batch normalisation's, and within limits its output is that
    of the running statistics, so training and use agree.
    """

    _STEP, _EPSILON, _MAX_RATIO, _MAX_OFFSET = 0.01, 1e-3, 3.0, 5.0

    def __init__(self, size: int) -> None:
        super().__init__()
        self.scale, self.offset = tf.Variable(tf.ones(size)), tf.Variable(tf.zeros(size))
        self.mean, self.std = (tf.Variable(each, trainable=False) for each in (tf.zeros(size), tf.ones(size)))

    def __call__(self, x: Tensor, training: bool) -> Tensor:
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
    """Dense layers, each followed by a ReLU, and before that by batch renormalisation if asked for."""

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
    """An `Mlp`, and then a linear layer."""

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
        self.scale, self.offset = tf.Variable(tf.ones(size)), tf.Variable(tf.zeros(size))
        self.size = size

    def __call__(self, x: Tensor) -> Tensor:
        x = self.dense(x)
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return tf.tanh((x - mean) * tf.math.rsqrt(variance + 1e-5) * self.scale + self.offset)


class Identity(tf.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def __call__(self, x: Tensor) -> Tensor:
        return x


class Standardized(Identity):
    """Scales each of a vector's numbers by the statistics of the last thousand or so batches given to `track`."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.count, self.mean, self.variance = (
            tf.Variable(each, trainable=False) for each in (0.0, tf.zeros(size), tf.ones(size))
        )

    def __call__(self, x: Tensor) -> Tensor:
        # The floor and the clip are for a number that has hardly varied so far, such as a touch sensor.
        return tf.clip_by_value((x - self.mean) * tf.math.rsqrt(self.variance + 1e-4), -10, 10)

    def track(self, x: Tensor) -> None:
        step = 1 / self.count.assign(tf.minimum(self.count + 1, 1000))
        mean = self.mean.assign_add(step * (tf.reduce_mean(x, 0) - self.mean))
        self.variance.assign_add(step * (tf.reduce_mean(tf.square(x - mean), 0) - self.variance))
