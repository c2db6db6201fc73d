"""The off-policy actor-critic learner behind SAC, DDPG, CQL, IQL and their relatives.

Each of those algorithms is this learner with one critic loss, one actor loss and a preset of hyperparameters.
`actor_critics.py` lists the combinations.
"""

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
from .critic_losses import CriticLoss, PolicyStep, Transitions
from .distributions import SquashedNormal
from .layers import Identity, Standardized
from .learner import Batch
from .networks import Actor, move_towards


class ActorCritic(tf.Module):
    """Trains an actor and a critic on batches of n-step transitions.

    With pixels, the critic shares the actor's encoder, and only the critic loss trains it, as in DrQ (Kostrikov et al.,
    2020). With `state_critic`, the critic reads the simulator's state instead, so the actor loss and a state-prediction
    loss train the encoder.

    Args:
        critic_loss: how the critic is built and trained, from `critic_losses.py`.
        actor_loss: how the policy is improved, from `actor_losses.py`.
        seed: decides the initial weights and all sampling.
    """

    def __init__(
        self,
        critic_loss: CriticLoss,
        actor_loss: ActorLoss,
        spaces: Spaces,
        network: NetworkSettings,
        settings: ActorCriticSettings,
        seed: int,
    ) -> None:
        super().__init__()
        require(
            not settings.state_critic or {'pixels', 'state'} <= set(spaces.observations),
            "`settings={'state_critic': True}` is for an actor that reads pixels; leave it out, or use a "
            'pixels-dm-... environment.',
        )
        rng = np.random.default_rng(seed)
        self._critic_loss = critic_loss
        self._actor_loss = actor_loss
        self._settings = settings
        self._input_key = spaces.seen
        self._action_size = spaces.action_size
        self.generator = tf.random.Generator.from_seed(seed)
        self.actor = actor = Actor(rng, spaces, network, fixed_std=settings.noise)
        if settings.standardize_state and spaces.seen == 'state':
            actor.encoder = Standardized(actor.encoder.size)
        encoder = Identity(spaces.observations['state'].shape[0]) if settings.state_critic else actor.encoder
        self.critic = critic_loss.build(rng, encoder, spaces.action_size, network)
        self.target_critic = None
        if critic_loss.with_target:
            self.target_critic = critic_loss.with_target(critic_loss.build(rng, encoder, spaces.action_size, network))
            self._update_target(1.0)

        actor_variables = [*actor.projection.variables, *actor.trunk.variables, *actor.head.variables]
        self.log_alpha = None
        if settings.initial_temperature is not None:
            self.log_alpha = tf.Variable(math.log(settings.initial_temperature))
            actor_variables.append(self.log_alpha)
        self.method = f'from {spaces.seen} alone'
        self.state_prediction = None
        if settings.state_critic:
            self.method = 'from pixels, with a state critic'
            actor_variables += actor.encoder.variables
        if settings.state_critic and settings.state_loss_weight:
            self.method += ' and a state-prediction loss'
            self.state_prediction = StatePrediction(rng, actor.projection.size, encoder.size, network.hidden[0])
            actor_variables += self.state_prediction.variables
        critic_variables = self.critic.trainable_variables + encoder.trainable_variables
        self.actor_optimizer = Adam(actor_variables, settings.learning_rate, beta1=settings.adam_beta1)
        self.critic_optimizer = Adam(critic_variables, settings.learning_rate, beta1=settings.adam_beta1)

    @tf.function(autograph=False, reduce_retracing=True)
    def act(self, observation: Tensor) -> Batch:
        """Samples from the policy. Returns `action` [B, A] and `log_prob` [B] for a batch of observations."""
        policy = self.actor(observation)
        sample = policy.sample(self.generator)
        return {'action': policy.action(sample), 'log_prob': policy.log_prob(sample)}

    @tf.function(autograph=False)
    def update(self, batch: Batch) -> Batch:
        """Takes one gradient step on the critic, the actor and the temperature, and updates the target network.

        Args:
            batch: `observation`, `action`, `n_step_return`, `n_step_discount` and `next_observation`, each [B, ...].

        Returns:
            Scalars to log, by name.
        """
        settings = self._settings
        observation = batch['observation']
        alpha = 0.0 if self.log_alpha is None else tf.exp(self.log_alpha)
        if isinstance(self.actor.encoder, Standardized):
            self.actor.encoder.track(observation['state'])
        next_features, next_critic_input = self._encode(batch['next_observation'])
        next_step = self._policy_step(self.actor.projection(next_features), next_critic_input)

        # One pass through the encoder, which is most of the cost, serves both losses.
        with tf.GradientTape(persistent=True) as tape:
            features, critic_input = self._encode(observation)
            projected = self.actor.projection(features)
            now = self._policy_step(projected, critic_input)
            transitions = Transitions(
                now, batch['action'], batch['n_step_return'], batch['n_step_discount'], next_step, alpha, self.generator
            )
            estimate = self._critic_loss.estimate(self.critic, self.target_critic, transitions, settings)
            actor_total = self._actor_loss(self.critic, transitions, estimate, settings)
            logged = {'critic_loss': estimate.loss, 'actor_loss': actor_total, 'q': tf.reduce_mean(estimate.q)}
            if settings.target_entropy is not None:
                actor_total += losses.temperature_loss(
                    self.log_alpha, now.log_prob, settings.target_entropy * self._action_size
                )
                logged['temperature'] = alpha
            if self.state_prediction is not None:
                logged['state_loss'] = self.state_prediction(projected, observation)
                actor_total += settings.state_loss_weight * logged['state_loss']
        actor_gradients = self.actor_optimizer.gradients(actor_total, tape)
        self.critic_optimizer.apply(self.critic_optimizer.gradients(estimate.loss, tape))
        self.actor_optimizer.apply(actor_gradients)
        if settings.tau is not None:
            self._update_target(settings.tau)
        return logged if settings.noise is not None else logged | {'entropy': -tf.reduce_mean(now.log_prob)}

    def _update_target(self, fraction: float) -> None:
        """Moves the target network that fraction of the way to the online critic."""
        assert self._critic_loss.with_target
        move_towards(self.target_critic, self._critic_loss.with_target(self.critic), fraction)

    def _encode(self, observation: Batch) -> tuple[Tensor, Tensor]:
        """Augments and encodes observations. Returns the actor's features and the critic's input."""
        inputs = observation[self._input_key]
        if self._input_key == 'pixels' and self._settings.shift:
            inputs = random_shift(inputs, self._settings.shift, self.generator)
        features = self.actor.encoder(inputs)
        return features, observation['state'] if self._settings.state_critic else features

    def _policy_step(self, projected: Tensor, critic_input: Tensor) -> PolicyStep:
        """Runs the policy on projected features, and samples the action that the losses evaluate."""
        policy = self.actor.distribution(self.actor.trunk(projected))
        assert isinstance(policy, SquashedNormal)
        # A fixed noise is only for exploration, as in DDPG: the losses use the deterministic policy.
        sample = policy.sample(self.generator) if self._settings.noise is None else policy.mean
        return PolicyStep(critic_input, policy, policy.action(sample), policy.log_prob(sample))
