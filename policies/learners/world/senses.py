"""Between observations and the model: each sense embeds a batch of them, and is scored on drawing them back."""

import numpy as np

from ...framework import Tensor, tf
from ...settings.network import NetworkSettings
from ...settings.spaces import Spaces
from ..decoder import FrameDecoder
from ..encoders import make_encoder
from ..layers import Head, Identity, Mlp, Projection, Standardized


class Sight(tf.Module):
    """Reads only a stack's newest frame. It works on the difference from the mean frame, so scenery costs nothing."""

    _GAIN = 4.0

    def __init__(
        self, rng: np.random.Generator, side: int, features: int, network: NetworkSettings, decoder: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.count, self.mean = (tf.Variable(each, trainable=False) for each in (0.0, tf.zeros((side, side, 3))))
        self.encoder = make_encoder(rng, (side, side, 3), network.encoder, network.pad_frames)
        self.projection = _projection(rng, self.encoder.size, network)
        self.decoder, self.size = FrameDecoder(rng, features, side, decoder), self.projection.size

    def track(self, pixels: Tensor) -> None:
        step = 1 / self.count.assign(tf.minimum(self.count + 1, 1000))
        self.mean.assign_add(step * (tf.reduce_mean(tf.cast(pixels, tf.float32), 0) - self.mean))

    def embed(self, pixels: Tensor) -> Tensor:
        return self.projection(self.encoder(127.5 + self._GAIN * self._difference(pixels)))

    def error(self, features: Tensor, pixels: Tensor) -> Tensor:
        """Returns [B]: half the summed squared error, with colours from 0 to 1."""
        return 0.5 * tf.reduce_sum(tf.square(self.decoder(features) - self._difference(pixels) / 255), [1, 2, 3])

    def draw(self, features: Tensor) -> Tensor:
        return tf.cast(tf.clip_by_value(self.mean + 255 * self.decoder(features), 0, 255), tf.uint8)

    def _difference(self, pixels: Tensor) -> Tensor:
        return tf.cast(pixels[..., -3:] if pixels.shape[-1] > 3 else pixels, tf.float32) - self.mean


class Proprioception(tf.Module):
    def __init__(self, rng: np.random.Generator, size: int, features: int, network: NetworkSettings) -> None:
        super().__init__()
        self.scaled, self.encoder = Standardized(size), Mlp(rng, size, network.hidden[:1])
        self.projection = _projection(rng, self.encoder.size, network)
        self.decoder, self.size = Head(rng, features, network.hidden, size), self.projection.size

    def track(self, state: Tensor) -> None:
        self.scaled.track(state)

    def embed(self, state: Tensor) -> Tensor:
        return self.projection(self.encoder(self.scaled(state)))

    def error(self, features: Tensor, state: Tensor) -> Tensor:
        """Returns [B]: half the summed squared error, in standard deviations."""
        return 0.5 * tf.reduce_sum(tf.square(self.decoder(features) - self.scaled(state)), 1)


def make_sense(
    rng: np.random.Generator, spaces: Spaces, features: int, network: NetworkSettings, decoder: tuple[int, ...]
) -> Sight | Proprioception:
    size = spaces.observations[spaces.seen].shape[0]
    if spaces.seen == 'pixels':
        return Sight(rng, size, features, network, decoder)
    return Proprioception(rng, size, features, network)


def _projection(rng: np.random.Generator, inputs: int, network: NetworkSettings) -> Projection | Identity:
    return Projection(rng, inputs, network.projection) if network.projection else Identity(inputs)
