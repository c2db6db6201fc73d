"""The order in which a person would list files, and the litter that they would not."""

import os
import pathlib
import re

_LITTER = {'__MACOSX', '@eaDir'}  # Folders of look-alike files, left by archivers and file servers.


def entries(folder: pathlib.Path) -> list[pathlib.Path]:
    names = [name for name in os.listdir(folder) if not name.startswith('.') and name not in _LITTER]
    return [folder / name for name in sorted(names, key=natural)]


def natural(name: str) -> tuple[list[str | int], str]:
    """Puts frame2 before frame10."""
    parts = re.split(r'([0-9]+)', name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
