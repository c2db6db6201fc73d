"""Opens another tool's `.npz` without unpickling anything."""

import pathlib
from typing import Any

import numpy as np


def opened(path: pathlib.Path) -> Any:
    """Returns numpy's lazy mapping of the file's arrays, which is also a context manager."""
    with path.open('rb') as file:
        if file.read(2) != b'PK':
            raise ValueError('it is not a zip file')
    return np.load(path, allow_pickle=False)


def load(path: pathlib.Path) -> dict[str, np.ndarray]:
    """Reads all arrays of an `.npz` file into memory."""
    with opened(path) as file:
        return dict(file)
