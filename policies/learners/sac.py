"""Soft actor-critic with a learned temperature, from the state or from pixels."""

import math

import numpy as np

from ...datagen.errors import require
from ..framework import Tensor, tf
from ..settings import NetworkSettings, SacSettings
from ..spaces import Spaces
from . import losses
from .adam import Adam
from .augment import random_shift
from .auxiliary import StatePrediction
from .layers import Identity
from .learner import Batch
from .networks import Actor, TwinCritic, move_towards


class Sac(tf.Module):
    """From pixels, the critic shares the actor's convolutions and alone trains them, as in DrQ.

    A critic that reads the state has no use for them. Then the actor's loss trains them, and a state-prediction loss.
    """

    def __init__(self, spaces: Spaces, network: NetworkSettings, settings: SacSettings, seed: int) -> None:
        super().__init__()
        require(
            not settings.state_critic or {'pixels', 'state'} <= set(spaces.observations),
            'state_critic is for an actor that reads pixels; leave it out, or use a pixels-dm-... environment.',
        )
        rng = np.random.default_rng(seed)
        self._settings, self._seen, self._target_entropy = settings, spaces.seen, -float(spaces.action_size)
        self.generator = tf.random.Generator.from_seed(seed)
        self.actor = actor = Actor(rng, spaces, network)
        encoder = Identity(spaces.observations['state'].shape[0]) if settings.state_critic else actor.encoder
        self.critic, self.target_critic = (TwinCritic(rng, encoder, spaces.action_size, network) for _ in range(2))
        move_towards(self.target_critic, self.critic, 1.0)
        self.log_alpha = tf.Variable(math.log(settings.initial_temperature))

        self.method = f'from {spaces.seen} alone'
        self.state_prediction = None
        acting = [*actor.projection.variables, *actor.trunk.variables, *actor.head.variables, self.log_alpha]
        if settings.state_critic:
            self.method = 'from pixels, with a state critic'
            acting += actor.encoder.variables
        if settings.state_critic and settings.state_loss_weight:
            self.method += ' and a state-prediction loss'
            self.state_prediction = StatePrediction(rng, actor.projection.size, encoder.size, network.hidden[0])
            acting += self.state_prediction.variables
        self.actor_optimizer = Adam(acting, settings.learning_rate)
        self.critic_optimizer = Adam(self.critic.variables + encoder.variables, settings.learning_rate)

    @tf.function(autograph=False, reduce_retracing=True)
    def act(self, observation: Tensor) -> Batch:
        policy = self.actor(observation)
        return {'action': policy.action(policy.sample(self.generator))}

    @tf.function(autograph=False)
    def update(self, batch: Batch) -> Batch:
        alpha, observation = tf.exp(self.log_alpha), batch['observation']
        next_features, next_critic_input = self._encode(batch['next_observation'])
        next_action, next_log_prob = self._sample(self.actor.projection(next_features))
        next_q = self.target_critic(next_critic_input, next_action)
        target = losses.soft_target(batch['n_step_return'], batch['n_step_discount'], next_q, next_log_prob, alpha)

        # One pass through the encoder, which is most of the cost, serves both losses.
        with tf.GradientTape(persistent=True) as tape:
            features, critic_input = self._encode(observation)
            q = self.critic(critic_input, batch['action'])
            critic_loss = losses.critic_loss(q, target)
            projected = self.actor.projection(features)
            action, log_prob = self._sample(projected)
            actor_loss = losses.soft_actor_loss(self.critic(critic_input, action), log_prob, alpha)
            total = actor_loss + losses.temperature_loss(self.log_alpha, log_prob, self._target_entropy)
            logged = {'critic_loss': critic_loss, 'actor_loss': actor_loss}
            if self.state_prediction is not None:
                logged['state_loss'] = self.state_prediction(projected, observation)
                total += self._settings.state_loss_weight * logged['state_loss']
        actor_gradients = self.actor_optimizer.gradients(total, tape)
        self.critic_optimizer.apply(self.critic_optimizer.gradients(critic_loss, tape))
        self.actor_optimizer.apply(actor_gradients)
        move_towards(self.target_critic, self.critic, self._settings.tau)
        return logged | {'q': tf.reduce_mean(q), 'entropy': -tf.reduce_mean(log_prob), 'temperature': alpha}

    def _encode(self, observation: Batch) -> tuple[Tensor, Tensor]:
        """Returns the actor's features, and what the critic reads."""
        seen = observation[self._seen]
        if self._seen == 'pixels' and self._settings.shift:
            seen = random_shift(seen, self._settings.shift, self.generator)
        features = self.actor.encoder(seen)
        return features, observation['state'] if self._settings.state_critic else features

    def _sample(self, projected: Tensor) -> tuple[Tensor, Tensor]:
        policy = self.actor.distribution(self.actor.trunk(projected))
        draw = policy.sample(self.generator)
        return policy.action(draw), policy.log_prob(draw)
