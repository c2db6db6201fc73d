"""Extra losses that shape an encoder. Each maps its features, and what it needs of the batch, to a scalar."""

import math

import numpy as np

from ..framework import Tensor, tf
from . import losses
from .attention import Attended, CenteredEncoder, PartsEncoder
from .layers import Dense, Mlp
from .learner import Batch
from .networks import move_towards


class StatePrediction(tf.Module):
    """Regresses the simulator's state. Each of its numbers is standardised, so fast joints do not drown the angles."""

    def __init__(self, rng: np.random.Generator, features: int, state_size: int, width: int) -> None:
        super().__init__()
        self.trunk = Mlp(rng, features, (width,))
        self.head = Dense(rng, width, state_size)

    def __call__(self, features: Tensor, observation: Batch) -> Tensor:
        # The floor keeps a number that hardly varies from being blown up into noise.
        target = losses.standardized(observation['state'], floor=1e-2)
        return tf.reduce_mean(tf.square(self.head(self.trunk(features)) - target))


def part_loss(attended: Attended, segmentation: Tensor) -> Tensor:
    """The divergence of each spot from the pixels of its part, in [B, H, W] labels. Label 0, the sky, has no spot.

    A pixel is shared between the cells around it, so the spot's mean falls on the part's, and not on a cell's.
    """
    spots, cells = attended.log_weights.shape[1:]
    side, stride = math.isqrt(cells), PartsEncoder.STRIDE
    centers = np.arange(0, segmentation.shape[1], 2) + 0.5  # Every other pixel is enough.
    shares = np.maximum(1e-6, 1 - np.abs((centers[:, None] - stride / 4) / stride - np.arange(side)))
    shares = (shares / shares.sum(1, keepdims=True)).astype(np.float32)
    mass = tf.one_hot(tf.cast(segmentation[:, ::2, ::2], tf.int32) - 1, spots, axis=1)
    for rows in (len(centers), side):
        mass = tf.transpose(tf.reshape(tf.reshape(mass, [-1, len(centers)]) @ shares, [-1, rows, side]), [0, 2, 1])
    mass = tf.reshape(mass, [-1, spots, cells])
    target = mass / (tf.reduce_sum(mass, -1, keepdims=True) + 1e-6)  # All zero for a part that is not in sight.
    return tf.reduce_mean(tf.reduce_sum(target * (tf.math.log(target + 1e-9) - attended.log_weights), -1))


class LastAction(tf.Module):
    """Tells the last action from what lies at one spot, which therefore settles on what the actions move.

    After the attentive dynamics model of Choi et al. (2019).
    """

    _GAIN = 4.0

    def __init__(self, rng: np.random.Generator, actions: int) -> None:
        super().__init__()
        self.head = Dense(rng, CenteredEncoder.CHANNELS, actions, 0.3)

    def __call__(self, attended: Attended, action: Tensor) -> Tensor:
        """`action` is -1, and counts for nothing, where no step led to the frame."""
        log_probs = tf.nn.log_softmax(self._GAIN * self.head(attended.seen[:, 0]))
        return -tf.reduce_mean(tf.reduce_sum(tf.one_hot(action, log_probs.shape[1]) * log_probs, 1))


class ValueBins(tf.Module):
    """Generalised similarity functions (Mazoure et al., 2022): observations of different levels should look alike
    when they stand at the same quantile of their own level's values.

    A value of the data's policy is fitted for each level, and so are its quantiles. Only the bins train the encoder.
    """

    def __init__(self, rng: np.random.Generator, features: int, width: int, levels: int, bins: int) -> None:
        super().__init__()
        self.values, self.slow_values = (_LevelValues(rng, features, width, levels) for _ in range(2))
        move_towards(self.slow_values, self.values, 1.0)
        self.edges = tf.Variable(tf.zeros((levels, bins - 1)))
        self.trunk, self.head = Mlp(rng, features, (width,)), Dense(rng, width, bins)

    @property
    def trained(self) -> tuple[Tensor, ...]:
        return self.edges, *self.values.variables, *self.trunk.variables, *self.head.variables

    def __call__(self, features: Tensor, next_features: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the loss of the values and their quantiles, and that of telling the bins."""
        level = tf.one_hot(batch['level'], self.edges.shape[0])
        value = self.values(tf.stop_gradient(features), level)
        target = batch['n_step_return'] + batch['n_step_discount'] * self.slow_values(next_features, level)
        above = tf.stop_gradient(value)[:, None] - level @ self.edges
        shares = np.linspace(0, 1, self.edges.shape[1] + 2, dtype=np.float32)[1:-1]
        quantile_loss = tf.reduce_mean(tf.maximum(shares * above, (shares - 1) * above))
        labels = tf.reduce_sum(tf.cast(above > 0, tf.int32), 1)
        bin_loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, self.head(self.trunk(features)))
        return losses.critic_loss(value[None], tf.stop_gradient(target)) + quantile_loss, tf.reduce_mean(bin_loss)


class _LevelValues(tf.Module):
    def __init__(self, rng: np.random.Generator, features: int, width: int, levels: int) -> None:
        super().__init__()
        self.trunk, self.head = Mlp(rng, features, (width,)), Dense(rng, width, levels, gain=0.01)

    def __call__(self, features: Tensor, level: Tensor) -> Tensor:
        return tf.reduce_sum(self.head(self.trunk(features)) * level, 1)
