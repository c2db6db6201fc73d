"""The ways in which an actor-critic evaluates its policy: a network, what has a slow copy, and a loss."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..framework import Tensor, tf
from ..settings.learners import ActorCriticSettings
from . import losses
from .distributions import SquashedNormal
from .networks import CriticAndValue, TwinCritic, Value


class Choice(NamedTuple):
    """The policy at a batch of observations, and the action that it takes there now."""

    features: Tensor  # What the critic reads.
    policy: SquashedNormal
    action: Tensor  # [B, A]; gradients flow through it to the actor.
    log_prob: Tensor  # [B]


class Transitions(NamedTuple):
    now: Choice
    action: Tensor  # [B, A], as replayed
    reward: Tensor  # [B]
    discount: Tensor  # [B], gamma included
    following: Choice
    alpha: Tensor  # The temperature; 0 in an algorithm that has none.
    generator: Any

    def soft_target(self, next_q: Tensor) -> Tensor:
        return losses.soft_target(self.reward, self.discount, next_q, self.following.log_prob, self.alpha)

    def plain_target(self, next_value: Tensor) -> Tensor:
        return tf.stop_gradient(self.reward + self.discount * next_value)


class Estimate(NamedTuple):
    loss: Tensor
    q: Tensor  # [critics, B], of the replayed actions
    target: Tensor  # [B]


@dataclasses.dataclass(frozen=True)
class CriticLoss:
    """
    Attributes:
        build: takes a numpy generator, the encoder, the action size and the network settings to a critic.
        followed: picks the part of a critic that has a target network; None where no part has.
        estimate: takes the critic, that target network, the transitions and the settings.
    """

    build: Callable[..., Any]
    followed: Callable[[Any], Any] | None
    estimate: Callable[[Any, Any, Transitions, ActorCriticSettings], Estimate]


def _temporal_difference(critic: Any, slow: Any, step: Transitions, settings: ActorCriticSettings) -> Estimate:
    target = step.soft_target(slow(step.following.features, step.following.action))
    q = critic(step.now.features, step.action)
    return Estimate(losses.critic_loss(q, target), q, target)


def _cross_normalized(critic: Any, slow: None, step: Transitions, settings: ActorCriticSettings) -> Estimate:
    """One pass over both halves, so that replayed and fresh actions are normalised by the same statistics."""
    features = tf.concat([step.now.features, step.following.features], 0)
    q, next_q = tf.split(critic(features, tf.concat([step.action, step.following.action], 0), training=True), 2, 1)
    target = step.soft_target(next_q)
    return Estimate(losses.critic_loss(q, target), q, target)


def _through_a_value(critic: Any, slow: Any, step: Transitions, settings: ActorCriticSettings) -> Estimate:
    now, target = step.now, step.plain_target(slow(step.following.features))
    q = critic(now.features, step.action)
    value_target = tf.stop_gradient(losses.soft_value(critic(now.features, now.action), now.log_prob, step.alpha))
    value_loss = losses.critic_loss(critic.value(now.features)[None], value_target)
    return Estimate(losses.critic_loss(q, target) + value_loss, q, target)


def _discriminating(critic: Any, slow: Any, step: Transitions, settings: ActorCriticSettings) -> Estimate:
    assert settings.discriminator_scale is not None
    target = step.plain_target(tf.reduce_min(slow(step.following.features, step.following.action), 0))
    q, policy_q = (critic(step.now.features, each) for each in (step.action, tf.stop_gradient(step.now.action)))
    return Estimate(losses.discriminator_loss(q, target, policy_q, settings.discriminator_scale), q, target)


def _path_consistent(critic: Any, slow: Any, step: Transitions, settings: ActorCriticSettings) -> Estimate:
    """At the optimum Q = V + alpha log pi, so the policy stands in for a Q network."""
    target = step.plain_target(slow(step.following.features))
    q = (critic(step.now.features) + tf.stop_gradient(step.alpha * step.now.policy.action_log_prob(step.action)))[None]
    return Estimate(losses.critic_loss(q, target), q, target)


def _smoothed(critic: Any, slow: Any, step: Transitions, settings: ActorCriticSettings) -> Estimate:
    assert settings.target_noise is not None
    following = step.following
    noise = settings.target_noise * tf.clip_by_value(step.generator.normal(tf.shape(following.action)), -2.5, 2.5)
    noisy = following._replace(action=tf.clip_by_value(following.action + noise, -1, 1))
    return _temporal_difference(critic, slow, step._replace(following=noisy), settings)


def _conservative(critic: Any, slow: Any, step: Transitions, settings: ActorCriticSettings) -> Estimate:
    """The soft maximum over all actions is estimated from uniform ones and the policy's, by their densities."""
    assert settings.samples and settings.conservatism is not None
    loss, q, target = _temporal_difference(critic, slow, step._replace(alpha=0.0), settings)
    policy, actions, log_probs = step.now.policy, [], []
    for _ in range(settings.samples):
        draw = policy.sample(step.generator)
        actions += [policy.action(draw), step.generator.uniform(tf.shape(draw), -1, 1)]
        log_probs += [policy.log_prob(draw), tf.fill(tf.shape(target), -draw.shape[1] * math.log(2))]
    others = critic.of_each(step.now.features, tf.stop_gradient(tf.stack(actions, 1)))
    penalty = losses.conservative_loss(q, others - tf.stop_gradient(tf.stack(log_probs, 1)))
    return Estimate(loss + settings.conservatism * penalty, q, target)


def _in_sample(critic: Any, slow: Any, step: Transitions, settings: ActorCriticSettings) -> Estimate:
    """Q is never asked about an action outside the data."""
    assert settings.expectile is not None
    features, target = step.now.features, step.plain_target(critic.value(step.following.features))
    q, slow_q = critic(features, step.action), tf.reduce_min(slow(features, step.action), 0)
    value_loss = losses.expectile_loss(critic.value(features), slow_q, settings.expectile)
    return Estimate(losses.critic_loss(q, target) + value_loss, q, target)


def _whole(critic: Any) -> Any:
    return critic


TWIN_Q = CriticLoss(TwinCritic, _whole, _temporal_difference)
CROSS_NORM = CriticLoss(functools.partial(TwinCritic, renormalized=True), None, _cross_normalized)
SEPARATE_VALUE = CriticLoss(CriticAndValue, lambda critic: critic.value, _through_a_value)
DISCRIMINATOR = CriticLoss(TwinCritic, _whole, _discriminating)
SMOOTHED = CriticLoss(TwinCritic, _whole, _smoothed)
CONSERVATIVE = CriticLoss(TwinCritic, _whole, _conservative)
IN_SAMPLE = CriticLoss(CriticAndValue, lambda critic: critic.twin, _in_sample)
PATH_CONSISTENCY = CriticLoss(lambda rng, encoder, _, sizes: Value(rng, encoder, sizes), _whole, _path_consistent)
