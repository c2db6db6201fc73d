"""Reads and lists a model's files, by path or by URL."""

import os
import pathlib
import posixpath

from ....datagen.core import paths
from ....datagen.core.errors import PixelrollError, UsageError


def read(location: str) -> bytes:
    try:
        if not paths.is_url(location):
            return pathlib.Path(location).read_bytes()
        fs, path = paths.filesystem(location)
        return fs.cat_file(path)
    except FileNotFoundError:
        raise UsageError(f'{location} is missing; copy it from where the model was saved.') from None
    except Exception as error:  # Each store's client has its own family of errors.
        raise PixelrollError(f'Cannot read {location} ({one_line(error)}); check your access to it.') from error


def names(folder: str) -> list[str]:
    """Empty for what is no folder, or one that we may not list: the folder above a model need not be the user's."""
    try:
        if not paths.is_url(folder):
            return sorted(os.listdir(folder))
        fs, path = paths.filesystem(folder)
        return sorted(posixpath.basename(each.rstrip('/')) for each in fs.ls(path, detail=False))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    except Exception as error:
        raise PixelrollError(f'Cannot list {folder} ({one_line(error)}); check your access to it.') from error


def one_line(error: Exception) -> str:
    """TensorFlow's and ONNX Runtime's messages can run to pages."""
    return ' '.join(str(error).split())[:300].rstrip('.') or type(error).__name__
