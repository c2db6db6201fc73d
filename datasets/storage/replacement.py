"""Replaces a dataset without losing it to a failed run.

A run with `overwrite=True` writes its dataset in a subfolder of the old one, which stays whole meanwhile. When the
new dataset is complete, `install` moves it into place. The subfolder's manifest is removed last, so a later run can
tell that a move was interrupted, and repeat it.
"""

import dataclasses

from ...datagen.core.errors import DataError
from ..metadata import manifest as manifests
from . import index_file, recipe_file
from . import store as stores
from .folder import REPLACEMENT, Folder, open_folder
from .store import Store


def folder_in(folder: Folder) -> Folder:
    """Returns the folder in which a replacement for the dataset in `folder` is written."""
    return open_folder(folder.where(REPLACEMENT))


def is_replacement(store: Store) -> bool:
    """Returns whether the store is a replacement that has not been installed yet."""
    return store.folder.location.endswith(f'/{REPLACEMENT}')


def find(folder: Folder) -> Store | None:
    """Returns the replacement that an earlier run left in a dataset's folder, if it has a readable manifest."""
    inner = folder_in(folder)
    try:
        manifest = stores.read_manifest(inner)
    except DataError:
        return None
    return Store(inner, manifest) if manifest else None


def discard(inner: Folder) -> None:
    """Removes a replacement's folder, given as `folder_in` returns it."""
    stores.erase(inner)
    inner.tidy(any_host=True)


def install(new: Store) -> Store:
    """Moves a complete replacement into the old dataset's place, and returns it there, without TFDS's metadata."""
    folder = open_folder(new.folder.location.removesuffix(f'/{REPLACEMENT}'))
    installed = Store(folder, new.manifest)
    # Mark the dataset unfinished before touching a shard, so that no reader takes a mix of old and new for whole.
    folder.remove(stores.DERIVED_FILES)
    stores.erase_markers(folder)
    folder.write(manifests.FILE_NAME, dataclasses.replace(new.manifest, complete=False, shards=()).to_bytes())
    recipe_file.write(installed)

    wanted = {new.name(shard.shard_id) for shard in new.listed}
    folder.remove([name for name in stores.shard_names(folder) if name not in wanted])
    for name in stores.shard_names(new.folder):
        if name in wanted:
            folder.take(REPLACEMENT, name)
    index_file.write_if_possible(installed, work=new.folder)
    installed.save(new.manifest)
    discard(new.folder)
    return installed
