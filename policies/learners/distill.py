"""Policy distillation: a student that reads pixels learns to act like a teacher that reads the state."""

import numpy as np

from ..framework import Tensor, tf
from ..settings.learners import DistillSettings
from ..settings.network import NetworkSettings
from ..settings.spaces import Spaces
from . import losses
from .adam import Adam
from .attention import PartsEncoder
from .augment import random_shift
from .auxiliary import StatePrediction, part_loss
from .distributions import SquashedNormal
from .learner import Batch
from .networks import Actor, keep_average, move_towards


class Distill(tf.Module):
    """Trains a pixel policy to match a teacher's Gaussian, and to predict the simulator's state.

    `student` takes the gradient steps. `actor`, which acts and is exported, is its running average. Averaging removes
    gradient noise as a decaying learning rate would, but needs no fixed end, so a run can be extended.
    """

    def __init__(self, spaces: Spaces, network: NetworkSettings, settings: DistillSettings, seed: int) -> None:
        super().__init__()
        rng = np.random.default_rng(seed)
        self._settings = settings
        self.method = 'distilled from a state teacher'
        if network.encoder == 'parts':
            self.method += ', with masks of the parts'
        self.generator = tf.random.Generator.from_seed(seed)
        self.student = Actor(rng, spaces, network)
        self.actor = Actor(rng, spaces, network)
        move_towards(self.actor, self.student, 1.0)
        state_size = spaces.observations['state'].shape[0]
        self.state_prediction = StatePrediction(rng, self.student.projection.size, state_size, network.hidden[0])
        self.optimizer = Adam(self.student.variables + self.state_prediction.variables, settings.learning_rate)

    @tf.function(autograph=False, reduce_retracing=True)
    def act(self, observation: Tensor) -> Batch:
        """Samples from the averaged policy. Returns `action` [B, A] for a batch of frame stacks."""
        policy = self.actor(observation)
        return {'action': policy.action(policy.sample(self.generator))}

    @tf.function(autograph=False)
    def update(self, batch: Batch) -> Batch:
        """Takes one gradient step. Returns the losses to log.

        Args:
            batch: `observation`, with pixels and state, and the teacher's [B, A] `teacher_mean` and `teacher_std`.
        """
        settings = self._settings
        student = self.student
        pixels = batch['observation']['pixels']
        if settings.shift:
            pixels = random_shift(pixels, settings.shift, self.generator)
        teacher = SquashedNormal(batch['teacher_mean'], batch['teacher_std'])
        noise = self.generator.normal(tf.shape(teacher.mean))
        with tf.GradientTape() as tape:
            features, extra = self._encode(pixels, batch['observation'])
            projected = student.projection(features)
            policy = student.distribution(student.trunk(projected))
            assert isinstance(policy, SquashedNormal)
            action_loss = losses.coupled_action_loss(policy, teacher, noise)
            state_loss = self.state_prediction(projected, batch['observation'])
            loss = action_loss + settings.state_loss_weight * state_loss + sum(extra.values())
        self.optimizer.apply(self.optimizer.gradients(loss, tape))
        keep_average(self.actor, student, settings.tau, self.optimizer.count)
        return {'action_loss': action_loss, 'state_loss': state_loss} | extra

    def _encode(self, pixels: Tensor, observation: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the student's features, and the encoder's auxiliary losses by name."""
        encoder = self.student.encoder
        if not isinstance(encoder, PartsEncoder):
            return encoder(pixels), {}
        attended = encoder.attend(pixels)
        return attended.features, {'part_loss': part_loss(attended, observation['segmentation'])}
