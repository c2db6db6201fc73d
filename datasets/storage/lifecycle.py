"""Begins, resumes, extends and finishes a dataset. Any number of workers may do so at once, and die at any point."""

import contextlib
import dataclasses
import logging
from typing import Any

from ...datagen.core.errors import PixelrollError, require
from ..metadata import manifest as manifests
from ..metadata.manifest import Manifest
from ..metadata.plan import Plan, ShardId
from ..metadata.provenance import Provenance
from . import index_file, recipe_file, replacement, tfds_metadata, upgrade
from . import store as stores
from .folder import Folder
from .store import Store

REMEDY = 'choose another `name` or `save_dir`, or pass `overwrite=True` to replace it.'
# These read their episodes in one pass. A later run cannot continue that pass, or tell whether it reached the end.
_SINGLE_PASS = ('import', 'write')
_log = logging.getLogger(__name__)


def begin(folder: Folder, wanted: Manifest, overwrite: bool = False) -> Store:
    """Starts, resumes or extends the dataset that `wanted` describes.

    Args:
        folder: where the finished dataset belongs.
        wanted: the manifest of the dataset asked for, with no shards yet.
        overwrite: start afresh. A dataset that is there stays whole until `finish` has its complete replacement.

    Returns:
        The store to write the shards to. While a dataset is being replaced, the store's folder is not `folder`.

    Raises:
        UsageError: other data is there, and `overwrite` is false.
    """
    earlier = replacement.find(folder)
    if earlier and earlier.manifest.complete:  # Its run was killed while moving it into place.
        finish(earlier)
    elif earlier and not overwrite and _is_same_request(earlier.manifest, wanted):
        _log.info('Resuming the replacement of %s.', earlier.path)
        folder = earlier.folder
    if overwrite:
        replacement.discard(replacement.folder_in(folder))
        if stores.shard_names(folder):
            folder = replacement.folder_in(folder)
        else:
            stores.erase(folder)
    return _begin_in(folder, wanted, overwrite)


def _is_same_request(one: Manifest, other: Manifest) -> bool:
    return one.command == other.command and one.plan == other.plan and not one.changes(other)


def _remedy(existing: Manifest, wanted: Manifest) -> str:
    """Says what to do about other settings. A changed policy comes first, because the default may have changed."""
    if existing.plan and wanted.plan:
        old = [policy.label for policy in existing.plan.policies]
        new = [policy.label for policy in wanted.plan.policies]
        if old != new and all(label == 'random' or ':' in label for label in old):
            policy = old[0] if len(old) == 1 else old
            return f'give `policy={policy!r}` to resume or extend it. Otherwise {REMEDY}'
        # The zoo has other weights for each action repeat, so a changed repeat is no sign of another release.
        same_repeat = bool(existing.env and wanted.env and existing.env.action_repeat == wanted.env.action_repeat)
        if old == new and same_repeat and _has_other_zoo_weights(existing.plan, wanted.plan):
            release = existing.provenance.libraries.get('pixelroll') if existing.provenance else None
            maker = f'pixelroll {release}' if release else 'an earlier release'
            return (
                f"the zoo's weights have changed since {maker} made it, so install that release to resume or extend "
                f'it. Otherwise {REMEDY}'
            )
    return REMEDY


def _has_other_zoo_weights(old: Plan, new: Plan) -> bool:
    """Returns whether a zoo policy has other weights for the same task. The plans have the same labels."""
    return any(
        before.label.startswith('zoo:') and before.task == now.task and before.digest != now.digest
        for before, now in zip(old.policies, new.policies, strict=True)
    )


def _begin_in(folder: Folder, wanted: Manifest, overwrite: bool) -> Store:
    """Writes the manifest if the folder has none. Otherwise checks the stored one against `wanted`, and extends it."""
    # List the folder before reading the manifest. Workers write the manifest first, so if the listing shows another
    # worker's files, the read below is sure to find its manifest.
    others = [name for name in folder.sizes() if not name.startswith('.')]
    existing = stores.read_manifest(folder)
    if existing is None:
        require(overwrite or not others, f'{folder.location} holds files but no manifest; {REMEDY}')
        folder.create(manifests.FILE_NAME, wanted.to_bytes())
        existing = stores.read_manifest(folder) or wanted
    store = Store(folder, existing)
    require(existing.command == wanted.command, f'{store.path} was not made by `{wanted.command}`; {REMEDY}')
    changes = existing.changes(wanted)
    require(not changes, f'{store.path} was made with other settings ({changes}); {_remedy(existing, wanted)}')
    old = existing.plan
    new = wanted.plan
    if old and new and old.extent != new.extent:
        require(
            new.size >= old.size and new.test_episodes >= old.test_episodes,
            f'{store.path} is planned for {old.extent}, and a dataset cannot shrink to {new.extent}; {REMEDY}',
        )
        _log.info('Extending %s from %s to %s.', store.path, old.extent, new.extent)
        replacement.discard(replacement.folder_in(folder))  # A failed overwrite must not replace the new episodes.
        kept = tuple(filter(wanted.is_planned, existing.shards))
        store = revise(store, env=wanted.env, plan=new, complete=False, shards=kept)
        recipe_file.write(store)  # Now, so that the recipe in the folder resumes this run if it is interrupted.
    made = existing.provenance
    here = wanted.provenance
    if made and here and _is_another_machine(made, here):
        _log.warning(
            '%s was begun on another CPU type or with other library versions. It will verify on either '
            'machine, but the new episodes may differ from those of a build on one machine.',
            store.path,
        )
    folder.tidy()
    return store


def _is_another_machine(made: Provenance, here: Provenance) -> bool:
    """Compares only the libraries that `made` records, since older releases recorded fewer."""
    return made.cpu != here.cpu or any(here.libraries.get(name) != value for name, value in made.libraries.items())


def revise(store: Store, **changes: Any) -> Store:
    """Saves the manifest with other values of the given fields, and returns the new store.

    Files made from the old list of shards are removed: TFDS's metadata, the TFRecord copies and the card.
    """
    tfds_metadata.withdraw(store)
    copies = dataclasses.replace(store, copies=True)
    store = store.save(dataclasses.replace(store.manifest, tfrecord_copies=(), **changes))
    store.folder.remove([*(copies.name(shard.shard_id) for shard in copies.listed), stores.CARD])
    return store


def missing(store: Store, shard_ids: list[ShardId]) -> list[ShardId]:
    """Returns those of `shard_ids` that are still to be written, because they are absent or fail their checksums."""
    good = {shard.shard_id for shard in store.finished(shard_ids) if store.is_intact(shard)}
    lacking = [shard_id for shard_id in shard_ids if shard_id not in good]
    if lacking and store.shard_format.tfds_readable:
        tfds_metadata.withdraw(store)  # TFDS checks no shard's checksum, so it must not find a dataset under repair.
    return lacking


def abandon(store: Store) -> None:
    """Tidies up after a run that failed. Finished shards are kept where a later run can resume from them."""
    with contextlib.suppress(PixelrollError, OSError):  # The run's own error is the one to report.
        store.folder.tidy()
        if replacement.is_replacement(store):
            store = store.refreshed()
            can_resume = store.manifest.command not in _SINGLE_PASS and store.claimed()
            if not (can_resume or store.manifest.complete):
                replacement.discard(store.folder)


def finish_replacement(store: Store) -> Store:
    """Returns the dataset's replacement, installed, if all of its shards are written; otherwise returns `store`."""
    if earlier := replacement.find(store.folder):
        installed, lacking = finish(earlier)
        if not lacking:
            return installed
    return store


def finish(store: Store) -> tuple[Store, int]:
    """Completes the dataset if every shard is there, and moves a replacement into the old dataset's place.

    Returns:
        The store as it now is, and how many shards it lacks.
    """
    store.folder.tidy()
    if replacement.is_replacement(store) and store.refreshed().manifest.complete:
        return finish(replacement.install(store.refreshed()))
    if store.manifest.command in _SINGLE_PASS and not store.manifest.complete:
        return store, 1
    while True:
        store = before = store.refreshed()
        shard_ids = store.shard_ids()
        lacking = len(shard_ids) - len(store.claimed())
        shards = () if lacking else tuple(store.finished(shard_ids))
        if len(shards) == len(shard_ids):
            break
        store = store.refreshed()
        if store.manifest == before.manifest:  # Otherwise another worker finished, removing markers as we read.
            return store, lacking or len(shard_ids) - len(shards)

    if shards != store.listed and store.copies:
        store = store.save(dataclasses.replace(store.manifest, tfrecord_copies=shards))
    elif shards != store.listed or not store.manifest.complete:
        store = revise(store, shards=shards, complete=True)
    if replacement.is_replacement(store):
        return finish(store)
    if store.shard_format.tfds_readable:
        store.remove_markers()  # Before the upgrade, which changes the checksums that they hold.
        store = upgrade.upgrade_shards(store)
    index_file.write_if_possible(store)
    stores.erase_sections(store.folder)
    recipe_file.write(store)
    if store.shard_format.tfds_readable:
        tfds_metadata.write(store)
    store.remove_markers()
    return store, 0
