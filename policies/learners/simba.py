"""A sample-efficient SAC for state observations, after SimBa (Lee et al., 2024). It trains the zoo's experts."""

import math

import numpy as np

from ...datagen.core.errors import require
from ..framework import Tensor, tf
from ..settings.learners import SimbaSettings
from ..settings.network import NetworkSettings
from ..settings.spaces import Spaces
from . import losses
from .adam import Adam
from .layers import Standardized
from .learner import Batch
from .networks import Actor, keep_average, move_towards
from .residual import ResidualCritic, ResidualMlp

_VALUE_SCALE = 10.0  # Multiplies the critic's output, so that small weights can give large returns.
_LOGGED = ('critic_loss', 'q', 'actor_loss', 'temperature', 'entropy')


class Simba(tf.Module):
    """SAC with standardised states, residual networks, weight decay and a single critic.

    XLA compiles several whole updates into one program, because on networks this small TensorFlow spends most of its
    time between operations. `online` is the actor that explores and takes the gradient steps. `actor`, which
    checkpoints export, is its running average.
    """

    method = 'from state alone'  # Says in each checkpoint's record how the policy learned.

    def __init__(self, spaces: Spaces, network: NetworkSettings, settings: SimbaSettings, seed: int) -> None:
        super().__init__()
        require(len(set(network.hidden)) == 1, f'hidden must repeat one width, as in 96,96; got {network.hidden}.')
        rng = np.random.default_rng(seed)
        state_size = spaces.observations['state'].shape[0]
        self._settings = settings
        self._target_entropy = settings.target_entropy * spaces.action_size
        self.generator = tf.random.Generator.from_seed(seed)

        self.online = Actor(rng, spaces, network, trunk=ResidualMlp)
        self.actor = Actor(rng, spaces, network, trunk=ResidualMlp)
        self.online.encoder = Standardized(state_size)
        self.actor.encoder = Standardized(state_size)
        self.critic = ResidualCritic(rng, state_size + spaces.action_size, settings.critic_hidden, _VALUE_SCALE)
        self.target_critic = ResidualCritic(rng, state_size + spaces.action_size, settings.critic_hidden, _VALUE_SCALE)
        move_towards(self.actor, self.online, 1.0)
        move_towards(self.target_critic, self.critic, 1.0)
        self.log_alpha = tf.Variable(math.log(settings.initial_temperature))

        rate = settings.learning_rate
        decay = settings.weight_decay
        self.critic_optimizer = Adam(self.critic.trainable_variables, rate, weight_decay=decay)
        self.actor_optimizer = Adam(self.online.trainable_variables, rate, weight_decay=decay)
        self.temperature_optimizer = Adam([self.log_alpha], rate)

    @tf.function(autograph=False, jit_compile=True)
    def act(self, observation: Tensor) -> Batch:
        """Samples an action for each of [N, S] states."""
        action, log_prob = self._sample(self.online.encoder(observation))
        return {'action': action, 'log_prob': log_prob}

    @tf.function(autograph=False, jit_compile=True)
    def update(self, batches: Batch) -> Batch:
        """Makes one update on each of K batches, stacked as [K, B, ...]. Returns the last update's scalars."""

        def step(index: Tensor, _: Batch) -> tuple[Tensor, Batch]:
            return index + 1, self._update(tf.nest.map_structure(lambda column: column[index], batches))

        count = batches['action'].shape[0]
        return tf.while_loop(lambda index, _: index < count, step, (0, dict.fromkeys(_LOGGED, 0.0)))[1]

    def _update(self, batch: Batch) -> Batch:
        """Splits the batch into `critic_steps` parts, steps the critic on each, and then the actor on the last."""
        settings = self._settings
        standardize = self.online.encoder
        standardize.track(batch['observation']['state'])
        state = standardize(batch['observation']['state'])

        next_state = standardize(batch['next_observation']['state'])
        next_action, next_log_prob = self._sample(next_state)
        next_q = self.target_critic(next_state, next_action)[None]
        alpha = tf.exp(self.log_alpha)
        target = losses.soft_target(batch['n_step_return'], batch['n_step_discount'], next_q, next_log_prob, alpha)

        row_groups = np.array_split(np.arange(state.shape[0]), min(settings.critic_steps, state.shape[0]))
        parts = [slice(rows[0], rows[-1] + 1) for rows in row_groups]
        critic_scalars = [self._step_critic(state[part], batch['action'][part], target[part]) for part in parts]
        logged = critic_scalars[-1] | self._step_actor(state[parts[-1]], alpha)

        move_towards(self.target_critic, self.critic, settings.tau)
        keep_average(self.actor, self.online, settings.actor_tau, self.actor_optimizer.count)
        return logged

    def _sample(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the online actor's [B, A] actions and their [B] log-probabilities, for standardised states."""
        policy = self.online.distribution(self.online.hidden(state))
        sample = policy.sample(self.generator)
        return policy.action(sample), policy.log_prob(sample)

    def _step_critic(self, state: Tensor, action: Tensor, target: Tensor) -> dict[str, Tensor]:
        with tf.GradientTape() as tape:
            q = self.critic(state, action)
            loss = losses.critic_loss(q[None], target)
        self.critic_optimizer.apply(self.critic_optimizer.gradients(loss, tape))
        return {'critic_loss': loss, 'q': tf.reduce_mean(q)}

    def _step_actor(self, state: Tensor, alpha: Tensor) -> dict[str, Tensor]:
        with tf.GradientTape(persistent=True) as tape:
            action, log_prob = self._sample(state)
            loss = losses.soft_actor_loss(self.critic(state, action)[None], log_prob, alpha)
            temperature_loss = losses.temperature_loss(self.log_alpha, log_prob, self._target_entropy)
        self.actor_optimizer.apply(self.actor_optimizer.gradients(loss, tape))
        self.temperature_optimizer.apply(self.temperature_optimizer.gradients(temperature_loss, tape))
        return {'actor_loss': loss, 'temperature': alpha, 'entropy': -tf.reduce_mean(log_prob)}
