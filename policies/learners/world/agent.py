"""A policy with a memory: the model follows the episode, and an actor or a planner chooses from its state."""

from collections.abc import Callable

from ...framework import Tensor, tf
from ..distributions import Distribution
from .model import WorldModel


class Agent(tf.Module):
    """It takes the posterior's mean, so it is deterministic, as a policy must be.

    The memory is the model's state and then a 1. It is all zeros at an episode's start, where `last_action` is ignored.
    """

    def __init__(self, model: WorldModel, choose: Callable[[Tensor], Distribution]) -> None:
        super().__init__()
        self.model, self.choose, self.memory_size = model, choose, model.size + 1

    def __call__(self, observation: Tensor, memory: Tensor, last_action: Tensor) -> tuple[Distribution, Tensor]:
        model = self.model
        features, begun = tf.split(memory, [model.size, 1], 1)
        features, _ = model.dynamics.observe(
            features, begun * model.vector(last_action), model.sense.embed(observation)
        )
        return self.choose(features), tf.concat([features, 0 * begun + 1], 1)
