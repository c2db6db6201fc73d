"""Finds out which package is installed, `pixelroll` or `pixelroll-lite`, and says in one line what it lacks.

Both packages hold the same code and differ in their dependencies. So code that needs more than the light package has
calls one of the `require_` functions before its imports. They import nothing themselves.
"""

import functools
import importlib.metadata
import importlib.util
import sys
import warnings

from .errors import UsageError, require

FULL = 'pixelroll'
LIGHT = 'pixelroll-lite'

_CONTROL_MODULES = ('av', 'dm_control', 'mujoco', 'numba', 'PIL')
_GET_FULL = 'run pip install . in a clone, in another environment with Python 3.11 or 3.12'


@functools.cache
def packages() -> dict[str, str]:
    """Returns the version of `FULL` and of `LIGHT` by name, for those of the two that are installed."""
    return {
        name: found.version
        for name in (FULL, LIGHT)
        for found in importlib.metadata.distributions(name=name)
        if found.read_text('WHEEL')  # The .egg-info that a build leaves in a clone is no installed package.
    }


def version() -> str:
    """Returns the version of pixelroll, whichever package installed it, or '' if neither did."""
    return next(iter(packages().values()), '')


def is_light() -> bool:
    """Returns whether `pixelroll-lite` is installed and the full package is not."""
    return list(packages()) == [LIGHT]


def conflict() -> str | None:
    """Returns what is wrong and how to repair it if both packages are installed, and otherwise None."""
    if len(packages()) < 2:
        return None
    return (
        f'Both {FULL} and {LIGHT} are installed. They own the same files, so updating or removing one breaks the '
        f'other. Run pip uninstall {FULL} {LIGHT}, and then install one of them again.'
    )


def warn_of_conflict() -> None:
    """Warns if both packages are installed. pip has no way to declare that two packages exclude each other."""
    if message := conflict():
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def require_full(purpose: str, otherwise: str = '') -> None:
    """Raises `UsageError` in the light install.

    Args:
        purpose: what needs the full install. It begins the message.
        otherwise: what the user could do in the light install instead, as a clause.
    """
    remedy = f'{otherwise}, or {_GET_FULL}' if otherwise else _GET_FULL
    require(not is_light(), f'{purpose} needs the full install, and this is {LIGHT}; {remedy}.')


def require_tensorflow(purpose: str) -> None:
    """Raises `UsageError` in the light install, unless the user has added TensorFlow. `purpose` begins the message."""
    if not importlib.util.find_spec('tensorflow'):
        require_full(purpose, 'install TensorFlow')


def has_control() -> bool:
    """Returns whether the packages of the Control Suite and its ray caster are installed."""
    return all(map(importlib.util.find_spec, _CONTROL_MODULES))


def require_control(purpose: str) -> None:
    """Raises `UsageError` in the light install without its extra `control`. `purpose` begins the message."""
    if not is_light() or has_control():
        return
    if sys.version_info >= (3, 13):
        raise UsageError(
            f"{purpose} needs {LIGHT}'s extra `control`, which takes Python 3.11 or 3.12: dm-control requires labmaze, "
            'and that has no wheels for later versions.'
        )
    raise UsageError(f'{purpose} needs a package that is not installed; {how_to_add("control")}.')


def how_to_add(extra: str) -> str:
    """Returns a clause that tells the user how to add `extra` to the package that they have installed."""
    folder = './packaging/lite' if is_light() else '.'
    return f"install the extra `{extra}`, by pip install '{folder}[{extra}]' in a clone"
