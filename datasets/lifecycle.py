"""Begins, resumes, grows and finishes a dataset. Any number of workers may do so at once, and die at any point."""

import dataclasses
import sys
from typing import Any

from ..datagen.errors import require
from . import manifest as manifests
from . import store as stores
from . import tfds_metadata
from .folder import Folder
from .manifest import Manifest
from .store import Store

_REMEDY = 'choose another --name or --save_dir, or pass --overwrite to replace it.'


def begin(folder: Folder, wanted: Manifest, overwrite: bool = False) -> Store:
    """Returns the store to write `wanted`'s shards to. Raises UsageError, changing nothing, if other data is there."""
    if overwrite:
        stores.erase(folder)
    others = [name for name in folder.sizes() if not name.startswith('.')]
    existing = stores.read_manifest(folder)  # After the listing: another worker's first file is the manifest.
    if existing is None:
        require(overwrite or not others, f'{folder.location} holds files but no manifest; {_REMEDY}')
        folder.create(manifests.FILE_NAME, wanted.to_bytes())
        existing = stores.read_manifest(folder) or wanted
    store = Store(folder, existing)
    require(existing.command == wanted.command, f'{store.path} was not made by `{wanted.command}`; {_REMEDY}')
    changes = existing.changes(wanted)
    require(not changes, f'{store.path} was made with other settings ({changes}); {_REMEDY}')
    old, new = existing.plan, wanted.plan
    if old and new and old.extent != new.extent:
        require(
            new.size >= old.size and new.test_episodes >= old.test_episodes,
            f'{store.path} is planned for {old.extent}, and a dataset cannot shrink to {new.extent}; {_REMEDY}',
        )
        print(f'Growing {store.path} from {old.extent} to {new.extent}.', file=sys.stderr)
        kept = tuple(filter(wanted.is_planned, existing.shards))
        store = revise(store, env=wanted.env, plan=new, complete=False, shards=kept)
    made, here = existing.provenance, wanted.provenance
    if made and here and (made.cpu, made.libraries) != (here.cpu, here.libraries):
        print(
            f'{store.path} was begun on another CPU type or with other library versions. New shards are as right, but '
            'their last bits may differ from those of a fresh build.',
            file=sys.stderr,
        )
    folder.tidy()
    return store


def revise(store: Store, **changes: Any) -> Store:
    """Changes the list of shards. What was derived from the old list goes: TFDS's metadata, copies and the card."""
    tfds_metadata.withdraw(store)
    copies = [store.manifest.shard_name(*shard.place, 'tfrecord') for shard in store.manifest.tfrecord_copies]
    store = store.save(dataclasses.replace(store.manifest, tfrecord_copies=(), **changes))
    store.folder.remove([*copies, stores.CARD])
    return store


def missing(store: Store, places: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """Those of `places` that are still to be written: absent, or failing their checksums."""
    good = {shard.place for shard in store.finished(places) if store.is_intact(shard)}
    lacking = [place for place in places if place not in good]
    if lacking and store.format == 'tfrecord':
        tfds_metadata.withdraw(store)  # TFDS checks no shard's checksum, so it must not find a dataset under repair.
    return lacking


def finish(store: Store) -> tuple[Store, int]:
    """Completes the dataset if every shard is there. Returns the store as it now is, and how many shards it lacks."""
    store.folder.tidy()
    while True:
        store = before = store.refreshed()
        places = store.places()
        lacking = len(places) - len(store.claimed())
        shards = () if lacking else tuple(store.finished(places))
        if len(shards) == len(places):
            break
        store = store.refreshed()
        if store.manifest == before.manifest:  # Otherwise another worker finished, and took the receipts as we read.
            return store, lacking or len(places) - len(shards)

    if shards != store.listed and store.copies:
        store = store.save(dataclasses.replace(store.manifest, tfrecord_copies=shards))
    elif shards != store.listed or not store.manifest.complete:
        store = revise(store, shards=shards, complete=True)
    if store.format == 'tfrecord':
        tfds_metadata.write(store)
    store.remove_receipts()
    return store, 0
