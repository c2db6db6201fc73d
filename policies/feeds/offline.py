"""Serves a dataset's transitions. The run's clock counts updates."""

import dataclasses
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...datasets.reader import Dataset, table_of
from ..learners.learner import Batch, Learner
from ..settings import DatasetSettings
from ..spaces import Spaces


class DatasetFeed:
    """A batch is as a replay's, and also has each transition's `level`, from 0 to `spaces.levels`."""

    def __init__(self, dataset: Dataset, spaces: Spaces, settings: DatasetSettings, seed: int) -> None:
        table = table_of(dataset)
        seeds = [table.metadata(episode).get('level_seed', 0) for episode in range(len(dataset))]
        levels, self._level_of = np.unique(seeds, return_inverse=True)
        self._ids = table.ids
        self.spaces, self.steps = dataclasses.replace(spaces, levels=len(levels)), 0
        largest = max(np.abs(table.column('reward', episode)).max() for episode in range(len(dataset)))
        self._scale = 1 / largest if settings.normalize_rewards and largest else 1.0
        stack = spaces.observations['pixels'].shape[2] // 3 if spaces.seen == 'pixels' else 1
        self._batches = dataset.transitions(
            settings.batch_size, stack, settings.n_step, settings.discount, seed,
            keys=[spaces.seen], threads=int(spaces.seen == 'pixels'), memory=settings.memory_mb * 10**6,
        )  # fmt: skip

    def advance(self, learner: Learner) -> Iterator[Batch]:
        drawn = next(self._batches)
        self.steps += 1
        yield {
            **{name: drawn[name] for name in ('observation', 'next_observation', 'n_step_discount')},
            'action': self.spaces.shrink(drawn['action']),
            'n_step_return': np.float32(self._scale) * drawn['n_step_return'],
            'level': self._level_of[np.searchsorted(self._ids, drawn['episode_id'])],
        }

    def take_returns(self) -> list[float]:
        return []

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        return {'steps': self.steps}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        self.steps = state['steps']
        self._batches.skip(self.steps)
