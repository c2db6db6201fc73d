"""Exports a dataset in another tool's format."""

import contextlib
import functools
import os
import pathlib
import tempfile
from collections.abc import Callable

from ...datagen.core import paths
from ...datagen.core.errors import PixelrollError, require, require_choice
from ..metadata.manifest import SPLITS
from ..reading import reader
from . import episode_files, minari_export, parquet_export, tf_agents, vd4rl
from .export_source import ExportSource, name_of

# These formats hold one split. Parquet holds all of them.
WRITERS: dict[str, Callable[[ExportSource, pathlib.Path], None]] = {
    'dreamer': episode_files.write_dreamer,
    'vd4rl': vd4rl.write,
    'minari': minari_export.write,
    'tf_agents': tf_agents.write,
}
FORMATS = (*WRITERS, 'parquet')


def export(path: str, destination: str, format: str, split: str | None = None) -> pathlib.Path:
    """Writes a dataset in another tool's format. The result appears complete or not at all.

    Args:
        path: the dataset's folder or URL.
        destination: a local path. For 'minari' and 'vd4rl', a name is added unless it ends in `-v<N>` or `.hdf5`.
        format: one of `FORMATS`.
        split: 'train' or 'test'. None means every split in Parquet, and 'train' in the other formats.

    Returns:
        The file or folder that was written.

    Raises:
        UsageError: the target exists already. An export never replaces anything.
    """
    require_choice('format', format, FORMATS)
    location = paths.absolute(destination)
    require(not paths.is_url(location), f'export writes to a local path, not {location}; copy the result there after.')
    dataset = reader.load(path, split or 'train')
    store = reader.store_of(dataset)
    target = pathlib.Path(location)
    if format == 'minari' and not minari_export.ID.fullmatch(target.name):
        target /= f'{name_of(store)}-v0'
    elif format == 'vd4rl' and target.suffix not in ('.hdf5', '.h5'):
        target /= f'{name_of(store)}.hdf5'
    empty = format != 'vd4rl' and target.is_dir() and not os.listdir(target)
    require(empty or not os.path.lexists(target), f'{target} exists already; remove it, or choose another destination.')
    existing_parent = next(each for each in target.parents if each.exists())
    require(existing_parent.is_dir(), f'{existing_parent} is not a folder; choose another destination.')

    if format == 'parquet':
        names = [split] if split else filter(store.manifest.split, SPLITS)
        write = functools.partial(parquet_export.write, store, {name: reader.load(path, name) for name in names})
    else:
        write = functools.partial(WRITERS[format], ExportSource.of(store, dataset))
    try:
        with tempfile.TemporaryDirectory(prefix='.pixelroll-', dir=target if empty else existing_parent) as work:
            # Create missing parent folders in the temporary folder too, so that a failure leaves none behind.
            temporary = pathlib.Path(work, target.name if empty else target.relative_to(existing_parent))
            temporary.parent.mkdir(parents=True, exist_ok=True)
            write(temporary)
            if empty:  # An empty folder may be a mount, or someone's `.`, so it is filled and not replaced.
                _move_contents(temporary, target)
            else:
                _move_contents(pathlib.Path(work), existing_parent)
    except OSError as error:
        cause = error.strerror or error
        raise PixelrollError(f'Cannot write {target}: {cause}; make room, or choose another destination.') from error
    return target


def _move_contents(source: pathlib.Path, destination: pathlib.Path) -> None:
    """Moves every entry of `source` or none. On a full disk, even a folder's list of names can fail to grow."""
    with contextlib.ExitStack() as undo:
        for entry in list(source.iterdir()):
            moved = entry.rename(destination / entry.name)
            undo.callback(moved.rename, entry)
        undo.pop_all()
