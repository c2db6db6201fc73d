"""Writes an hdf5 file so that a full disk raises OSError.

After a failed write the HDF5 library cannot close its file, and crashes the process when it tries again. So it writes
through a file object that never fails: from the first error on, writes go to memory until the caller stops.
"""

import contextlib
import io
import os
import pathlib
from collections.abc import Callable, Iterator
from typing import Any

import h5py


@contextlib.contextmanager
def created(path: pathlib.Path, **options: Any) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """Yields a new hdf5 file, and a function that raises any write error so far. Call that after each episode."""
    with _ForgivingFile(path) as target:
        with h5py.File(target, 'w', **options) as file:
            yield file, target.check
        target.check()


class _ForgivingFile(io.FileIO):
    """A file whose writes never raise. After a failed write it keeps later data in memory, and `check` raises."""

    def __init__(self, path: pathlib.Path) -> None:
        super().__init__(path, 'x+')
        self._error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []  # Offsets and data, which HDF5 may read back.

    def check(self) -> None:
        """Raises the first write error, if there was one."""
        if self._error:
            raise self._error

    def write(self, data: Any) -> int:
        start, view = self.tell(), memoryview(data).cast('B')
        written = 0
        while not self._error and written < len(view):
            try:
                written += super().write(view[written:])
            except OSError as error:
                self._error = error.with_traceback(None)  # Its frames would keep HDF5's buffer in use.
        if self._error:
            self._unwritten.append((start, bytes(view)))
        self.seek(start + len(view))
        return len(view)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast('B')
        view[:] = os.pread(self.fileno(), len(view), start).ljust(len(view), b'\0')
        for offset, data in self._unwritten:
            low, high = max(start, offset), min(start + len(view), offset + len(data))
            if low < high:
                view[low - start : high - start] = data[low - offset : high - offset]
        self.seek(start + len(view))
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error
            return size or 0
