"""Builds dataclasses from untrusted JSON, checking every value against its annotation."""

import dataclasses
import functools
import math
import types
import typing
from typing import Any, TypeVar

T = TypeVar('T')
_hints = functools.cache(typing.get_type_hints)


class UnknownFieldError(ValueError):
    """The JSON has a field that the dataclass lacks, as a file from a newer release may."""


def decode(kind: type[T], value: Any, where: str) -> T:
    """Returns parsed JSON as an instance of `kind`.

    Args:
        kind: a dataclass whose fields are int, float, str, bool, `X | None`, `X | str`, tuples, dicts or such
            dataclasses.
        value: what `json.loads` returned.
        where: what to call the value in errors, such as 'manifest'.

    Raises:
        ValueError: a field is missing, unknown or of the wrong type. The message names it.
    """
    return _decode(kind, value, where)


def _decode(kind: Any, value: Any, where: str) -> Any:
    if kind is float and type(value) in (int, float) and abs(value) < 1e300 and math.isfinite(value):
        return float(value)
    if (kind is int and type(value) is int and abs(value) < 2**63) or (kind in (str, bool) and type(value) is kind):
        return value
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin is types.UnionType:  # Only ever `X | None`, `X | str` or `X | str | None`.
        if type(value) is str and str in arguments:
            return value
        return None if value is None and types.NoneType in arguments else _decode(arguments[0], value, where)
    if origin is tuple and isinstance(value, list):
        return tuple(_decode(arguments[0], item, f'{where}[{index}]') for index, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: _decode(arguments[1], item, f'{where}[{key!r:.40}]') for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        hints = _hints(kind)
        required = {field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING}
        if unknown := value.keys() - hints.keys():
            raise UnknownFieldError(f'{where} has the unknown field {min(unknown)!r:.40}')
        if missing := required - value.keys():
            raise ValueError(f'{where}.{min(missing)} is missing')
        return kind(**{key: _decode(hints[key], item, f'{where}.{key}') for key, item in value.items()})
    raise ValueError(f'{where} cannot be {value!r:.40}')
