"""The recurrent state-space model of Hafner et al. (2019).

Its state, `features`, is a recurrent part and then a Gaussian one. Where there is no noise, the second is its mean.
"""

from typing import NamedTuple

import numpy as np

from ...framework import Tensor, tf
from ..layers import Dense

_MIN_STD = 0.1


class Gaussian(NamedTuple):
    mean: Tensor
    std: Tensor

    @classmethod
    def of(cls, output: Tensor) -> 'Gaussian':
        mean, spread = tf.split(output, 2, -1)
        return cls(mean, tf.nn.softplus(spread) + _MIN_STD)

    def sample(self, noise: Tensor | None) -> Tensor:
        return self.mean if noise is None else self.mean + self.std * noise

    def divergence(self, other: 'Gaussian') -> Tensor:
        """KL(self || other), summed over the last axis."""
        ratio, gap = self.std / other.std, (self.mean - other.mean) / other.std
        return tf.reduce_sum(0.5 * (tf.square(ratio) + tf.square(gap) - 1) - tf.math.log(ratio), -1)


class Dynamics(tf.Module):
    def __init__(self, rng: np.random.Generator, recurrent: int, stochastic: int, actions: int, embedding: int) -> None:
        super().__init__()
        self.sizes, self.size = (recurrent, stochastic), recurrent + stochastic
        self.entry, self.gates = Dense(rng, stochastic + actions, recurrent), Dense(rng, 2 * recurrent, 3 * recurrent)
        self.expecting, self.expected = Dense(rng, recurrent, recurrent), Dense(rng, recurrent, 2 * stochastic, 0.5)
        self.seeing, self.seen = Dense(rng, recurrent + embedding, recurrent), Dense(rng, recurrent, 2 * stochastic)

    def advance(self, features: Tensor, action: Tensor) -> Tensor:
        """Returns the next recurrent part, by a gated recurrent unit."""
        recurrent, stochastic = tf.split(features, list(self.sizes), 1)
        x = tf.nn.elu(self.entry(tf.concat([stochastic, action], 1)))
        reset, candidate, update = tf.split(self.gates(tf.concat([x, recurrent], 1)), 3, 1)
        return recurrent + tf.sigmoid(update) * (tf.tanh(tf.sigmoid(reset) * candidate) - recurrent)

    def prior(self, recurrent: Tensor) -> Gaussian:
        return Gaussian.of(self.expected(tf.nn.elu(self.expecting(recurrent))))

    def posterior(self, recurrent: Tensor, embedding: Tensor) -> Gaussian:
        return Gaussian.of(self.seen(tf.nn.elu(self.seeing(tf.concat([recurrent, embedding], 1)))))

    def imagine(self, features: Tensor, action: Tensor, noise: Tensor | None = None) -> Tensor:
        recurrent = self.advance(features, action)
        return tf.concat([recurrent, self.prior(recurrent).sample(noise)], 1)

    def observe(
        self, features: Tensor, action: Tensor, embedding: Tensor, noise: Tensor | None = None
    ) -> tuple[Tensor, Gaussian]:
        recurrent = self.advance(features, action)
        posterior = self.posterior(recurrent, embedding)
        return tf.concat([recurrent, posterior.sample(noise)], 1), posterior
