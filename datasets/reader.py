"""`datasets.load`: the episodes of a dataset, in either format."""

import bisect
import dataclasses
import itertools
import json
import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any, overload

from ..datagen.config import EnvConfig
from ..datagen.env import Env
from ..datagen.envs import open_env
from ..datagen.episode import Episode
from ..datagen.errors import DataError, require
from . import store as stores
from .manifest import Manifest, Shard
from .provenance import Provenance
from .shard_file import ShardFile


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
    splits = dict.fromkeys(name for name, _ in store.places())
    require(split in splits or not splits, f'{store.path} has no split {split!r}; it has {", ".join(splits)}.')
    shards = store.finished(store.places()) if partial else manifest.shards
    return Dataset(store, [shard for shard in shards if shard.split == split])


def unfinished(store: stores.Store) -> str:
    """Says how far the dataset got, and how to finish it."""
    shards = store.finished(store.places())
    total, command = (f' of {len(store.places())}', 'generate') if store.manifest.plan else ('', 'train')
    return (
        f'{store.path} is unfinished: {len(shards)}{total} shards are written, with '
        f'{sum(shard.episodes for shard in shards)} episodes; run the same `{command}` command to finish it'
    )


class Dataset(Sequence[Episode]):
    """A sequence of episodes in id order. Get one from `load`."""

    def __init__(self, store: stores.Store, shards: Sequence[Shard]) -> None:
        self._store = store
        self._files = [ShardFile(store, shard) for shard in shards]
        self._starts = [0, *itertools.accumulate(shard.episodes for shard in shards)]
        sizes = store.folder.sizes()
        for file in self._files:
            file.check_size(sizes)

    @property
    def num_steps(self) -> int:
        return sum(file.shard.steps for file in self._files)

    @property
    def manifest(self) -> dict[str, Any]:
        """A copy of `manifest.json`."""
        return json.loads(self._store.manifest.to_bytes())

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f'There is no episode {index}; the dataset has {len(self)}.')
        position = operator.index(index) % len(self)
        shard = bisect.bisect_right(self._starts, position) - 1
        return self._files[shard].episode(position - self._starts[shard])

    def __iter__(self) -> Iterator[Episode]:
        return itertools.chain.from_iterable(self._files)

    def __repr__(self) -> str:
        return f'Dataset({self._store.path!r}, {len(self)} episodes, {self.num_steps} steps)'

    def make_env(self, seed: int = 0, **options: Any) -> Env:
        """Returns the environment that made the episodes, where `reset(episode.metadata['seed'])` starts one again.

        Args:
            options: replace its settings, as in `datagen.make_env`. A manifest holds no paths, so a dataset made with
                `--background_dir` needs `background_dir` here.
        """
        return open_env(env_config(self._store.manifest, **options), seed)


def env_config(manifest: Manifest, **options: Any) -> EnvConfig:
    require(manifest.env, f'{manifest.name} records no environment.')
    assert manifest.env
    if options.get('distractor') == 'none':
        options = {'dynamic': False} | options
    config = EnvConfig.resolve(**(dataclasses.asdict(manifest.env) | options))
    backgrounds = manifest.provenance.backgrounds if manifest.provenance else None
    if backgrounds and backgrounds.source != 'procedural' and config.distractor != 'none':
        require(config.background_dir, f'{manifest.name} was made with backgrounds from a folder; give background_dir.')
        require(
            config.distractor != manifest.env.distractor or Provenance.here(config).backgrounds == backgrounds,
            f'{config.background_dir} does not hold the backgrounds that {manifest.name} was made with; give those, or '
            'use datagen.make_env for others.',
        )
    return config
