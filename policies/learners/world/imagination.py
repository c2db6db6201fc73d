"""An actor and a value that learn from rollouts in the model."""

from typing import Any

import numpy as np
from dm_env import specs

from ...framework import Tensor, tf
from ...settings.network import NetworkSettings
from ...settings.spaces import Spaces
from ...settings.world import WorldSettings
from ..adam import Adam
from ..distributions import Categorical, Distribution
from ..layers import Head
from ..losses import saturation_penalty
from ..networks import Actor, move_towards
from .curiosity import Goal
from .model import WorldModel

_VALUE_UNIT = 10.0  # Values reach 100, which a network that starts near 0 would take long to grow to.


def lambda_returns(reward: Tensor, discount: Tensor, value: Tensor, lam: float) -> Tensor:
    """Returns [T, N] targets that blend every n-step return, from one step at lam=0 to the whole rollout at 1.

    Args:
        reward: [T, N], following action t.
        discount: [T, N], gamma included: the weight of all that follows that reward.
        value: [T, N], of the state that action t leads to.
    """
    targets = [value[-1]]
    for now, weight in zip(
        tf.unstack(reward + (1 - lam) * discount * value)[::-1], tf.unstack(lam * discount)[::-1], strict=True
    ):
        targets.append(now + weight * targets[-1])
    return tf.stack(targets[:0:-1])


class Behavior(tf.Module):
    """The actor climbs the lambda-returns, whose gradients flow back through the dynamics.

    Through a one-hot action they are biased, so with `reinforce` a discrete actor follows the score function instead.
    """

    def __init__(
        self, rng: np.random.Generator, spaces: Spaces, size: int, network: NetworkSettings, settings: WorldSettings
    ) -> None:
        super().__init__()
        self._settings = settings
        self.actor = Actor(rng, Spaces({'state': specs.Array((size,), np.float32)}, spaces.action), network)
        self.value, self.slow_value = (Head(rng, size, network.hidden, 1, gain=0.01) for _ in range(2))
        move_towards(self.slow_value, self.value, 1.0)
        self.spread = tf.Variable(1.0, trainable=False)
        self.actor_optimizer, self.value_optimizer = (
            Adam(each.variables, settings.behavior_rate, max_norm=settings.max_gradient_norm)
            for each in (self.actor, self.value)
        )

    def improve(self, model: WorldModel, goal: Goal, start: Tensor, alive: Tensor, generator: Any) -> dict[str, Tensor]:
        """Takes [N, size] states to start from, and [N] weights for them."""
        settings, count = self._settings, start.shape[0]
        with tf.GradientTape() as tape:
            states, policy, draws, actions = self._roll_out(model, start, generator)
            discrete = isinstance(policy, Categorical)
            entropy = tf.reshape(policy.entropy() if discrete else -policy.log_prob(draws), [-1, count])
            before, after = tf.concat(states[:-1], 0), tf.concat(states[1:], 0)
            reward, discount, value = (
                tf.reshape(each, [-1, count])
                for each in (goal(before, actions, after), model.discounts(after), _VALUE_UNIT * self.slow_value(after))
            )
            returns = lambda_returns(reward, discount, value, settings.return_lambda)
            weight = tf.stop_gradient(alive * tf.math.cumprod(discount, 0, exclusive=True))
            # Returns are measured in their own spread, so that one entropy weight suits every task.
            spread = self.spread.assign_add(0.01 * (tf.math.reduce_std(returns) - self.spread))
            objective = returns
            if discrete and settings.reinforce:
                advantage = tf.stop_gradient(returns - _VALUE_UNIT * tf.reshape(self.value(before), [-1, count]))
                objective = advantage * tf.reshape(policy.log_prob(draws), [-1, count])
            gain = objective / tf.maximum(spread, 1.0) + settings.entropy_weight * entropy
            # A softmax, like tanh, stops learning where it saturates. It needs twice the range.
            actor_loss = saturation_penalty(policy[0] / (1 + discrete)) - tf.reduce_mean(weight * gain)
        self.actor_optimizer.apply(self.actor_optimizer.gradients(actor_loss, tape))
        with tf.GradientTape() as tape:
            error = _VALUE_UNIT * tf.reshape(self.value(before), [-1, count]) - returns
            value_loss = 0.5 * tf.reduce_mean(weight * tf.square(error))
        self.value_optimizer.apply(self.value_optimizer.gradients(value_loss, tape))
        move_towards(self.slow_value, self.value, settings.tau)
        return {'value': tf.reduce_mean(returns), 'value_loss': value_loss, 'entropy': tf.reduce_mean(entropy)}

    def _roll_out(self, model: WorldModel, start: Tensor, generator: Any) -> tuple[list[Tensor], Any, Tensor, Tensor]:
        """Returns horizon + 1 states, and the policy, the draws and the actions between them, as [horizon * N, ...]."""
        horizon, count = self._settings.horizon, start.shape[0]
        states, steps = [start], []
        for noise in tf.unstack(generator.normal((horizon, count, self._settings.stochastic))):
            policy = self.actor(tf.stop_gradient(states[-1]))
            draw = policy.sample(generator)
            action = _differentiable(policy, draw)
            states.append(model.dynamics.imagine(states[-1], action, noise))
            steps.append((policy, draw, action))
        policies, draws, actions = zip(*steps, strict=True)
        whole = type(policies[0])(*(tf.concat(field, 0) for field in zip(*policies, strict=True)))
        return states, whole, tf.concat(draws, 0), tf.concat(actions, 0)


def _differentiable(policy: Distribution, draw: Tensor) -> Tensor:
    """A discrete action is one-hot, with the gradient of its probabilities."""
    if not isinstance(policy, Categorical):
        return policy.action(draw)
    chances = tf.nn.softmax(policy.logits)
    return tf.one_hot(draw, chances.shape[1]) + chances - tf.stop_gradient(chances)
