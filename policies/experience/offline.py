"""The data source of offline learners, which samples a stored dataset. Its `steps` count updates."""

import dataclasses
import functools
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...datasets.reading.reader import Dataset, table_of
from ..learners.learner import Batch, Learner
from ..settings.experience import StoredSettings
from ..settings.spaces import Spaces


def level_seeds(dataset: Dataset, default: int) -> list[int]:
    """Returns the level of each episode in a dataset, or `default` for an episode that records none."""
    table = table_of(dataset)
    return [table.metadata(episode).get('level_seed', default) for episode in range(len(dataset))]


class TransitionFields:
    """Converts a dataset's transitions to a learner's, apart from their observations.

    Attributes:
        spaces: the given spaces, with the dataset's number of levels.
        reward_scale: multiplies every reward.
    """

    def __init__(self, dataset: Dataset, spaces: Spaces, settings: StoredSettings) -> None:
        table = table_of(dataset)
        levels, self._level_of = np.unique(level_seeds(dataset, default=0), return_inverse=True)
        self.spaces = dataclasses.replace(spaces, levels=len(levels))
        largest = max(np.abs(table.column('reward', episode)).max() for episode in range(len(dataset)))
        self.reward_scale = np.float32(1 / largest if settings.normalize_rewards and largest else 1)
        self._table = table
        self._settings = settings
        self._starts = np.cumsum([0, *(table.lengths + 1)])

    def of(self, sampled: Batch) -> dict[str, np.ndarray]:
        """Returns a learner's fields, given a batch from `Dataset.transitions`.

        Beside a replay buffer's fields they are `next_observation_valid`; `level`, an index below `spaces.levels`; and
        `next_action`, the dataset's at the next observation, with `has_next_action`, which is 0 at an episode's end.
        """
        episodes = np.searchsorted(self._table.ids, sampled['episode_id'])
        next_rows = self.rows(sampled)[1]
        return {
            'next_observation_valid': sampled['next_observation_valid'],
            'n_step_discount': sampled['n_step_discount'],
            'action': self.spaces.normalize(sampled['action']),
            'n_step_return': self.reward_scale * sampled['n_step_return'],
            'level': self._level_of[episodes],
            'next_action': self._actions[next_rows],
            'has_next_action': (next_rows + 1 < self._starts[episodes + 1]).astype(np.float32),
        }

    def rows(self, sampled: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows of each transition's two observations, where the episodes have T+1 rows each, in order."""
        table = self._table
        episodes = np.searchsorted(table.ids, sampled['episode_id'])
        last = table.lengths[episodes] - (~table.terminated[episodes] & ~table.final_valid[episodes])
        starts = self._starts[episodes]
        return starts + sampled['step'], starts + np.minimum(sampled['step'] + self._settings.n_step, last)

    @functools.cached_property
    def _actions(self) -> np.ndarray:
        return self.spaces.action_rows(self._table.column('action', each) for each in range(len(self._table.ids)))


class StoredSource:
    """What the sources of offline learners share. They collect nothing, and a batch depends only on its number.

    Attributes:
        steps: how many batches have been served.
    """

    steps = 0

    def take_returns(self) -> list[float]:
        """Returns an empty list, because no episode is collected."""
        return []

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        """Returns the state for JSON."""
        return {'steps': self.steps}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        """Continues after the batches that were served before `save` returned this state."""
        self.steps = state['steps']


class DatasetSource(StoredSource):
    """Serves a dataset's transitions as a replay buffer does, with the fields that `TransitionFields` adds.

    Args:
        dataset: the training episodes.
        spaces: the observation to read, and the bounds by which actions are normalized.
        seed: seeds the sampling.
    """

    def __init__(self, dataset: Dataset, spaces: Spaces, settings: StoredSettings, seed: int) -> None:
        self._fields = TransitionFields(dataset, spaces, settings)
        self.spaces = self._fields.spaces
        is_pixels = spaces.seen == 'pixels'
        stack = spaces.observations['pixels'].shape[2] // 3 if is_pixels else 1
        self._batches = dataset.transitions(
            settings.batch_size, stack, settings.n_step, settings.discount, seed=seed, keys=[spaces.seen],
            memory=settings.memory_mb * 10**6, threads=int(is_pixels),
        )  # fmt: skip

    def advance(self, learner: Learner) -> Iterator[Batch]:
        """Yields the next batch."""
        sampled = next(self._batches)
        self.steps += 1
        yield {name: sampled[name] for name in ('observation', 'next_observation')} | self._fields.of(sampled)

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        """Skips the batches that were served before `save` returned this state."""
        super().restore(state, store)
        self._batches.skip(self.steps)
