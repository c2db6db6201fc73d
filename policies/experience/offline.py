"""Serves a dataset's transitions or sequences. The run's clock counts updates."""

import dataclasses
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...datasets.reading.reader import Dataset, table_of
from ..learners.learner import Batch, Learner
from ..settings.experience import StoredSequenceSettings, StoredSettings, StoredTransitionSettings
from ..settings.spaces import Spaces


class DatasetSource:
    """A batch is as from a replay. Transitions also have their `level`, from 0 to `spaces.levels`."""

    def __init__(self, dataset: Dataset, spaces: Spaces, settings: StoredSettings, seed: int) -> None:
        table = table_of(dataset)
        seeds = [table.metadata(episode).get('level_seed', 0) for episode in range(len(dataset))]
        levels, self._level_of = np.unique(seeds, return_inverse=True)
        self._ids = table.ids
        self.spaces, self.steps = dataclasses.replace(spaces, levels=len(levels)), 0
        largest = max(np.abs(table.column('reward', episode)).max() for episode in range(len(dataset)))
        self._scale = np.float32(1 / largest if settings.normalize_rewards and largest else 1)
        options: dict[str, Any] = {'seed': seed, 'keys': [spaces.seen], 'memory': settings.memory_mb * 10**6}
        options['threads'] = int(spaces.seen == 'pixels')
        if isinstance(settings, StoredSequenceSettings):
            self._batches = dataset.sequences(
                settings.batch_size, settings.length - 1, balance=True, n_step=1, **options
            )
            self._arranged = self._windows
        else:
            assert isinstance(settings, StoredTransitionSettings)
            stack = spaces.observations['pixels'].shape[2] // 3 if spaces.seen == 'pixels' else 1
            self._batches = dataset.transitions(
                settings.batch_size, stack, settings.n_step, settings.discount, **options
            )
            self._arranged = self._transitions

    def advance(self, learner: Learner) -> Iterator[Batch]:
        drawn = next(self._batches)
        self.steps += 1
        yield self._arranged(drawn)

    def take_returns(self) -> list[float]:
        return []

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        return {'steps': self.steps}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        self.steps = state['steps']
        self._batches.skip(self.steps)

    def _transitions(self, drawn: Batch) -> Batch:
        kept = 'observation', 'next_observation', 'next_observation_valid', 'n_step_discount'
        return {
            **{name: drawn[name] for name in kept},
            'action': self.spaces.normalize(drawn['action']),
            'n_step_return': self._scale * drawn['n_step_return'],
            'level': self._level_of[np.searchsorted(self._ids, drawn['episode_id'])],
        }

    def _windows(self, drawn: Batch) -> Batch:
        """A window's first observation, and then where each of its transitions leads."""

        def after(first: Any, rest: np.ndarray) -> np.ndarray:
            return np.insert(rest, 0, first, axis=1)

        seen = self.spaces.seen
        return {
            'observation': {seen: after(drawn['observation'][seen][:, 0], drawn['next_observation'][seen])},
            'last_action': after(self.spaces.no_action, self.spaces.normalize(drawn['action'])),
            'reward': after(0, self._scale * drawn['reward']),
            'discount': after(1, drawn['discount']),
            'mask': after(True, drawn['mask']),
            'valid': after(True, drawn['mask'] & drawn['next_observation_valid']),
        }
