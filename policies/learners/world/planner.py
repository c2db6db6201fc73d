"""The cross-entropy method: a search in the model, in place of an actor."""

import numpy as np

from ...framework import Tensor, tf
from ...settings.world import WorldSettings
from ..distributions import SquashedNormal
from .curiosity import Goal
from .dynamics import Dynamics

_MIN_STD = 0.01


class Planner(tf.Module):
    """Refits a Gaussian over plans to the best tenth of its candidates, and gives that of the first action.

    Its noise is fixed and the model runs on its means. So it is a function of the state as an actor is: it exports,
    and its actions have a density.
    """

    def __init__(
        self, rng: np.random.Generator, dynamics: Dynamics, goal: Goal, actions: int, settings: WorldSettings
    ) -> None:
        super().__init__()
        assert settings.candidates and settings.iterations
        self.dynamics, self.goal, self._iterations = dynamics, goal, settings.iterations
        self._actions, self._horizon, self._discount = actions, settings.horizon, settings.discount
        self._noise = rng.standard_normal((settings.candidates, settings.horizon * actions), np.float32)

    def __call__(self, features: Tensor) -> SquashedNormal:
        candidates = len(self._noise)
        start = tf.reshape(tf.tile(features, [1, candidates]), [-1, self.dynamics.size])
        mean = 0 * features[:, None, :1]
        std = mean + 1
        for _ in range(self._iterations):
            plans = mean + std * self._noise  # [B, candidates, horizon * A]
            returns = tf.reshape(self._returns(start, tf.tanh(plans)), [-1, candidates])
            elite = tf.cast(returns >= tf.math.top_k(returns, candidates // 10).values[:, -1:], tf.float32)
            share = (elite / tf.reduce_sum(elite, 1, keepdims=True))[..., None]
            mean = tf.reduce_sum(share * plans, 1, keepdims=True)
            std = tf.sqrt(tf.reduce_sum(share * tf.square(plans - mean), 1, keepdims=True) + _MIN_STD**2)
        return SquashedNormal(mean[:, 0, : self._actions], std[:, 0, : self._actions])

    def _returns(self, start: Tensor, plans: Tensor) -> Tensor:
        states, actions = [start], tf.split(tf.reshape(plans, [-1, self._horizon * self._actions]), self._horizon, 1)
        for action in actions:
            states.append(self.dynamics.imagine(states[-1], action))
        rewards = self.goal(*(tf.concat(each, 0) for each in (states[:-1], actions, states[1:])))
        weights = self._discount ** np.arange(self._horizon, dtype=np.float32)[:, None]
        return tf.reduce_sum(weights * tf.reshape(rewards, [self._horizon, -1]), 0)
