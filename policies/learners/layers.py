"""Layers as plain `tf.Module`s: their first weights follow from a numpy generator, whichever Keras is installed."""

import math
from collections.abc import Sequence

import numpy as np

from ..framework import Tensor, tf

RELU_GAIN = math.sqrt(2)


def _orthogonal(rng: np.random.Generator, shape: Sequence[int], gain: float) -> Tensor:
    rows, columns = math.prod(shape[:-1]), shape[-1]
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return tf.Variable(gain * (q if rows >= columns else q.T).reshape(shape).astype(np.float32))


class Dense(tf.Module):
    def __init__(self, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.kernel = _orthogonal(rng, (inputs, outputs), gain)
        self.bias = tf.Variable(tf.zeros(outputs))

    def __call__(self, x: Tensor) -> Tensor:
        return tf.nn.bias_add(tf.matmul(x, self.kernel), self.bias)


class Conv(tf.Module):
    def __init__(
        self, rng: np.random.Generator, inputs: int, outputs: int, size: int, stride: int, padding: str, gain: float
    ) -> None:
        super().__init__()
        self.kernel = _orthogonal(rng, (size, size, inputs, outputs), gain)
        self.bias = tf.Variable(tf.zeros(outputs))
        self._stride, self._padding = stride, padding

    def __call__(self, x: Tensor) -> Tensor:
        return tf.nn.bias_add(tf.nn.conv2d(x, self.kernel, self._stride, self._padding), self.bias)


class Mlp(tf.Module):
    """Dense layers, each followed by a ReLU."""

    def __init__(self, rng: np.random.Generator, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = [Dense(rng, *pair, RELU_GAIN) for pair in zip((inputs, *widths), widths, strict=False)]
        self.size = widths[-1]

    def __call__(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = tf.nn.relu(layer(x))
        return x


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
