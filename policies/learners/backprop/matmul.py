"""A float32 matrix product for matrices that fit in a core's cache.

BLAS first copies both operands into its own layout, which at these sizes takes a third of its time. This kernel reads
them in place, on one thread. Each output is summed in order with fused multiply-adds, so the CPU does not change it.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

# A tile of the output stays in registers while it is summed. These sizes nearly fill the registers.
_ROWS, _COLUMNS = (6, 64) if binding.get_host_cpu_features().get('avx512f') else (5, 16)
_FEW_COLUMNS = 16  # For the narrow outputs of a network's head.

_INT: Any = ir.IntType(32)


def _repeated(builder: Any, scalar: Any, columns: int) -> Any:
    """Emits a vector that holds `scalar` in each of its `columns`."""
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _INT(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_INT, columns), None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emits a call to one of LLVM's intrinsics."""
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f'llvm.{name}'), arguments)


def _emit_tile(columns: int, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
    """Emits the code of `_tile`. Past the matrix's edge, columns are masked off and the last row is repeated."""
    left, right, bias, out = (
        (kind, context.make_array(kind)(context, builder, value))
        for kind, value in zip(signature.args[:4], values[:4], strict=True)
    )
    top, column = values[4:6]
    height, depth = cgutils.unpack_tuple(builder, left[1].shape)
    width = cgutils.unpack_tuple(builder, out[1].shape)[1]
    floats = ir.VectorType(ir.FloatType(), columns)
    lanes = ir.Constant(ir.VectorType(_INT, columns), list(range(columns)))
    columns_left = builder.trunc(builder.sub(width, column), _INT)
    mask = builder.icmp_signed('<', lanes, _repeated(builder, columns_left, columns))
    last_row = builder.sub(height, height.type(1))
    rows = [builder.add(top, top.type(offset)) for offset in range(_ROWS)]
    rows = [builder.select(builder.icmp_signed('<', row, height), row, last_row) for row in rows]

    def address(array: Any, *indices: Any) -> Any:
        kind, value = array
        return cgutils.get_item_pointer(context, builder, kind, value, indices)

    def load(array: Any, *indices: Any) -> Any:
        pointer = address(array, *indices)
        return _call(
            builder, f'masked.load.v{columns}f32.p0', floats, pointer, _INT(4), mask, ir.Constant(floats, None)
        )

    sums = [cgutils.alloca_once_value(builder, load(bias, column)) for _ in rows]
    with cgutils.for_range(builder, depth) as loop:
        right_row = load(right, loop.index, column)
        for row, total in zip(rows, sums, strict=True):
            factor = _repeated(builder, builder.load(address(left, row, loop.index)), columns)
            builder.store(_call(builder, f'fma.v{columns}f32', floats, factor, right_row, builder.load(total)), total)
    for row, total in zip(rows, sums, strict=True):
        pointer = address(out, row, column)
        _call(builder, f'masked.store.v{columns}f32.p0', ir.VoidType(), builder.load(total), pointer, _INT(4), mask)


@intrinsic(prefer_literal=True)
def _tile(typing_context: Any, left: Any, right: Any, bias: Any, out: Any, top: Any, column: Any, columns: Any) -> Any:
    """Computes the tile of `left @ right + bias` whose first element is `out[top, column]`. `columns` is constant."""
    signature = types.none(left, right, bias, out, types.intp, types.intp, columns)
    return signature, functools.partial(_emit_tile, columns.literal_value)


@numba.njit
def matmul(left: np.ndarray, right: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Sets `out` to `left @ right + bias`. `left` may have any strides; the others must be C-contiguous."""
    tile: Any = _tile
    for column in range(0, out.shape[1], _COLUMNS):
        for top in range(0, out.shape[0], _ROWS):
            if out.shape[1] - column <= _FEW_COLUMNS:
                tile(left, right, bias, out, top, column, _FEW_COLUMNS)
            else:
                tile(left, right, bias, out, top, column, _COLUMNS)
