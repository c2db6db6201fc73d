"""Steps the environments, keeps what happened, and serves batches from all of it."""

import math
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...datagen.errors import require
from ..learners.learner import Batch, Learner
from ..settings import ReplaySettings
from .collector import Collector
from .replay import Replay


class ReplayFeed:
    """An episode enters the replay when it ends, so updates wait for the first to end as well as for the warm-up."""

    def __init__(self, collector: Collector, settings: ReplaySettings, seed: int) -> None:
        longest = collector.config.max_steps
        require(settings.capacity > longest, f'capacity must exceed an episode, {longest}; got {settings.capacity}.')
        self._collector, self._settings, self._seed = collector, settings, seed
        self._replay = Replay(
            collector.spaces, settings.capacity, collector.config.frame_stack, settings.n_step, settings.discount
        )

    @property
    def steps(self) -> int:
        return self._collector.steps

    def advance(self, learner: Learner) -> Iterator[Batch]:
        collector, settings, before = self._collector, self._settings, self.steps
        rng = np.random.default_rng([self._seed, before])
        warming_up = before < settings.warmup_steps
        if warming_up:
            actions = collector.spaces.uniform_actions(settings.num_envs, rng)
        else:
            actions = np.asarray(learner.act(collector.observe())['action'])
        for episode in collector.step(actions):
            if episode.ended:
                self._replay.add(episode)
        if len(self._replay) and not warming_up:
            rate = settings.updates_per_step
            for _ in range(math.floor(self.steps * rate) - math.floor(before * rate)):
                yield self._replay.sample(settings.batch_size, rng)

    def take_returns(self) -> list[float]:
        return self._collector.take_returns()

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        return {'collector': self._collector.save(), 'replay': self._replay.save(store)}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        self._replay.restore(state['replay'], store)
        self._collector.restore(state['collector'])
