"""Batches of action distributions. Their fields are those of their namesakes in `datagen.policy`.

A draw is what `sample` gives and `log_prob` takes; `action` turns it into what is played. They differ for the squashed
Gaussian, because float32 tanh saturates and cannot be undone.
"""

import math
from typing import Any, NamedTuple

from ..framework import Tensor, tf

_LOG_SQRT_TAU = 0.5 * math.log(math.tau)
_EDGE = 0.999


class Categorical(NamedTuple):
    logits: Tensor  # [B, actions]

    def sample(self, generator: Any) -> Tensor:
        seed = generator.uniform_full_int([2], tf.int32)
        return tf.random.stateless_categorical(self.logits, 1, seed, tf.int32)[:, 0]

    def action(self, draw: Tensor) -> Tensor:
        return draw

    def log_prob(self, draw: Tensor) -> Tensor:
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(draw, self.logits)

    def entropy(self) -> Tensor:
        log_probs = tf.nn.log_softmax(self.logits)
        return -tf.reduce_sum(tf.exp(log_probs) * log_probs, -1)

    def mixed(self, epsilon: float) -> 'Categorical':
        """With that chance of a uniform action."""
        if not epsilon:
            return self
        return Categorical(tf.math.log((1 - epsilon) * tf.nn.softmax(self.logits) + epsilon / self.logits.shape[-1]))


class SquashedNormal(NamedTuple):
    mean: Tensor  # [B, A], before the squash
    std: Tensor  # [B, A]

    def sample(self, generator: Any) -> Tensor:
        """Gradients flow through the draw to the mean and the std."""
        return self.mean + self.std * generator.normal(tf.shape(self.mean))

    def action(self, draw: Tensor) -> Tensor:
        return tf.tanh(draw)

    def log_prob(self, draw: Tensor) -> Tensor:
        """[B] log-densities of the actions, on [-1, 1]."""
        gaussian = -0.5 * tf.square((draw - self.mean) / self.std) - tf.math.log(self.std) - _LOG_SQRT_TAU
        log_slope = 2 * (math.log(2) - draw - tf.nn.softplus(-2 * draw))  # log(1 - tanh(draw)^2)
        return tf.reduce_sum(gaussian - log_slope, -1)

    def action_log_prob(self, action: Tensor) -> Tensor:
        """For replayed actions, whose draws are lost. One at a bound counts as lying just inside it."""
        return self.log_prob(tf.atanh(tf.clip_by_value(action, -_EDGE, _EDGE)))

    def entropy(self) -> Tensor:
        """[B] entropies of the Gaussian: the squashed one has no closed form."""
        return tf.reduce_sum(tf.math.log(self.std) + _LOG_SQRT_TAU + 0.5, -1)


Distribution = Categorical | SquashedNormal
