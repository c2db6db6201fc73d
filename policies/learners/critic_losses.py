"""The critic losses of `ActorCritic`, each with the network that it trains.

In the formulas, `a` is the replayed action, `a'` is sampled from the policy at the next observation, and a bar (`Qbar`,
`Vbar`) marks a target network. `discount` includes gamma.
"""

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


class PolicyStep(NamedTuple):
    """The policy at a batch of observations, and an action sampled from it."""

    features: Tensor  # The critic's input: the encoder's features, or the state.
    policy: SquashedNormal
    action: Tensor  # [B, A]; gradients flow through it to the actor.
    log_prob: Tensor  # [B]


class Transitions(NamedTuple):
    """A replayed batch, with the current policy evaluated before (`now`) and after (`following`) each transition."""

    now: PolicyStep
    action: Tensor  # [B, A], as replayed
    reward: Tensor  # [B]
    discount: Tensor  # [B], gamma included
    following: PolicyStep
    alpha: Tensor  # The temperature; 0 in an algorithm that has none.
    generator: Any  # A `tf.random.Generator`.

    def soft_target(self, next_q: Tensor) -> Tensor:
        """Returns [B] targets r + discount (min Q' - alpha log pi(a'|s')), given [critics, B] next Q-values."""
        return losses.soft_target(self.reward, self.discount, next_q, self.following.log_prob, self.alpha)

    def plain_target(self, next_value: Tensor) -> Tensor:
        """Returns [B] targets r + discount V', given [B] next values. No gradient flows through them."""
        return tf.stop_gradient(self.reward + self.discount * next_value)


class Estimate(NamedTuple):
    """A critic's scalar loss on one batch, with the Q-values and targets, which some actor losses reuse."""

    loss: Tensor
    q: Tensor  # [critics, B], of the replayed actions
    target: Tensor  # [B]


@dataclasses.dataclass(frozen=True)
class CriticLoss:
    """How one algorithm builds and trains its critic.

    Attributes:
        build: returns a critic, given a numpy generator, the encoder, the action size and the network settings.
        with_target: returns the part of a critic that has a target network; None if the algorithm has none.
        estimate: computes the loss, given the critic, the target network, the transitions and the settings.
    """

    build: Callable[..., Any]
    with_target: Callable[[Any], Any] | None
    estimate: Callable[[Any, Any, Transitions, ActorCriticSettings], Estimate]


def _soft_td(critic: Any, target_network: Any, batch: Transitions, settings: ActorCriticSettings) -> Estimate:
    """SAC (Haarnoja et al., 2018): regresses Q(s, a) on r + discount (min Qbar(s', a') - alpha log pi(a'|s'))."""
    target = batch.soft_target(target_network(batch.following.features, batch.following.action))
    q = critic(batch.now.features, batch.action)
    return Estimate(losses.critic_loss(q, target), q, target)


def _crossnorm(critic: Any, target_network: None, batch: Transitions, settings: ActorCriticSettings) -> Estimate:
    """CrossNorm (Bhatt et al., 2019): SAC's loss, with batch normalisation in place of a target network.

    (s, a) and (s', a') pass through the critic as one batch, so that the same statistics normalise both.
    """
    features = tf.concat([batch.now.features, batch.following.features], 0)
    q, next_q = tf.split(critic(features, tf.concat([batch.action, batch.following.action], 0), training=True), 2, 1)
    target = batch.soft_target(next_q)
    return Estimate(losses.critic_loss(q, target), q, target)


def _sac_v1(critic: Any, target_network: Any, batch: Transitions, settings: ActorCriticSettings) -> Estimate:
    """The first version of SAC (Haarnoja et al., 2018), which has a value network.

    Regresses Q(s, a) on r + discount Vbar(s'), and V(s) on min Q(s, a_pi) - alpha log pi(a_pi|s), where a_pi is sampled
    from the policy.
    """
    now = batch.now
    target = batch.plain_target(target_network(batch.following.features))
    q = critic(now.features, batch.action)
    value_target = tf.stop_gradient(losses.soft_value(critic(now.features, now.action), now.log_prob, batch.alpha))
    value_loss = losses.critic_loss(critic.value(now.features)[None], value_target)
    return Estimate(losses.critic_loss(q, target) + value_loss, q, target)


def _adversarial(critic: Any, target_network: Any, batch: Transitions, settings: ActorCriticSettings) -> Estimate:
    """Adversarial SAC: `losses.discriminator_loss`, with the target r + discount min Qbar(s', a')."""
    assert settings.discriminator_scale is not None
    target = batch.plain_target(tf.reduce_min(target_network(batch.following.features, batch.following.action), 0))
    q, policy_q = (critic(batch.now.features, each) for each in (batch.action, tf.stop_gradient(batch.now.action)))
    return Estimate(losses.discriminator_loss(q, target, policy_q, settings.discriminator_scale), q, target)


def _pcl(critic: Any, target_network: Any, batch: Transitions, settings: ActorCriticSettings) -> Estimate:
    """Path consistency learning (Nachum et al., 2017): regresses V(s) + alpha log pi(a|s) on r + discount Vbar(s').

    At the optimum Q = V + alpha log pi, so no Q network is needed.
    """
    target = batch.plain_target(target_network(batch.following.features))
    q = (critic(batch.now.features) + tf.stop_gradient(batch.alpha * batch.now.policy.action_log_prob(batch.action)))[
        None
    ]
    return Estimate(losses.critic_loss(q, target), q, target)


def _td3(critic: Any, target_network: Any, batch: Transitions, settings: ActorCriticSettings) -> Estimate:
    """TD3 (Fujimoto et al., 2018): the TD loss, with clipped Gaussian noise added to a'."""
    assert settings.target_noise is not None
    following = batch.following
    noise = settings.target_noise * tf.clip_by_value(batch.generator.normal(tf.shape(following.action)), -2.5, 2.5)
    noisy = following._replace(action=tf.clip_by_value(following.action + noise, -1, 1))
    return _soft_td(critic, target_network, batch._replace(following=noisy), settings)


def _cql(critic: Any, target_network: Any, batch: Transitions, settings: ActorCriticSettings) -> Estimate:
    """Conservative Q-learning (Kumar et al., 2020): the TD loss + conservatism (logsumexp_b Q(s, b) - Q(s, a)).

    The logsumexp over all actions is estimated by importance sampling, from uniform actions and from the policy's. The
    TD target has no entropy term.
    """
    assert settings.samples and settings.conservatism is not None
    loss, q, target = _soft_td(critic, target_network, batch._replace(alpha=0.0), settings)
    policy = batch.now.policy
    actions = []
    log_probs = []
    for _ in range(settings.samples):
        sample = policy.sample(batch.generator)
        actions += [policy.action(sample), batch.generator.uniform(tf.shape(sample), -1, 1)]
        log_probs += [policy.log_prob(sample), tf.fill(tf.shape(target), -sample.shape[1] * math.log(2))]
    sampled_q = critic.for_actions(batch.now.features, tf.stop_gradient(tf.stack(actions, 1)))
    penalty = losses.conservative_loss(q, sampled_q - tf.stop_gradient(tf.stack(log_probs, 1)))
    return Estimate(loss + settings.conservatism * penalty, q, target)


def _iql(critic: Any, target_network: Any, batch: Transitions, settings: ActorCriticSettings) -> Estimate:
    """Implicit Q-learning (Kostrikov et al., 2021), which evaluates Q only at the dataset's actions.

    Regresses Q(s, a) on r + discount V(s'), and fits V(s) to an upper expectile of min Qbar(s, a).
    """
    assert settings.expectile is not None
    features = batch.now.features
    target = batch.plain_target(critic.value(batch.following.features))
    q = critic(features, batch.action)
    target_q = tf.reduce_min(target_network(features, batch.action), 0)
    value_loss = losses.expectile_loss(critic.value(features), target_q, settings.expectile)
    return Estimate(losses.critic_loss(q, target) + value_loss, q, target)


def _whole(critic: Any) -> Any:
    """Selects the whole critic as the part that has a target network."""
    return critic


TWIN_Q = CriticLoss(TwinCritic, _whole, _soft_td)
CROSS_NORM = CriticLoss(functools.partial(TwinCritic, renormalized=True), None, _crossnorm)
SEPARATE_VALUE = CriticLoss(CriticAndValue, lambda critic: critic.value, _sac_v1)
DISCRIMINATOR = CriticLoss(TwinCritic, _whole, _adversarial)
SMOOTHED = CriticLoss(TwinCritic, _whole, _td3)
CONSERVATIVE = CriticLoss(TwinCritic, _whole, _cql)
IN_SAMPLE = CriticLoss(CriticAndValue, lambda critic: critic.twin, _iql)
PATH_CONSISTENCY = CriticLoss(lambda rng, encoder, _, sizes: Value(rng, encoder, sizes), _whole, _pcl)
