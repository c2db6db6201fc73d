"""The remembered states: their keys, their frames and the graph between them."""

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ....datagen.core.errors import UsageError
from ...settings.episodic import EpisodicSettings
from .graph import END, Graph

FAR = 1e4  # Each number of an empty place's key.
NEAR = 1e-3  # Added to a distance before it is inverted.
_EVICTED = 20  # One state in this many goes when the memory is full.


class Memory:
    """Frames are kept so that the states can be given new keys. Search is faiss's, and exact, so a run repeats."""

    def __init__(self, frame_shape: tuple[int, ...], actions: int, settings: EpisodicSettings) -> None:
        self._settings, capacity = settings, settings.capacity
        self._faiss: Any = importlib.import_module('faiss')
        self._faiss.omp_set_num_threads(1)
        try:
            self.frames = np.zeros((capacity, *frame_shape), np.uint8)
        except (MemoryError, ValueError):
            raise UsageError(f'{capacity:,} frames do not fit in memory; lower --set=capacity.') from None
        self.keys = np.full((capacity, settings.key_size), FAR, np.float32)
        self.visited = np.full(capacity, -1)  # The step of the last visit; -1 where the place is empty.
        self.graph = Graph(capacity, actions, settings.discount, settings.optimism, settings.threshold)
        self._extent = 0  # No place from here on has been used.

    @property
    def states(self) -> np.ndarray:
        return np.flatnonzero(self.visited[: self._extent] >= 0)

    def nearest(self, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns [N, count] distances and states, nearest first. Empty places fill up for missing states."""
        return self._search(self.keys[: max(self._extent, count)], keys, count)

    def informed_keys(self, places: int) -> np.ndarray:
        """Those of the first places. A state that has only been arrived in knows nothing yet, and counts as empty."""
        return np.where(self.graph.tried[:places].any(1, keepdims=True), self.keys[:places], np.float32(FAR))

    def q(self, keys: np.ndarray) -> np.ndarray:
        """Returns [N, actions]: a matching state's own Qs, or else the neighbours' mean, by inverse distance."""
        count = self._settings.neighbors
        distances, states = self._search(self.informed_keys(max(self._extent, count)), keys, count)
        weights = 1 / (distances + NEAR)
        weights[:, 1:] *= distances[:, :1] >= self._settings.match_distance
        return np.einsum('nk,nka->na', weights / weights.sum(1, keepdims=True), self.graph.q[states])

    def add(self, keys: np.ndarray, frames: np.ndarray, action: int, reward: float, ended: bool, step: int) -> None:
        """Takes the [2, ...] keys and frames before and after an action. After a termination the second is not used."""
        if self._extent > len(self.keys) - 2 and np.count_nonzero(self.visited < 0) < 2:
            self._evict()
        state = self._visit(keys[0], frames[0], step)
        self.graph.add(state, action, reward, END if ended else self._visit(keys[1], frames[1], step))

    def arrays(self) -> dict[str, np.ndarray]:
        own = {'keys': self.keys, 'frames': self.frames, 'visited': self.visited}
        return {name: array[: self._extent] for name, array in own.items()} | self.graph.arrays()

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._extent = extent = len(arrays['keys'])
        self.keys[:extent], self.frames[:extent] = arrays['keys'], arrays['frames']
        self.visited[:extent] = arrays['visited']
        self.graph.restore(arrays)

    def _search(self, among: np.ndarray, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        _, states = self._faiss.knn(keys, among, count)
        # For many queries faiss expands the square, which loses the small distances that tell a match.
        distances = np.linalg.norm(among[states] - keys[:, None], axis=-1)
        order = np.argsort(distances, 1, kind='stable')
        return np.take_along_axis(distances, order, 1), np.take_along_axis(states, order, 1)

    def _visit(self, key: np.ndarray, frame: np.ndarray, step: int) -> int:
        distances, states = self.nearest(key[None], 2)
        state = int(states[0, 0])
        if distances[0, 0] >= self._settings.match_distance:
            state = int(np.argmax(self.visited < 0))
            self.keys[state], self.frames[state], self._extent = key, frame, max(self._extent, state + 1)
        self.visited[state] = step
        return state

    def _evict(self) -> None:
        """Drops the states that are both longest unvisited and most crowded, by the sum of their two ranks."""
        states = self.states
        room = self.nearest(self.keys[states], min(self._settings.neighbors + 1, len(states)))[0].sum(1)
        ranks = sum(np.argsort(np.argsort(each, kind='stable')) for each in (room, self.visited[states]))
        for state in states[np.argsort(ranks, kind='stable')[: max(2, len(states) // _EVICTED)]].tolist():
            self.graph.forget(state)
            self.keys[state], self.visited[state] = FAR, -1
