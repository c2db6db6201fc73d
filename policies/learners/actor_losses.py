"""The ways in which an actor-critic improves its policy. Each gives the scalar that the actor descends."""

from collections.abc import Callable
from typing import Any

from ..framework import Tensor, tf
from ..settings.learners import ActorCriticSettings
from . import losses
from .critic_losses import Estimate, Transitions

ActorLoss = Callable[[Any, Transitions, Estimate, ActorCriticSettings], Tensor]


def ascend_soft_q(critic: Any, step: Transitions, estimate: Estimate, settings: ActorCriticSettings) -> Tensor:
    return losses.soft_actor_loss(critic(step.now.features, step.now.action), step.now.log_prob, step.alpha)


def ascend_q(critic: Any, step: Transitions, estimate: Estimate, settings: ActorCriticSettings) -> Tensor:
    """With no entropy bonus, only the penalty keeps the mean from where tanh has no slope and noise no effect."""
    return ascend_soft_q(critic, step, estimate, settings) + losses.saturation_penalty(step.now.policy.mean)


def match_soft_advantage(critic: Any, step: Transitions, estimate: Estimate, settings: ActorCriticSettings) -> Tensor:
    now, log_prob = step.now, step.now.policy.action_log_prob(step.action)
    value = losses.soft_value(critic(now.features, now.action), now.log_prob, step.alpha)
    return losses.weighted_cloning_loss(log_prob, tf.reduce_min(estimate.q, 0) - value - step.alpha * log_prob)


def close_path_error(critic: Any, step: Transitions, estimate: Estimate, settings: ActorCriticSettings) -> Tensor:
    return losses.weighted_cloning_loss(step.now.policy.action_log_prob(step.action), estimate.target - estimate.q[0])


def clone_the_best(critic: Any, step: Transitions, estimate: Estimate, settings: ActorCriticSettings) -> Tensor:
    weight = losses.beats_all(tf.reduce_min(estimate.q, 0), _sampled_q(critic, step, settings))
    return losses.weighted_cloning_loss(step.now.policy.action_log_prob(step.action), weight)


def clone_by_advantage(critic: Any, step: Transitions, estimate: Estimate, settings: ActorCriticSettings) -> Tensor:
    assert settings.advantage_temperature is not None and settings.max_weight is not None
    q, sampled = tf.reduce_min(estimate.q, 0), _sampled_q(critic, step, settings)
    weight = losses.advantage_weight(q, sampled, settings.advantage_temperature, settings.max_weight)
    return losses.weighted_cloning_loss(step.now.policy.action_log_prob(step.action), weight)


def ascend_q_and_clone(critic: Any, step: Transitions, estimate: Estimate, settings: ActorCriticSettings) -> Tensor:
    now = step.now
    q = critic(now.features, now.action)[0]
    climb = settings.q_weight * tf.reduce_mean(q) / tf.stop_gradient(tf.reduce_mean(tf.abs(q)) + 1e-6)
    return losses.squared_distance(now.action, step.action) - climb + losses.saturation_penalty(now.policy.mean)


def clone_above_the_value(critic: Any, step: Transitions, estimate: Estimate, settings: ActorCriticSettings) -> Tensor:
    assert settings.advantage_temperature is not None and settings.max_weight is not None
    q, value = tf.reduce_min(estimate.q, 0), critic.value(step.now.features)[None]
    weight = losses.advantage_weight(q, value, settings.advantage_temperature, settings.max_weight)
    return losses.weighted_cloning_loss(step.now.policy.action_log_prob(step.action), weight)


def _sampled_q(critic: Any, step: Transitions, settings: ActorCriticSettings) -> Tensor:
    """Returns [samples, B]: the smaller Q of fresh actions."""
    assert settings.samples is not None
    policy = step.now.policy
    actions = (policy.action(policy.sample(step.generator)) for _ in range(settings.samples))
    return tf.stack([tf.reduce_min(critic(step.now.features, action), 0) for action in actions])
