"""The parts of a gradient step other than matrix products, as Numba loops over float32 arrays."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_OPTIONS: Any = {'fastmath': {'reassoc', 'contract', 'nsz', 'arcp'}, 'error_model': 'numpy'}  # So that sums vectorise.
_kernel: Callable[[Callable[..., Any]], Any] = numba.njit(**_OPTIONS)

_ZERO = np.float32(0)
_NORM_EPSILON = np.float32(1e-5)
_BETA1, _BETA2, _ADAM_EPSILON = 0.9, 0.999, np.float32(1e-8)
_FLOOR = np.float32(1e-15)  # Keeps a dead unit's moments from decaying into denormal numbers, which are very slow.


@_kernel
def normalize(
    x: np.ndarray, scale: np.ndarray, offset: np.ndarray, unit: np.ndarray, inverse_std: np.ndarray, out: np.ndarray
) -> None:
    """Layer normalisation of [B, N] `x`. Sets `unit` to its standardised rows, and `out` to unit * scale + offset."""
    size = x.shape[1]
    for row in range(x.shape[0]):
        total = squares = _ZERO
        for column in range(size):
            total += x[row, column]
        mean = total / np.float32(size)
        for column in range(size):
            squares += (x[row, column] - mean) * (x[row, column] - mean)
        factor = np.float32(1) / np.sqrt(squares / np.float32(size) + _NORM_EPSILON)
        inverse_std[row] = factor
        for column in range(size):
            unit[row, column] = (x[row, column] - mean) * factor
        for column in range(size):
            out[row, column] = unit[row, column] * scale[column] + offset[column]


@_kernel
def normalize_backward(gradient: np.ndarray, scale: np.ndarray, unit: np.ndarray, inverse_std: np.ndarray) -> None:
    """Turns the gradient of `normalize`'s output into that of its input, in place."""
    size = gradient.shape[1]
    for row in range(gradient.shape[0]):
        total = along_unit = _ZERO
        for column in range(size):
            total += gradient[row, column] * scale[column]
            along_unit += gradient[row, column] * scale[column] * unit[row, column]
        total /= np.float32(size)
        along_unit /= np.float32(size)
        factor = inverse_std[row]
        for column in range(size):
            gradient[row, column] = factor * (
                gradient[row, column] * scale[column] - total - unit[row, column] * along_unit
            )


@_kernel
def sum_products(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Sets `out` to (left * right).sum(0)."""
    out[:] = 0
    for row in range(left.shape[0]):
        for column in range(left.shape[1]):
            out[column] += left[row, column] * right[row, column]


@_kernel
def sum_rows(x: np.ndarray, out: np.ndarray) -> None:
    """Sets `out` to x.sum(0)."""
    out[:] = 0
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            out[column] += x[row, column]


@_kernel
def zero_unless_positive(values: np.ndarray, condition: np.ndarray) -> None:
    """Sets `values` to zero wherever `condition` is not positive: a ReLU's gradient, given its output."""
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            values[row, column] = values[row, column] if condition[row, column] > 0 else _ZERO


@_kernel
def relu(x: np.ndarray) -> None:
    """Sets the negative elements of `x` to zero."""
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            x[row, column] = _ZERO if x[row, column] < 0 else x[row, column]


@_kernel
def transpose(x: np.ndarray, out: np.ndarray) -> None:
    """Sets `out` to x.T. It takes 16 rows at a time, whose cache lines it then reads to their ends."""
    for top in range(0, x.shape[0], 16):
        for column in range(x.shape[1]):
            for row in range(np.uint64(top), np.uint64(min(top + 16, x.shape[0]))):
                out[column, row] = x[row, column]


@_kernel
def adamw(
    weights: np.ndarray,
    gradients: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    count: int,
    rate: float,
    decay: float,
) -> None:
    """Takes AdamW's step number `count`, from 1, on flat arrays. `means` and `squares` are its moment estimates."""
    step = np.float32(rate * np.sqrt(1 - _BETA2**count) / (1 - _BETA1**count))
    keep = np.float32(1 - rate * decay)
    for index in range(len(weights)):
        gradient = gradients[index] + _FLOOR
        mean = means[index] + np.float32(1 - _BETA1) * (gradient - means[index])
        square = squares[index] + np.float32(1 - _BETA2) * (gradient * gradient - squares[index])
        means[index], squares[index] = mean, square
        weights[index] = keep * weights[index] - step * mean / (np.sqrt(square) + _ADAM_EPSILON)


@_kernel
def move_towards(target: np.ndarray, source: np.ndarray, fraction: float) -> None:
    """Polyak averaging of flat arrays: sets target += fraction * (source - target)."""
    share = np.float32(fraction)
    for index in range(len(target)):
        target[index] += share * (source[index] - target[index])
