"""Writes a dataset from streams of episodes that can be read only once."""

import contextlib
import dataclasses
import secrets
from collections.abc import Iterable, Iterator, Mapping

from ...datagen.core.episode import Episode
from ...datagen.core.errors import PixelrollError, UsageError, require
from ..metadata.manifest import Manifest
from ..metadata.plan import MAX_SHARDS
from ..metadata.schema import columns_of
from . import lifecycle, replacement
from . import store as stores
from .appender import SHARD_BYTES, SHARD_STEPS, Appender
from .output import Output
from .store import Store


def require_free(output: Output) -> None:
    """Raises UsageError if a dataset is already where `output` says, and may not be replaced."""
    if not output.overwrite and (existing := stores.read_manifest(output.folder())):
        what = 'a dataset' if existing.complete else 'an unfinished dataset'
        raise UsageError(f'{Store(output.folder(), existing).path} already holds {what}; {lifecycle.REMEDY}')


def write(
    output: Output, manifest: Manifest, splits: Mapping[str, Iterable[Episode]], episodes_per_shard: int | None
) -> Store:
    """Writes the episodes, and returns the finished dataset.

    If it fails, a dataset that was being replaced stays whole. A new dataset keeps the shards that were finished, and
    leaves nothing behind if there are none.

    Args:
        output: where to write, and whether to replace a dataset there.
        manifest: the dataset's manifest, which has an origin and no shards yet.
        splits: each split's episodes, which match the manifest. The training split comes first.
        episodes_per_shard: None ends a shard by its size.
    """
    assert manifest.origin
    # Two writers may have the same settings and different episodes. Until the dataset is complete, a random digest
    # gives each its own recipe, so that neither takes the other's folder or shards for its own.
    unique = dataclasses.replace(manifest, origin=dataclasses.replace(manifest.origin, digest=secrets.token_hex(32)))
    store = lifecycle.begin(output.folder(), unique, output.overwrite)
    try:
        appender = Appender(store.folder, unique)
        for split, episodes in splits.items():
            _append_all(appender, iter(episodes), split, episodes_per_shard)
    except BaseException as error:
        _clean_up(store, error)
        raise
    return appender.finish(origin=manifest.origin)


def _append_all(appender: Appender, episodes: Iterator[Episode], split: str, episodes_per_shard: int | None) -> None:
    source_errors: list[Exception] = []

    def one_shard(first: Episode) -> Iterator[Episode]:
        episode = first
        count = steps = size = 0
        while episode is not None:
            count += 1
            steps += len(episode)
            size += sum(array.nbytes for array in columns_of(episode).values())
            yield episode
            large = steps >= SHARD_STEPS or size >= SHARD_BYTES
            if count == episodes_per_shard or (episodes_per_shard is None and large):
                return
            try:
                episode = next(episodes, None)
            except Exception as error:
                source_errors.append(error)
                raise

    for index, first in enumerate(episodes):
        require(index < MAX_SHARDS, f'A split has at most {MAX_SHARDS:,} shards; raise `episodes_per_shard`.')
        try:
            appender.append(one_shard(first), split)
        except PixelrollError:
            if not source_errors:
                raise
        if source_errors:  # The folder would report an OSError of the caller's own code as a failure to write.
            raise source_errors[0]


def _clean_up(store: Store, error: BaseException) -> None:
    lifecycle.abandon(store)
    if replacement.is_replacement(store):
        return
    with contextlib.suppress(PixelrollError, OSError):  # The write's own error is the one to report.
        store = store.refreshed()  # Raises if the folder is now another writer's.
        if kept := sum(shard.episodes for shard in store.finished(store.shard_ids())):
            error.add_note(
                f'The first {kept:,} episodes are kept in {store.path}. `datasets.load` reads them with '
                '`partial=True`, and `overwrite=True` replaces them.'
            )
        else:
            stores.erase(store.folder)
