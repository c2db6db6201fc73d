"""Compiles the kernels to one object file. compiled.py runs it as a program: compiler OUTPUT CPU FEATURES."""

import pathlib
import sys
from collections.abc import Sequence
from typing import Any

import llvmlite.binding
import numba
import numpy as np

from .compiled import ENTRY, target_machine
from .lane_types import primitive
from .lanes import kernel
from .mipmap import TEXTURE
from .records import MAX_LIGHTS, MJ_CAMERA, MJ_GEOM, MJ_LIGHT, SETTINGS, WORLD
from .scene_setup import can_render, set_up_world
from .tiles import render_labels, render_pixels

llvm: Any = llvmlite.binding


@primitive(lambda address, count, dtype: numba.types.Array(dtype.dtype, 1, 'C'))
def _array(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """_array(address, count, dtype) views memory as an array, like `numba.carray` but without reference counts."""
    array = context.make_array(signature.return_type)(context, builder)
    count = context.cast(builder, values[1], signature.args[1], numba.types.intp)
    size = context.get_constant(numba.types.intp, context.get_abi_sizeof(array.data.type.pointee))
    data = builder.inttoptr(values[0], array.data.type)
    context.populate_array(array, data=data, shape=[count], strides=[size], itemsize=size, meminfo=None)
    return array._getvalue()


@kernel
def render(
    world_at: int,
    settings_at: int,
    geoms_at: int,
    lights_at: int,
    eyes_at: int,
    texels_at: int,
    textures_at: int,
    sky_texels_at: int,
    sky_at: int,
    pixels_at: int,
    labels_at: int,
) -> bool:
    """Renders one frame. Every argument is the address of an array.

    It fills the pixels and, unless `labels_at` is null, the labels. If the scene is unsupported, it returns False and
    writes neither.
    """
    world, settings = _array(world_at, 1, WORLD)[0], _array(settings_at, 1, SETTINGS)[0]
    geoms = _array(geoms_at, settings.geom_count, MJ_GEOM)
    eyes = _array(eyes_at, 2, MJ_CAMERA)
    lights = _array(lights_at, min(settings.light_count, MAX_LIGHTS), MJ_LIGHT)
    textures = _array(textures_at, settings.texture_count, TEXTURE)
    if not can_render(geoms, lights, eyes[0], textures):
        return False
    world.texel_address = texels_at
    set_up_world(world, settings, geoms, lights, eyes, textures)
    side = settings.padded_size
    pixels = _array(pixels_at, 3 * side * side, np.uint8)
    render_pixels(world, settings, sky_texels_at, _array(sky_at, 1, TEXTURE)[0], pixels)
    if labels_at:
        render_labels(world, side, _array(labels_at, side * side, np.uint8))
    return True


def object_code(cpu: str, features: str) -> bytes:
    """Returns `render` as an object file for a CPU. The code needs nothing but the C library."""
    signature = (numba.types.intp,) * render.py_func.__code__.co_argcount
    render.compile(signature)
    module = llvm.parse_assembly(render.inspect_llvm(signature))
    module.get_function(render.overloads[signature].fndesc.mangled_name).name = ENTRY
    # With one way in, LLVM can drop the checks for exceptions that no kernel raises, and pass lanes in registers.
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != ENTRY:
            value.linkage = 'internal'
    machine = target_machine(cpu, features)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


if __name__ == '__main__':
    pathlib.Path(sys.argv[1]).write_bytes(object_code(*sys.argv[2:]))
