"""Handles locations that may be local paths or fsspec URLs: normalizing, opening and downloading them."""

import atexit
import functools
import os
import pathlib
import posixpath
import shutil
import tempfile
from typing import Any

from . import install
from .errors import PixelrollError, UsageError

_EXTRAS = {'s3': 's3', 's3a': 's3', 'gs': 'gcs', 'gcs': 'gcs', 'hf': 'hub'}
_download_folders: list[pathlib.Path] = []


def is_url(location: str) -> bool:
    """Returns whether `location` is a URL such as `s3://bucket/data`, rather than a local path."""
    return '://' in location


def is_hub_repository(location: str) -> bool:
    """Returns whether `location` is in a repository on the Hugging Face Hub, such as `hf://datasets/user/walk`."""
    return location.startswith('hf://') and not location.startswith('hf://buckets/')


def absolute(location: str | os.PathLike[str]) -> str:
    """Returns `location` as an absolute path with `~` expanded, or as a URL without a trailing slash."""
    location = os.fspath(location).removeprefix('file://')
    return location.rstrip('/') if is_url(location) else os.path.abspath(os.path.expanduser(location))


def user_cache() -> pathlib.Path:
    """Returns pixelroll's folder within the user's cache folder. It may not exist yet."""
    return pathlib.Path(absolute(os.environ.get('XDG_CACHE_HOME') or '~/.cache'), 'pixelroll')


def real(location: str | os.PathLike[str]) -> str:
    """Returns `absolute(location)` with symbolic links resolved, so that two paths to one file compare equal."""
    location = absolute(location)
    return location if is_url(location) else os.path.realpath(location)


def filesystem(url: str) -> tuple[Any, str]:
    """Returns the fsspec file system of a URL, and the URL's path within that file system.

    Folder listings are not cached, because other workers may be writing to the same folder.

    Raises:
        UsageError: the protocol is unknown, or needs a package that is not installed.
    """
    import fsspec

    protocol = url.partition('://')[0]
    # HfFileSystem keeps its listings whatever it is told, so only a new instance sees a later upload.
    options = {'skip_instance_cache': True} if protocol == 'hf' else {}
    try:
        return fsspec.core.url_to_fs(url, use_listings_cache=False, **options)
    except ImportError as error:
        remedy = install.how_to_add(_EXTRAS[protocol]) if protocol in _EXTRAS else str(error)
        raise UsageError(f'{protocol}:// needs a package that is not installed; {remedy}.') from error
    except ValueError as error:
        raise UsageError(f'{url} is not a URL that fsspec can open ({error}); check its spelling.') from error


def exists(location: str) -> bool:
    """Returns whether a file or folder exists at a path or URL."""
    if not is_url(location):
        return os.path.exists(location)
    fs, path = filesystem(location)
    return fs.exists(path)


def read_bytes(location: str) -> bytes:
    """Returns the contents of the file at a path or URL. Errors of the file system or the store pass through."""
    if not is_url(location):
        return pathlib.Path(location).read_bytes()
    fs, path = filesystem(location)
    return fs.cat_file(path)


def list_names(folder: str) -> list[str]:
    """Returns the sorted names in the folder at a path or URL. Errors of the file system or the store pass through."""
    if not is_url(folder):
        return sorted(os.listdir(folder))
    fs, path = filesystem(folder)
    return sorted(posixpath.basename(each.rstrip('/')) for each in fs.ls(path, detail=False))


def local_copy(location: str | os.PathLike[str]) -> pathlib.Path:
    """Returns a local path for `location`, downloading it first if it is a URL.

    Each process downloads a URL once, and deletes the copy when it exits. A local path is returned without checking
    that it exists.
    """
    location = absolute(location)
    return _download(location) if is_url(location) else pathlib.Path(location)


@atexit.register
def remove_downloads() -> None:
    """Deletes the copies that `local_copy` has downloaded in this process."""
    _download.cache_clear()
    while _download_folders:
        shutil.rmtree(_download_folders.pop(), ignore_errors=True)


@functools.cache
def _download(url: str) -> pathlib.Path:
    fs, path = filesystem(url)
    folder = pathlib.Path(tempfile.mkdtemp(prefix='pixelroll-'))
    _download_folders.append(folder)
    target = folder / pathlib.PurePosixPath(path).name
    try:
        fs.get(path, str(target), recursive=True)
    except FileNotFoundError as error:
        raise UsageError(f'{url} does not exist; check the URL.') from error
    except Exception as error:  # Each store's client has its own family of errors.
        raise PixelrollError(f'Cannot download {url} ({error}); check the connection and credentials.') from error
    return target
