"""Lists a folder in natural order (frame2 before frame10), without hidden and system files."""

import os
import pathlib
import re

_SYSTEM_FOLDERS = {'__MACOSX', '@eaDir'}  # Archivers and file servers fill these with files that are named like data.


def entries(folder: pathlib.Path) -> list[pathlib.Path]:
    """Returns the files and subfolders of `folder` in natural order, leaving out hidden and system entries."""
    names = [name for name in os.listdir(folder) if not name.startswith('.') and name not in _SYSTEM_FOLDERS]
    return [folder / name for name in sorted(names, key=natural)]


def natural(name: str) -> tuple[list[str | int], str]:
    """Returns a sort key that ignores case and compares digits as numbers, so that frame2 sorts before frame10."""
    parts = re.split(r'([0-9]+)', name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
