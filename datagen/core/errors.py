"""pixelroll's exceptions, and checks of arguments that raise them.

The command line prints these errors as one line, with no traceback. A message names an argument in backticks, as Python
spells it, and the command line rewrites that name as a flag.
"""

import difflib
import numbers
import traceback
from collections.abc import Collection


class PixelrollError(Exception):
    """The base class of pixelroll's errors. The message is one line that names the cause and the remedy."""


class UsageError(PixelrollError, ValueError):
    """An argument is invalid, or several arguments cannot be used together."""


class DataError(PixelrollError):
    """Stored data is damaged, unfinished or not what it claims to be."""


def require(condition: object, message: str) -> None:
    """Raises UsageError with `message` unless `condition` is true."""
    if not condition:
        raise UsageError(message)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raises UsageError unless `value` is one of `choices`. `name` is the argument's name, or a phrase for it."""
    require(value in choices, f'{_quoted(name)} must be one of {", ".join(choices)}; got {value!r}.')


def require_int(name: str, value: object, low: int, high: int | None = None) -> None:
    """Raises UsageError unless `value` is an integer from `low` to `high`, both included. A bool does not count."""
    span = f'at least {low}' if high is None else f'from {low} to {high}'
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise UsageError(f'{_quoted(name)} must be a whole number, {span}; got {value!r}.')
    in_range = low <= int(value) and (high is None or int(value) <= high)
    require(in_range, f'{_quoted(name)} must be {span}; got {value}.')


def nearest(name: str, known: Collection[str]) -> str:
    """Returns the three known names most like `name`, for an error message."""
    return ', '.join(difflib.get_close_matches(name, list(known), n=3, cutoff=0))


def describe(error: BaseException) -> str:
    """Returns an exception's type, message, file and line as one line of text. Used for errors in a user's code."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f'{type(error).__name__}: {error} ({frame.filename}:{frame.lineno})'


def _quoted(name: str) -> str:
    """Puts an argument's name in backticks, and leaves a phrase as it is."""
    return f'`{name}`' if name.isidentifier() else name
