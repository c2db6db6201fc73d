"""Speeds up the Control Suite's rewards, without changing a bit of them.

Nearly every reward calls dm_control's `tolerance` on one number, which it treats as an array, slowly.
"""

import functools
import importlib
import importlib.util
import types
from typing import Any

import numpy as np

_original: Any = importlib.import_module('dm_control.utils.rewards')


def tolerance(
    x: Any,
    bounds: tuple[float, float] = (0.0, 0.0),
    margin: float = 0.0,
    sigmoid: str = 'gaussian',
    value_at_margin: float = 0.1,
) -> Any:
    """Returns what dm_control's `tolerance` does: 1 within `bounds`, and less the farther `x` is outside them.

    It computes the common cases itself, with the same operations in the same order, and passes on the rest. Only
    the Control Suite's own tasks call it, so it does not check their arguments.
    """
    if isinstance(x, float):
        x = float(x)
        lower, upper = bounds
        if lower <= x <= upper:
            return 1.0
        if margin == 0:
            return 0.0
        distance = (lower - x if x < lower else x - upper) / margin
        if sigmoid == 'linear':
            scaled = distance * (1 - value_at_margin)
            return float(1 - scaled) if scaled < 1 else 0.0
        if sigmoid == 'gaussian':
            scaled = distance * _gaussian_scale(value_at_margin)
            return float(np.exp(-0.5 * scaled**2))  # `math.exp` can differ in the last bit.
    return _original.tolerance(x, bounds, margin, sigmoid, value_at_margin)


def use_for(task: Any) -> None:
    """Makes one task of the Control Suite call this module's `tolerance`.

    The task takes its class from a private copy of its domain's module, so a user's own dm_control is unaffected.
    """
    own = type(task)
    task.__class__ = getattr(_private_copy(own.__module__), own.__name__)
    task.__class__.__reduce__ = lambda self: (_blank_task, (own,), vars(self))  # Pickle finds only the public class.


def _blank_task(task_class: type) -> Any:
    task = object.__new__(task_class)
    use_for(task)
    return task


@functools.cache
def _private_copy(module_name: str) -> types.ModuleType:
    spec = importlib.util.find_spec(module_name)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module)['rewards'] = types.SimpleNamespace(tolerance=tolerance)
    return module


@functools.cache
def _gaussian_scale(value_at_margin: float) -> np.float64:
    return np.sqrt(-2 * np.log(value_at_margin))
