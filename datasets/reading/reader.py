"""`datasets.load`: the episodes of a dataset, in either format."""

import copy
import dataclasses
import itertools
import json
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
    """Opens the dataset at `<save_dir>/<name>`, a path or an fsspec URL. Episodes are read as they are asked for.

    Args:
        partial: read the finished shards of an unfinished dataset, which is otherwise refused.

    Raises:
        DataError: the dataset is unfinished or damaged. A shard's checksum is checked when it is first read.
    """
    store = stores.find(path)
    manifest = store.manifest
    if not manifest.complete and not partial:
        raise DataError(f'{unfinished(store)}, or pass partial=True to read what is there.')
    splits = dict.fromkeys(name for name, _ in store.shard_ids())
    require(split in splits or not splits, f'{store.path} has no split {split!r}; it has {", ".join(splits)}.')
    shards = store.finished(store.shard_ids()) if partial else manifest.shards
    return Dataset(store, split, [shard for shard in shards if shard.split == split])


def require_finished(store: stores.Store) -> None:
    if not store.manifest.complete:
        raise DataError(f'{unfinished(store)}.')


def unfinished(store: stores.Store) -> str:
    """Says how far the dataset got, and how to finish it."""
    shards = store.finished(store.shard_ids())
    command = store.manifest.command
    total = f' of {len(store.shard_ids())}' if command in ('generate', 'rerender') else ''
    return (
        f'{store.path} is unfinished: {len(shards)}{total} shards are written, with '
        f'{sum(shard.episodes for shard in shards)} episodes; run the same `{command}` command to finish it'
    )


class Dataset(Sequence[Episode]):
    """A sequence of episodes in id order. Get one from `load`."""

    def __init__(self, store: stores.Store, split: str, shards: Sequence[Shard]) -> None:
        self._store, self._split = store, split
        self._files = [ShardFile(store, shard) for shard in shards]
        self._starts = np.cumsum([0, *(shard.episodes for shard in shards)])
        self._chosen: np.ndarray | None = None  # After `select`, positions in the whole split.
        sizes = store.folder.sizes()
        for file in self._files:
            file.check_size(sizes)

    @property
    def num_steps(self) -> int:
        if self._chosen is None:
            return sum(file.shard.steps for file in self._files)
        return sum(int(self._files[shard].rows().lengths[position]) for shard, position in self._places())

    @property
    def manifest(self) -> dict[str, Any]:
        """A copy of `manifest.json`."""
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
        shard, position = self._places(np.array([operator.index(index) % len(self)]))[0].tolist()
        return self._files[shard].episode(position)

    def __iter__(self) -> Iterator[Episode]:
        if self._chosen is None:
            return itertools.chain.from_iterable(self._files)
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f'Dataset({self._store.path!r}, {len(self)} episodes, {self.num_steps} steps)'

    def make_env(self, seed: int = 0, **options: Any) -> Env:
        """Returns the dataset's environment, which starts episodes as the dataset's stated task does.

        `reset(episode.metadata['seed'])` starts a stored episode again. An episode that was relabelled with
        `--keep_starts` began as another task does, so start it with `restart(seed, episode.physics[0])`.

        Args:
            seed: the first episode's seed.
            options: replace its settings, as in `datagen.make_env`. A manifest holds no paths, so a dataset made with
                `--background_dir` needs `background_dir` here.
        """
        return open_env(env_config(self._store.manifest, **options).for_split(self._split), seed)

    def select(self, where: Callable[[Mapping[str, Any]], bool] | None = None, **wanted: Any) -> 'Dataset':
        """Returns the episodes whose metadata passes every test.

        Args:
            where: takes an episode's metadata.
            wanted: a value, as in `policy='random'`, or a collection of them, as in `level_seed=range(100)`, or a
                function of the value.
        """
        for name in wanted:
            require_choice('The metadata to select by', name, self._store.manifest.schema.metadata)
        tests = {name: _test_for(each) for name, each in wanted.items()}
        found = (self._files[shard].rows().metadata(position) for shard, position in self._places())
        passed = [all(tests[name](each[name]) for name in tests) and (not where or where(each)) for each in found]
        selection, kept = copy.copy(self), np.flatnonzero(passed)
        selection._chosen = kept if self._chosen is None else self._chosen[kept]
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
        """Returns an endless iterator over batches, drawn uniformly from all transitions, with replacement.

        The target of one is `n_step_return + n_step_discount * V(next_observation)`. A truncated episode with no valid
        final observation loses its last transition.

        Args:
            frame_stack: `pixels` has this many frames on its channel axis, oldest first.
            n_step, discount: by default the manifest's.
            keys: the observations to read; by default all.
            return_to_go: adds the discounted sum of the episode's rewards from this step on.
            threads: that read ahead; 0 for none. The batches follow from `seed` alone.
            memory: the bytes in which columns may be kept, the smallest first. The others are read as they are needed.
        """
        draw = draws.Uniform(batch_size, seed)
        return Batches(draw, self._numbered(frame_stack, n_step, discount, keys, return_to_go, memory), threads)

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
        """As `transitions`, with [batch_size, length] consecutive ones and a `mask`, which is true on real steps.

        It also has each step's own `reward` and `discount`, as an episode has them.

        An episode is drawn in proportion to its transitions, and then a window within it. If the episode is shorter
        than `length`, the rest is zero.

        Args:
            balance: windows may start at any step, and one that would run past the end is moved back to it. Ends then
                come up as often as other steps do, or more.
        """
        draw = draws.Windows(batch_size, seed, length, balance)
        return Batches(draw, self._numbered(frame_stack, n_step, discount, keys, return_to_go, memory), threads)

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
        """The same transitions as `transitions` draws from, in order: a map-style dataset for PyTorch's DataLoader."""
        return IndexedTransitions(self._numbered(frame_stack, n_step, discount, keys, return_to_go, memory))

    def _numbered(
        self,
        frame_stack: int,
        n_step: int | None,
        discount: float | None,
        keys: Sequence[str] | None,
        return_to_go: bool,
        memory: int,
    ) -> Transitions:
        manifest = self._store.manifest
        shaping = TransitionOptions(
            frame_stack,
            manifest.n_step if n_step is None else n_step,
            manifest.discount if discount is None else discount,
            manifest.schema.observations if keys is None else keys,
            return_to_go,
        )
        return Transitions(table_of(self), shaping, memory)

    def _places(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns the [N, 2] shards, and positions in them, of those episodes or of all."""
        indices = np.arange(len(self)) if indices is None else indices
        positions = indices if self._chosen is None else self._chosen[indices]
        shards = np.searchsorted(self._starts, positions, side='right') - 1
        return np.stack([shards, positions - self._starts[shards]], 1)


def _test_for(wanted: Any) -> Callable[[Any], object]:
    if callable(wanted):
        return wanted
    return (wanted if isinstance(wanted, range) else set([wanted] if np.isscalar(wanted) else wanted)).__contains__


def table_of(dataset: Dataset) -> Table:
    return Table(dataset._files, dataset._places(), dataset._store.manifest.schema)


def changed_options(stored: EnvConfig, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options of a stored environment after `changes`.

    Another distractor level gives new pixels anyway, so its colours are sampled the default way, not as stored.
    """
    options = dataclasses.asdict(stored)
    if changes.get('distractor', stored.distractor) != stored.distractor:
        del options['distractor_version']
    return options | dict(changes)


def env_config(manifest: Manifest, **options: Any) -> EnvConfig:
    require(manifest.env, f'{manifest.name} records no environment.')
    assert manifest.env
    if options.get('distractor') == 'none':
        options = {'dynamic': False} | options
    config = EnvConfig.resolve(**changed_options(manifest.env, options))
    backgrounds = manifest.provenance.backgrounds if manifest.provenance else None
    if backgrounds and backgrounds.source != 'procedural' and config.distractor != 'none':
        require(config.background_dir, f'{manifest.name} was made with backgrounds from a folder; give background_dir.')
        require(
            config.distractor != manifest.env.distractor
            or Provenance.here(dataclasses.replace(config, split=manifest.env.split)).backgrounds == backgrounds,
            f'{config.background_dir} does not hold the backgrounds that {manifest.name} was made with; give those, or '
            'use datagen.make_env for others.',
        )
    return config
