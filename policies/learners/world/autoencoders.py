"""The world model's observation encoders and decoders: one pair for pixels, and one for state vectors."""

import numpy as np

from ...framework import Tensor, tf
from ...settings.network import NetworkSettings
from ...settings.spaces import Spaces
from ..decoder import FrameDecoder
from ..encoders import make_encoder
from ..layers import Head, Identity, Mlp, Projection, Standardized


class PixelAutoencoder(tf.Module):
    """Embeds a stack's newest frame, and reconstructs that frame from the latent state.

    Both work on the difference from a running mean frame, so static scenery uses none of the model's capacity.
    """

    _GAIN = 4.0

    def __init__(
        self, rng: np.random.Generator, side: int, features: int, network: NetworkSettings, decoder: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.count = tf.Variable(0.0, trainable=False)
        self.mean = tf.Variable(tf.zeros((side, side, 3)), trainable=False)
        self.encoder = make_encoder(rng, (side, side, 3), network.encoder, network.pad_frames)
        self.projection = _projection(rng, self.encoder.size, network)
        self.decoder = FrameDecoder(rng, features, side, decoder)
        self.size = self.projection.size

    def track(self, pixels: Tensor) -> None:
        """Updates the mean frame from [B, H, W, 3] frames. It averages over roughly the last 1,000 batches."""
        step = 1 / self.count.assign(tf.minimum(self.count + 1, 1000))
        self.mean.assign_add(step * (tf.reduce_mean(tf.cast(pixels, tf.float32), 0) - self.mean))

    def embed(self, pixels: Tensor) -> Tensor:
        """Returns the [B, size] embeddings of [B, H, W, C] frames."""
        return self.projection(self.encoder(127.5 + self._GAIN * self._difference(pixels)))

    def reconstruction_loss(self, features: Tensor, pixels: Tensor) -> Tensor:
        """Returns [B] losses: half the summed squared error of the decoded frame, with colours from 0 to 1."""
        return 0.5 * tf.reduce_sum(tf.square(self.decoder(features) - self._difference(pixels) / 255), [1, 2, 3])

    def reconstruct(self, features: Tensor) -> Tensor:
        """Returns the [B, H, W, 3] uint8 frames decoded from latent states."""
        return tf.cast(tf.clip_by_value(self.mean + 255 * self.decoder(features), 0, 255), tf.uint8)

    def _difference(self, pixels: Tensor) -> Tensor:
        return tf.cast(pixels[..., -3:] if pixels.shape[-1] > 3 else pixels, tf.float32) - self.mean


class StateAutoencoder(tf.Module):
    """Embeds a standardised state vector, and reconstructs it from the latent state."""

    def __init__(self, rng: np.random.Generator, size: int, features: int, network: NetworkSettings) -> None:
        super().__init__()
        self.scaled = Standardized(size)
        self.encoder = Mlp(rng, size, network.hidden[:1])
        self.projection = _projection(rng, self.encoder.size, network)
        self.decoder = Head(rng, features, network.hidden, size)
        self.size = self.projection.size

    def track(self, state: Tensor) -> None:
        """Updates the running mean and variance from [B, S] states."""
        self.scaled.track(state)

    def embed(self, state: Tensor) -> Tensor:
        """Returns the [B, size] embeddings of [B, S] states."""
        return self.projection(self.encoder(self.scaled(state)))

    def reconstruction_loss(self, features: Tensor, state: Tensor) -> Tensor:
        """Returns [B] losses: half the summed squared error of the decoded state, in standard deviations."""
        return 0.5 * tf.reduce_sum(tf.square(self.decoder(features) - self.scaled(state)), 1)


def make_autoencoder(
    rng: np.random.Generator, spaces: Spaces, features: int, network: NetworkSettings, decoder: tuple[int, ...]
) -> PixelAutoencoder | StateAutoencoder:
    """Returns the autoencoder for the observation that the policy reads.

    Args:
        features: the size of the latent state.
        decoder: the widths of the `FrameDecoder`, for pixels.
    """
    size = spaces.observations[spaces.seen].shape[0]
    if spaces.seen == 'pixels':
        return PixelAutoencoder(rng, size, features, network, decoder)
    return StateAutoencoder(rng, size, features, network)


def _projection(rng: np.random.Generator, inputs: int, network: NetworkSettings) -> Projection | Identity:
    return Projection(rng, inputs, network.projection) if network.projection else Identity(inputs)
