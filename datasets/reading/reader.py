"""`datasets.load` and `Dataset`: read a dataset's episodes, in any shard format."""

import copy
import json
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, require
from ...datagen.envs.env import Env
from ...datagen.envs.gym_opening import open_gym_env
from ...datagen.envs.registry import open_env
from ..metadata.dataset_env import env_config
from ..metadata.manifest import Shard
from ..storage import store as stores
from .sampling import draws
from .sampling.batches import Batches
from .sampling.indexed import IndexedSequences, IndexedTransitions
from .sampling.table import Table
from .sampling.transitions import TransitionOptions, Transitions
from .selection import Selection
from .split_reader import SplitReader

if TYPE_CHECKING:
    from ...datagen.envs.gym_adapter import GymEnv

_MEMORY = 128 * 2**20


def load(path: str | os.PathLike[str], split: str = 'train', partial: bool = False) -> 'Dataset':
    """Opens one split of a dataset, and returns it as a sequence of episodes. Episodes are read on demand.

    Args:
        path: `<save_dir>/<name>`, as a path or an fsspec URL such as `s3://...` or `hf://datasets/...`.
        split: 'train' or 'test'.
        partial: read the finished shards of an unfinished dataset, which is otherwise refused.

    Raises:
        UsageError: there is no such dataset or split.
        DataError: the dataset is unfinished or damaged. Data is checked against its checksums when it is read.
    """
    store = stores.find(path)
    manifest = store.manifest
    if not manifest.complete and not partial:
        raise DataError(f'{unfinished(store)}, or pass `partial=True` to read what is there.')
    splits = dict.fromkeys(name for name, _ in store.shard_ids())
    require(split in splits or not splits, f'{store.path} has no split {split!r}; it has {", ".join(splits)}.')
    shards = store.finished(store.shard_ids()) if partial else manifest.shards
    return Dataset(store, split, [shard for shard in shards if shard.split == split])


def require_finished(store: stores.Store) -> None:
    """Raises DataError if the dataset is still being written or extended."""
    if not store.manifest.complete:
        raise DataError(f'{unfinished(store)}.')


def unfinished(store: stores.Store) -> str:
    """Returns a message that says how far an unfinished dataset got, and how to finish it."""
    shards = store.finished(store.shard_ids())
    command = store.manifest.command
    total = f' of {len(store.shard_ids())}' if store.manifest.has_planned_shards else ''
    advice = f'run the same `{command}` command to finish it'
    if command == 'write':
        advice = 'write it again with `overwrite=True`'
    return (
        f'{store.path} is unfinished: {len(shards)}{total} shards are written, with '
        f'{sum(shard.episodes for shard in shards)} episodes; {advice}'
    )


class Dataset(Sequence[Episode]):
    """One split of a dataset, as a sequence of episodes in the order of their ids. Get one from `load`."""

    def __init__(self, store: stores.Store, split: str, shards: Sequence[Shard]) -> None:
        self._store = store
        self._split = split
        self._reader = SplitReader(store, shards)
        self._positions = np.arange(len(self._reader))  # Of this dataset's episodes in the whole split.

    @property
    def path(self) -> str:
        """The dataset's location, `<save_dir>/<name>`. A selection has the path of the whole dataset."""
        return self._store.path

    @property
    def split(self) -> str:
        """'train' or 'test'."""
        return self._split

    @property
    def is_subset(self) -> bool:
        """Whether `select` has left out any of the split's episodes."""
        return len(self) < len(self._reader)

    @property
    def returns(self) -> np.ndarray:
        """[E] float64, the undiscounted sum of each episode's rewards, in the dataset's order.

        It comes from the dataset's index, so no shard is read.
        """
        return self._reader.summary.returns[self._positions]

    @property
    def num_steps(self) -> int:
        """The total length of the episodes."""
        if self.is_subset:
            return int(self._reader.summary.lengths[self._positions].sum())
        return sum(each.shard.steps for each in self._reader.shards)

    @property
    def manifest(self) -> dict[str, Any]:
        """A copy of `manifest.json`: the dataset's settings, schema, provenance and shards."""
        return json.loads(self._store.manifest.to_bytes())

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        if isinstance(index, slice):
            return list(self._reader.episodes(self._positions[index]))
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f'There is no episode {index}; the dataset has {len(self)}.')
        (episode,) = self._reader.episodes(self._positions[[operator.index(index)]])
        return episode

    def __iter__(self) -> Iterator[Episode]:
        return self._reader.episodes(self._positions)

    def __repr__(self) -> str:
        return f'Dataset({self._store.path!r}, {len(self)} episodes, {self.num_steps} steps)'

    def make_env(self, seed: int = 0, **options: Any) -> Env:
        """Returns the environment that the dataset was collected in, for evaluating a policy.

        `reset(episode.metadata['seed'])` starts a stored episode again. An episode that was relabelled with
        `keep_starts` began in another task's start state, so start it with `restart(seed, episode.physics[0])`.

        Args:
            seed: the first episode's seed.
            options: settings to change, as in `datagen.make_env`. A manifest holds no paths, so a dataset that was made
                with `background_dir` needs it again here. Opening a dataset never imports code that it names, so
                one made with your own suite or distractor needs that `env_name` or `distractor` again too.
        """
        return open_env(env_config(self._store.manifest, self._split, **options), seed)

    def make_gym_env(
        self,
        seed: int | None = None,
        *,
        keys: str | Sequence[str] | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> 'GymEnv':
        """Returns the environment that the dataset was collected in as a `gymnasium.Env`, for evaluating a policy.

        `reset(seed=episode.metadata['seed'])` starts a stored episode again.

        Args:
            seed: the seed of the first `reset`, if that call gives none.
            keys: the observations to give: one name for a plain array, or a list of names for a dict; by default all.
            render_mode: with 'rgb_array', `render` returns the current frame.
            options: settings to change, as in `make_env`.
        """
        return open_gym_env(env_config(self._store.manifest, self._split, **options), seed, keys, render_mode)

    def select(
        self,
        where: Callable[[Mapping[str, Any]], bool] | Sequence[bool] | np.ndarray | None = None,
        *,
        min_return: float | None = None,
        max_return: float | None = None,
        **wanted: Any,
    ) -> 'Dataset':
        """Returns the episodes that pass every given test, as a Dataset. They keep their ids, and nothing is copied.

        Args:
            where: a function that takes an episode's metadata, and returns whether to keep the episode; or one bool
                for each episode, such as `dataset.returns > 500`.
            min_return: keep episodes whose undiscounted return is at least this.
            max_return: keep episodes whose undiscounted return is at most this.
            wanted: tests of single metadata fields. Each is a value (`policy='random'`), a collection of values
                (`level_seed=range(100)`) or a function of the value.
        """
        tests = Selection(self._store.manifest.schema, where, min_return, max_return, wanted)
        selection = copy.copy(self)
        selection._positions = self._positions[tests.passed(self._reader.summary.pick(self._positions))]
        return selection

    def transitions(
        self,
        batch_size: int = 256,
        frame_stack: int = 1,
        n_step: int | None = None,
        discount: float | None = None,
        seed: int = 0,
        *,
        keys: Sequence[str] | None = None,
        return_to_go: bool = False,
        threads: int = 2,
        memory: int = _MEMORY,
    ) -> Batches:
        """Returns an endless iterator over batches of transitions, sampled uniformly with replacement.

        A batch is a dict of [batch_size, ...] arrays: `observation` and `next_observation` (each a dict),
        `next_observation_valid`, `action`, `n_step_return`, `n_step_discount`, `episode_id` and `step`. The TD target
        is `n_step_return + n_step_discount * V(next_observation)`. A truncated episode with no valid final observation
        loses its last transition.

        Args:
            batch_size: the transitions in each batch.
            frame_stack: `pixels`, and each extra camera's `pixels_<camera>`, has this many frames on its channel axis,
                oldest first. An episode's first frame is repeated where there are too few.
            n_step: how many rewards `n_step_return` sums; by default the dataset's own setting.
            discount: the gamma of the n-step fields; by default the dataset's own setting.
            keys: the observations to read; by default all.
            return_to_go: adds `return_to_go`, the discounted sum of the episode's rewards from this step on.
            seed: decides the batches, whatever `threads` and `memory` are.
            threads: how many threads read ahead; 0 for none.
            memory: how many bytes to use for caching columns, smallest first. Other columns are read on demand.
        """
        sampler = draws.Uniform(batch_size, seed)
        return Batches(sampler, self._transitions(frame_stack, n_step, discount, keys, return_to_go, memory), threads)

    def sequences(
        self,
        batch_size: int = 50,
        length: int = 50,
        seed: int = 0,
        *,
        balance: bool = False,
        frame_stack: int = 1,
        n_step: int | None = None,
        discount: float | None = None,
        keys: Sequence[str] | None = None,
        return_to_go: bool = False,
        threads: int = 2,
        memory: int = _MEMORY,
    ) -> Batches:
        """Returns an endless iterator over batches of consecutive transitions, for recurrent learners.

        A batch has the fields of `transitions` as [batch_size, length, ...] arrays, each step's own `reward` and
        `discount`, and a `mask` that is true on real steps. An episode is sampled in proportion to its transitions,
        and then a window within it. An episode shorter than `length` is padded with zeros.

        `seed`, `frame_stack`, `n_step`, `discount`, `keys`, `return_to_go`, `threads` and `memory` are as in
        `transitions`.

        Args:
            batch_size: the windows in each batch.
            length: the transitions in each window.
            balance: let a window start at any step, and move it back if it would run past the end. An episode's last
                steps are then sampled at least as often as its others.
        """
        sampler = draws.Windows(batch_size, seed, length, balance)
        return Batches(sampler, self._transitions(frame_stack, n_step, discount, keys, return_to_go, memory), threads)

    def indexed_transitions(
        self,
        *,
        frame_stack: int = 1,
        n_step: int | None = None,
        discount: float | None = None,
        keys: Sequence[str] | None = None,
        return_to_go: bool = False,
        memory: int = _MEMORY,
    ) -> IndexedTransitions:
        """Returns every transition, in order, as a map-style dataset for PyTorch's DataLoader.

        Each item has the fields of a batch from `transitions`, without the batch axis. `frame_stack`, `n_step`,
        `discount`, `keys`, `return_to_go` and `memory` are as in `transitions`.
        """
        return IndexedTransitions(self._transitions(frame_stack, n_step, discount, keys, return_to_go, memory))

    def indexed_sequences(
        self,
        length: int = 50,
        stride: int = 1,
        *,
        frame_stack: int = 1,
        n_step: int | None = None,
        discount: float | None = None,
        keys: Sequence[str] | None = None,
        return_to_go: bool = False,
        memory: int = _MEMORY,
    ) -> IndexedSequences:
        """Returns every window of consecutive transitions, in order, as a map-style dataset for PyTorch's DataLoader.

        Each item has the fields of a batch from `sequences`, without the batch axis. `frame_stack`, `n_step`,
        `discount`, `keys`, `return_to_go` and `memory` are as in `transitions`.

        Args:
            length: the transitions in each window. An episode that is shorter gives one window, padded with zeros.
            stride: the steps from one window's start to the next. An episode's last window is moved back so that it
                ends with the episode.
        """
        transitions = self._transitions(frame_stack, n_step, discount, keys, return_to_go, memory)
        return IndexedSequences(transitions, length, stride)

    def _transitions(
        self,
        frame_stack: int,
        n_step: int | None,
        discount: float | None,
        keys: Sequence[str] | None,
        return_to_go: bool,
        memory: int,
    ) -> Transitions:
        manifest = self._store.manifest
        options = TransitionOptions(
            frame_stack,
            manifest.n_step if n_step is None else n_step,
            manifest.discount if discount is None else discount,
            manifest.schema.observations if keys is None else keys,
            return_to_go,
        )
        return Transitions(table_of(self), options, memory)


def store_of(dataset: Dataset) -> stores.Store:
    """Returns the folder and manifest that a dataset reads from."""
    return dataset._store


def table_of(dataset: Dataset) -> Table:
    """Returns a table for reading single rows of the dataset's episodes."""
    return Table(dataset._reader, dataset._positions)


def shards_of(dataset: Dataset) -> list[Shard]:
    """Returns, for each of the dataset's episodes, the manifest entry of the shard that holds it."""
    split = dataset._reader
    return [split.shards[shard].shard for shard in split.locate(dataset._positions)[:, 0].tolist()]


def encoded_episodes(dataset: Dataset) -> Iterator[Episode]:
    """Yields the dataset's episodes with their compressed frames as `EncodedFrames`, for copying to another shard."""
    return dataset._reader.episodes(dataset._positions, encoded=True)
