"""Computes a digest of a Python function from its code and from the values that it uses.

A pickle cannot serve as the digest: it holds file names, line numbers and memory addresses, which differ between two
runs of one notebook, and it holds only the name of an importable function, whose code may have changed.
"""

import bisect
import contextlib
import copyreg
import dis
import functools
import hashlib
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...datagen.core.user_modules import is_library

_PACKAGE = __name__.partition('.')[0]
_SCALARS = (type(None), bool, int, float, complex, str, type(Ellipsis))
_METHODS = (types.FunctionType, staticmethod, classmethod, property)
_IGNORED_INSTRUCTIONS = ('EXTENDED_ARG', 'NOP', 'PUSH_NULL')


def digest_of(value: object) -> tuple[str, list[object]]:
    """Returns the SHA-256 of a function or other value, in hex, and every object that was found within the value.

    The digest covers the user's own functions and classes by their bytecode, and the values that these read from
    closures, defaults and globals. Where such a value is one of the user's modules, everything in that module counts.
    Installed libraries count by name only. File names, line numbers and comments do not count, so the digest is the
    same in any process with the same minor version of Python.

    Raises:
        Exception: whatever pickling raises for an object that has no readable state, such as an open file.
    """
    hasher = _Hasher()
    digests = [hasher.digest(value)]
    while submodules := hasher.named_submodules():
        digests += map(hasher.digest, submodules)
    return hashlib.sha256(b''.join(digests)).hexdigest(), [each for each, _ in hasher.visited.values()]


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

    def named_submodules(self) -> list[types.ModuleType]:
        """Returns the submodules of visited packages that some visited code names, and that are not yet visited.

        A package's other submodules do not count, because each process may have imported different ones.
        """
        visited = [each for each, _ in self.visited.values()]
        names = {name for each in visited if isinstance(each, types.CodeType) for name in each.co_names}
        found = {
            member.__name__: member
            for each in visited
            if isinstance(each, types.ModuleType) and not is_library(each.__name__)
            for name, member in vars(each).items()
            if name in names and _is_submodule(each, name, member) and id(member) not in self.visited
        }
        return [found[name] for name in sorted(found)]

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
            return _module_parts(value)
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
    return 'code', _normalized_bytecode(code), code.co_consts, arguments


def _normalized_bytecode(code: types.CodeType) -> str:
    """Returns a code object's instructions and exception handlers, in a form that is the same wherever it was compiled.

    Python compiles `np.array(x)` as a method call unless `import numpy as np` is compiled along with it, as it is in a
    script but not in a notebook. The two forms differ in length, so positions are counted in instructions.
    """
    bytecode: Any = dis.Bytecode(code)
    instructions = [each for each in bytecode if each.opname not in _IGNORED_INSTRUCTIONS]
    position = functools.partial(bisect.bisect_left, [each.offset for each in instructions])

    def argument(instruction: dis.Instruction) -> object:
        if instruction.opcode in dis.hasjrel:
            return position(instruction.argval)
        return instruction.argval if instruction.opcode in dis.hasname else instruction.arg

    steps = [(each.opname.replace('LOAD_METHOD', 'LOAD_ATTR'), argument(each)) for each in instructions]
    handlers = [
        (position(each.start), position(each.end), position(each.target)) for each in bytecode.exception_entries
    ]
    return repr((steps, handlers))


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
    yield from _own_imports(instructions, function.__globals__)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Yields a function's instructions, with those of the functions and comprehensions within it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _own_imports(instructions: list[dis.Instruction], namespace: dict[str, Any]) -> Iterator[types.ModuleType]:
    """Imports and yields the user's own modules that a function with the globals `namespace` imports in its body."""
    instructions = [each for each in instructions if each.opname not in _IGNORED_INSTRUCTIONS]
    for index, instruction in enumerate(instructions):
        if instruction.opname != 'IMPORT_NAME':
            continue
        level, from_names = (each.argval for each in instructions[index - 2 : index])
        if level or not is_library(instruction.argval):
            with contextlib.suppress(ImportError):  # An optional import.
                yield __import__(instruction.argval, namespace, None, from_names, level)


def _module_parts(module: types.ModuleType) -> Iterable[object]:
    """Returns all that one of the user's modules holds, since any code that is given the module may read any of it."""
    if is_library(module.__name__):
        return 'library module', module.__name__
    members = [
        (name, member)
        for name, member in sorted(vars(module).items())
        if isinstance(member, types.FunctionType) or not (name.startswith('__') or _is_submodule(module, name, member))
    ]
    return 'module', module.__name__, *members


def _is_submodule(package: types.ModuleType, name: str, member: object) -> bool:
    return isinstance(member, types.ModuleType) and member.__name__ == f'{package.__name__}.{name}'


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
