"""Samples the pairs of observations on which a built-in encoder trains."""

import math
from collections.abc import Iterator

import numpy as np

from ...datagen.core import returns
from ...datagen.core.errors import require
from ...datasets.reading.reader import Dataset, table_of
from ..settings.spaces import Spaces
from .stacks import stack_frames

_POOL_BYTES = 10**9  # Of the frames in memory. It decides the batches, so it is not the user's `memory_mb`.
_REWARD_DISCOUNT = 0.8  # Short, since a time limit cuts the sum off.


class Pairs:
    """Samples two observations of one episode, from 1 to `gap` steps apart.

    Frames are compressed in chunks, so single ones are slow to read. Instead a random pool of whole episodes is read at
    a time, and about as many observations are sampled from it as it holds.

    Args:
        spaces: gives the depth of the frame stack, and the bounds by which actions are normalized.

    Attributes:
        observations: how many observations can be sampled.
    """

    def __init__(self, dataset: Dataset, spaces: Spaces, gap: int) -> None:
        self._table = table = table_of(dataset)
        self._gap = gap
        height, width, channels = spaces.observations['pixels'].shape
        self._frame_shape = (height, width, 3)
        self._depth = channels // 3
        self._last = table.lengths - ~table.final_valid  # Each episode's last step with a real observation.
        self._starts = np.cumsum([0, *(table.lengths + 1)])
        self._episodes = np.flatnonzero(self._last > 0)
        require(len(self._episodes), 'No episode has two observations, so an encoder cannot be trained.')
        self.observations = int((self._last[self._episodes] + 1).sum())

        # These have a row for each observation. So an episode's last row has no action, and its first no past reward.
        self._actions = spaces.action_rows(table.column('action', episode) for episode in range(len(dataset)))
        rewards = []
        for episode in range(len(dataset)):
            reward = table.column('reward', episode)
            rewards.append(np.stack([np.r_[0, reward], np.r_[returns.returns_to_go(reward, _REWARD_DISCOUNT), 0]], 1))
        reward = np.concatenate(rewards)
        self._rewards = ((reward - reward.mean(0)) / (reward.std(0) + 1e-8)).astype(np.float32)

    def batches(self, batch_size: int, seed: int) -> Iterator[dict[str, np.ndarray]]:
        """Yields batches without end. Of each [2B, ...] array, rows i and B+i are a pair, the earlier one first.

        Yields:
            `pixels`; the `action` taken there, and `has_action`, which is 0 at an episode's final observation;
            `rewards`, the standardised reward that led there and discounted sum of those that follow; and, each with B
            rows, the pair's `gap` and the `last_action` before its later observation.
        """
        rng = np.random.default_rng(seed)
        sizes = self._table.lengths[self._episodes] + 1
        count = min(len(sizes), math.ceil(int(sizes.sum()) * math.prod(self._frame_shape) / _POOL_BYTES))
        pool = None
        while True:
            for episodes in np.array_split(rng.permutation(self._episodes), count):
                if pool is None or count > 1:
                    pool = None  # Frees its frames before the next are read.
                    pool = self._read(episodes)
                for _ in range(math.ceil(len(pool[2]) / (2 * batch_size))):
                    yield self._sample(*pool, batch_size, rng)

    def _read(self, episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the episodes, the row at which each starts, and all their frames."""
        firsts = np.cumsum([0, *(self._table.lengths[episodes] + 1)])
        frames = np.empty((firsts[-1], *self._frame_shape), np.uint8)
        for episode, first, end in zip(episodes, firsts, firsts[1:], strict=False):
            frames[first:end] = self._table.column('observation/pixels', episode)
        return episodes, firsts, frames

    def _sample(
        self, episodes: np.ndarray, firsts: np.ndarray, frames: np.ndarray, size: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        last = self._last[episodes]
        ends = np.cumsum(last)
        numbers = rng.integers(ends[-1], size=size)
        slots = np.searchsorted(ends, numbers, side='right')
        earlier = numbers - (ends - last)[slots]
        later = np.minimum(earlier + rng.integers(1, self._gap + 1, size), last[slots])
        slots = np.tile(slots, 2)
        steps = np.concatenate([earlier, later])
        rows = self._starts[episodes[slots]] + steps
        return {
            'pixels': stack_frames(frames, firsts[slots] + steps, firsts[slots], self._depth),
            'action': self._actions[rows],
            'has_action': (steps < self._table.lengths[episodes[slots]]).astype(np.float32),
            'rewards': self._rewards[rows],
            'gap': (later - earlier).astype(np.int32),
            'last_action': self._actions[rows[size:] - 1],
        }
