"""Residual networks for state vectors, after SimBa (Lee et al., 2024)."""

from collections.abc import Sequence

import numpy as np

from ..framework import Tensor, tf
from .layers import Dense

_EXPANSION = 2  # A block's inner layer is this many times as wide as the block. SimBa's 4 costs twice as much.


class LayerNorm(tf.Module):
    """Standardises each row, then applies a learned scale and offset."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.scale = tf.Variable(tf.ones(size))
        self.offset = tf.Variable(tf.zeros(size))

    def __call__(self, x: Tensor) -> Tensor:
        centered = x - tf.reduce_mean(x, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centered), -1, keepdims=True)
        return centered * tf.math.rsqrt(variance + 1e-5) * self.scale + self.offset


class ResidualBlock(tf.Module):
    """Computes x + dense(relu(dense(layer_norm(x)))). Its first weights are small, so it starts near the identity."""

    def __init__(self, rng: np.random.Generator, width: int) -> None:
        super().__init__()
        self.norm = LayerNorm(width)
        self.widen = Dense(rng, width, _EXPANSION * width, gain=0.8)
        self.narrow = Dense(rng, _EXPANSION * width, width, gain=0.6)

    def __call__(self, x: Tensor) -> Tensor:
        return x + self.narrow(tf.nn.relu(self.widen(self.norm(x))))


class ResidualMlp(tf.Module):
    """A linear layer, one residual block for each of `widths`, and a final layer normalisation.

    The widths must be equal, since each block adds its output to its input.
    """

    def __init__(self, rng: np.random.Generator, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.size = widths[0]
        self.entry = Dense(rng, inputs, self.size)
        self.blocks = [ResidualBlock(rng, width) for width in widths]
        self.norm = LayerNorm(self.size)

    def __call__(self, x: Tensor) -> Tensor:
        x = self.entry(x)
        for block in self.blocks:
            x = block(x)
        return self.norm(x)
