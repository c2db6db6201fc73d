"""Extra losses that shape an encoder. Each maps its features, and what it needs of the batch, to a scalar."""

import numpy as np

from ..framework import Tensor, tf
from . import losses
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
