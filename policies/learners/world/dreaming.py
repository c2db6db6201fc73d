"""Dreamer (Hafner et al., 2020), and with an explorer beside its actor, Plan2Explore (Sekar et al., 2020)."""

import numpy as np

from ....datagen.core.errors import require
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
from .model import Experience, WorldModel
from .planner import Planner


class Dreaming(tf.Module):
    """Each update fits the model to a batch, and then each behaviour to rollouts imagined from the batch's states.

    Beside an explorer, the reward's head does not train the model, so what is collected owes nothing to the task.
    """

    def __init__(self, spaces: Spaces, network: NetworkSettings, settings: WorldSettings, seed: int) -> None:
        super().__init__()
        require(
            not (spaces.discrete and settings.planner == 'cem'),
            "planner=cem needs continuous actions, and Procgen's are discrete; use --set=planner=actor.",
        )
        rng = np.random.default_rng(seed)
        self._settings, self._spaces = settings, lambda: spaces  # Behind a function, since it cannot be tracked.
        self.method = f'from {spaces.seen} alone, in a world model'
        self.generator = tf.random.Generator.from_seed(seed)
        self.model = model = WorldModel(rng, spaces, network, settings)
        self.curiosity, self.goals = None, {'task': Goal(model.reward, 1.0)}
        if settings.curiosity not in (None, 'random'):
            assert settings.curiosity and settings.ensemble
            inputs, hidden = model.size + spaces.action_size, network.hidden[:-1] or network.hidden
            self.curiosity = Curiosity(rng, settings.curiosity, settings.ensemble, inputs, hidden, model.sense.size)
            task_weight, weight = settings.task_weight or 0, settings.curiosity_weight or 0
            self.goals['explorer'] = Goal(model.reward, task_weight, self.curiosity, weight)

        self.behaviors, agents = {}, {}
        for name, goal in self.goals.items():
            if settings.planner == 'cem':
                agents[name] = Agent(model, Planner(rng, model.dynamics, goal, spaces.action_size, settings))
            else:
                self.behaviors[name] = Behavior(rng, spaces, model.size, network, settings)
                agents[name] = Agent(model, self.behaviors[name].actor)
        self.actor, self.other_actors = agents.pop('task'), agents

        # Each is clipped on its own, or the size of the reward's gradient would reach the model after all.
        rewarding = {each.ref() for each in model.reward.variables}
        groups = [[each for each in model.trainable_variables if each.ref() not in rewarding], model.reward.variables]
        groups += [] if self.curiosity is None else [self.curiosity.trainable_variables]
        self.optimizers = [Adam(each, settings.learning_rate, max_norm=settings.max_gradient_norm) for each in groups]

    def act(self, observation: Tensor, memory: Tensor, last_action: Tensor, step: int) -> Batch:
        settings = self._settings
        exploring = settings.curiosity is not None and not 0 < (settings.adapt_after or 0) <= step
        return self._act(observation, memory, last_action, exploring)

    @tf.function(autograph=False)
    def update(self, batch: Batch) -> Batch:
        settings, model = self._settings, self.model
        model.track(batch, self.generator)
        with tf.GradientTape(persistent=True) as tape:
            seen, logged = model.losses(batch, self.generator)
            known = Experience(*map(tf.stop_gradient, seen))
            logged['reward_loss'] = model.reward_loss((known if settings.curiosity else seen).features, known)
            total = settings.observation_weight * logged['observation_loss']
            total += tf.maximum(logged['divergence'], settings.free_nats)
            total += settings.prior_weight * logged.pop('prior_loss')
            total += settings.reward_weight * logged['reward_loss']
            total += settings.continuation_weight * logged.get('continuation_loss', 0)
            if self.curiosity is not None:
                logged['ensemble_loss'] = self._ensemble_loss(known, batch['mask'].shape[0])
                total += logged['ensemble_loss']
        gradients = [optimizer.gradients(total, tape) for optimizer in self.optimizers]
        for optimizer, gradient in zip(self.optimizers, gradients, strict=True):
            optimizer.apply(gradient)
        if self.curiosity is not None:
            logged['curiosity'] = self.curiosity.scale.read_value()

        start, alive = known.features, known.discount
        if settings.rollouts:
            rows = self.generator.uniform([settings.rollouts], 0, start.shape[0], tf.int32)
            start, alive = tf.gather(start, rows), tf.gather(alive, rows)
        for name, behavior in self.behaviors.items():
            figures = behavior.improve(model, self.goals[name], start, alive, self.generator)
            logged |= {key if name == 'task' else f'{name}_{key}': value for key, value in figures.items()}
        return logged

    def pictures(self, batch: Batch) -> dict[str, np.ndarray]:
        frames = self.model.predictions(batch)
        return {} if frames is None else {'predictions': frames}

    def _ensemble_loss(self, seen: Experience, count: int) -> Tensor:
        assert self.curiosity is not None
        weight = (seen.linked * seen.valid)[count:]
        return self.curiosity.loss(
            seen.features[:-count], seen.action[count:], seen.embedding[count:], weight, self.generator
        )

    @tf.function(autograph=False)
    def _act(self, observation: Tensor, memory: Tensor, last_action: Tensor, exploring: bool) -> Batch:
        noise, spaces = self._settings.noise or 0.0, self._spaces()
        uniform = exploring and not self.other_actors
        agent = self.other_actors['explorer'] if exploring and not uniform else self.actor
        policy, memory = agent(observation, memory, last_action)
        if isinstance(policy, Categorical):
            policy = policy.mixed(1.0 if uniform else noise)
        elif uniform:
            count = memory.shape[0]
            action = self.generator.uniform((count, spaces.action_size), -1, 1)
            return {'action': action, 'log_prob': tf.fill([count], spaces.uniform_log_prob), 'memory': memory}
        else:
            policy = SquashedNormal(policy.mean, tf.sqrt(tf.square(policy.std) + noise**2))
        draw = policy.sample(self.generator)
        return {'action': policy.action(draw), 'log_prob': policy.log_prob(draw), 'memory': memory}
