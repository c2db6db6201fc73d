"""SIMD arithmetic on a whole tile at once, for compiled code only.

A tile is 4x4 pixels. A value (`Floats`) has one lane for each pixel (16, row by row from the bottom) or for each
multisample (64: every pixel's first sample, then every pixel's second, and so on). A `Vec` is three such values.
Operators broadcast as numpy's do: a scalar fills the lanes, a pixel's value is shared by its samples, and a `Vec` is
taken component by component. Comparisons give a `Mask`.

Every operation is a correctly rounded float32 operation, never fused or reordered, so results do not depend on the
instruction set.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba.core import cgutils, types

from .lane_types import (
    FLOAT,
    INT,
    LanesType,
    VecType,
    broadcast,
    broadcast_type,
    define_operator,
    floats_type,
    operand,
    pack,
    primitive,
    shuffle,
    widen,
    width_of,
)
from .records import TILE

Floats: TypeAlias = Any
Mask: TypeAlias = Any
Vec: TypeAlias = Any

PIXELS = TILE * TILE
SAMPLES = 4

# Kernels allocate nothing, so they can do without reference counts, and Python never calls them.
_OPTIONS: Any = {'error_model': 'numpy', '_nrt': False, 'no_cpython_wrapper': True, 'no_cfunc_wrapper': True}
# Decorators for compiled functions. An `inlined` one is always inlined into its callers.
kernel: Callable[[Callable[..., Any]], Any] = numba.njit(**_OPTIONS)
inlined: Callable[[Callable[..., Any]], Any] = numba.njit(forceinline=True, **_OPTIONS)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


for _name, _emit in {'add': 'fadd', 'sub': 'fsub', 'mul': 'fmul', 'truediv': 'fdiv'}.items():
    define_operator(getattr(operator, _name), getattr(ir.IRBuilder, _emit))
    define_operator(getattr(operator, f'i{_name}'), getattr(ir.IRBuilder, _emit))
for _name, _symbol in {'lt': '<', 'le': '<=', 'gt': '>', 'ge': '>=', 'eq': '=='}.items():
    define_operator(getattr(operator, _name), _comparison(_symbol), gives_mask=True)
define_operator(operator.and_, ir.IRBuilder.and_, gives_mask=True)
define_operator(operator.or_, ir.IRBuilder.or_, gives_mask=True)


def _elementwise(emit: Callable[..., Any]) -> Any:
    """Turns `emit(builder, *operands)` into a function of compiled code that broadcasts its arguments."""
    return primitive(broadcast_type)(broadcast(emit))


def _resizing(width: int) -> Callable[[Callable[..., Any]], Any]:
    """As _elementwise, for a function of one argument whose result has `width` lanes."""

    def result_type(kind: Any) -> Any:
        return VecType(width) if isinstance(kind, VecType) else floats_type(width)

    return lambda emit: primitive(result_type)(broadcast(emit))


def _llvm(builder: Any, name: str, x: Any) -> Any:
    """Emits a call to one of LLVM's float32 intrinsics, such as `sqrt`."""
    suffix = f'v{x.type.count}f32' if isinstance(x.type, ir.VectorType) else 'f32'
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(x.type, [x.type]), f'llvm.{name}.{suffix}'
    )
    return builder.call(function, [x])


def _smaller(builder: Any, x: Any, limit: Any) -> Any:
    return builder.select(builder.fcmp_ordered('<', x, limit), x, limit)


def _larger(builder: Any, x: Any, limit: Any) -> Any:
    return builder.select(builder.fcmp_ordered('>', x, limit), x, limit)


def _fold(builder: Any, x: Any, combine: Callable[..., Any], width: int) -> Any:
    """Combines the two halves of `x` until `width` lanes are left."""
    while (count := x.type.count) > width:
        x = combine(builder, shuffle(builder, x, range(count // 2)), shuffle(builder, x, range(count // 2, count)))
    return builder.extract_element(x, INT(0)) if width == 1 else x


def _filled(kind: Any, number: float) -> Any:
    """Returns an LLVM vector constant with `number` in every lane."""
    return ir.Constant(kind, [number] * kind.count)


sqrt = _elementwise(lambda builder, x: _llvm(builder, 'sqrt', x))
floor = _elementwise(lambda builder, x: _llvm(builder, 'floor', x))
absolute = _elementwise(lambda builder, x: _llvm(builder, 'fabs', x))
where = _elementwise(lambda builder, mask, chosen, otherwise: builder.select(mask, chosen, otherwise))
# These three turn a NaN in their first argument into a limit, which keeps texture look-ups in bounds.
minimum = _elementwise(_smaller)
maximum = _elementwise(_larger)
clamp = _elementwise(lambda builder, x, low, high: _smaller(builder, _larger(builder, x, low), high))

# These change the number of lanes: broadcast to 16 or 64, reduce each pixel's samples, or reduce to one scalar.
per_pixel = _resizing(PIXELS)(lambda builder, x: widen(builder, x, PIXELS))
per_sample = _resizing(PIXELS * SAMPLES)(lambda builder, x: widen(builder, x, PIXELS * SAMPLES))
sum_samples = _resizing(PIXELS)(lambda builder, x: _fold(builder, x, ir.IRBuilder.fadd, PIXELS))
first_sample = _resizing(PIXELS)(lambda builder, x: shuffle(builder, x, range(PIXELS)))
highest_sample = _resizing(PIXELS)(lambda builder, x: _fold(builder, x, _larger, PIXELS))
lowest = _resizing(1)(lambda builder, x: _fold(builder, x, _smaller, 1))
highest = _resizing(1)(lambda builder, x: _fold(builder, x, _larger, 1))


@_elementwise
def rough_log2(builder: Any, x: Any) -> Any:
    """Approximates log2(x) as Mesa does to pick a mipmap level: exact at powers of two, and linear in between."""
    as_number = builder.sitofp(builder.bitcast(x, ir.VectorType(INT, x.type.count)), x.type)
    return builder.fsub(builder.fmul(as_number, _filled(x.type, 2.0**-23)), _filled(x.type, 127.0))


def _block_difference(offset: int) -> Any:
    """Returns a function that subtracts each 2x2 block's first lane from the lane `offset` after it."""
    corners = [lane & ~(1 | TILE) for lane in range(PIXELS)]
    neighbours = [corner + offset for corner in corners]
    return _elementwise(lambda builder, x: builder.fsub(shuffle(builder, x, neighbours), shuffle(builder, x, corners)))


# The change from one pixel to the next, shared by each 2x2 block, which is how OpenGL differentiates.
step_right = _block_difference(1)
step_up = _block_difference(TILE)


@primitive(lambda mask: types.uint64)
def bits(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """bits(mask) has bit i set where lane i is true, so it is zero only when none is."""
    packed = builder.bitcast(values[0], ir.IntType(signature.args[0].width))
    return builder.zext(packed, ir.IntType(64))


@primitive(lambda number: number)
def first_bit(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """first_bit(number) is the position of the lowest bit that is set; one must be."""
    return builder.cttz(values[0], cgutils.true_bit)


@primitive(lambda *kinds: VecType(width_of(*kinds)))
def vec(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """vec(x, y, z) joins three values; vec(array) reads three float32s."""
    if len(values) == 1:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        return pack(builder, [builder.load(builder.gep(data, [INT(axis)]), align=1) for axis in range(3)])
    pairs = zip(signature.args, values, strict=True)
    return pack(builder, [operand(context, builder, kind, value, width_of(*signature.args)) for kind, value in pairs])


@primitive(lambda left, right: floats_type(width_of(left, right)))
def dot(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """dot(left, right) is the dot product of two vectors, lane by lane."""
    product = VecType(width_of(*signature.args))(*signature.args)
    products = broadcast(ir.IRBuilder.fmul)(context, builder, product, values)
    x, y, z = (builder.extract_value(products, axis) for axis in range(3))
    return builder.fadd(builder.fadd(x, y), z)


def _loader(width: int) -> Any:
    """Returns a function `load(array, start)` that reads `width` consecutive float32s as lanes."""

    @primitive(lambda array, start: LanesType(width))
    def load(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        row = builder.bitcast(builder.gep(data, [values[1]]), ir.VectorType(FLOAT, width).as_pointer())
        return builder.load(row, align=1)

    return load


# load(array, start) reads 16 consecutive float32s, and load_samples reads 64.
load = _loader(PIXELS)
load_samples = _loader(PIXELS * SAMPLES)


@primitive(lambda array, start, value: types.none)
def store(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """store(array, start, value) writes all the lanes of `value` as consecutive float32s."""
    array, start, value = values
    data = context.make_array(signature.args[0])(context, builder, array).data
    builder.store(value, builder.bitcast(builder.gep(data, [start]), value.type.as_pointer()), align=1)
    return context.get_dummy_value()


@primitive(lambda address, count, dtype: types.Array(dtype.dtype, 1, 'C'))
def array_at(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """array_at(address, count, dtype) views memory as an array, like `numba.carray` but without reference counts."""
    array = context.make_array(signature.return_type)(context, builder)
    count = context.cast(builder, values[1], signature.args[1], types.intp)
    size = context.get_constant(types.intp, context.get_abi_sizeof(array.data.type.pointee))
    data = builder.inttoptr(values[0], array.data.type)
    context.populate_array(array, data=data, shape=[count], strides=[size], itemsize=size, meminfo=None)
    return array._getvalue()


@primitive(lambda address, stride, index: LanesType(PIXELS))
def gather(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """gather(address, stride, index) reads, for each pixel, the float32 at address + stride * index."""
    address, stride, index = values
    index = builder.fptosi(index, ir.VectorType(INT, PIXELS))
    result = ir.Constant(ir.VectorType(FLOAT, PIXELS), None)
    for lane in map(INT, range(PIXELS)):
        offset = builder.mul(builder.zext(builder.extract_element(index, lane), address.type), stride)
        pointer = builder.inttoptr(builder.add(address, offset), FLOAT.as_pointer())
        result = builder.insert_element(result, builder.load(pointer, align=4), lane)
    return result


@primitive(lambda address, stride, row, column: types.UniTuple(VecType(PIXELS), 2))
def texel_pairs(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """texel_pairs(address, stride, row, column) reads each lane's RGBA texel and the one to its right, as 0 to 255."""
    address, stride, row, column = values
    ints = ir.VectorType(INT, PIXELS)
    pair = ir.IntType(64)
    stride = widen(builder, context.cast(builder, stride, signature.args[1], types.int32), PIXELS)
    index = builder.add(builder.mul(builder.fptosi(row, ints), stride), builder.fptosi(column, ints))
    texels = builder.inttoptr(address, INT.as_pointer())
    # Plain loads, since gather instructions are slower on AMD's cores and on Intel's patched ones.
    pairs = ir.Constant(ir.VectorType(pair, PIXELS), None)
    for lane in map(INT, range(PIXELS)):
        pointer = builder.gep(texels, [builder.zext(builder.extract_element(index, lane), pair)])
        pairs = builder.insert_element(pairs, builder.load(builder.bitcast(pointer, pair.as_pointer()), align=4), lane)
    words = builder.bitcast(pairs, ir.VectorType(INT, 2 * PIXELS))

    def colour(side: int) -> Any:
        packed = shuffle(builder, words, range(side, 2 * PIXELS, 2))
        channels = (builder.and_(builder.lshr(packed, _filled(ints, at)), _filled(ints, 255)) for at in (0, 8, 16))
        return pack(builder, [builder.sitofp(channel, row.type) for channel in channels])

    return context.make_tuple(builder, signature.return_type, [colour(0), colour(1)])


@primitive(lambda image, start, stride, value: types.none)
def store_tile(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """store_tile(image, start, stride, value) writes a Vec or Floats from 0 to 255 as rows of bytes, `stride` apart."""
    image, start, stride, value = values
    data = context.make_array(signature.args[0])(context, builder, image).data
    channels = 3 if isinstance(signature.args[3], VecType) else 1
    ints = ir.VectorType(INT, PIXELS)
    byte = ir.IntType(8)
    packed = _filled(ints, 0)
    for axis in range(channels):
        channel = builder.fptosi(operand(context, builder, signature.args[3], value, PIXELS, axis), ints)
        packed = builder.or_(packed, builder.shl(channel, _filled(ints, 8 * axis)))
    as_bytes = builder.bitcast(packed, ir.VectorType(byte, 4 * PIXELS))
    for row in range(TILE):
        order = [4 * (row * TILE + column) + axis for column in range(TILE) for axis in range(channels)]
        line = shuffle(builder, as_bytes, order)
        builder.store(line, builder.bitcast(builder.gep(data, [start]), line.type.as_pointer()), align=1)
        start = builder.add(start, stride)
    return context.get_dummy_value()


@inlined
def unit(vector: Vec) -> Vec:
    """Returns the vector scaled to length 1. A zero vector stays zero."""
    return vector * (1.0 / sqrt(maximum(dot(vector, vector), 1e-30)))


@inlined
def cross(a: Vec, b: Vec) -> Vec:
    """Returns the cross product of two vectors, lane by lane."""
    return vec(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@inlined
def put(field: Any, vector: Vec) -> None:
    """Stores a vector of scalars in a record's field of three floats."""
    field[0], field[1], field[2] = vector.x, vector.y, vector.z
