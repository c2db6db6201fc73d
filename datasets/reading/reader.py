"""`datasets.load` and `Dataset`: read a dataset's episodes, in any shard format."""

import copy
import dataclasses
import itertools
import json
import math
import numbers
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, require, require_choice
from ...datagen.envs.env import Env
from ...datagen.envs.registry import open_env
from ...datagen.envs.stored import restore_config
from ..metadata.manifest import Manifest, Shard
from ..metadata.provenance import Provenance
from ..storage import store as stores
from ..storage.shard_file import ShardFile
from .sampling import draws
from .sampling.batches import Batches
from .sampling.indexed import IndexedTransitions
from .sampling.table import Table
from .sampling.transitions import TransitionOptions, Transitions

_MEMORY = 128 * 2**20


def load(path: str | os.PathLike[str], split: str = 'train', partial: bool = False) -> 'Dataset':
    """Opens one split of a dataset, and returns it as a sequence of episodes. Episodes are read on demand.

    Args:
        path: `<save_dir>/<name>`, as a path or an fsspec URL.
        split: 'train' or 'test'.
        partial: read the finished shards of an unfinished dataset, which is otherwise refused.

    Raises:
        UsageError: there is no such dataset or split.
        DataError: the dataset is unfinished or damaged. A shard's checksum is checked when it is first read.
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
    total = f' of {len(store.shard_ids())}' if command in ('generate', 'rerender') else ''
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
        self._files = [ShardFile(store, shard) for shard in shards]
        self._starts = np.cumsum([0, *(shard.episodes for shard in shards)])
        self._chosen: np.ndarray | None = None  # After `select`, positions in the whole split.
        self._returns: np.ndarray | None = None  # Read on first use.
        sizes = store.folder.sizes()
        for file in self._files:
            file.check_size(sizes)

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
        return len(self) < int(self._starts[-1])

    @property
    def returns(self) -> np.ndarray:
        """[E] float64, the undiscounted sum of each episode's rewards, in the dataset's order.

        The first use checks the shards and reads their rewards. No frame is decoded.
        """
        if self._returns is None:
            table = table_of(self)
            totals = [table.column('reward', episode).sum(dtype=np.float64) for episode in range(len(self))]
            self._returns = np.array(totals, np.float64)
        return self._returns.copy()

    @property
    def num_steps(self) -> int:
        """The total length of the episodes."""
        if self._chosen is None:
            return sum(file.shard.steps for file in self._files)
        return sum(int(self._files[shard].rows().lengths[position]) for shard, position in self._locations())

    @property
    def manifest(self) -> dict[str, Any]:
        """A copy of `manifest.json`: the dataset's settings, schema, provenance and shards."""
        return json.loads(self._store.manifest.to_bytes())

    def __len__(self) -> int:
        return int(self._starts[-1]) if self._chosen is None else len(self._chosen)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f'There is no episode {index}; the dataset has {len(self)}.')
        shard, position = self._locations(np.array([operator.index(index) % len(self)]))[0].tolist()
        return self._files[shard].episode(position)

    def __iter__(self) -> Iterator[Episode]:
        if self._chosen is None:
            return itertools.chain.from_iterable(self._files)
        return (self[index] for index in range(len(self)))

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
        return open_env(env_config(self._store.manifest, **options).for_split(self._split), seed)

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
        kinds = self._store.manifest.schema.metadata
        for name in wanted:
            require_choice('The metadata to select by', name, kinds)
        low = _bound('min_return', min_return, -math.inf)
        high = _bound('max_return', max_return, math.inf)
        require(low <= high, f'`min_return` ({low}) must not be above `max_return` ({high}).')
        tests = {name: _test_for(name, kinds[name], each) for name, each in wanted.items()}
        passed = np.ones(len(self), bool) if where is None or callable(where) else _mask(where, len(self))
        for index, (shard, position) in enumerate(self._locations().tolist()):
            metadata = self._files[shard].rows().metadata(position)
            matches = all(test(metadata[name]) for name, test in tests.items())
            passed[index] &= matches and (not callable(where) or bool(where(metadata)))
        if min_return is not None or max_return is not None:
            returns = self.returns
            passed &= (low <= returns) & (returns <= high)

        kept = np.flatnonzero(passed)
        selection = copy.copy(self)
        selection._chosen = kept if self._chosen is None else self._chosen[kept]
        selection._returns = None if self._returns is None else self._returns[kept]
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
            frame_stack: `pixels` has this many frames on its channel axis, oldest first. An episode's first frame is
                repeated where there are too few.
            n_step: how many rewards `n_step_return` sums; by default the dataset's own setting.
            discount: the gamma of the n-step fields; by default the dataset's own setting.
            keys: the observations to read; by default all.
            return_to_go: adds `return_to_go`, the discounted sum of the episode's rewards from this step on.
            seed: decides the batches, whatever `threads` and `memory` are.
            threads: how many threads read ahead; 0 for none.
            memory: how many bytes to use for caching whole columns, smallest first. Other columns are read on demand.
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

    def _locations(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns [N, 2]: the shard, and the position in it, of the episodes at `indices`, or of all episodes."""
        indices = np.arange(len(self)) if indices is None else indices
        positions = indices if self._chosen is None else self._chosen[indices]
        shards = np.searchsorted(self._starts, positions, side='right') - 1
        return np.stack([shards, positions - self._starts[shards]], 1)


def _bound(name: str, value: float | None, default: float) -> float:
    if value is None:
        return default
    require(isinstance(value, numbers.Real) and not math.isnan(value), f'`{name}` must be a number; got {value!r}.')
    return float(value)


def _mask(where: Any, num_episodes: int) -> np.ndarray:
    """Returns a copy of `select`'s `where` as [episodes] bools. Raises UsageError if it is anything else."""
    mask = np.array(where)
    require(
        mask.dtype == bool and mask.shape == (num_episodes,),
        f'`where` must be a function, or one bool for each of the {num_episodes} episodes; got {where!r:.60}.',
    )
    return mask


def _test_for(name: str, kind: str, wanted: Any) -> Callable[[Any], object]:
    """Returns the test of one metadata field, whose type in the schema is `kind`."""
    if callable(wanted):
        return wanted
    if isinstance(wanted, range):
        return wanted.__contains__
    values = [wanted] if wanted is None or np.isscalar(wanted) else list(wanted)
    for value in values:
        # Python takes True for 1, so a mask given here would silently select the episodes with ids 0 and 1.
        require(
            kind == 'bool' or not isinstance(value, bool | np.bool_),
            f'`{name}` takes the values to keep, not bools. Give a mask as the first argument of `select`.',
        )
        require(
            value is None or isinstance(value, str) == (kind == 'str'),
            f'`{name}` is {"" if kind == "str" else "not "}text in this dataset, so no episode has {value!r}.',
        )
    return set(values).__contains__


def store_of(dataset: Dataset) -> stores.Store:
    """Returns the folder and manifest that a dataset reads from."""
    return dataset._store


def table_of(dataset: Dataset) -> Table:
    """Returns a table for reading single rows of the dataset's episodes."""
    return Table(dataset._files, dataset._locations(), dataset._store.manifest.schema)


def env_config(manifest: Manifest, **options: Any) -> EnvConfig:
    """Returns the configuration of a dataset's environment, with `options` changed.

    Raises:
        UsageError: the dataset records no environment, or `background_dir` is not the folder that it was made with.
    """
    require(manifest.env, f'{manifest.name} records no environment.')
    assert manifest.env
    config = restore_config(manifest.env, **options)
    backgrounds = manifest.provenance.backgrounds if manifest.provenance else None
    if backgrounds and backgrounds.source != 'procedural' and config.has_backgrounds:
        require(
            config.background_dir, f'{manifest.name} was made with backgrounds from a folder; give `background_dir`.'
        )
        require(
            config.distractor != manifest.env.distractor
            or Provenance.here(dataclasses.replace(config, split=manifest.env.split)).backgrounds == backgrounds,
            f'{config.background_dir} does not hold the backgrounds that {manifest.name} was made with; give those, or '
            'use `datagen.make_env` for others.',
        )
    return config
