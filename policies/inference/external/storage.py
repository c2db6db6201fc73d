"""Reads and lists a model's files, by path or by URL, and turns failures into errors that say what to do."""

from ....datagen.core import paths
from ....datagen.core.errors import PixelrollError, UsageError


def read(location: str) -> bytes:
    """Returns the contents of one of a model's files."""
    try:
        return paths.read_bytes(location)
    except FileNotFoundError:
        raise UsageError(f'{location} is missing; copy it from where the model was saved.') from None
    except Exception as error:  # Each store's client has its own family of errors.
        raise PixelrollError(f'Cannot read {location} ({one_line(error)}); check your access to it.') from error


def names(folder: str) -> list[str]:
    """Returns the sorted names in a folder, or nothing if it is not a folder or may not be listed.

    Models are looked for beside and above the given path, and those folders need not be the user's.
    """
    try:
        return paths.list_names(folder)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    except Exception as error:
        raise PixelrollError(f'Cannot list {folder} ({one_line(error)}); check your access to it.') from error


def one_line(error: Exception) -> str:
    """Returns an error's message on one short line. TensorFlow's and ONNX Runtime's can run to pages."""
    return ' '.join(str(error).split())[:300].rstrip('.') or type(error).__name__
