"""Compiles the kernels to one object file. compiled.py runs it as a program: compiler OUTPUT CPU FEATURES."""

import pathlib
import sys
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import codegen, registry

from .compiled import ENTRY, target_machine
from .lanes import array_at, kernel
from .mipmap import TEXTURE
from .records import MAX_LIGHTS, MESH_LAYOUT, MJ_CAMERA, MJ_GEOM, MJ_LIGHT, SETTINGS, WORLD
from .scene_setup import can_render, set_up_world
from .tiles import render_depths, render_labels, render_pixels

llvm: Any = llvmlite.binding


@kernel
def render(
    world_at: int,
    settings_at: int,
    geoms_at: int,
    lights_at: int,
    eyes_at: int,
    meshes_at: int,
    texels_at: int,
    textures_at: int,
    sky_texels_at: int,
    sky_at: int,
    pixels_at: int,
    labels_at: int,
    depths_at: int,
) -> bool:
    """Renders one frame. Every argument is the address of an array.

    It fills those of the pixels, labels and depths whose address is not null. If the scene is unsupported, or one of
    its meshes has not been built, it returns False and writes nothing.
    """
    world, settings = array_at(world_at, 1, WORLD)[0], array_at(settings_at, 1, SETTINGS)[0]
    geoms = array_at(geoms_at, settings.geom_count, MJ_GEOM)
    eyes = array_at(eyes_at, 2, MJ_CAMERA)
    lights = array_at(lights_at, min(settings.light_count, MAX_LIGHTS), MJ_LIGHT)
    textures = array_at(textures_at, settings.texture_count, TEXTURE)
    meshes = array_at(meshes_at, settings.mesh_count + settings.height_field_count, MESH_LAYOUT)
    if not can_render(settings, geoms, lights, eyes[0], textures, meshes):
        return False
    world.texel_address = texels_at
    set_up_world(world, settings, geoms, lights, eyes, textures, meshes)
    area = settings.padded_height * settings.padded_width
    if pixels_at:
        pixels = array_at(pixels_at, 3 * area, np.uint8)
        render_pixels(world, settings, sky_texels_at, array_at(sky_at, 1, TEXTURE)[0], pixels)
    if labels_at:
        render_labels(world, settings, array_at(labels_at, area, np.uint8))
    if depths_at:
        render_depths(world, settings, array_at(depths_at, area, np.float32))
    return True


def _keep_numba_to_llvm_ir() -> None:
    """Stops Numba from optimising each kernel and making machine code for it, which would take most of the time.

    Numba would repeat that work inside every caller of a kernel, and none of that code would ever run. It has no option
    for this, so this replaces some of its methods for the rest of the process.
    """
    target: Any = registry.cpu_target
    target.target_context.refresh()  # Numba's own runtime does need machine code.
    library: Any = codegen.JITCodeLibrary
    library._optimize_functions = lambda self, module: None
    library._optimize_final_module = lambda self: None
    library._finalize_final_module = lambda self: setattr(self, '_finalized', True)
    codegen.JITCPUCodegen.set_env = lambda self, env_name, env: None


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
    _keep_numba_to_llvm_ir()
    pathlib.Path(sys.argv[1]).write_bytes(object_code(*sys.argv[2:]))
