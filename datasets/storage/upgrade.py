"""Rewrites the TFRecord shards of format version 1, whose last step has a discount of 0 even at a time limit.

pixelroll's readers ignore that step's discount, but `tfds.load` hands it to the user. A crash at any point loses
nothing, and running the upgrade again completes it:

1. TFDS's metadata is removed, so that TFDS never reads a mix of old and new shards.
2. The manifest records each shard's new checksum beside its old one. From here on, either file counts as intact.
3. Each file is replaced atomically. Frames are copied as they are, and the file keeps its size.
4. The manifest marks the shards as current. The caller then writes TFDS's metadata.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable
from typing import BinaryIO

from ...datagen.core.errors import DataError
from ...datagen.core.progress import Progress
from ..formats import rlds
from ..metadata import manifest as manifests
from ..metadata.manifest import Shard
from . import tfds_metadata
from .folder import Folder
from .shard_file import ShardFile
from .store import Store, read_manifest


def outdated(store: Store) -> list[Shard]:
    """Returns the store's TFRecord shards that still need the upgrade."""
    return [shard for shard in store.listed if store.shard_format.tfds_readable and shard.format_version == 1]


def notes(store: Store) -> list[str]:
    """Returns what `verify` tells the user about a dataset that needs the upgrade; nothing for any other."""
    if not outdated(store) and not outdated(dataclasses.replace(store, copies=True)):
        return []
    return [
        'Its TFRecord shards have format version 1, so under tfds.load the last step has a discount of 0 at a time '
        'limit. `pixelroll package` upgrades them in place.'
    ]


def upgrade_shards(store: Store) -> Store:
    """Upgrades the outdated shards of a finished dataset, and returns the store with its new manifest.

    Raises:
        DataError: a shard is damaged.
    """
    while outdated(store):
        try:
            store = _upgrade(store)
        except DataError:
            # Another worker may be upgrading too, and have replaced a file that our manifest still describes.
            newer = store.refreshed()
            if newer.manifest == store.manifest:
                raise
            store = newer
    return store


def _upgrade(store: Store) -> Store:
    old = outdated(store)
    with Progress(2 * len(old), 'shard passes', f'upgrading {store.manifest.name}') as progress:
        announced = []
        for shard in old:
            announced.append(_with_new_checksum(store, shard))
            progress.update_to(len(announced))
        tfds_metadata.withdraw(store)
        store = _save_entries(store, announced)
        for done, shard in enumerate(announced, len(old) + 1):
            if store.folder.sha256(store.name(shard.shard_id)) != shard.sha256:
                store.folder.publish(store.name(shard.shard_id), functools.partial(_fill, store, shard))
            progress.update_to(done)
    current = [dataclasses.replace(shard, format_version=manifests.FORMAT_VERSION) for shard in announced]
    return _save_entries(store, current)


def current_entries(folder: Folder, shards: Iterable[Shard]) -> list[Shard]:
    """Returns `shards`, as a training checkpoint lists them, with the manifest's entry for any upgraded since."""
    manifest = read_manifest(folder)
    upgraded = {(shard.shard_id, shard.upgraded_from): shard for shard in (manifest.shards if manifest else ())}
    return [upgraded.get((shard.shard_id, shard.first_sha256), shard) for shard in shards]


def _with_new_checksum(store: Store, shard: Shard) -> Shard:
    digest = hashlib.sha256()
    _rewrite(store, shard, digest.update)
    if digest.hexdigest() == shard.sha256:  # No episode is truncated, or an interrupted upgrade came this far.
        return shard
    return dataclasses.replace(shard, sha256=digest.hexdigest(), upgraded_from=shard.sha256)


def _fill(store: Store, shard: Shard, target: BinaryIO) -> None:
    _rewrite(store, shard, target.write)


def _rewrite(store: Store, shard: Shard, write: Callable[[bytes], object]) -> None:
    source = ShardFile(store, shard)
    source.check()
    with source.opened() as file:
        for piece in rlds.with_last_discounts(file):
            write(piece)


def _save_entries(store: Store, entries: Iterable[Shard]) -> Store:
    by_id = {shard.shard_id: shard for shard in entries}
    listed = tuple(by_id.get(shard.shard_id, shard) for shard in store.listed)
    return store.save(dataclasses.replace(store.manifest, **{'tfrecord_copies' if store.copies else 'shards': listed}))
