"""`export`: writes one split in another tool's format. The result appears whole or not at all."""

import contextlib
import os
import pathlib
import tempfile
from collections.abc import Callable

from ...datagen.core import paths
from ...datagen.core.errors import PixelrollError, require, require_choice
from ..reading import reader
from ..storage import store as stores
from . import episode_files, minari_export, tf_agents, vd4rl
from .export_source import ExportSource, name_of

WRITERS: dict[str, Callable[[ExportSource, pathlib.Path], None]] = {
    'dreamer': episode_files.write_dreamer,
    'vd4rl': vd4rl.write,
    'minari': minari_export.write,
    'tf_agents': tf_agents.write,
}


def export(path: str, destination: str, format: str, split: str = 'train') -> pathlib.Path:
    """Returns the file or folder that was written."""
    require_choice('format', format, WRITERS)
    location = paths.absolute(destination)
    require(not paths.is_url(location), f'export writes to a local path, not {location}; copy the result there after.')
    dataset, store = reader.load(path, split), stores.find(path)
    target = pathlib.Path(location)
    if format == 'minari' and not minari_export.ID.fullmatch(target.name):
        target /= f'{name_of(store)}-v0'
    elif format == 'vd4rl' and target.suffix not in ('.hdf5', '.h5'):
        target /= f'{name_of(store)}.hdf5'
    empty = format != 'vd4rl' and target.is_dir() and not os.listdir(target)
    require(empty or not os.path.lexists(target), f'{target} exists already; remove it, or choose another destination.')
    nearest = next(each for each in target.parents if each.exists())
    require(nearest.is_dir(), f'{nearest} is not a folder; choose another destination.')

    subject = ExportSource.of(store, dataset)
    try:
        with tempfile.TemporaryDirectory(prefix='.pixelroll-', dir=target if empty else nearest) as work:
            # Missing parent folders are staged too, so that a failure leaves none of them behind.
            staged = pathlib.Path(work, target.name if empty else target.relative_to(nearest))
            staged.parent.mkdir(parents=True, exist_ok=True)
            WRITERS[format](subject, staged)
            if empty:  # An empty folder may be a mount, or someone's `.`, so it is filled and not replaced.
                _move_contents(staged, target)
            else:
                _move_contents(pathlib.Path(work), nearest)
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
