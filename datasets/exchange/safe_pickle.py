"""Unpickles arrays of numbers and plain containers, without running any code that the file names.

The file cannot even call numpy's own constructors, because they can be made to treat bytes as pointers. Placeholder
classes collect the constructors' arguments, and the arrays are built from those afterwards.
"""

import collections
import io
import pickle
from typing import IO, Any

import numpy as np


class _Dtype:
    """The placeholder for `numpy.dtype`."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(str(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """The placeholder for `numpy.ndarray`. Its `value` is the array, or a list for an array of objects."""

    def __init__(self, *_: object) -> None:
        self.value: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.value = data if isinstance(data, list) else _from_buffer(data, dtype, shape, 'F' if fortran else 'C')


def _from_buffer(data: Any, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    if dtype.dtype.kind not in 'biufSU':
        raise pickle.UnpicklingError(f'it holds an array of {dtype.dtype}, and only plain ones are admitted')
    return np.frombuffer(_bytes(data) if isinstance(data, str) else data, dtype.dtype).reshape(shape, order=order)


def _bytes(text: str = '', _: str = '') -> bytes:
    """Returns the bytes that pickle protocols before 3 store as Latin-1 text."""
    return text.encode('latin1')


def _scalar(dtype: _Dtype, data: Any) -> Any:
    return _from_buffer(data, dtype, (), 'C')[()]


_ADMITTED = {
    ('numpy', 'dtype'): _Dtype,
    ('numpy', 'ndarray'): _Array,
    ('numpy.core.multiarray', '_reconstruct'): _Array,
    ('numpy.core.multiarray', 'scalar'): _scalar,
    ('numpy.core.numeric', '_frombuffer'): _from_buffer,
    ('collections', 'OrderedDict'): collections.OrderedDict,
    ('_codecs', 'encode'): _bytes,
    ('__builtin__', 'bytes'): _bytes,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        admitted = _ADMITTED.get((module.replace('numpy._core', 'numpy.core'), name))
        if admitted is None:
            raise pickle.UnpicklingError(f'it names {module}.{name}, and only arrays and plain containers are admitted')
        return lambda *arguments: admitted(*arguments)  # A new function, so the file cannot set a class's attributes.


def load(file: IO[bytes] | io.BufferedIOBase) -> Any:
    """Returns the file's pickled value. An array of objects comes back as a flat list.

    Raises:
        pickle.UnpicklingError: the file holds anything but arrays and plain containers.
    """
    return _resolved(_Unpickler(file, encoding='latin1').load())


def _resolved(value: Any) -> Any:
    """Replaces each array placeholder in a nest of containers with its array."""
    if isinstance(value, _Array):
        return _resolved(value.value)
    if isinstance(value, dict):
        return {key: _resolved(each) for key, each in value.items()}
    return type(value)(map(_resolved, value)) if type(value) in (list, tuple) else value
