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

from . import source_files, user_modules
from .errors import PixelrollError, UsageError, describe, require

T = TypeVar('T')
_IDENTIFIER = r'[^\W\d]\w*'
_REFERENCE = re.compile(rf'{_IDENTIFIER}(\.{_IDENTIFIER})*:{_IDENTIFIER}')
# By the name of a module that we imported: the user's own modules that were first imported along with it.
_IMPORTED_WITH: dict[str, list[str]] = {}


def is_reference(text: object) -> bool:
    """Returns whether `text` has the form `module:name` or `package.module:name`. It imports nothing."""
    return isinstance(text, str) and _REFERENCE.fullmatch(text) is not None


def find(reference: str) -> Any:
    """Imports the module of `module:name`, and returns its attribute `name`.

    The module is looked for on Python's path, and then in the current directory. Importing it runs its code, so pass
    only a name that the user gave, never one that was read from a dataset.

    Raises:
        UsageError: the name is malformed, the module is missing or fails to import, it has no such attribute, or it
            was edited after this process imported it.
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
    """Returns a short digest of the module of `module:name`, or '' if it has no file.

    The digest covers the module's file, and those of the user's other modules that it imports.

    Raises:
        UsageError: as `find` does, or one of those files was edited after this process imported it.
    """
    path = getattr(_import_module(reference), '__file__', None)
    if path is None or not os.path.isfile(path):
        return ''
    digest = hashlib.sha256(pathlib.Path(path).read_bytes())
    for name, file in source_files.imported_by(reference.partition(':')[0]).items():
        _require_unedited(name, reference)
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:12]


def _import_module(reference: str) -> ModuleType:
    require(is_reference(reference), f'{reference!r} must have the form module:name, such as my_code:make.')
    return import_module(reference.partition(':')[0], reference)


def import_module(module_name: str, reference: str) -> ModuleType:
    """Imports a user's module, from where `find` looks and with its errors, and returns it.

    Args:
        module_name: the module's full name.
        reference: how the user named the code, for messages.
    """
    _search_current_directory(module_name.partition('.')[0])
    if module_name not in sys.modules:
        before = set(sys.modules)
        _run_import(module_name, reference)
        new = sorted(sys.modules.keys() - before)
        _IMPORTED_WITH[module_name] = [name for name in new if not user_modules.is_library(name)]
    for name in dict.fromkeys([*_IMPORTED_WITH.get(module_name, ()), module_name]):
        _require_unedited(name, reference)
    return _run_import(module_name, reference)  # This waits if another thread is still importing the module.


def _require_unedited(module_name: str, reference: str) -> None:
    require(
        not user_modules.is_stale(module_name),
        f'The module {module_name} was edited after it was imported, so this process and new workers would run '
        f'different versions of {reference}; restart Python.',
    )


def _run_import(module_name: str, reference: str) -> ModuleType:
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
