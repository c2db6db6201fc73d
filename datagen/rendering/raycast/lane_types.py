"""Adds two types to Numba: a row of SIMD lanes, and a 3-vector of scalars or of lanes.

LLVM's loop vectoriser silently gives up on branches and texture look-ups. These types are LLVM vectors from the start,
and LLVM splits them to fit the CPU's registers. `lanes.py` defines their operations.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_getattr_generic, register_model

FLOAT: Any = ir.FloatType()
INT: Any = ir.IntType(32)
AXES = ('x', 'y', 'z')


class Compound(types.Type):
    """The base of both types. `width` is the number of lanes; 1 means a plain scalar."""

    width: int


class LanesType(Compound):
    """Numba's type for `width` float32 lanes, or for as many booleans if `is_mask`."""

    def __init__(self, width: int, is_mask: bool = False) -> None:
        self.width = width
        self.is_mask = is_mask
        super().__init__(f'{"mask" if is_mask else "floats"}{width}')


class VecType(Compound):
    """Numba's type for a 3-vector whose components each have `width` lanes."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f'vec{width}')


def floats_type(width: int) -> Any:
    """Returns the Numba type of `width` floats: a plain float32 for 1."""
    return types.float32 if width == 1 else LanesType(width)


def width_of(*kinds: Any) -> int:
    """Returns the largest number of lanes among Numba types, which is the width that they broadcast to."""
    return max(kind.width if isinstance(kind, Compound) else 1 for kind in kinds)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.IntType(1) if kind.is_mask else FLOAT, kind.width))


@register_model(VecType)
class _VecModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VecType) -> None:
        super().__init__(manager, kind, ir.ArrayType(manager.lookup(floats_type(kind.width)).get_value_type(), 3))


@templates.infer_getattr
class _VecAttributes(templates.AttributeTemplate):
    """Gives a vector the attributes `x`, `y` and `z`."""

    key = VecType

    def generic_resolve(self, kind: VecType, name: str) -> Any:
        return floats_type(kind.width) if name in AXES else None


@lower_getattr_generic(VecType)
def _component(context: Any, builder: Any, kind: VecType, value: Any, name: str) -> Any:
    return builder.extract_value(value, AXES.index(name))


def shuffle(builder: Any, value: Any, order: Sequence[int], other: Any = None) -> Any:
    """Emits a selection of lanes. `order` indexes the lanes of `value` followed by those of `other`."""
    indices = ir.Constant(ir.VectorType(INT, len(order)), list(order))
    return builder.shuffle_vector(value, value if other is None else other, indices)


def widen(builder: Any, value: Any, width: int) -> Any:
    """Repeats a scalar or a narrower row until it has `width` lanes."""
    if width == 1:
        return value
    if not isinstance(value.type, ir.VectorType):
        value = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, INT(0))
    count = value.type.count
    return value if count == width else shuffle(builder, value, [lane % count for lane in range(width)])


def operand(context: Any, builder: Any, kind: Any, value: Any, width: int, axis: int = 0) -> Any:
    """Returns one component of any argument as `width` lanes. Scalars, Python's doubles too, become float32."""
    if isinstance(kind, VecType):
        value = builder.extract_value(value, axis)
    elif isinstance(kind, types.Number):
        value = context.cast(builder, value, kind, types.float32)
    return widen(builder, value, width)


def pack(builder: Any, components: Sequence[Any]) -> Any:
    """Emits a 3-vector made of three components."""
    result = ir.Constant(ir.ArrayType(components[0].type, 3), None)
    for axis, component in enumerate(components):
        result = builder.insert_value(result, component, axis)
    return result


def declare(function: Any, result_type: Callable[..., Any]) -> None:
    """Lets compiled code call `function` wherever `result_type` of the argument types is not None."""

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, kinds: Sequence[Any], keywords: Any) -> Any:
            result = result_type(*kinds)
            return None if result is None else templates.signature(result, *kinds)

    templates.infer_global(function, types.Function(Template))


def primitive(result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turns a Numba code generator into a function of compiled code, which is emitted in place at each call."""

    def register(generate: Callable[..., Any]) -> Any:
        declare(generate, result_type)
        lower_builtin(generate, types.VarArg(types.Any))(generate)
        return generate

    return register


def broadcast_type(*kinds: Any) -> Any:
    """Returns the result type of an elementwise operation: a vector if any argument is, at the largest width."""
    width = width_of(*kinds)
    return VecType(width) if any(isinstance(kind, VecType) for kind in kinds) else floats_type(width)


def broadcast(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a code generator that applies `emit(builder, *operands)` to every component of its arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        width = width_of(*signature.args)

        def component(axis: int) -> Any:
            pairs = zip(signature.args, values, strict=True)
            return emit(builder, *(operand(context, builder, kind, value, width, axis) for kind, value in pairs))

        if isinstance(signature.return_type, VecType):
            return pack(builder, [component(axis) for axis in range(3)])
        return component(0)

    return generate


def define_operator(operation: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Defines a binary operator, by `emit(builder, left, right)`, for every mix of lanes, vectors and numbers."""

    def result_type(*kinds: Any) -> Any:
        if not any(isinstance(kind, Compound) for kind in kinds):
            return None
        return LanesType(width_of(*kinds), is_mask=True) if gives_mask else broadcast_type(*kinds)

    declare(operation, result_type)
    for kinds in (Compound, Compound), (Compound, types.Number), (types.Number, Compound):
        lower_builtin(operation, *kinds)(broadcast(emit))
