"""The off-policy actor-critic. An algorithm is a way to fit the critic, an objective for the actor, and a preset."""

import math

import numpy as np

from ...datagen.core.errors import require
from ..framework import Tensor, tf
from ..settings.learners import ActorCriticSettings
from ..settings.network import NetworkSettings
from ..settings.spaces import Spaces
from . import losses
from .actor_losses import ActorLoss
from .adam import Adam
from .augment import random_shift
from .auxiliary import StatePrediction
from .critic_losses import Choice, CriticLoss, Transitions
from .distributions import SquashedNormal
from .layers import Identity, Standardized
from .learner import Batch
from .networks import Actor, move_towards


class ActorCritic(tf.Module):
    """From pixels, the critic shares the actor's convolutions and alone trains them, as in DrQ.

    A critic that reads the state has no use for them. Then the actor's loss trains them, and a state-prediction loss.
    """

    def __init__(
        self,
        fit: CriticLoss,
        objective: ActorLoss,
        spaces: Spaces,
        network: NetworkSettings,
        settings: ActorCriticSettings,
        seed: int,
    ) -> None:
        super().__init__()
        require(
            not settings.state_critic or {'pixels', 'state'} <= set(spaces.observations),
            'state_critic is for an actor that reads pixels; leave it out, or use a pixels-dm-... environment.',
        )
        rng = np.random.default_rng(seed)
        self._fit, self._objective, self._settings = fit, objective, settings
        self._seen, self._action_size = spaces.seen, spaces.action_size
        self.generator = tf.random.Generator.from_seed(seed)
        self.actor = actor = Actor(rng, spaces, network, fixed_std=settings.noise)
        if settings.standardize_state and spaces.seen == 'state':
            actor.encoder = Standardized(actor.encoder.size)
        encoder = Identity(spaces.observations['state'].shape[0]) if settings.state_critic else actor.encoder
        self.critic = fit.build(rng, encoder, spaces.action_size, network)
        self.target_critic = None
        if fit.followed:
            self.target_critic = fit.followed(fit.build(rng, encoder, spaces.action_size, network))
            self._follow(1.0)

        acting = [*actor.projection.variables, *actor.trunk.variables, *actor.head.variables]
        self.log_alpha = None
        if settings.initial_temperature is not None:
            self.log_alpha = tf.Variable(math.log(settings.initial_temperature))
            acting.append(self.log_alpha)
        self.method = f'from {spaces.seen} alone'
        self.state_prediction = None
        if settings.state_critic:
            self.method = 'from pixels, with a state critic'
            acting += actor.encoder.variables
        if settings.state_critic and settings.state_loss_weight:
            self.method += ' and a state-prediction loss'
            self.state_prediction = StatePrediction(rng, actor.projection.size, encoder.size, network.hidden[0])
            acting += self.state_prediction.variables
        self.actor_optimizer, self.critic_optimizer = (
            Adam(variables, settings.learning_rate, beta1=settings.adam_beta1)
            for variables in (acting, self.critic.trainable_variables + encoder.trainable_variables)
        )

    @tf.function(autograph=False, reduce_retracing=True)
    def act(self, observation: Tensor) -> Batch:
        policy = self.actor(observation)
        draw = policy.sample(self.generator)
        return {'action': policy.action(draw), 'log_prob': policy.log_prob(draw)}

    @tf.function(autograph=False)
    def update(self, batch: Batch) -> Batch:
        settings, observation = self._settings, batch['observation']
        alpha = 0.0 if self.log_alpha is None else tf.exp(self.log_alpha)
        if isinstance(self.actor.encoder, Standardized):
            self.actor.encoder.track(observation['state'])
        next_features, next_critic_input = self._encode(batch['next_observation'])
        following = self._choose(self.actor.projection(next_features), next_critic_input)

        # One pass through the encoder, which is most of the cost, serves both losses.
        with tf.GradientTape(persistent=True) as tape:
            features, critic_input = self._encode(observation)
            projected = self.actor.projection(features)
            now = self._choose(projected, critic_input)
            step = Transitions(
                now, batch['action'], batch['n_step_return'], batch['n_step_discount'], following, alpha, self.generator
            )
            estimate = self._fit.estimate(self.critic, self.target_critic, step, settings)
            total = self._objective(self.critic, step, estimate, settings)
            logged = {'critic_loss': estimate.loss, 'actor_loss': total, 'q': tf.reduce_mean(estimate.q)}
            if settings.target_entropy is not None:
                total += losses.temperature_loss(
                    self.log_alpha, now.log_prob, settings.target_entropy * self._action_size
                )
                logged['temperature'] = alpha
            if self.state_prediction is not None:
                logged['state_loss'] = self.state_prediction(projected, observation)
                total += settings.state_loss_weight * logged['state_loss']
        actor_gradients = self.actor_optimizer.gradients(total, tape)
        self.critic_optimizer.apply(self.critic_optimizer.gradients(estimate.loss, tape))
        self.actor_optimizer.apply(actor_gradients)
        if settings.tau is not None:
            self._follow(settings.tau)
        return logged if settings.noise is not None else logged | {'entropy': -tf.reduce_mean(now.log_prob)}

    def _follow(self, fraction: float) -> None:
        assert self._fit.followed
        move_towards(self.target_critic, self._fit.followed(self.critic), fraction)

    def _encode(self, observation: Batch) -> tuple[Tensor, Tensor]:
        """Returns the actor's features, and what the critic reads."""
        seen = observation[self._seen]
        if self._seen == 'pixels' and self._settings.shift:
            seen = random_shift(seen, self._settings.shift, self.generator)
        features = self.actor.encoder(seen)
        return features, observation['state'] if self._settings.state_critic else features

    def _choose(self, projected: Tensor, critic_input: Tensor) -> Choice:
        policy = self.actor.distribution(self.actor.trunk(projected))
        assert isinstance(policy, SquashedNormal)
        # A fixed noise only explores: the policy that is evaluated and improved is the deterministic one.
        draw = policy.sample(self.generator) if self._settings.noise is None else policy.mean
        return Choice(critic_input, policy, policy.action(draw), policy.log_prob(draw))
