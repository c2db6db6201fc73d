"""Keeps the `recipe.toml` in a dataset's folder in step with its manifest."""

import logging

from ...datagen.core.errors import PixelrollError
from ..metadata import recipe
from .store import Store

_log = logging.getLogger(__name__)


def write(store: Store) -> None:
    """Writes the recipe unless the file is already right. If the dataset has no recipe, removes any old file."""
    data = recipe.to_toml(store.manifest)
    if data is None:
        store.folder.remove([recipe.FILE_NAME])
        return
    stored = store.folder.read(recipe.FILE_NAME, len(data))
    if stored == data:
        return
    try:
        store.folder.write(recipe.FILE_NAME, data)
    except PixelrollError as error:
        if stored is not None:  # The file that is there would rebuild another dataset.
            raise
        # A finished dataset in a read-only folder is whole without its recipe, and must stay usable.
        _log.warning('%s has no %s. %s', store.path, recipe.FILE_NAME, error)
