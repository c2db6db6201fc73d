"""The data source of offline learners, which samples a stored dataset. Its `steps` count updates."""

import dataclasses
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...datasets.reading.reader import Dataset, table_of
from ..learners.learner import Batch, Learner
from ..settings.experience import StoredSequenceSettings, StoredSettings, StoredTransitionSettings
from ..settings.spaces import Spaces


def level_seeds(dataset: Dataset, default: int) -> list[int]:
    """Returns the level of each episode in a dataset, or `default` for an episode that records none."""
    table = table_of(dataset)
    return [table.metadata(episode).get('level_seed', default) for episode in range(len(dataset))]


class DatasetSource:
    """Serves a dataset's transitions or sequences, in the same form as a replay buffer's.

    Transitions also have `next_observation_valid`, and `level`, an index below `spaces.levels`.

    Args:
        dataset: the training episodes.
        spaces: the observation to read, and the bounds by which actions are normalized.
        settings: their type chooses between transitions and sequences.
        seed: seeds the sampling.
    """

    def __init__(self, dataset: Dataset, spaces: Spaces, settings: StoredSettings, seed: int) -> None:
        table = table_of(dataset)
        levels, self._level_of = np.unique(level_seeds(dataset, default=0), return_inverse=True)
        self._ids = table.ids
        self.spaces = dataclasses.replace(spaces, levels=len(levels))
        self.steps = 0
        largest = max(np.abs(table.column('reward', episode)).max() for episode in range(len(dataset)))
        self._scale = np.float32(1 / largest if settings.normalize_rewards and largest else 1)
        options: dict[str, Any] = {'seed': seed, 'keys': [spaces.seen], 'memory': settings.memory_mb * 10**6}
        options['threads'] = int(spaces.seen == 'pixels')
        self._sequential = isinstance(settings, StoredSequenceSettings)
        if isinstance(settings, StoredSequenceSettings):
            self._batches = dataset.sequences(
                settings.batch_size, settings.length - 1, balance=True, n_step=1, **options
            )
        else:
            assert isinstance(settings, StoredTransitionSettings)
            stack = spaces.observations['pixels'].shape[2] // 3 if spaces.seen == 'pixels' else 1
            self._batches = dataset.transitions(
                settings.batch_size, stack, settings.n_step, settings.discount, **options
            )

    def advance(self, learner: Learner) -> Iterator[Batch]:
        """Yields the next batch."""
        sampled = next(self._batches)
        self.steps += 1
        yield self._sequences(sampled) if self._sequential else self._transitions(sampled)

    def take_returns(self) -> list[float]:
        """Returns an empty list, because no episode is collected."""
        return []

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        """Returns the state for JSON."""
        return {'steps': self.steps}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        """Skips the batches that were served before `save` returned this state."""
        self.steps = state['steps']
        self._batches.skip(self.steps)

    def _transitions(self, sampled: Batch) -> Batch:
        """Converts a batch of the dataset's transitions to a learner's batch."""
        kept = 'observation', 'next_observation', 'next_observation_valid', 'n_step_discount'
        return {
            **{name: sampled[name] for name in kept},
            'action': self.spaces.normalize(sampled['action']),
            'n_step_return': self._scale * sampled['n_step_return'],
            'level': self._level_of[np.searchsorted(self._ids, sampled['episode_id'])],
        }

    def _sequences(self, sampled: Batch) -> Batch:
        """Converts sequences of T transitions to sequences of T+1 observations, each with the step that led to it."""

        def prepend(first: Any, rest: np.ndarray) -> np.ndarray:
            return np.insert(rest, 0, first, axis=1)

        seen = self.spaces.seen
        return {
            'observation': {seen: prepend(sampled['observation'][seen][:, 0], sampled['next_observation'][seen])},
            'last_action': prepend(self.spaces.no_action, self.spaces.normalize(sampled['action'])),
            'reward': prepend(0, self._scale * sampled['reward']),
            'discount': prepend(1, sampled['discount']),
            'mask': prepend(True, sampled['mask']),
            'valid': prepend(True, sampled['mask'] & sampled['next_observation_valid']),
        }
