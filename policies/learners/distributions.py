"""Batches of action distributions in TensorFlow, with the same fields as those in `datagen/core/policy.py`.

`sample` returns a raw sample, `log_prob` takes one, and `action` turns one into the action for the environment. Samples
and actions differ for the squashed Gaussian: tanh saturates in float32, so the sample cannot be recovered from the
action.
"""

import math
from typing import Any, NamedTuple

from ..framework import Tensor, tf

_LOG_SQRT_TAU = 0.5 * math.log(math.tau)
_EDGE = 0.999


class Categorical(NamedTuple):
    """A distribution over discrete actions."""

    logits: Tensor  # [B, actions]

    def sample(self, generator: Any) -> Tensor:
        """Returns [B] int32 actions, sampled with a `tf.random.Generator`."""
        seed = generator.uniform_full_int([2], tf.int32)
        return tf.random.stateless_categorical(self.logits, 1, seed, tf.int32)[:, 0]

    def action(self, sample: Tensor) -> Tensor:
        """Returns the sample unchanged: a discrete sample is already an action."""
        return sample

    def log_prob(self, sample: Tensor) -> Tensor:
        """Returns the [B] log-probabilities of [B] actions."""
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(sample, self.logits)

    def entropy(self) -> Tensor:
        """Returns the [B] entropies, in nats."""
        log_probs = tf.nn.log_softmax(self.logits)
        return -tf.reduce_sum(tf.exp(log_probs) * log_probs, -1)

    def mixed(self, epsilon: float) -> 'Categorical':
        """Returns this distribution mixed with a uniform one, which has the weight `epsilon`."""
        if not epsilon:
            return self
        return Categorical(tf.math.log((1 - epsilon) * tf.nn.softmax(self.logits) + epsilon / self.logits.shape[-1]))


class SquashedNormal(NamedTuple):
    """A diagonal Gaussian whose samples tanh squashes into [-1, 1]."""

    mean: Tensor  # [B, A], before the squash
    std: Tensor  # [B, A]

    def sample(self, generator: Any) -> Tensor:
        """Returns [B, A] samples before the squash. They are reparameterised, so gradients reach `mean` and `std`."""
        return self.mean + self.std * generator.normal(tf.shape(self.mean))

    def action(self, sample: Tensor) -> Tensor:
        """Returns the [B, A] actions, in [-1, 1], for samples."""
        return tf.tanh(sample)

    def log_prob(self, sample: Tensor) -> Tensor:
        """Returns the [B] log-densities of the squashed actions, given their [B, A] samples."""
        gaussian = -0.5 * tf.square((sample - self.mean) / self.std) - tf.math.log(self.std) - _LOG_SQRT_TAU
        log_slope = 2 * (math.log(2) - sample - tf.nn.softplus(-2 * sample))  # log(1 - tanh(sample)^2)
        return tf.reduce_sum(gaussian - log_slope, -1)

    def action_log_prob(self, action: Tensor) -> Tensor:
        """Returns the [B] log-densities of [B, A] actions whose samples are unknown, such as replayed ones.

        An action at a bound is moved just inside it, where its density is finite.
        """
        return self.log_prob(tf.atanh(tf.clip_by_value(action, -_EDGE, _EDGE)))

    def entropy(self) -> Tensor:
        """Returns the [B] entropies of the Gaussian before the squash. The squashed entropy has no closed form."""
        return tf.reduce_sum(tf.math.log(self.std) + _LOG_SQRT_TAU + 0.5, -1)


Distribution = Categorical | SquashedNormal
