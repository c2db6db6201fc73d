"""Collects a student's episodes, and labels each step with the action distribution of a teacher."""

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
    """Serves batches of `observation`, `teacher_mean` and `teacher_std`, from a teacher that reads the state.

    Just after the distractors are resampled, a frame stack mixes frames with the old and the new distractors. The
    teacher acts at those steps, and the student never trains on them. The teacher also takes a falling fraction of the
    other steps.
    """

    def __init__(self, collector: Collector, settings: DistillationSourceSettings, seed: int, teacher: Policy) -> None:
        require(
            teacher.spec.observation == 'state' and teacher.initial_state() is None,
            'The teacher must read the state and have no memory; train one on dm-<domain>-<task>.',
        )
        self._settings = settings
        self._teacher = teacher
        self._depth = collector.config.frame_stack
        require(
            settings.redraw_every >= self._depth,
            f'`redraw_every` must be at least `frame_stack`, {self._depth}; got {settings.redraw_every}.',
        )
        collector.horizon = settings.episode_steps
        layout = collector.spaces.action.shape, np.float32
        super().__init__(collector, settings, seed, {'teacher_mean': layout, 'teacher_std': layout})
        self._ask_teacher(collector.running[0].observations)  # Refuses an unfit teacher before any work.

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        """Samples a batch of labelled observations, leaving out the mixed frame stacks."""
        return self.replay.batch(self.replay.sample_rows(batch_size, rng, avoid=self._is_mixed))

    def _act(self, learner: Learner | None, rng: np.random.Generator) -> Mapping[str, np.ndarray]:
        running = self._collector.running
        mean, std = self._ask_teacher([episode.observations[-1] for episode in running])
        teacher_action = np.tanh(mean + std * rng.standard_normal(mean.shape, np.float32))
        if learner is None:
            return {'action': teacher_action}
        teacher_acts = rng.random(len(running)) < 0.5 ** (self.steps / self._settings.teacher_half_life)
        teacher_acts |= self._is_mixed(np.array([len(episode.actions) for episode in running]))
        student_action = learner.act(self._collector.observe())['action']
        return {'action': np.where(teacher_acts[:, None], teacher_action, student_action)}

    def _fields_of(self, episode: Trajectory) -> Mapping[str, Any]:
        mean, std = self._ask_teacher(episode.observations[:-1])
        return {'teacher_mean': mean, 'teacher_std': std}

    def _ask_teacher(self, observations: Sequence[Mapping[str, np.ndarray]]) -> np.ndarray:
        """Returns the teacher's means and stds for N observations, as one [2, N, A] array."""
        answers = []
        for observation in observations:
            given, _ = self._teacher.distribution({'state': observation['state'].copy()}, None)
            if not isinstance(given, SquashedNormal):
                raise UsageError('The teacher must give a Gaussian squashed by tanh, as `pixelroll train` makes them.')
            answers.append((given.mean, given.std))
        return np.array(answers, np.float32).swapaxes(0, 1)

    def _is_mixed(self, steps: np.ndarray) -> np.ndarray:
        """Returns whether the frame stack at each step of an episode spans a resampling of the distractors."""
        period = self._settings.redraw_every
        return (steps >= period) & (steps % period < self._depth - 1)
