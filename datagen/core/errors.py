"""The errors that the command line prints as one line, with no traceback."""

import difflib
import numbers
import traceback
from collections.abc import Collection


class PixelrollError(Exception):
    """A failure whose message is one line that names the cause and the remedy."""


class UsageError(PixelrollError, ValueError):
    """The request cannot be met as it was made."""


class DataError(PixelrollError):
    """Stored data is damaged, unfinished or not what it claims to be."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UsageError(message)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    require(value in choices, f'{name} must be one of {", ".join(choices)}; got {value!r}.')


def require_int(name: str, value: object, low: int, high: int | None = None) -> None:
    span = f'at least {low}' if high is None else f'from {low} to {high}'
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise UsageError(f'{name} must be a whole number, {span}; got {value!r}.')
    require(low <= int(value) and (high is None or int(value) <= high), f'{name} must be {span}; got {value}.')


def nearest(name: str, known: Collection[str]) -> str:
    """Returns the three known names most like `name`, for an error message."""
    return ', '.join(difflib.get_close_matches(name, list(known), n=3, cutoff=0))


def describe(error: BaseException) -> str:
    """Someone else's exception in one line, with the place that raised it."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f'{type(error).__name__}: {error} ({place.filename}:{place.lineno})'
