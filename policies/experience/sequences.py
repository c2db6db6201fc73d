"""The data source of recurrent learners, which serves sequences from a replay buffer.

A batch is [B, length, ...]. Row t has an `observation`, and the `last_action`, `reward` and `discount` that led to it.
`mask` is false on padding. `valid` is also false where the observation is not real: Procgen gives none after a
termination.
"""

import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..learners.learner import Batch
from ..settings.experience import SequenceSettings
from .collector import Collector, Trajectory
from .off_policy import PacedSource


class SequenceSource(PacedSource):
    """Collects episodes with a recurrent policy, whose memory it keeps for each environment.

    Frames are served unstacked, and rewards are divided by the action repeat.
    """

    def __init__(self, collector: Collector, settings: SequenceSettings, seed: int) -> None:
        self._length = settings.length
        action = collector.spaces.no_action
        self._memory: np.ndarray | None = None
        fields = {'last_action': (action.shape, action.dtype), 'valid': ((), bool)}
        fields |= dict.fromkeys(('reward', 'discount'), ((), np.float32))
        super().__init__(collector, settings, seed, fields, frame_stack=1)

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        """Samples a batch of sequences from the replay buffer."""
        return self.replay.sequences(batch_size, self._length, rng)

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        """Saves the replay buffer, and returns the state for JSON, with the policy's memory."""
        return super().save(store) | {'memory': None if self._memory is None else self._memory.tolist()}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        """Restores the state that `save` returned."""
        super().restore(state, store)
        self._memory = None if state['memory'] is None else np.array(state['memory'], np.float32)

    def _act(self, learner: Any, rng: np.random.Generator) -> Mapping[str, np.ndarray]:
        collector = self._collector
        if learner is None:
            return collector.spaces.uniform_choices(len(collector.running), rng)
        if self._memory is None:
            self._memory = np.zeros((len(collector.running), learner.actor.memory_size), np.float32)
        self._memory[[not episode.actions for episode in collector.running]] = 0
        given = learner.act(collector.observe(), self._memory, collector.last_actions(), self.steps)
        self._memory = np.array(given['memory'])
        return {name: np.asarray(given[name]) for name in ('action', 'log_prob')}

    def _fields_of(self, episode: Trajectory) -> Mapping[str, Any]:
        return {
            'last_action': [self._collector.spaces.no_action, *episode.actions],
            'reward': np.array([0, *episode.rewards]) / self._collector.config.action_repeat,
            'discount': [1, *episode.discounts],
            'valid': [True] * len(episode.actions) + [episode.metadata['final_observation_valid']],
        }
