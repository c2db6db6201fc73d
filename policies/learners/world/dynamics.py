"""The recurrent state-space model (RSSM) of Hafner et al. (2019).

Its latent state, called `features`, is a deterministic recurrent part followed by a stochastic Gaussian part. Where no
`noise` is given, the stochastic part is the Gaussian's mean.
"""

from typing import NamedTuple

import numpy as np

from ...framework import Tensor, tf
from ..layers import Dense

_MIN_STD = 0.1


class Gaussian(NamedTuple):
    """A diagonal Gaussian over the last axis."""

    mean: Tensor
    std: Tensor

    @classmethod
    def of(cls, output: Tensor) -> 'Gaussian':
        """Builds a Gaussian from a layer's [..., 2 * size] output: the mean, and then the std before a softplus."""
        mean, raw_std = tf.split(output, 2, -1)
        return cls(mean, tf.nn.softplus(raw_std) + _MIN_STD)

    def sample(self, noise: Tensor | None) -> Tensor:
        """Returns mean + std * noise for standard normal `noise`, or the mean if `noise` is None."""
        return self.mean if noise is None else self.mean + self.std * noise

    def divergence(self, other: 'Gaussian') -> Tensor:
        """Returns KL(self || other), summed over the last axis."""
        ratio = self.std / other.std
        gap = (self.mean - other.mean) / other.std
        return tf.reduce_sum(0.5 * (tf.square(ratio) + tf.square(gap) - 1) - tf.math.log(ratio), -1)


class Dynamics(tf.Module):
    """The RSSM's transition, prior and posterior. The arguments after `rng` are the sizes of their vectors."""

    def __init__(self, rng: np.random.Generator, recurrent: int, stochastic: int, actions: int, embedding: int) -> None:
        super().__init__()
        self.sizes = (recurrent, stochastic)
        self.size = recurrent + stochastic
        self.entry = Dense(rng, stochastic + actions, recurrent)
        self.gates = Dense(rng, 2 * recurrent, 3 * recurrent)
        # The hidden and output layers of the prior, and then of the posterior. The names are checkpoint keys.
        self.expecting = Dense(rng, recurrent, recurrent)
        self.expected = Dense(rng, recurrent, 2 * stochastic, 0.5)
        self.seeing = Dense(rng, recurrent + embedding, recurrent)
        self.seen = Dense(rng, recurrent, 2 * stochastic)

    def advance(self, features: Tensor, action: Tensor) -> Tensor:
        """Returns the next [B, recurrent] part, by a GRU, given [B, size] latent states and [B, A] actions."""
        recurrent, stochastic = tf.split(features, list(self.sizes), 1)
        x = tf.nn.elu(self.entry(tf.concat([stochastic, action], 1)))
        reset, candidate, update = tf.split(self.gates(tf.concat([x, recurrent], 1)), 3, 1)
        return recurrent + tf.sigmoid(update) * (tf.tanh(tf.sigmoid(reset) * candidate) - recurrent)

    def prior(self, recurrent: Tensor) -> Gaussian:
        """Returns the distribution of the stochastic part, predicted without the observation."""
        return Gaussian.of(self.expected(tf.nn.elu(self.expecting(recurrent))))

    def posterior(self, recurrent: Tensor, embedding: Tensor) -> Gaussian:
        """Returns the distribution of the stochastic part, given the observation's embedding too."""
        return Gaussian.of(self.seen(tf.nn.elu(self.seeing(tf.concat([recurrent, embedding], 1)))))

    def imagine(self, features: Tensor, action: Tensor, noise: Tensor | None = None) -> Tensor:
        """Returns the next [B, size] latent states, sampled from the prior."""
        recurrent = self.advance(features, action)
        return tf.concat([recurrent, self.prior(recurrent).sample(noise)], 1)

    def observe(
        self, features: Tensor, action: Tensor, embedding: Tensor, noise: Tensor | None = None
    ) -> tuple[Tensor, Gaussian]:
        """Returns the next [B, size] latent states, sampled from the posterior, and that posterior."""
        recurrent = self.advance(features, action)
        posterior = self.posterior(recurrent, embedding)
        return tf.concat([recurrent, posterior.sample(noise)], 1), posterior
