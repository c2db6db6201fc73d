"""The networks that take frames to keys, and the policy that looks those keys up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...framework import Tensor, tf
from ...settings.episodic import EpisodicSettings
from ...settings.network import NetworkSettings
from ..distributions import Categorical
from ..encoders import ConvEncoder, ImpalaEncoder, make_encoder
from ..layers import Dense, Head
from .memory import FAR, NEAR


class Encoded(NamedTuple):
    key: Tensor  # [B, key_size]
    mask: Tensor | None = None  # [B, cells] over the frame, or [B, key_size] over a latent; from 0 to 1
    mean: Tensor | None = None  # [B, key_size], of that latent
    log_std: Tensor | None = None


class Keys(tf.Module):
    def __init__(self, rng: np.random.Generator, shape: Sequence[int], network: NetworkSettings, outputs: int) -> None:
        super().__init__()
        self.encoder = make_encoder(rng, shape, network.encoder, network.pad_frames)
        self.head = Head(rng, self.encoder.size, network.hidden, outputs)

    def __call__(self, pixels: Tensor) -> Encoded:
        return Encoded(self.head(self.encoder(pixels)))


class MaskedKeys(Keys):
    """Weighs each cell of the last convolution by a mask."""

    def __init__(self, rng: np.random.Generator, shape: Sequence[int], network: NetworkSettings, outputs: int) -> None:
        super().__init__(rng, shape, network, outputs)
        assert isinstance(self.encoder, ConvEncoder | ImpalaEncoder)
        self._channels = self.encoder.channels
        self.gate = Dense(rng, self._channels, 1)

    def __call__(self, pixels: Tensor) -> Encoded:
        cells = tf.reshape(self.encoder(pixels), [-1, self._channels])
        mask, size = tf.sigmoid(self.gate(cells)), self.encoder.size
        return Encoded(self.head(tf.reshape(mask * cells, [-1, size])), tf.reshape(mask, [-1, size // self._channels]))


class LatentKeys(Keys):
    """A variational encoder. The key is its mean, weighted by a mask that is computed from that mean."""

    def __init__(self, rng: np.random.Generator, shape: Sequence[int], network: NetworkSettings, outputs: int) -> None:
        super().__init__(rng, shape, network, 2 * outputs)
        self.gate = Dense(rng, outputs, outputs)

    def __call__(self, pixels: Tensor) -> Encoded:
        mean, log_std = tf.split(self.head(self.encoder(pixels)), 2, 1)
        mask = tf.sigmoid(self.gate(tf.stop_gradient(mean)))
        return Encoded(mask * mean, mask, mean, log_std)


class Lookup(tf.Module):
    """`Memory.q` as a network, with the keys and the Qs as its weights. So it exports as any policy does."""

    def __init__(self, encoder: Keys, actions: int, settings: EpisodicSettings) -> None:
        super().__init__()
        self.encoder, self._settings = encoder, settings
        self.keys = tf.Variable(tf.fill((settings.capacity, settings.key_size), FAR), trainable=False)
        self.q = tf.Variable(tf.zeros((settings.capacity, actions)), trainable=False)

    def __call__(self, pixels: Tensor) -> Categorical:
        settings = self._settings
        squares = tf.reduce_sum(tf.math.squared_difference(self.encoder(pixels).key[:, None], self.keys), 2)
        nearest = tf.math.top_k(-squares, settings.neighbors)
        distances = tf.sqrt(-nearest.values)
        matched = tf.cast(distances[:, :1] < settings.match_distance, tf.float32)
        weights = (1 - matched * (np.arange(settings.neighbors) > 0).astype(np.float32)) / (distances + NEAR)
        q = tf.reduce_sum(weights[..., None] * tf.gather(self.q, nearest.indices), 1)
        return Categorical(q / tf.reduce_sum(weights, 1, keepdims=True) / settings.temperature)
