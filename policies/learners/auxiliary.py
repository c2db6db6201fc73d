"""Auxiliary losses that train an encoder beside the policy's own loss."""

import math

import numpy as np

from ..framework import Tensor, tf
from . import losses
from .attention import Attended, CenteredEncoder, PartsEncoder
from .layers import Dense, Mlp
from .learner import Batch
from .networks import move_towards


class StatePrediction(tf.Module):
    """Predicts the simulator's state from an encoder's features."""

    def __init__(self, rng: np.random.Generator, features: int, state_size: int, width: int) -> None:
        super().__init__()
        self.trunk = Mlp(rng, features, (width,))
        self.head = Dense(rng, width, state_size)

    def __call__(self, features: Tensor, observation: Batch) -> Tensor:
        """Returns the mean squared error in `observation['state']`, given [B, features].

        Each dimension is standardised over the batch, so that large velocities do not outweigh the angles.
        """
        # The floor keeps a dimension that hardly varies from being blown up into noise.
        target = losses.standardized(observation['state'], floor=1e-2)
        return tf.reduce_mean(tf.square(self.head(self.trunk(features)) - target))


def part_loss(attended: Attended, segmentation: Tensor) -> Tensor:
    """Returns the mean KL divergence from each body part's pixels to its attention head's map.

    Each pixel is spread bilinearly over the cells around it. The target's mean is then the part's centroid, not a
    cell's centre.

    Args:
        attended: the output of `PartsEncoder.attend`.
        segmentation: [B, H, W] labels. Head i belongs to label i + 1; label 0, the sky, has no head.
    """
    heads, cells = attended.log_weights.shape[1:]
    side = math.isqrt(cells)
    stride = PartsEncoder.STRIDE
    centers = np.arange(0, segmentation.shape[1], 2) + 0.5  # Every other pixel is enough.
    fractions = np.maximum(1e-6, 1 - np.abs((centers[:, None] - stride / 4) / stride - np.arange(side)))
    fractions = (fractions / fractions.sum(1, keepdims=True)).astype(np.float32)
    mass = tf.one_hot(tf.cast(segmentation[:, ::2, ::2], tf.int32) - 1, heads, axis=1)
    for rows in (len(centers), side):
        mass = tf.transpose(tf.reshape(tf.reshape(mass, [-1, len(centers)]) @ fractions, [-1, rows, side]), [0, 2, 1])
    mass = tf.reshape(mass, [-1, heads, cells])
    target = mass / (tf.reduce_sum(mass, -1, keepdims=True) + 1e-6)  # All zero for a part that is not visible.
    return tf.reduce_mean(tf.reduce_sum(target * (tf.math.log(target + 1e-9) - attended.log_weights), -1))


class LastAction(tf.Module):
    """Predicts the previous action from the features under one attention head.

    The head therefore learns to attend to whatever the actions move, which is the player. This follows the attentive
    dynamics model of Choi et al. (2019).
    """

    _GAIN = 4.0

    def __init__(self, rng: np.random.Generator, actions: int) -> None:
        super().__init__()
        self.head = Dense(rng, CenteredEncoder.CHANNELS, actions, 0.3)

    def __call__(self, attended: Attended, action: Tensor) -> Tensor:
        """Returns the mean cross-entropy of the [B] actions. An action of -1 marks a first frame, and adds no loss."""
        log_probs = tf.nn.log_softmax(self._GAIN * self.head(attended.pooled[:, 0]))
        return -tf.reduce_mean(tf.reduce_sum(tf.one_hot(action, log_probs.shape[1]) * log_probs, 1))


class ValueBins(tf.Module):
    """The auxiliary loss of generalised similarity functions (GSF; Mazoure et al., 2022).

    Observations from different levels should have similar features when they lie in the same quantile of their own
    level's values. For each level, this fits the behaviour policy's value function and its quantiles. A classifier then
    predicts the quantile bin, and only its loss reaches the encoder.
    """

    def __init__(self, rng: np.random.Generator, features: int, width: int, levels: int, bins: int) -> None:
        super().__init__()
        # `slow_values` is the target network, and `edges` holds the quantiles. The names are checkpoint keys.
        self.values = _LevelValues(rng, features, width, levels)
        self.slow_values = _LevelValues(rng, features, width, levels)
        move_towards(self.slow_values, self.values, 1.0)
        self.edges = tf.Variable(tf.zeros((levels, bins - 1)))
        self.trunk = Mlp(rng, features, (width,))
        self.head = Dense(rng, width, bins)

    @property
    def trained(self) -> tuple[Tensor, ...]:
        """The variables for the optimiser: all but the target network's."""
        return self.edges, *self.values.variables, *self.trunk.variables, *self.head.variables

    def __call__(self, features: Tensor, next_features: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns two losses: the TD and quantile regression loss of the values, and the bins' cross-entropy.

        Args:
            features, next_features: [B, features], before and after the transition.
            batch: has `level`, `n_step_return` and `n_step_discount`, each [B].
        """
        level = tf.one_hot(batch['level'], self.edges.shape[0])
        value = self.values(tf.stop_gradient(features), level)
        target = batch['n_step_return'] + batch['n_step_discount'] * self.slow_values(next_features, level)
        excess = tf.stop_gradient(value)[:, None] - level @ self.edges
        fractions = np.linspace(0, 1, self.edges.shape[1] + 2, dtype=np.float32)[1:-1]
        quantile_loss = tf.reduce_mean(tf.maximum(fractions * excess, (fractions - 1) * excess))
        labels = tf.reduce_sum(tf.cast(excess > 0, tf.int32), 1)
        bin_loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, self.head(self.trunk(features)))
        return losses.critic_loss(value[None], tf.stop_gradient(target)) + quantile_loss, tf.reduce_mean(bin_loss)


class _LevelValues(tf.Module):
    """A value network with one output for each level."""

    def __init__(self, rng: np.random.Generator, features: int, width: int, levels: int) -> None:
        super().__init__()
        self.trunk = Mlp(rng, features, (width,))
        self.head = Dense(rng, width, levels, gain=0.01)

    def __call__(self, features: Tensor, level: Tensor) -> Tensor:
        """Returns [B] values, given [B, features] and one-hot [B, levels]."""
        return tf.reduce_sum(self.head(self.trunk(features)) * level, 1)
