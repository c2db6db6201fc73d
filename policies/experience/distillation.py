"""The student's own rollouts, labelled with what a teacher that reads the state would do."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...datagen.core.errors import UsageError, require
from ...datagen.core.policy import Policy, SquashedNormal
from ..learners.learner import Batch, Learner
from ..settings.experience import DistillationSourceSettings
from .collector import Collector, Trajectory
from .off_policy import PacedSource


class DistillationSource(PacedSource):
    """A batch holds `observation`, `teacher_mean` and `teacher_std`.

    Just after the distractors are redrawn, a stack holds frames of two looks. The teacher takes those steps, and the
    student never trains on them. The teacher also takes a falling share of the others.
    """

    def __init__(self, collector: Collector, settings: DistillationSourceSettings, seed: int, teacher: Policy) -> None:
        require(
            teacher.spec.observation == 'state' and teacher.initial_state() is None,
            'The teacher must read the state and have no memory; train one on dm-<domain>-<task>.',
        )
        self._settings, self._teacher, self._depth = settings, teacher, collector.config.frame_stack
        require(
            settings.redraw_every >= self._depth,
            f'redraw_every must be at least frame_stack, {self._depth}; got {settings.redraw_every}.',
        )
        collector.horizon = settings.episode_steps
        row = collector.spaces.action.shape, np.float32
        super().__init__(collector, settings, seed, {'teacher_mean': row, 'teacher_std': row})
        self._advice(collector.running[0].observations)  # Refuses an unfit teacher before any work.

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        return self.replay.batch(self.replay.draw(batch_size, rng, avoid=self._is_mixed))

    def _act(self, learner: Learner | None, rng: np.random.Generator) -> Mapping[str, np.ndarray]:
        running = self._collector.running
        mean, std = self._advice([episode.observations[-1] for episode in running])
        distilled = np.tanh(mean + std * rng.standard_normal(mean.shape, np.float32))
        if learner is None:
            return {'action': distilled}
        helped = rng.random(len(running)) < 0.5 ** (self.steps / self._settings.teacher_half_life)
        helped |= self._is_mixed(np.array([len(episode.actions) for episode in running]))
        return {'action': np.where(helped[:, None], distilled, learner.act(self._collector.observe())['action'])}

    def _fields_of(self, episode: Trajectory) -> Mapping[str, Any]:
        mean, std = self._advice(episode.observations[:-1])
        return {'teacher_mean': mean, 'teacher_std': std}

    def _advice(self, observations: Sequence[Mapping[str, np.ndarray]]) -> np.ndarray:
        """Returns [2, N, A]: the teacher's means and stds."""
        advice = []
        for observation in observations:
            given, _ = self._teacher.distribution({'state': observation['state'].copy()}, None)
            if not isinstance(given, SquashedNormal):
                raise UsageError('The teacher must give a Gaussian squashed by tanh, as `pixelroll train` makes them.')
            advice.append((given.mean, given.std))
        return np.array(advice, np.float32).swapaxes(0, 1)

    def _is_mixed(self, steps: np.ndarray) -> np.ndarray:
        period = self._settings.redraw_every
        return (steps >= period) & (steps % period < self._depth - 1)
