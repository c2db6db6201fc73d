"""Finds a user's own code by a name of the form `module:name`."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import os
import pathlib
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from .errors import PixelrollError, UsageError, describe, require

T = TypeVar('T')
_IDENTIFIER = r'[^\W\d]\w*'
_REFERENCE = re.compile(rf'{_IDENTIFIER}(\.{_IDENTIFIER})*:{_IDENTIFIER}')


def is_reference(text: object) -> bool:
    """Returns whether `text` has the form `module:name` or `package.module:name`. It imports nothing."""
    return isinstance(text, str) and _REFERENCE.fullmatch(text) is not None


def find(reference: str) -> Any:
    """Imports the module of `module:name`, and returns its attribute `name`.

    The module is looked for on Python's path, and then in the current directory. Importing it runs its code, so pass
    only a name that the user gave, never one that was read from a dataset.

    Raises:
        UsageError: the name is malformed, the module is missing or fails to import, or it has no such attribute.
    """
    module = _import_module(reference)
    module_name, _, name = reference.partition(':')
    if not hasattr(module, name):
        remedy = f'check the spelling of {reference}'
        if module_name == '__main__':
            remedy = 'workers cannot see what a script or notebook defines, so move it into a module of its own'
        raise UsageError(f'{module_name} has no {name}; {remedy}.')
    return getattr(module, name)


def call(reference: str, function: Callable[..., T], *arguments: Any) -> T:
    """Returns `function(*arguments)`, and turns an exception in the user's code into a one-line `UsageError`.

    Args:
        reference: how the user named the code, for the message.
    """
    try:
        return function(*arguments)
    except PixelrollError:
        raise
    except Exception as error:
        raise UsageError(f'{reference} failed with {describe(error)}.') from error


def source_digest(reference: str) -> str:
    """Returns a short digest of the file that defines the module of `module:name`, or '' if it has no file."""
    path = getattr(_import_module(reference), '__file__', None)
    if path is None or not os.path.isfile(path):
        return ''
    return hashlib.sha256(pathlib.Path(path).read_bytes()).hexdigest()[:12]


def _import_module(reference: str) -> ModuleType:
    require(is_reference(reference), f'{reference!r} must have the form module:name, such as my_code:make.')
    module_name = reference.partition(':')[0]
    _search_current_directory(module_name.partition('.')[0])
    try:
        return importlib.import_module(module_name)
    except Exception as error:  # The user's own code may raise anything.
        if isinstance(error, ModuleNotFoundError) and f'{module_name}.'.startswith(f'{error.name}.'):
            raise UsageError(
                f'Cannot import {reference} ({error}); install it, run from its folder, or add that to PYTHONPATH.'
            ) from error
        raise UsageError(f'Cannot import {reference}, whose module failed with {describe(error)}.') from error


def _search_current_directory(package: str) -> None:
    """Adds the current directory to Python's path if `package` is there and nowhere else.

    The directory goes last, so that no file in it can shadow an installed library.
    """
    if package in sys.modules:
        return
    importlib.invalidate_caches()  # The file may have been written a moment ago, as from a notebook.
    if importlib.util.find_spec(package) is None and importlib.machinery.PathFinder.find_spec(package, [os.getcwd()]):
        sys.path.append(os.getcwd())
