"""The recurrent policy of a world-model learner."""

from collections.abc import Callable

from ...framework import Tensor, tf
from ..distributions import Distribution
from .model import WorldModel


class Agent(tf.Module):
    """Tracks the episode with the world model, and lets an actor or a planner choose from the latent state.

    It uses the posterior's mean instead of a sample, because a policy's distribution must be deterministic. Its memory
    is the latent state followed by a 1. At an episode's start the memory is all zeros, and `last_action` is ignored.

    Args:
        choose: maps [B, size] latent states to an action distribution.
    """

    def __init__(self, model: WorldModel, choose: Callable[[Tensor], Distribution]) -> None:
        super().__init__()
        self.model = model
        self.choose = choose
        self.memory_size = model.size + 1

    def __call__(self, observation: Tensor, memory: Tensor, last_action: Tensor) -> tuple[Distribution, Tensor]:
        """Returns the action distribution and the next [B, memory_size] memory."""
        model = self.model
        features, has_started = tf.split(memory, [model.size, 1], 1)
        action = has_started * model.action_vector(last_action)
        features, _ = model.dynamics.observe(features, action, model.sense.embed(observation))
        return self.choose(features), tf.concat([features, 0 * has_started + 1], 1)
