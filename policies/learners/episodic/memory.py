"""The episodic memory: each remembered state's key and frame, and the graph of transitions between them."""

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ....datagen.core.errors import UsageError
from ...settings.episodic import EpisodicSettings
from .graph import END, Graph

EMPTY_KEY = 1e4  # Every component of an empty slot's key: far from any real key.
DISTANCE_OFFSET = 1e-3  # Added to a distance before it is inverted.
_EVICT_ONE_IN = 20  # A full memory evicts one state in this many.


class Memory:
    """A fixed number of slots for states, searched by nearest neighbour.

    The search is faiss's exact one, so that a run is reproducible.

    Attributes:
        frames: [capacity, ...]. They are kept so that keys can be computed again when the encoder changes.
        keys: [capacity, key_size]. Change them through `set_keys`.
        informed_keys: `keys`, but empty for states in which no action has been tried, since their Q-values say nothing.
        visited: [capacity]: the step of each state's last visit, or -1 for an empty slot.
    """

    def __init__(self, frame_shape: tuple[int, ...], actions: int, settings: EpisodicSettings) -> None:
        self._settings = settings
        capacity = settings.capacity
        self._faiss: Any = importlib.import_module('faiss')
        self._faiss.omp_set_num_threads(1)
        try:
            self.frames = np.zeros((capacity, *frame_shape), np.uint8)
        except (MemoryError, ValueError):
            raise UsageError(f'{capacity:,} frames do not fit in memory; lower `capacity` in `settings`.') from None
        self.keys = np.full((capacity, settings.key_size), EMPTY_KEY, np.float32)
        self.informed_keys = self.keys.copy()
        self.visited = np.full(capacity, -1)
        self.graph = Graph(capacity, actions, settings.discount, settings.optimism, settings.threshold)
        self._extent = 0  # No slot from this index on has been used.

    @property
    def states(self) -> np.ndarray:
        """The indices of the slots in use."""
        return np.flatnonzero(self.visited[: self._extent] >= 0)

    def nearest(self, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the [N, count] distances and states nearest to [N, key_size] keys, nearest first.

        If the memory has fewer than `count` states, empty slots make up the rest.
        """
        return self._search(self.keys[: max(self._extent, count)], keys, count)

    def set_keys(self, states: np.ndarray, keys: np.ndarray) -> None:
        """Replaces the keys of [N] states with [N, key_size] new ones."""
        self.keys[states] = keys
        self._update_informed_keys(states)

    def q(self, keys: np.ndarray) -> np.ndarray:
        """Returns [N, actions] Q-values for [N, key_size] keys.

        A key within `match_distance` of a state gets that state's Q-values. Any other gets the mean of its neighbours',
        weighted by inverse distance.
        """
        count = self._settings.neighbors
        distances, states = self._search(self.informed_keys[: max(self._extent, count)], keys, count)
        weights = 1 / (distances + DISTANCE_OFFSET)
        weights[:, 1:] *= distances[:, :1] >= self._settings.match_distance
        return np.einsum('nk,nka->na', weights / weights.sum(1, keepdims=True), self.graph.q[states])

    def add(self, keys: np.ndarray, frames: np.ndarray, action: int, reward: float, ended: bool, step: int) -> None:
        """Records one transition, and evicts states first if the memory is full.

        Args:
            keys, frames: [2, ...], before and after the action.
            ended: whether the episode terminated, in which case the second key and frame are ignored.
            step: the run's step, stored as the time of the visit.
        """
        if self._extent > len(self.keys) - 2 and np.count_nonzero(self.visited < 0) < 2:
            self._evict()
        state = self._visit(keys[0], frames[0], step)
        next_state = END if ended else self._visit(keys[1], frames[1], step)
        self.graph.add(state, action, reward, next_state)
        self.informed_keys[state] = self.keys[state]

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the used slots and the graph as arrays, for a checkpoint."""
        per_state = {'keys': self.keys, 'frames': self.frames, 'visited': self.visited}
        return {name: array[: self._extent] for name, array in per_state.items()} | self.graph.arrays()

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Fills a new memory from the result of `arrays`."""
        self._extent = extent = len(arrays['keys'])
        self.keys[:extent], self.frames[:extent] = arrays['keys'], arrays['frames']
        self.visited[:extent] = arrays['visited']
        self.graph.restore(arrays)
        self._update_informed_keys(slice(None))

    def _update_informed_keys(self, states: np.ndarray | slice) -> None:
        is_informed = self.graph.tried[states].any(1, keepdims=True)
        self.informed_keys[states] = np.where(is_informed, self.keys[states], EMPTY_KEY)

    def _search(self, stored_keys: np.ndarray, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        _, states = self._faiss.knn(keys, stored_keys, count)
        # Compute the distances again. For large batches faiss uses |a|^2 + |b|^2 - 2ab, whose rounding error
        # hides the small distances that decide a match.
        distances = np.linalg.norm(stored_keys[states] - keys[:, None], axis=-1)
        order = np.argsort(distances, 1, kind='stable')
        return np.take_along_axis(distances, order, 1), np.take_along_axis(states, order, 1)

    def _visit(self, key: np.ndarray, frame: np.ndarray, step: int) -> int:
        """Returns the state that matches `key`, storing a new one if none does, and marks it visited."""
        distances, states = self.nearest(key[None], 2)
        state = int(states[0, 0])
        if distances[0, 0] >= self._settings.match_distance:
            state = int(np.argmax(self.visited < 0))
            self.keys[state] = key
            self.frames[state] = frame
            self._extent = max(self._extent, state + 1)
        self.visited[state] = step
        return state

    def _evict(self) -> None:
        """Evicts the states that are both least recently visited and most crowded, by the sum of their two ranks."""
        states = self.states
        neighbor_distance = self.nearest(self.keys[states], min(self._settings.neighbors + 1, len(states)))[0].sum(1)
        ranks = sum(np.argsort(np.argsort(each, kind='stable')) for each in (neighbor_distance, self.visited[states]))
        for state in states[np.argsort(ranks, kind='stable')[: max(2, len(states) // _EVICT_ONE_IN)]].tolist():
            self.graph.forget(state)
            self.keys[state] = EMPTY_KEY
            self.visited[state] = -1
        # This covers the survivors too: a state whose only edges led to evicted states is no longer informed.
        self._update_informed_keys(states)
