"""The networks that embed frames as keys, and the exported policy that looks keys up in the memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...framework import Tensor, tf
from ...settings.episodic import EpisodicSettings
from ...settings.network import NetworkSettings
from ..distributions import Categorical
from ..encoders import ConvEncoder, ImpalaEncoder, make_encoder
from ..layers import Dense, Head
from .memory import DISTANCE_OFFSET, EMPTY_KEY


class Encoded(NamedTuple):
    """A batch of keys, with the intermediate values that some embeddings' losses need."""

    key: Tensor  # [B, key_size]
    mask: Tensor | None = None  # [B, cells] over the frame, or [B, key_size] over a latent; from 0 to 1
    mean: Tensor | None = None  # [B, key_size], of that latent
    log_std: Tensor | None = None


class Keys(tf.Module):
    """Embeds [B, H, W, C] frames as [B, outputs] keys, with an encoder and an MLP."""

    def __init__(self, rng: np.random.Generator, shape: Sequence[int], network: NetworkSettings, outputs: int) -> None:
        super().__init__()
        self.encoder = make_encoder(rng, shape, network.encoder, network.pad_frames)
        self.head = Head(rng, self.encoder.size, network.hidden, outputs)

    def __call__(self, pixels: Tensor) -> Encoded:
        return Encoded(self.head(self.encoder(pixels)))


class MaskedKeys(Keys):
    """`Keys` with spatial attention: a learned mask weights each cell of the last feature map."""

    def __init__(self, rng: np.random.Generator, shape: Sequence[int], network: NetworkSettings, outputs: int) -> None:
        super().__init__(rng, shape, network, outputs)
        assert isinstance(self.encoder, ConvEncoder | ImpalaEncoder)
        self._channels = self.encoder.channels
        self.gate = Dense(rng, self._channels, 1)

    def __call__(self, pixels: Tensor) -> Encoded:
        cells = tf.reshape(self.encoder(pixels), [-1, self._channels])
        mask = tf.sigmoid(self.gate(cells))
        size = self.encoder.size
        return Encoded(self.head(tf.reshape(mask * cells, [-1, size])), tf.reshape(mask, [-1, size // self._channels]))


class LatentKeys(Keys):
    """`Keys` with a variational encoder. The key is the latent's mean, times a mask computed from that mean."""

    def __init__(self, rng: np.random.Generator, shape: Sequence[int], network: NetworkSettings, outputs: int) -> None:
        super().__init__(rng, shape, network, 2 * outputs)
        self.gate = Dense(rng, outputs, outputs)

    def __call__(self, pixels: Tensor) -> Encoded:
        mean, log_std = tf.split(self.head(self.encoder(pixels)), 2, 1)
        mask = tf.sigmoid(self.gate(tf.stop_gradient(mean)))
        return Encoded(mask * mean, mask, mean, log_std)


class Lookup(tf.Module):
    """`Memory.q` as a network whose weights are the keys and Q-values, so that it exports like any other policy."""

    def __init__(self, encoder: Keys, actions: int, settings: EpisodicSettings) -> None:
        super().__init__()
        self.encoder = encoder
        self._settings = settings
        self.keys = tf.Variable(tf.fill((settings.capacity, settings.key_size), EMPTY_KEY), trainable=False)
        self.q = tf.Variable(tf.zeros((settings.capacity, actions)), trainable=False)

    def __call__(self, pixels: Tensor) -> Categorical:
        """Returns the softmax policy over the nearest keys' Q-values, for [B, H, W, C] frames."""
        settings = self._settings
        squared_distances = tf.reduce_sum(tf.math.squared_difference(self.encoder(pixels).key[:, None], self.keys), 2)
        nearest = tf.math.top_k(-squared_distances, settings.neighbors)
        distances = tf.sqrt(-nearest.values)
        matched = tf.cast(distances[:, :1] < settings.match_distance, tf.float32)
        weights = (1 - matched * (np.arange(settings.neighbors) > 0).astype(np.float32)) / (distances + DISTANCE_OFFSET)
        q = tf.reduce_sum(weights[..., None] * tf.gather(self.q, nearest.indices), 1)
        return Categorical(q / tf.reduce_sum(weights, 1, keepdims=True) / settings.temperature)
