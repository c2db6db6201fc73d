"""Computes a digest of a Python function from its code and from the values that it uses.

A pickle cannot serve as the digest: it holds file names, line numbers and memory addresses, which differ between two
runs of one notebook, and it holds only the name of an importable function, whose code may have changed.
"""

import copyreg
import dis
import functools
import hashlib
import importlib
import importlib.util
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

_PACKAGE = __name__.partition('.')[0]
_LIBRARY_FOLDERS = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (sysconfig.get_path('stdlib'), *site.getsitepackages(), site.getusersitepackages())
)
_SCALARS = (type(None), bool, int, float, complex, str, type(Ellipsis))
_METHODS = (types.FunctionType, staticmethod, classmethod, property)


def digest_of(value: object) -> tuple[str, list[object]]:
    """Returns the SHA-256 of a function or other value, in hex, and every object that was found within the value.

    The digest covers the user's own functions, classes and modules by their bytecode, and the values that these read
    from closures, defaults and globals. Installed libraries count by name only. File names, line numbers and comments
    do not count, so the digest is the same in any process with the same minor version of Python.

    Raises:
        Exception: whatever pickling raises for an object that has no readable state, such as an open file.
    """
    hasher = _Hasher()
    return hasher.digest(value).hex(), [each for each, _ in hasher.visited.values()]


@functools.cache
def is_library(module_name: str | None) -> bool:
    """Returns whether a module is part of Python, of an installed library or of pixelroll."""
    if module_name in (None, '__main__'):
        return False
    top = str(module_name).partition('.')[0]
    if top == _PACKAGE or top in sys.builtin_module_names:
        return True
    if top in sys.modules:
        file = getattr(sys.modules[top], '__file__', None) or next(iter(getattr(sys.modules[top], '__path__', ())), '')
    else:
        spec = importlib.util.find_spec(top)
        file = (spec.origin or next(iter(spec.submodule_search_locations or ()), '')) if spec else ''
    return file == 'frozen' or os.path.realpath(file).startswith(_LIBRARY_FOLDERS)


class _Hasher:
    """Walks a graph of objects, and hashes each from the digests of its parts."""

    def __init__(self) -> None:
        self.visited: dict[int, tuple[object, bytes]] = {}  # Holding the object keeps its id from being reused.

    def digest(self, value: Any) -> bytes:
        if type(value) in _SCALARS:
            return hashlib.sha256(ascii(value).encode()).digest()
        if type(value) in (bytes, bytearray):
            return hashlib.sha256(b'bytes' + hashlib.sha256(value).digest()).digest()
        if type(value) is tuple:
            return self._combine(('tuple', *value))
        if id(value) not in self.visited:
            self.visited[id(value)] = (value, b'a reference cycle')
            self.visited[id(value)] = (value, self._combine(self._parts(value)))
        return self.visited[id(value)][1]

    def _combine(self, parts: Iterable[object]) -> bytes:
        return hashlib.sha256(b''.join([self.digest(part) for part in parts])).digest()

    def _parts(self, value: Any) -> Iterable[object]:
        """Returns the values that together decide how an object behaves."""
        if type(value) is list:
            return 'list', *value
        if type(value) in (dict, types.MappingProxyType):
            return 'dict', *value.items()
        if type(value) in (set, frozenset):  # The order of a set of strings differs between processes.
            return 'set', *sorted(map(self.digest, value))
        if type(value) in (np.ndarray, np.memmap):
            content = value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
            return 'array', str(value.dtype), value.shape, content
        if isinstance(value, types.ModuleType):
            return 'module', value.__name__
        if isinstance(value, types.CodeType):
            return _code_parts(value)
        if isinstance(value, types.FunctionType):
            return _function_parts(value)
        if isinstance(value, types.MethodType):
            return 'method', value.__func__, value.__self__
        if isinstance(value, staticmethod | classmethod):
            return type(value), value.__func__
        if isinstance(value, property):
            return 'property', value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return 'cached property', value.func
        if isinstance(value, type):
            return _class_parts(value)
        return _object_parts(value)


def _code_parts(code: types.CodeType) -> Iterable[object]:
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return 'code', code.co_code, code.co_exceptiontable, code.co_consts, code.co_names, arguments


def _function_parts(function: types.FunctionType) -> Iterator[object]:
    code = function.__code__
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    module_name = function.__globals__.get('__name__')
    if is_library(module_name):  # A decorator from a library holds the user's function in its closure.
        yield from ('library function', module_name, code.co_qualname, *captured)
        return

    instructions = list(_instructions(code))
    global_names = {each.argval for each in instructions if each.opname in ('LOAD_GLOBAL', 'LOAD_NAME')}
    used_globals = {name: function.__globals__[name] for name in sorted(global_names & function.__globals__.keys())}
    yield from ('function', code, captured, defaults, used_globals, dict(vars(function)))

    imported_names = sorted({each.argval for each in instructions if each.opname == 'IMPORT_NAME' and each.argval})
    imported = [_import_if_own(name) for name in imported_names]
    names = sorted({each.argval for each in instructions if each.opcode in dis.hasname})
    yield from imported
    yield from _module_attributes([*captured, *defaults, *used_globals.values(), *imported], names)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Yields a function's instructions, with those of the functions and comprehensions within it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _import_if_own(name: str) -> types.ModuleType | None:
    """Returns a module that a function imports in its body, or None if the module is a library's or is not found."""
    try:
        return None if is_library(name) else importlib.import_module(name)
    except ImportError:
        return None


def _module_attributes(values: list[object], names: list[str]) -> Iterator[tuple[str, object]]:
    """Yields the named attributes of those values that are the user's own modules, and of their submodules."""
    pending = list(values)
    searched = set()
    while pending:
        module = pending.pop()
        if not isinstance(module, types.ModuleType) or module in searched or is_library(module.__name__):
            continue
        searched.add(module)
        for name in names:
            if name in vars(module):
                pending.append(vars(module)[name])
                yield name, vars(module)[name]


def _class_parts(cls: type) -> Iterable[object]:
    if is_library(cls.__module__):
        return 'library class', cls.__module__, cls.__qualname__
    members = [
        (name, member)
        for name, member in sorted(vars(cls).items())
        if isinstance(member, _METHODS) or not _is_bookkeeping(name, member)
    ]
    return 'class', cls.__name__, cls.__bases__, *members


def _is_bookkeeping(name: str, member: object) -> bool:
    """Returns whether Python added a member to a class, as it adds `__module__` and a descriptor for each slot."""
    added = name.startswith('_abc_') or (name.startswith('_') and name.endswith('_'))
    return added or isinstance(member, types.MemberDescriptorType)


def _object_parts(value: Any) -> Iterable[object]:
    """Returns an object's state as pickling sees it, except where its pickle differs from one process to the next."""
    cls = type(value)
    if is_library(cls.__module__):
        if cls.__module__.startswith(f'{_PACKAGE}.') and hasattr(cls, 'distribution'):  # One of our policies.
            return cls, value.digest
        if wrapped := getattr(value, '__dict__', {}).get('__wrapped__'):  # A cached or compiled function.
            return cls, wrapped
        if hasattr(cls, '__array__') and hasattr(cls, 'numpy'):  # A PyTorch or TensorFlow tensor.
            return 'tensor', np.asarray(value.detach().cpu().double() if hasattr(cls, 'detach') else value.numpy())
    if hasattr(cls, 'get_weights') and hasattr(cls, 'get_config'):  # A Keras model's pickle holds the time of day.
        return cls, _without_layer_names(value.get_config(), {}), value.get_weights()

    reduce = copyreg.dispatch_table.get(cls)
    reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return cls, reduced
    return cls, *(list(part) if isinstance(part, Iterator) else part for part in reduced)


def _without_layer_names(config: Any, numbers: dict[str, int]) -> Any:
    """Replaces each name in a Keras config by a number, since a rerun of a notebook cell renames `dense` `dense_1`."""
    if isinstance(config, dict):
        if isinstance(config.get('name'), str):
            numbers.setdefault(config['name'], len(numbers))
        kept = {key: each for key, each in config.items() if key != 'shared_object_id'}
        return {key: _without_layer_names(each, numbers) for key, each in kept.items()}
    if isinstance(config, list | tuple):
        return [_without_layer_names(each, numbers) for each in config]
    return numbers.get(config, config) if isinstance(config, str) else config
