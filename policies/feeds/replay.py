"""A ring of whole episodes, from which n-step transitions are drawn."""

import collections
import os
import pathlib
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...datagen import returns
from ...datagen.errors import UsageError
from ..learners.learner import Batch
from ..spaces import Spaces
from .collector import Trajectory


class Replay:
    """An episode of T steps takes T+1 rows, so no transition or frame stack can reach into its neighbour.

    Rows are numbered from the start of the run, and row r lies at r % capacity. Each frame is stored once, as uint8.
    """

    def __init__(self, spaces: Spaces, capacity: int, frame_stack: int, n_step: int, gamma: float) -> None:
        self._capacity, self._frame_stack, self._n_step, self._gamma = capacity, frame_stack, n_step, gamma
        self._keys = list(spaces.observations)
        layout: dict[str, tuple[tuple[int, ...], Any]] = {
            key: ((*spec.shape[:2], 3) if key == 'pixels' else spec.shape, spec.dtype)
            for key, spec in spaces.observations.items()
        }
        layout['action'] = spaces.action.shape, spaces.action.dtype
        layout |= dict.fromkeys(('n_step_return', 'n_step_discount'), ((), np.float32))
        layout |= dict.fromkeys(('step', 'steps_left'), ((), np.int32))
        try:
            self._fields = {name: np.zeros((capacity, *shape), dtype) for name, (shape, dtype) in layout.items()}
        except (MemoryError, ValueError):
            raise UsageError(f'A replay of {capacity:,} steps does not fit in memory; lower --set=capacity.') from None
        self._begin = self._end = 0
        self._chunks: collections.deque[tuple[int, int]] = collections.deque()  # The saved ranges of rows.

    def __len__(self) -> int:
        return self._end - self._begin

    def add(self, episode: Trajectory) -> None:
        steps = len(episode.actions)
        n_step_return, n_step_discount = returns.n_step(episode.rewards, episode.discounts, self._n_step, self._gamma)
        columns: dict[str, Any] = {
            key: [each[key][..., -3:] if key == 'pixels' else each[key] for each in episode.observations]
            for key in self._keys
        }
        columns |= {'action': episode.actions, 'n_step_return': n_step_return, 'n_step_discount': n_step_discount}
        columns |= {'step': np.arange(steps + 1), 'steps_left': np.arange(steps, -1, -1)}
        while len(self) + steps + 1 > self._capacity:
            self._begin += int(self._fields['steps_left'][self._begin % self._capacity]) + 1
        for name, column in columns.items():
            self._fields[name][self._places(self._end, self._end + len(column))] = column
        self._end += steps + 1

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        """Draws uniformly. The target is `n_step_return + n_step_discount * V(next_observation)`."""
        fields = self._fields
        rows = rng.integers(self._begin, self._end, batch_size) % self._capacity
        while (final := fields['steps_left'][rows] == 0).any():  # A last observation starts no transition.
            rows[final] = rng.integers(self._begin, self._end, final.sum()) % self._capacity
        following = (rows + np.minimum(self._n_step, fields['steps_left'][rows])) % self._capacity
        batch = {name: fields[name][rows] for name in ('action', 'n_step_return', 'n_step_discount')}
        return batch | {'observation': self._observe(rows), 'next_observation': self._observe(following)}

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        """Writes only the rows that are new since the last call."""
        store.mkdir(exist_ok=True)
        # The last checkpoint's chunks stay for now: the new checkpoint is not yet whole.
        needed = {_chunk_name(*chunk) for chunk in self._chunks}
        for name in set(os.listdir(store)) - needed:
            (store / name).unlink()
        start = max(self._begin, self._chunks[-1][1] if self._chunks else 0)
        if start < self._end:
            rows = self._places(start, self._end)
            np.savez(store / _chunk_name(start, self._end), **{name: each[rows] for name, each in self._fields.items()})
            self._chunks.append((start, self._end))
        while self._chunks and self._chunks[0][1] <= self._begin:
            self._chunks.popleft()
        return {'begin': self._begin, 'end': self._end, 'chunks': list(self._chunks)}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        self._begin, self._end = state['begin'], state['end']
        self._chunks = collections.deque(map(tuple, state['chunks']))
        for start, end in self._chunks:
            path = store / _chunk_name(start, end)
            try:
                with np.load(path, allow_pickle=False) as chunk:
                    for name, field in self._fields.items():
                        field[self._places(start, end)] = chunk[name]
            except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
                raise UsageError(
                    f'{path} is missing or damaged, so this run cannot go on; restore it, or choose another --save_dir.'
                ) from error

    def _places(self, start: int, end: int) -> np.ndarray:
        return np.arange(start, end) % self._capacity

    def _observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {key: self._stacks(rows) if key == 'pixels' else self._fields[key][rows] for key in self._keys}

    def _stacks(self, rows: np.ndarray) -> np.ndarray:
        from .stacking import stack_frames  # It brings Numba, which learning from the state can do without.

        ages = np.minimum(np.arange(self._frame_stack)[::-1], self._fields['step'][rows, None])
        return stack_frames(self._fields['pixels'], (rows[:, None] - ages) % self._capacity)


def _chunk_name(start: int, end: int) -> str:
    return f'{start}-{end}.npz'
