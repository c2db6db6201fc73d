"""Planning in the world model by the cross-entropy method (CEM), as in PlaNet (Hafner et al., 2019)."""

import numpy as np

from ...framework import Tensor, tf
from ...settings.world import WorldSettings
from ..distributions import SquashedNormal
from .curiosity import Goal
from .dynamics import Dynamics

_MIN_STD = 0.01


class Planner(tf.Module):
    """Stands in for an actor: repeatedly refits a Gaussian over action sequences to the best tenth of its candidates.

    The candidates' noise is fixed and the model runs on its means. The planner is therefore a deterministic function of
    the latent state, like an actor: it can be exported, and its actions have a density.
    """

    def __init__(
        self, rng: np.random.Generator, dynamics: Dynamics, goal: Goal, actions: int, settings: WorldSettings
    ) -> None:
        super().__init__()
        assert settings.candidates and settings.iterations
        self.dynamics = dynamics
        self.goal = goal
        self._iterations = settings.iterations
        self._actions = actions
        self._horizon = settings.horizon
        self._discount = settings.discount
        self._noise = rng.standard_normal((settings.candidates, settings.horizon * actions), np.float32)

    def __call__(self, features: Tensor) -> SquashedNormal:
        """Returns the distribution of the best plans' first action, given [B, size] latent states."""
        candidates = len(self._noise)
        start = tf.reshape(tf.tile(features, [1, candidates]), [-1, self.dynamics.size])
        mean = 0 * features[:, None, :1]
        std = mean + 1
        for _ in range(self._iterations):
            plans = mean + std * self._noise  # [B, candidates, horizon * A]
            returns = tf.reshape(self._returns(start, tf.tanh(plans)), [-1, candidates])
            elite = tf.cast(returns >= tf.math.top_k(returns, candidates // 10).values[:, -1:], tf.float32)
            elite_weight = (elite / tf.reduce_sum(elite, 1, keepdims=True))[..., None]
            mean = tf.reduce_sum(elite_weight * plans, 1, keepdims=True)
            std = tf.sqrt(tf.reduce_sum(elite_weight * tf.square(plans - mean), 1, keepdims=True) + _MIN_STD**2)
        return SquashedNormal(mean[:, 0, : self._actions], std[:, 0, : self._actions])

    def _returns(self, start: Tensor, plans: Tensor) -> Tensor:
        """Returns each plan's discounted sum of imagined rewards, as [B * candidates]."""
        states = [start]
        actions = tf.split(tf.reshape(plans, [-1, self._horizon * self._actions]), self._horizon, 1)
        for action in actions:
            states.append(self.dynamics.imagine(states[-1], action))
        rewards = self.goal(*(tf.concat(each, 0) for each in (states[:-1], actions, states[1:])))
        weights = self._discount ** np.arange(self._horizon, dtype=np.float32)[:, None]
        return tf.reduce_sum(weights * tf.reshape(rewards, [self._horizon, -1]), 0)
