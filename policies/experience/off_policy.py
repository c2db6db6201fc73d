"""Data sources that collect experience into a replay buffer, and sample batches from the buffer."""

import abc
import math
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...datagen.core import returns
from ...datagen.core.errors import require
from ..learners.learner import Batch, Learner
from ..settings.experience import PaceSettings, ReplaySettings
from .collector import Collector, Trajectory
from .hindsight import Hindsight
from .replay import Layout, ReplayBuffer


class PacedSource(abc.ABC):
    """A `DataSource` with a replay buffer, which makes a fixed number of updates for each agent step.

    An episode enters the buffer when it ends, so updates wait for the first episode as well as for the warm-up.

    Args:
        collector: steps the environments.
        pace: the sizes of the buffer and its batches, and the rate of updates.
        seed: the run's seed.
        fields: what the buffer stores for each step, besides the observations.
        frame_stack: the frames in a sampled observation; by default as in the environment.
    """

    def __init__(
        self, collector: Collector, pace: PaceSettings, seed: int, fields: Layout, frame_stack: int | None = None
    ) -> None:
        longest = collector.config.max_steps
        require(pace.capacity > longest, f'`capacity` must exceed an episode, {longest}; got {pace.capacity}.')
        self._collector = collector
        self._pace = pace
        self._seed = seed
        self.replay = ReplayBuffer(collector.spaces, pace.capacity, frame_stack or collector.config.frame_stack, fields)
        collector.listeners.append(lambda episode: self.replay.add(episode, self._fields_of(episode)))

    @property
    def steps(self) -> int:
        """The agent steps so far."""
        return self._collector.steps

    def advance(self, learner: Learner) -> Iterator[Batch]:
        """Steps each environment once, and yields a batch for each update that is then due."""
        before = self.steps
        rng = np.random.default_rng([self._seed, before])
        warming_up = before < self._pace.warmup_steps
        chosen = self._act(None if warming_up else learner, rng)
        self._collector.step(chosen['action'], chosen.get('log_prob'))
        if len(self.replay) and not warming_up:
            yield from self._due_batches(before, rng)

    def take_returns(self) -> list[float]:
        """Returns the returns of the episodes that have ended since the last call."""
        return self._collector.take_returns()

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        """Writes the new rows of the replay buffer to `store`, and returns the remaining state for JSON."""
        return {'collector': self._collector.save(), 'replay': self.replay.save(store)}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        """Restores the state that `save` returned."""
        self.replay.restore(state['replay'], store)
        self._collector.restore(state['collector'])

    def _due_batches(self, before: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Yields a batch for each update that has become due since the step count was `before`."""
        for _ in range(_due(before, self.steps, self._pace.updates_per_step)):
            yield self.sample(self._pace.batch_size, rng)

    @abc.abstractmethod
    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        """Samples one batch from the replay buffer."""
        ...

    @abc.abstractmethod
    def _act(self, learner: Learner | None, rng: np.random.Generator) -> Mapping[str, np.ndarray]:
        """Returns an `action` for each environment, and its `log_prob` if known. `learner` is None in the warm-up."""

    @abc.abstractmethod
    def _fields_of(self, episode: Trajectory) -> Mapping[str, Any]:
        """Returns the values of the buffer's `fields` for an episode that has ended."""
        ...


class ReplaySource(PacedSource):
    """Serves n-step transitions. Their target is `n_step_return + n_step_discount * V(next_observation)`."""

    def __init__(self, collector: Collector, settings: ReplaySettings, seed: int) -> None:
        self._settings = settings
        collector.horizon = settings.episode_steps or collector.horizon
        action = collector.spaces.action
        self._hindsight = None if settings.hindsight == 'none' else Hindsight(collector.config, settings)
        scalars = dict.fromkeys(('n_step_return', 'n_step_discount'), ((), np.float32))
        super().__init__(collector, settings, seed, {'action': (action.shape, action.dtype), **scalars})

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        """Samples a batch of `observation`, `action`, `n_step_return`, `n_step_discount` and `next_observation`."""
        replay = self.replay
        rows = replay.sample_rows(batch_size, rng)
        batch = replay.batch(rows) | {'next_observation': replay.observe(replay.ahead(rows, self._settings.n_step))}
        if self._hindsight:
            batch |= self._hindsight.relabel(replay, rows, rng)
        return batch

    def _due_batches(self, before: int, rng: np.random.Generator) -> Iterator[Batch]:
        settings = self._settings
        if settings.fused_updates is None:
            yield from super()._due_batches(before, rng)
            return
        for _ in range(_due(before, self.steps, settings.updates_per_step / settings.fused_updates)):
            yield _split(self.sample(settings.fused_updates * settings.batch_size, rng), settings.fused_updates)

    def _act(self, learner: Learner | None, rng: np.random.Generator) -> Mapping[str, np.ndarray]:
        if learner is None:
            return self._collector.spaces.uniform_choices(self._settings.num_envs, rng)
        return {name: np.asarray(value) for name, value in learner.act(self._collector.observe()).items()}

    def _fields_of(self, episode: Trajectory) -> Mapping[str, Any]:
        total, weight = returns.n_step(
            episode.rewards, episode.discounts, self._settings.n_step, self._settings.discount
        )
        return {'action': episode.actions, 'n_step_return': total, 'n_step_discount': weight}


def _due(before: int, after: int, per_step: float) -> int:
    """Returns how many events fall between two step counts, at a rate of `per_step` events a step."""
    return math.floor(after * per_step) - math.floor(before * per_step)


def _split(batch: Batch, count: int) -> Batch:
    """Reshapes each [count * B, ...] array of a nested batch to [count, B, ...]."""
    return {
        name: _split(value, count) if isinstance(value, Mapping) else value.reshape(count, -1, *value.shape[1:])
        for name, value in batch.items()
    }
