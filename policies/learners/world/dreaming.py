"""Dreamer (Hafner et al., 2020), and Plan2Explore (Sekar et al., 2020), which adds an exploration policy to it."""

import numpy as np

from ....datagen.core.errors import require
from ...explorer import EXPLORER
from ...framework import Tensor, tf
from ...settings.network import NetworkSettings
from ...settings.spaces import Spaces
from ...settings.world import WorldSettings
from ..adam import Adam
from ..distributions import Categorical, SquashedNormal
from ..learner import Batch
from .agent import Agent
from .curiosity import Curiosity, Goal
from .imagination import Behavior
from .model import LatentBatch, WorldModel
from .planner import Planner


class Dreaming(tf.Module):
    """Learns a world model from replayed sequences, and policies from rollouts imagined in that model.

    With `curiosity`, a second policy, the explorer, collects the data. The reward loss then does not reach the model,
    so the collected data is independent of the task.
    """

    def __init__(self, spaces: Spaces, network: NetworkSettings, settings: WorldSettings, seed: int) -> None:
        super().__init__()
        require(
            not (spaces.discrete and settings.planner == 'cem'),
            "The cem planner needs continuous actions, and these are discrete; use `settings={'planner': 'actor'}`.",
        )
        rng = np.random.default_rng(seed)
        self._settings = settings
        self._spaces = lambda: spaces  # The lambda hides it from `tf.Module`, which cannot track it.
        self.method = f'from {spaces.seen} alone, in a world model'
        self.generator = tf.random.Generator.from_seed(seed)
        self.model = model = WorldModel(rng, spaces, network, settings)
        self.curiosity = None
        self.goals = {'task': Goal(model.reward, 1.0)}
        if settings.curiosity not in (None, 'random'):
            assert settings.curiosity and settings.ensemble
            inputs = model.size + spaces.action_size
            hidden = network.hidden[:-1] or network.hidden
            self.curiosity = Curiosity(rng, settings.curiosity, settings.ensemble, inputs, hidden, model.sense.size)
            task_weight = settings.task_weight or 0
            weight = settings.curiosity_weight or 0
            self.goals[EXPLORER] = Goal(model.reward, task_weight, self.curiosity, weight)

        self.behaviors = {}
        agents = {}
        for name, goal in self.goals.items():
            if settings.planner == 'cem':
                agents[name] = Agent(model, Planner(rng, model.dynamics, goal, spaces.action_size, settings))
            else:
                self.behaviors[name] = Behavior(rng, spaces, model.size, network, settings)
                agents[name] = Agent(model, self.behaviors[name].actor)
        self.actor = agents.pop('task')
        self.other_actors = agents

        # Each group has its own optimiser. If their gradients were clipped together, the norm of the reward's
        # gradient would scale the model's, and so leak the task into exploration.
        reward_refs = {each.ref() for each in model.reward.variables}
        groups = [[each for each in model.trainable_variables if each.ref() not in reward_refs], model.reward.variables]
        groups += [] if self.curiosity is None else [self.curiosity.trainable_variables]
        self.optimizers = [Adam(each, settings.learning_rate, max_norm=settings.max_gradient_norm) for each in groups]

    def act(self, observation: Tensor, memory: Tensor, last_action: Tensor, step: int) -> Batch:
        """Samples actions from the explorer if there is one and `adapt_after` has not passed, or else from the actor.

        Returns `action`, `log_prob` and the next `memory`.
        """
        settings = self._settings
        adapting = 0 < (settings.adapt_after or 0) <= step
        exploring = settings.curiosity is not None and not adapting
        return self._act(observation, memory, last_action, exploring)

    @tf.function(autograph=False)
    def update(self, batch: Batch) -> Batch:
        """Takes one gradient step on the world model, then one on each behaviour, imagined from the batch's states.

        Args:
            batch: [B, length, ...] sequences, as `WorldModel.losses` takes them.

        Returns:
            Scalars to log, by name.
        """
        settings = self._settings
        model = self.model
        model.track(batch, self.generator)
        with tf.GradientTape(persistent=True) as tape:
            latents, logged = model.losses(batch, self.generator)
            detached = LatentBatch(*map(tf.stop_gradient, latents))
            reward_input = detached.features if settings.curiosity else latents.features
            logged['reward_loss'] = model.reward_loss(reward_input, detached)
            total = settings.observation_weight * logged['observation_loss']
            total += tf.maximum(logged['divergence'], settings.free_nats)
            total += settings.prior_weight * logged.pop('prior_loss')
            total += settings.reward_weight * logged['reward_loss']
            total += settings.continuation_weight * logged.get('continuation_loss', 0)
            if self.curiosity is not None:
                logged['ensemble_loss'] = self._ensemble_loss(detached, batch['mask'].shape[0])
                total += logged['ensemble_loss']
        gradients = [optimizer.gradients(total, tape) for optimizer in self.optimizers]
        for optimizer, gradient in zip(self.optimizers, gradients, strict=True):
            optimizer.apply(gradient)
        if self.curiosity is not None:
            logged['curiosity'] = self.curiosity.scale.read_value()

        start = detached.features
        start_weight = detached.discount
        if settings.rollouts:
            rows = self.generator.uniform([settings.rollouts], 0, start.shape[0], tf.int32)
            start = tf.gather(start, rows)
            start_weight = tf.gather(start_weight, rows)
        for name, behavior in self.behaviors.items():
            scalars = behavior.improve(model, self.goals[name], start, start_weight, self.generator)
            logged |= {key if name == 'task' else f'{name}_{key}': value for key, value in scalars.items()}
        return logged

    def pictures(self, batch: Batch) -> dict[str, np.ndarray]:
        """Returns a video of the model's open-loop predictions, or nothing if the model reads states."""
        frames = self.model.prediction_video(batch)
        return {} if frames is None else {'predictions': frames}

    def _ensemble_loss(self, latents: LatentBatch, count: int) -> Tensor:
        """Returns the curiosity models' loss. Rows are time-major, so the next step is `count` rows on."""
        assert self.curiosity is not None
        weight = (latents.has_previous * latents.valid)[count:]
        return self.curiosity.loss(
            latents.features[:-count], latents.action[count:], latents.embedding[count:], weight, self.generator
        )

    @tf.function(autograph=False)
    def _act(self, observation: Tensor, memory: Tensor, last_action: Tensor, exploring: bool) -> Batch:
        noise = self._settings.noise or 0.0
        spaces = self._spaces()
        uniform = exploring and not self.other_actors
        agent = self.other_actors[EXPLORER] if exploring and not uniform else self.actor
        policy, memory = agent(observation, memory, last_action)
        if isinstance(policy, Categorical):
            policy = policy.mixed(1.0 if uniform else noise)
        elif uniform:
            count = memory.shape[0]
            action = self.generator.uniform((count, spaces.action_size), -1, 1)
            return {'action': action, 'log_prob': tf.fill([count], spaces.uniform_log_prob), 'memory': memory}
        else:
            policy = SquashedNormal(policy.mean, tf.sqrt(tf.square(policy.std) + noise**2))
        sample = policy.sample(self.generator)
        return {'action': policy.action(sample), 'log_prob': policy.log_prob(sample), 'memory': memory}
