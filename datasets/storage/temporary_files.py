"""Makes temporary files, and removes those whose writers have died.

A writer holds a lock on its file, and the kernel drops the lock when the process ends.
"""

import contextlib
import fcntl
import hashlib
import os
import pathlib
import re
import secrets
import socket
from collections.abc import Iterator
from typing import BinaryIO

_NAME = re.compile(r'[0-9a-f]{16}\.tmp')
_HOST = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:6]


@contextlib.contextmanager
def staged(directory: pathlib.Path) -> Iterator[tuple[BinaryIO, pathlib.Path]]:
    """Yields a new file and its path. Unless it has been moved by the end, it is removed."""
    file, path = _create(directory)
    try:
        yield file, path
    finally:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # On a full disk, closing fails again and would hide the first error.
            file.close()


def clear_abandoned(directory: pathlib.Path, any_host: bool = False) -> None:
    """Removes the temporary files in `directory` that no process has locked.

    Args:
        any_host: include the files of other hosts. Do so only when no more are needed: some cluster file systems keep
            locks within a node, so another host's live file would seem abandoned.
    """
    with contextlib.suppress(FileNotFoundError):
        for name in filter(_NAME.fullmatch, os.listdir(directory)):
            if not (any_host or name.startswith(_HOST)):
                continue
            with contextlib.suppress(OSError), open(directory / name, 'rb+') as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.unlink(directory / name)


def _create(directory: pathlib.Path) -> tuple[BinaryIO, pathlib.Path]:
    for _ in range(100):  # Another worker may tidy away the empty directory, or the file before it is locked.
        path = directory / f'{_HOST}{secrets.token_hex(5)}.tmp'
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            directory.mkdir(parents=True, exist_ok=True)
            file = open(path, 'xb+')  # noqa: SIM115 (the caller closes it)
            with contextlib.suppress(OSError):  # Where there are no locks, nothing is ever taken for abandoned.
                fcntl.flock(file, fcntl.LOCK_EX)
            if path.exists():
                return file, path
            file.close()
    raise FileNotFoundError(f'Cannot create a file in {directory}')
