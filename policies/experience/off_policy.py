"""Steps the environments, keeps what happened, and serves batches from all of it."""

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
    """An episode enters the replay when it ends, so updates wait for the first to end as well as for the warm-up."""

    def __init__(
        self, collector: Collector, pace: PaceSettings, seed: int, fields: Layout, frame_stack: int | None = None
    ) -> None:
        longest = collector.config.max_steps
        require(pace.capacity > longest, f'capacity must exceed an episode, {longest}; got {pace.capacity}.')
        self._collector, self._pace, self._seed = collector, pace, seed
        self.replay = ReplayBuffer(collector.spaces, pace.capacity, frame_stack or collector.config.frame_stack, fields)
        collector.listeners.append(lambda episode: self.replay.add(episode, self._fields_of(episode)))

    @property
    def steps(self) -> int:
        return self._collector.steps

    def advance(self, learner: Learner) -> Iterator[Batch]:
        pace, before = self._pace, self.steps
        rng = np.random.default_rng([self._seed, before])
        warming_up = before < pace.warmup_steps
        chosen = self._act(None if warming_up else learner, rng)
        self._collector.step(chosen['action'], chosen.get('log_prob'))
        if len(self.replay) and not warming_up:
            yield from self._due_batches(before, rng)

    def take_returns(self) -> list[float]:
        return self._collector.take_returns()

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        return {'collector': self._collector.save(), 'replay': self.replay.save(store)}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        self.replay.restore(state['replay'], store)
        self._collector.restore(state['collector'])

    def _due_batches(self, before: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Yields a batch for each update that has become due since the clock read `before`."""
        for _ in range(_due(before, self.steps, self._pace.updates_per_step)):
            yield self.sample(self._pace.batch_size, rng)

    @abc.abstractmethod
    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch: ...

    @abc.abstractmethod
    def _act(self, learner: Learner | None, rng: np.random.Generator) -> Mapping[str, np.ndarray]:
        """Returns an `action` for each environment, and perhaps its `log_prob`. The warm-up has no learner."""

    @abc.abstractmethod
    def _fields_of(self, episode: Trajectory) -> Mapping[str, Any]: ...


class ReplaySource(PacedSource):
    """Serves n-step transitions. Their target is `n_step_return + n_step_discount * V(next_observation)`."""

    def __init__(self, collector: Collector, settings: ReplaySettings, seed: int) -> None:
        self._settings, action = settings, collector.spaces.action
        self._hindsight = None if settings.hindsight == 'none' else Hindsight(collector.config, settings)
        scalars = dict.fromkeys(('n_step_return', 'n_step_discount'), ((), np.float32))
        super().__init__(collector, settings, seed, {'action': (action.shape, action.dtype), **scalars})

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        replay = self.replay
        rows = replay.draw(batch_size, rng)
        batch = replay.batch(rows) | {'next_observation': replay.observe(replay.ahead(rows, self._settings.n_step))}
        return batch | self._hindsight.relabel(replay, rows, rng) if self._hindsight else batch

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
    """Counts the events that fall between two readings of the clock, at a rate of `per_step`."""
    return math.floor(after * per_step) - math.floor(before * per_step)


def _split(batch: Batch, count: int) -> Batch:
    """Reshapes each [count * B, ...] array of a nested batch to [count, B, ...]."""
    return {
        name: _split(value, count) if isinstance(value, Mapping) else value.reshape(count, -1, *value.shape[1:])
        for name, value in batch.items()
    }
