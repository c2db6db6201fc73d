"""Proximal policy optimisation (Schulman et al., 2017), as in OpenAI's train-procgen."""

import numpy as np

from ..framework import Tensor, tf
from ..settings.learners import PpoSettings
from ..settings.network import NetworkSettings
from ..settings.spaces import Spaces
from . import losses
from .adam import Adam
from .attention import CenteredEncoder
from .auxiliary import LastAction
from .distributions import Distribution
from .layers import Dense
from .learner import Batch
from .networks import Actor

_FINAL_RATE = 0.1  # As a share of the first learning rate.


class Ppo(tf.Module):
    """Trains a policy and a value function that share all but their last layer."""

    def __init__(self, spaces: Spaces, network: NetworkSettings, settings: PpoSettings, seed: int) -> None:
        super().__init__()
        rng = np.random.default_rng(seed)
        self._settings = settings
        self.method = f'from {spaces.seen.replace("_", " ")} alone'
        self.generator = tf.random.Generator.from_seed(seed)
        self.actor = Actor(rng, spaces, network)
        self.value = Dense(rng, self.actor.trunk.size, 1)
        variables = self.actor.variables + self.value.variables
        centered = isinstance(self.actor.encoder, CenteredEncoder)
        self.last_action = LastAction(rng, spaces.action_size) if centered else None
        variables += self.last_action.variables if self.last_action else ()
        self.optimizer = Adam(variables, settings.learning_rate, epsilon=1e-5, max_norm=settings.max_gradient_norm)

    @tf.function(autograph=False, reduce_retracing=True)
    def act(self, observation: Tensor) -> Batch:
        """Samples from the policy. Returns `action`, `log_prob`, `value`, and `draw`, the sample before tanh."""
        policy, value = self._heads(self.actor.encoder(observation))
        sample = policy.sample(self.generator)
        return {'action': policy.action(sample), 'draw': sample, 'log_prob': policy.log_prob(sample), 'value': value}

    @tf.function(autograph=False)
    def update(self, batch: Batch) -> Batch:
        """Takes one gradient step on a minibatch. Returns scalars to log.

        Args:
            batch: `observation`, `advantage` and `value_target`, with the `draw`, `log_prob` and `value` that `act`
                returned. The `centered` encoder also needs `last_action`.
        """
        settings = self._settings
        advantage = losses.standardized(batch['advantage'])
        with tf.GradientTape() as tape:
            features, extra = self._encode(batch)
            policy, value = self._heads(features)
            log_prob = policy.log_prob(batch['draw'])
            entropy = tf.reduce_mean(policy.entropy())
            policy_loss = losses.clipped_policy_loss(log_prob, batch['log_prob'], advantage, settings.clip)
            value_loss = losses.clipped_value_loss(value, batch['value'], batch['value_target'], settings.clip)
            loss = policy_loss + settings.value_weight * value_loss - settings.entropy_weight * entropy
            loss += settings.last_action_weight * sum(extra.values())
        self.optimizer.apply(self.optimizer.gradients(loss, tape), self._rate_factor())
        divergence = 0.5 * tf.reduce_mean(tf.square(log_prob - batch['log_prob']))
        logged = {'policy_loss': policy_loss, 'value_loss': value_loss, 'entropy': entropy}
        return logged | extra | {'approximate_kl': divergence}

    def _rate_factor(self) -> Tensor:
        """Returns the share of the learning rate that the next update uses."""
        if not self._settings.decay_updates:
            return 1.0
        return tf.maximum(1 - tf.cast(self.optimizer.count, tf.float32) / self._settings.decay_updates, _FINAL_RATE)

    def _encode(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the encoder's features, and its auxiliary losses by name."""
        encoder = self.actor.encoder
        if self.last_action is None:
            return encoder(batch['observation']), {}
        assert isinstance(encoder, CenteredEncoder)
        attended = encoder.attend(batch['observation'])
        return attended.features, {'last_action_loss': self.last_action(attended, batch['last_action'])}

    def _heads(self, features: Tensor) -> tuple[Distribution, Tensor]:
        """Returns the action distribution and the [B] values."""
        hidden = self.actor.hidden(features)
        return self.actor.distribution(hidden), self.value(hidden)[:, 0]
