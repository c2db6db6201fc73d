"""Keeps trained encoders and their features on disk, so that learners, seeds and workers compute each only once."""

import hashlib
import json
import logging
import os
import pathlib
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from ...datagen.core import paths
from ...datagen.core.errors import require
from ...datagen.core.locks import locked

_log = logging.getLogger(__name__)
Arrays = Mapping[str, np.ndarray]


class Cache:
    """A folder of `.npz` files, each named by a digest of what it was computed from. Any may be deleted at any time.

    Args:
        folder: by default `pixelroll/representations` in the user's cache folder.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        location = paths.absolute(folder or paths.user_cache() / 'representations')
        require(not paths.is_url(location), f'`cache_dir` must be a local folder; got {location}.')
        self.folder = pathlib.Path(location)

    def get(
        self,
        kind: str,
        key: Mapping[str, Any],
        compute: Callable[[], Arrays],
        is_current: Callable[[Arrays], bool] = lambda arrays: True,
    ) -> Arrays:
        """Returns the arrays stored under a key. If they are missing or damaged, it computes and stores them first.

        Of several processes that miss the same key, one computes while the others wait.

        Args:
            kind: starts the file's name.
            key: everything that the arrays depend on, as JSON.
            is_current: checks stored arrays for a change that the key does not show. They are then computed again.
        """
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        path = self.folder / f'{kind}-{digest[:32]}.npz'
        if (arrays := read_arrays(path)) and is_current(arrays):
            return arrays
        with locked(path.with_suffix('.lock')):
            require(
                self.folder.is_dir() and os.access(self.folder, os.W_OK),
                f'{self.folder} is not a folder that can be written to; choose another `cache_dir`.',
            )
            if not ((arrays := read_arrays(path)) and is_current(arrays)):
                if path.exists():
                    _log.warning(f'{path} is damaged or outdated, so it is computed again.')
                arrays = compute()
                write_arrays(path, arrays)
            return arrays


def read_arrays(path: pathlib.Path) -> Arrays | None:
    """Returns the arrays of an `.npz` file, or None if it is missing or fails its checksums."""
    try:
        with path.open('rb') as file, NpzFile(file, allow_pickle=False) as arrays:  # pyright: ignore
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def write_arrays(path: pathlib.Path, arrays: Arrays) -> None:
    """Writes an `.npz` file atomically."""
    partial = path.with_name(f'.{path.name}.{os.uname().nodename}.{os.getpid()}.partial')
    try:
        with partial.open('wb') as file:
            np.savez(file, **arrays)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
