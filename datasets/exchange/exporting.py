"""`export`: writes one split in another tool's format. The result appears whole or not at all."""

import os
import pathlib
import tempfile
from collections.abc import Callable

from ...datagen import remote
from ...datagen.errors import require, require_choice
from .. import reader
from .. import store as stores
from . import episode_files, minari, tf_agents, vd4rl
from .subject import Subject, name_of

WRITERS: dict[str, Callable[[Subject, pathlib.Path], None]] = {
    'dreamer': episode_files.write_dreamer,
    'vd4rl': vd4rl.write,
    'minari': minari.write,
    'tf_agents': tf_agents.write,
}


def export(path: str, destination: str, format: str, split: str = 'train') -> pathlib.Path:
    """Returns the file or folder that was written."""
    require_choice('format', format, WRITERS)
    location = remote.absolute(destination)
    require(not remote.is_url(location), f'export writes to a local path, not {location}; copy the result there after.')
    dataset, store = reader.load(path, split), stores.find(path)
    target = pathlib.Path(location)
    if format == 'minari' and not minari.ID.fullmatch(target.name):
        target /= f'{name_of(store)}-v0'
    elif format == 'vd4rl' and target.suffix not in ('.hdf5', '.h5'):
        target /= f'{name_of(store)}.hdf5'
    empty = format != 'vd4rl' and target.is_dir() and not os.listdir(target)
    require(empty or not os.path.lexists(target), f'{target} exists already; remove it, or choose another destination.')
    nearest = next(each for each in target.parents if each.exists())
    require(nearest.is_dir(), f'{nearest} is not a folder; choose another destination.')

    with tempfile.TemporaryDirectory(prefix='.pixelroll-', dir=target if empty else nearest) as work:
        staged = pathlib.Path(work, target.name)
        WRITERS[format](Subject.of(store, dataset), staged)
        target.parent.mkdir(parents=True, exist_ok=True)
        for each in staged.iterdir() if empty else [staged]:  # An empty folder may be a mount, or someone's `.`.
            each.rename(target / each.name if empty else target)
    return target
