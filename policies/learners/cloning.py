"""Behaviour cloning."""

import numpy as np

from ..framework import Tensor, tf
from ..settings.learners import CloningSettings
from ..settings.network import NetworkSettings
from ..settings.spaces import Spaces
from . import losses
from .adam import Adam
from .attention import CenteredEncoder
from .augment import random_shift
from .auxiliary import LastAction
from .distributions import Categorical
from .layers import Standardized
from .learner import Batch
from .networks import Actor, keep_average, move_towards

_STD = 0.01  # A continuous clone is all but deterministic, and still has a density.


class Cloning(tf.Module):
    """Squared error on continuous actions, and cross-entropy on discrete ones. The actor is a running average."""

    def __init__(self, spaces: Spaces, network: NetworkSettings, settings: CloningSettings, seed: int) -> None:
        super().__init__()
        rng = np.random.default_rng(seed)
        self._settings, self._seen = settings, spaces.seen
        self.method = f'from {spaces.seen} alone'
        self.generator = tf.random.Generator.from_seed(seed)
        self.student, self.actor = (Actor(rng, spaces, network, _STD) for _ in range(2))
        if spaces.seen == 'state':
            self.student.encoder, self.actor.encoder = (Standardized(self.actor.encoder.size) for _ in range(2))
        move_towards(self.actor, self.student, 1.0)
        centered = isinstance(self.student.encoder, CenteredEncoder)
        self.last_action = LastAction(rng, spaces.action_size) if centered else None
        variables = self.student.trainable_variables + (self.last_action.variables if self.last_action else ())
        self.optimizer = Adam(variables, settings.learning_rate)

    @tf.function(autograph=False)
    def update(self, batch: Batch) -> Batch:
        settings, seen = self._settings, batch['observation'][self._seen]
        if isinstance(self.student.encoder, Standardized):
            self.student.encoder.track(seen)
        elif settings.shift:
            seen = random_shift(seen, settings.shift, self.generator)
        with tf.GradientTape() as tape:
            logged = {'action_loss': self._loss(seen, batch['action'])}
            if self.last_action and isinstance(encoder := self.student.encoder, CenteredEncoder):
                after = encoder.attend(batch['next_observation']['pixels'])
                taken = tf.where(batch['next_observation_valid'], batch['action'], -1)
                logged['last_action_loss'] = self.last_action(after, taken)
            loss = sum(logged.values())
        self.optimizer.apply(self.optimizer.gradients(loss, tape))
        keep_average(self.actor, self.student, settings.tau, self.optimizer.count)
        return logged

    def _loss(self, seen: Tensor, action: Tensor) -> Tensor:
        policy = self.student(seen)
        if isinstance(policy, Categorical):
            return -tf.reduce_mean(policy.log_prob(action))
        return losses.squared_distance(policy.action(policy.mean), action) + losses.saturation_penalty(policy.mean)
