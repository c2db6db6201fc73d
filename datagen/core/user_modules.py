"""Tells a user's own modules from libraries, and notices when one was edited after it was imported."""

import ast
import functools
import importlib.machinery
import importlib.util
import os
import pathlib
import site
import struct
import sys
import sysconfig

_PACKAGE = __name__.partition('.')[0]
_LIBRARY_FOLDERS = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (sysconfig.get_path('stdlib'), *site.getsitepackages(), site.getusersitepackages())
)
_INSTALL_FOLDERS = {'site-packages', 'dist-packages'}

# By module name: the module's spec, which each import or reload replaces, and the source that was imported.
_IMPORTED: dict[str, tuple[object, bytes]] = {}


@functools.cache
def is_library(module_name: str | None) -> bool:
    """Returns whether a module is part of Python, of an installed library or of pixelroll.

    A library may be installed in any folder on Python's path. An editable install counts as the user's own code.
    """
    if module_name in (None, '__main__'):
        return False
    top = str(module_name).partition('.')[0]
    if top == _PACKAGE or top in sys.builtin_module_names:
        return True
    location = _location(top)
    if not location:
        return False
    if location == 'frozen' or os.path.realpath(location).startswith(_LIBRARY_FOLDERS):
        return True
    path = pathlib.Path(location)
    return bool(_INSTALL_FOLDERS & set(path.parts)) or any(path.name in each for each in _installed_in(path.parent))


def installed_with(package: str) -> set[str]:
    """Returns the top-level modules of the distribution that installed `package`. It is empty for a user's own code."""
    location = _location(package)
    if not location:
        return set()
    path = pathlib.Path(location)
    return {name.removesuffix('.py') for names in _installed_in(path.parent) if path.name in names for name in names}


def is_stale(module_name: str) -> bool:
    """Returns whether the code in a module's file differs from the code that this process imported.

    The first call after an import remembers the file. Changes to comments and formatting do not count.
    """
    spec = getattr(sys.modules.get(module_name), '__spec__', None)
    if spec is None or type(spec.loader) is not importlib.machinery.SourceFileLoader or not os.path.isfile(spec.origin):
        return False
    source = pathlib.Path(spec.origin).read_bytes()
    known_spec, imported = _IMPORTED.get(module_name, (None, b''))
    if known_spec is not spec:
        imported = b'' if _edited_since_compiled(spec.origin, spec.cached) else source
        _IMPORTED[module_name] = (spec, imported)
    try:
        return source != imported and ast.dump(ast.parse(source)) != ast.dump(ast.parse(imported))
    except SyntaxError:
        return True


def _location(package: str) -> str | None:
    """Returns the folder of a top-level package or the file of a top-level module, without importing it."""
    if package in sys.modules:
        folders, file = (getattr(sys.modules[package], name, None) for name in ('__path__', '__file__'))
    else:
        spec = importlib.util.find_spec(package)
        folders, file = (spec.submodule_search_locations, spec.origin) if spec else (None, None)
    return next(iter(folders or ()), file)


@functools.cache
def _installed_in(folder: pathlib.Path) -> list[set[str]]:
    """Returns the names of the files and folders that each distribution put into `folder`, as `pip --target` does."""
    records = (record.read_text('utf-8') for record in folder.glob('*.dist-info/RECORD'))
    return [{line.partition(',')[0].partition('/')[0] for line in record.splitlines()} for record in records]


def _edited_since_compiled(file: str, cached: str | None) -> bool:
    """Returns whether a file differs from the one that its `.pyc` was made from.

    An import brings the `.pyc` up to date, so this finds an edit to a module that the user imported before we saw it.
    """
    if sys.dont_write_bytecode or not cached or not os.access(cached, os.W_OK):
        return False
    with open(cached, 'rb') as compiled:  # The header's format is in PEP 552.
        _, flags, mtime, size = struct.unpack('<4I', compiled.read(16))
    status = os.stat(file)
    return flags == 0 and (mtime, size) != (int(status.st_mtime) % 2**32, status.st_size)
