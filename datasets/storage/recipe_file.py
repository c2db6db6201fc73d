"""Keeps the `recipe.toml` in a dataset's folder in step with its manifest."""

from ..metadata import recipe
from .store import Store


def write(store: Store) -> None:
    """Writes the recipe unless the file is already right. If the dataset has no recipe, removes any old file."""
    data = recipe.to_toml(store.manifest)
    if data is None:
        store.folder.remove([recipe.FILE_NAME])
    elif store.folder.read(recipe.FILE_NAME, len(data)) != data:
        store.folder.write(recipe.FILE_NAME, data)
