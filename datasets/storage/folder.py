"""A dataset's folder, on disk or in an object store. A file appears in it whole or not at all."""

import abc
import contextlib
import hashlib
import os
import pathlib
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, NoReturn, TypeVar

from ...datagen.core import paths
from ...datagen.core.errors import DataError, PixelrollError, UsageError
from . import temporary_files

WORK = '.work'  # Holds completion markers and temporary files while a dataset is unfinished.
REPLACEMENT = '.replacement'  # Holds the new dataset of a run with `overwrite=True` until it is complete.
T = TypeVar('T')


class Folder(abc.ABC):
    """A folder of files that are written atomically. Get one from `open_folder`.

    A storage failure raises PixelrollError, except that opening a missing file raises FileNotFoundError.
    """

    def __init__(self, location: str) -> None:
        self.location = location

    def __reduce__(self) -> tuple[Callable[[str], 'Folder'], tuple[str]]:
        return open_folder, (self.location,)

    def where(self, name: str) -> str:
        """Returns a file's full path or URL."""
        return f'{self.location}/{name}'

    def read(self, name: str, limit: int) -> bytes | None:
        """Returns a file's bytes, or None if it is missing. It reads `limit` + 1 at most, to show a file too large."""
        try:
            with self.open(name) as file:
                return file.read(limit + 1)
        except FileNotFoundError:
            return None

    def sha256(self, name: str) -> str:
        """Returns a file's checksum, in hexadecimal."""
        with self.open(name) as file:
            return sha256_of(file)

    def write(self, name: str, data: bytes) -> None:
        """Creates or replaces a file."""
        self.publish(name, lambda file: file.write(data))

    @abc.abstractmethod
    def sizes(self, subfolder: str = '') -> dict[str, int]:
        """Returns the size in bytes of each file directly in the folder or a subfolder; {} if that is missing."""

    @abc.abstractmethod
    def stamp(self, name: str) -> str | None:
        """Returns a text that changes when the file does, without reading the file; None if there is no such file."""

    @abc.abstractmethod
    def open(self, name: str, scattered: bool = False) -> contextlib.AbstractContextManager[BinaryIO]:
        """Opens a file for reading. With `scattered`, reads will be small and far apart, so nothing is read ahead."""

    @abc.abstractmethod
    def publish(self, name: str, write: Callable[[BinaryIO], T]) -> T:
        """Calls `write` on a local, seekable file, moves that file to `name`, and returns what `write` returned."""

    @abc.abstractmethod
    def create(self, name: str, data: bytes) -> None:
        """Writes a file unless it exists, so that of several workers exactly one writes it."""

    @abc.abstractmethod
    def take(self, subfolder: str, name: str) -> None:
        """Moves a file up from `subfolder`, replacing any file of that name. An interrupted move can be repeated."""

    @abc.abstractmethod
    def remove(self, names: Iterable[str]) -> None:
        """Removes those of the files that exist, in the order given."""

    @abc.abstractmethod
    def tidy(self, any_host: bool = False) -> None:
        """Removes the temporary files of writers that have died on this host or, with `any_host`, on any."""


def open_folder(location: str | os.PathLike[str]) -> Folder:
    """Returns the folder at a path or an fsspec URL. It need not exist yet."""
    location = paths.absolute(location)
    if paths.is_hub_repository(location):
        return _HubFolder(location)
    return _RemoteFolder(location) if paths.is_url(location) else _LocalFolder(location)


def sha256_of(file: BinaryIO) -> str:
    """Returns the checksum of an open file's whole content, in hexadecimal."""
    file.seek(0)
    return hashlib.file_digest(file, 'sha256').hexdigest()  # pyright: ignore[reportArgumentType]


class _LocalFolder(Folder):
    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._root = pathlib.Path(location)
        for name in (WORK, REPLACEMENT):
            if (self._root / name).is_symlink():
                raise DataError(f'{self.where(name)} is a link, which pixelroll never makes or follows; remove it.')

    def sizes(self, subfolder: str = '') -> dict[str, int]:
        sizes = {}
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(self._root / subfolder) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    if entry.is_file():
                        sizes[entry.name] = entry.stat().st_size
        return sizes

    def stamp(self, name: str) -> str | None:
        try:
            with self.open(name) as file:  # NFS refreshes a file's cached attributes when the file is opened.
                status = os.fstat(file.fileno())
        except FileNotFoundError:
            return None
        return f'{status.st_ino} {status.st_size} {status.st_ctime_ns}'

    def open(self, name: str, scattered: bool = False) -> BinaryIO:
        if not os.path.isfile(path := self.where(name)):
            raise FileNotFoundError(path)
        return open(path, 'rb', buffering=0 if scattered else -1)

    def publish(self, name: str, write: Callable[[BinaryIO], T]) -> T:
        return self._put(name, write, os.replace)

    def create(self, name: str, data: bytes) -> None:
        def link(source: pathlib.Path, target: pathlib.Path) -> None:
            try:
                os.link(source, target)
            except OSError:
                if not target.exists():  # This file system has no hard links.
                    os.replace(source, target)

        self._put(name, lambda file: file.write(data), link)

    def take(self, subfolder: str, name: str) -> None:
        os.replace(self._root / subfolder / name, self._root / name)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self._root / name).unlink(missing_ok=True)

    def tidy(self, any_host: bool = False) -> None:
        temporary_files.clear_abandoned(self._root / WORK, any_host)
        with contextlib.suppress(OSError):
            (self._root / WORK).rmdir()
        if self._root.name == REPLACEMENT:
            with contextlib.suppress(OSError):
                self._root.rmdir()

    def _put(self, name: str, write: Callable[[BinaryIO], T], move: Callable[[pathlib.Path, pathlib.Path], None]) -> T:
        try:
            with temporary_files.staged(self._root / WORK) as (file, path):
                result = write(file)
                file.flush()
                os.fsync(file.fileno())
                move(path, self._root / name)
                _sync(self._root)  # Otherwise a power cut could keep a marker or the manifest and lose the shard.
                return result
        except OSError as error:
            raise PixelrollError(
                f'Cannot write {self.where(name)} ({error.strerror or error}); correct that and run the command again.'
            ) from error


def _sync(directory: pathlib.Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    with contextlib.suppress(OSError):  # Not every file system can.
        os.fsync(descriptor)
    os.close(descriptor)


class _RemoteFolder(Folder):
    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._client, self._root = paths.filesystem(location)
        self._owner = os.getpid()
        self._temporary_dir = pathlib.Path(tempfile.gettempdir()) / f'pixelroll-staging-{os.getuid()}'

    @property
    def _fs(self) -> Any:
        """The store's client. A forked process, such as a DataLoader's worker, cannot use its parent's."""
        if self._owner != os.getpid():
            self._client, _ = paths.filesystem(self.location)
            self._owner = os.getpid()
        return self._client

    def sizes(self, subfolder: str = '') -> dict[str, int]:
        try:
            with self._reachable():
                entries = self._fs.ls(f'{self._root}/{subfolder}'.rstrip('/'), detail=True)
        except FileNotFoundError:
            return {}
        return {entry['name'].rpartition('/')[2]: entry['size'] for entry in entries if entry['type'] == 'file'}

    def stamp(self, name: str) -> str | None:
        try:
            with self._reachable():
                return self._fs.ukey(f'{self._root}/{name}')
        except FileNotFoundError:
            return None

    @contextlib.contextmanager
    def open(self, name: str, scattered: bool = False) -> Iterator[BinaryIO]:
        options = {'cache_type': 'none'} if scattered else {'block_size': 4 * 2**20}
        with self._reachable(), self._fs.open(f'{self._root}/{name}', 'rb', **options) as file:
            yield file

    def publish(self, name: str, write: Callable[[BinaryIO], T]) -> T:
        # Writing through the store's own file object would publish a torn object when `write` raises.
        with temporary_files.staged(self._temporary_dir) as (file, path):
            result = write(file)
            file.flush()
            with self._reachable(writing=name):
                self._fs.put_file(str(path), f'{self._root}/{name}')
            return result

    def create(self, name: str, data: bytes) -> None:
        with self._reachable(writing=name), contextlib.suppress(FileExistsError):
            self._fs.pipe_file(f'{self._root}/{name}', data, mode='create')

    def take(self, subfolder: str, name: str) -> None:
        source, target = f'{self._root}/{subfolder}/{name}', f'{self._root}/{name}'
        with self._reachable(writing=name):
            if self._fs.async_impl:  # An object store's `mv` would read brackets in the path as a pattern.
                self._fs.cp_file(source, target)
                self._fs.rm_file(source)
            else:
                self._fs.mv(source, target)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError), self._reachable():
                self._fs.rm_file(f'{self._root}/{name}')

    def tidy(self, any_host: bool = False) -> None:
        temporary_files.clear_abandoned(self._temporary_dir)

    @contextlib.contextmanager
    def _reachable(self, writing: str | None = None) -> Iterator[None]:
        """Turns the store's errors within the block into PixelrollError. `writing` names the file being written."""
        try:
            if writing:
                self._make_parent(writing)
            yield
        except PixelrollError:
            raise
        except Exception as error:  # Each store's client has its own family of errors.
            if isinstance(error, FileNotFoundError) and not writing:
                raise
            raise PixelrollError(
                f'Cannot {"write to" if writing else "read"} {self.location} ({error}); check the bucket, the '
                'credentials and the connection, and run the command again.'
            ) from error

    def _make_parent(self, name: str) -> None:
        """Makes a file's folder, except in an object store, where that would create a mistyped bucket."""
        if not self._fs.async_impl:
            self._fs.makedirs(f'{self._root}/{name}'.rpartition('/')[0], exist_ok=True)


class _HubFolder(_RemoteFolder):
    """A folder in a repository on the Hugging Face Hub. It is only read, because each write there is a commit."""

    def publish(self, name: str, write: Callable[[BinaryIO], T]) -> T:
        self._refuse()

    def create(self, name: str, data: bytes) -> None:
        self._refuse()

    def take(self, subfolder: str, name: str) -> None:
        self._refuse()

    def remove(self, names: Iterable[str]) -> None:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise UsageError(
            f'pixelroll does not write to the Hugging Face Hub ({self.location}); work in a local folder, and upload '
            'it with `hf upload`.'
        )
