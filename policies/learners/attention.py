"""Encoders that first find things in the frame, and then read it from there. What they learn in one place holds in all.

Left to a policy's own loss they find little, so each has a loss in `auxiliary` that says where to look.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..framework import Tensor, tf
from .layers import RELU_GAIN, Conv, Dense
from .stems import PatchStem, motion_basis


class Attended(NamedTuple):
    features: Tensor  # [B, size]
    log_weights: Tensor  # [B, spots, cells]: for each spot, a distribution over the cells of a square grid
    seen: Tensor  # [B, spots, channels]: what lies there


def _look(logits: Tensor, values: Tensor, cells: int) -> tuple[Tensor, Tensor]:
    """Takes [B * cells, spots] logits and [B, cells, channels] values to `log_weights` and `seen`."""
    log_weights = tf.nn.log_softmax(tf.transpose(tf.reshape(logits, [-1, cells, logits.shape[-1]]), [0, 2, 1]))
    return log_weights, tf.exp(log_weights) @ values


class PartsEncoder(tf.Module):
    """Gives the place of each of 16 parts, and a few numbers read there, such as its angle and its speed."""

    SPOTS, STRIDE = 16, 2 * PatchStem.PATCH
    _CHANNELS, _READ, _SHARPNESS, _REACH = 32, 8, 3.0, 3.0

    def __init__(self, rng: np.random.Generator, shape: Sequence[int], pad_frames: bool = True) -> None:
        super().__init__()
        self.stem = PatchStem(rng, shape, pad_frames)
        self.entry = Conv(rng, self.stem.filters, self._CHANNELS, 3, 2, 'SAME', RELU_GAIN)
        self.blocks = [Conv(rng, self._CHANNELS, self._CHANNELS, 3, 1, 'SAME', 1.0) for _ in range(2)]
        self.spots, self.reader = Dense(rng, self._CHANNELS, self.SPOTS, 0.1), Dense(rng, self._CHANNELS, self._READ)
        self.side, self.size = -(-self.stem.side // 2), self.SPOTS * (self._READ + 2)
        line = np.linspace(-self._REACH, self._REACH, self.side, dtype=np.float32)
        self._places = np.stack(np.meshgrid(line, line, indexing='ij'), -1).reshape(-1, 2)

    def __call__(self, pixels: Tensor) -> Tensor:
        return self.attend(pixels).features

    def attend(self, pixels: Tensor) -> Attended:
        x, cells = tf.nn.relu(self.entry(self.stem(pixels))), self.side**2
        for block in self.blocks:
            x = tf.nn.relu(x + block(x))
        x = tf.reshape(x, [-1, self._CHANNELS])
        read = tf.reshape(self.reader(x), [-1, cells, self._READ])
        log_weights, seen = _look(self._SHARPNESS * self.spots(x), read, cells)
        places = tf.reshape(tf.reshape(tf.exp(log_weights), [-1, cells]) @ self._places, [-1, 2 * self.SPOTS])
        return Attended(tf.concat([places, tf.reshape(seen, [-1, self.SPOTS * self._READ])], 1), log_weights, seen)


class CenteredEncoder(tf.Module):
    """Finds the player, and gives the frame as seen from there: finely nearby, and coarsely far away."""

    CHANNELS = 24
    _FILTERS, _READ, _SHARPNESS = 16, 8, 4.0
    _RINGS = (1, 2, 3, 5, 8)  # In cells from the player: where each band of the view begins.

    def __init__(self, rng: np.random.Generator, shape: Sequence[int]) -> None:
        super().__init__()
        self._basis = 2 * motion_basis(shape[2], gain=2.0) / 255
        self.stem = Conv(rng, shape[2], self._FILTERS, 4, 2, 'SAME', RELU_GAIN)
        self.body = Conv(rng, self._FILTERS, self.CHANNELS, 3, 1, 'SAME', RELU_GAIN)
        self.spot, self.reader = Dense(rng, self.CHANNELS, 1, 0.3), Dense(rng, self.CHANNELS, self._READ)
        self._side, self._bands = -(-shape[0] // 4), 2 * len(self._RINGS) + 1
        offsets = np.arange(self._side) - np.arange(self._side)[:, None]
        band = np.sign(offsets) * np.digitize(np.abs(offsets), self._RINGS) + len(self._RINGS)
        member = band[:, None] == np.arange(self._bands)[:, None]  # [player's cell, band, cell]
        weights = member / np.sqrt(np.maximum(member.sum(2, keepdims=True), 1))
        self._views = weights.reshape(self._side, -1).astype(np.float32)
        self.size = self._bands**2 * self._READ + 2 * self._side

    def __call__(self, pixels: Tensor) -> Tensor:
        return self.attend(pixels).features

    def attend(self, pixels: Tensor) -> Attended:
        side, bands = self._side, self._bands
        x = tf.nn.conv2d(tf.cast(pixels, tf.float32) - 127.5, self._basis @ self.stem.kernel, 2, 'SAME')
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.max_pool2d(x, 2, 2, 'SAME'), self.stem.bias))
        x = tf.reshape(tf.nn.relu(self.body(x)), [-1, self.CHANNELS])
        log_weights, seen = _look(self._SHARPNESS * self.spot(x), tf.reshape(x, [-1, side**2, self.CHANNELS]), side**2)
        player = tf.stop_gradient(tf.reshape(tf.exp(log_weights), [-1, side, side]))
        row, column = tf.reduce_sum(player, 2), tf.reduce_sum(player, 1)
        down, across = (tf.reshape(each @ self._views, [-1, bands, side]) for each in (row, column))
        view = down @ tf.reshape(self.reader(x), [-1, side, side * self._READ])
        view = tf.transpose(tf.reshape(view, [-1, bands, side, self._READ]), [0, 2, 1, 3])
        view = across @ tf.reshape(view, [-1, side, bands * self._READ])
        return Attended(tf.concat([tf.reshape(view, [-1, bands**2 * self._READ]), row, column], 1), log_weights, seen)
