"""Builds n-step transitions, with stacked frames, from a dataset's rows."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....datagen.core import cameras, returns
from ....datagen.core.errors import require, require_choice, require_int
from .table import Table

Batch = dict[str, Any]
_OBSERVATION = 'observation/'
_SLICE_BYTES = 2**20  # Frames are gathered and stacked this much at a time, which stays in the processor's cache.


@dataclasses.dataclass(frozen=True)
class TransitionOptions:
    """What a transition holds, as `Dataset.transitions` describes it."""

    frame_stack: int
    n_step: int
    discount: float
    keys: Sequence[str]
    return_to_go: bool

    def __post_init__(self) -> None:
        require_int('frame_stack', self.frame_stack, 1, 32)
        require_int('n_step', self.n_step, 1, 1_000_000)
        require(0 <= self.discount <= 1, f'`discount` must be from 0 to 1; got {self.discount}.')
        require(not isinstance(self.keys, str), f'`keys` must be a list, as in `keys=[{self.keys!r}]`.')


class Transitions:
    """A dataset's transitions, numbered from its first episode's first step to its last episode's last.

    Attributes:
        counts: [E], the number of transitions in each episode.
    """

    def __init__(self, table: Table, options: TransitionOptions, memory: int) -> None:
        for key in options.keys:
            require_choice('Each of `keys`', key, table.schema.observations)
        require(memory >= 0, f'`memory` must be a number of bytes; got {memory}.')
        shapes = {key: table.schema.columns[_OBSERVATION + key].shape for key in table.schema.observations}
        self._stacked = {key for key, shape in shapes.items() if is_stacked(key, shape)}
        pictures = [key for key in options.keys if len(shapes[key]) > 1]
        require(
            options.frame_stack == 1 or self._stacked or not pictures,
            f'`frame_stack` stacks only `pixels`, and this dataset has {", ".join(pictures)}; leave it out.',
        )
        self._table = table
        self._options = options
        # With no final observation, a truncated episode's last step has nothing to bootstrap from.
        self.counts = table.lengths - (~table.terminated & ~table.final_valid)
        self._starts = np.cumsum([0, *self.counts])
        require(len(self), 'There are no transitions to sample: the dataset or the selection is empty.')
        self._n = min(options.n_step, int(self.counts.max()))
        table.reserve(['reward', 'action', *(_OBSERVATION + key for key in options.keys)], memory)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def take(self, numbers: np.ndarray) -> Batch:
        """Returns the transitions with these [B] numbers, as a batch of [B, ...] arrays."""
        return map_batch(lambda array: array[:, 0], self._windows(*self.locate(numbers), 1))

    def sequences(self, episodes: np.ndarray, starts: np.ndarray, length: int) -> Batch:
        """Returns the [B, length, ...] sequences that start at these [B] steps, padded with zeros and with a `mask`."""
        mask = starts[:, None] + np.arange(length) < self.counts[episodes, None]

        def masked(array: np.ndarray) -> np.ndarray:
            array[~mask] = 0
            return array

        return map_batch(masked, self._windows(episodes, starts, length, one_step=True)) | {'mask': mask}

    def locate(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the [B] episodes and the [B] steps of the transitions with these numbers."""
        episodes = np.searchsorted(self._starts, numbers, side='right') - 1
        return episodes, numbers - self._starts[episodes]

    def _windows(self, episodes: np.ndarray, starts: np.ndarray, length: int, one_step: bool = False) -> Batch:
        """Returns runs of consecutive transitions, as a batch of [B, length, ...] arrays.

        A window that runs past its episode's end repeats the last transition.

        Args:
            episodes: [B], the episode of each window.
            starts: [B], the step at which each window starts.
            one_step: adds each step's own `reward` and `discount`.
        """
        table = self._table
        options = self._options
        counts = self.counts[episodes, None]
        steps = np.minimum(starts[:, None] + np.arange(length), counts - 1)
        ahead = np.minimum(steps + self._n, counts)  # The step of each transition's next observation.
        reward_rows = starts[:, None] + np.arange(length + self._n - 1)
        found = table.gather(episodes, {'action': steps, 'reward': np.minimum(reward_rows, counts - 1)})
        seen = {key: self._observe(key, episodes, np.stack([steps, ahead], 1)) for key in options.keys}

        rewards = np.where(reward_rows < counts, found['reward'], 0).astype(np.float64)
        windows = np.lib.stride_tricks.sliding_window_view(rewards, self._n, axis=1)
        final = ahead == table.lengths[episodes, None]
        weight = np.float64(options.discount) ** (ahead - steps) * ~(final & table.terminated[episodes, None])
        batch: Batch = {
            'observation': {key: pair[0] for key, pair in seen.items()},
            'next_observation': {key: pair[1] for key, pair in seen.items()},
            'next_observation_valid': ~final | table.final_valid[episodes, None],
            'action': found['action'],
            'n_step_return': (windows * options.discount ** np.arange(self._n)).sum(-1).astype(np.float32),
            'n_step_discount': weight.astype(np.float32),
            'episode_id': np.repeat(table.ids[episodes, None], length, 1),
            'step': steps,
        }
        if one_step:
            ends = (steps + 1 == table.lengths[episodes, None]) & table.terminated[episodes, None]
            batch |= {'reward': found['reward'][:, :length].copy(), 'discount': (~ends).astype(np.float32)}
        if options.return_to_go:
            totals = (returns.returns_to_go(table.column('reward', each), options.discount) for each in episodes)
            batch['return_to_go'] = np.array([total[rows] for total, rows in zip(totals, steps, strict=True)])
        table.caching = True  # The first batch reads only its own rows, so that it comes at once.
        return batch

    def _observe(self, key: str, episodes: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Returns the [2, B, L, ...] observations at the [B, 2, L] steps, with a camera's frames stacked."""
        name = _OBSERVATION + key
        column = self._table.schema.columns[name]
        depth = self._options.frame_stack if key in self._stacked else 1
        rows = np.maximum(steps[..., None] - np.arange(depth)[::-1], 0).reshape(len(steps), -1)
        shape = column.shape if depth == 1 else (*column.shape[:-1], depth * column.shape[-1])
        seen = np.empty((2, len(steps), steps.shape[2], *shape), column.dtype)
        if depth == 1 and steps.shape[2] == 1 and not self._table.is_reserved(name):
            # Single rows need no rearranging, so they are decoded straight into the batch.
            self._table.read_into({name: seen[:, :, 0].swapaxes(0, 1)}, episodes, {name: rows})
            return seen
        stride = max(1, _SLICE_BYTES // (rows.shape[1] * column.row_bytes))
        for part in np.split(np.argsort(episodes), range(stride, len(steps), stride)):
            found = self._table.gather(episodes[part], {name: rows[part]})[name]
            found = found.reshape(len(part), *steps.shape[1:], depth, *column.shape).swapaxes(0, 1)
            seen[:, part] = found[:, :, :, 0] if depth == 1 else _on_channels(found)
        return seen


def is_stacked(key: str, shape: tuple[int, ...]) -> bool:
    """Returns whether `frame_stack` stacks the observation with this key and row shape: a camera's RGB frames."""
    return key == 'pixels' or (cameras.is_frames_key(key) and shape[2:] == (3,))


def _on_channels(frames: np.ndarray) -> np.ndarray:
    """Stacks [..., K, H, W, C] frames as [..., H, W, K * C]. Copying one channel at a time is numpy's quickest way."""
    *outer, depth, height, width, channels = frames.shape
    stacks = np.empty((*outer, height, width, depth * channels), frames.dtype)
    for slot, channel in np.ndindex(depth, channels):
        stacks[..., slot * channels + channel] = frames[..., slot, :, :, channel]
    return stacks


def map_batch(function: Callable[[Any], Any], batch: Batch) -> Batch:
    """Returns the batch with `function` applied to each array, those in nested dicts included."""
    return {
        name: map_batch(function, each) if isinstance(each, dict) else function(each) for name, each in batch.items()
    }
