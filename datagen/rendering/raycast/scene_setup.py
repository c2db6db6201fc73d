"""Fills the `world` record for one frame from MuJoCo's geoms, lights and camera. No state outlives a frame."""

import math

import numpy as np

from .culling import set_bounds
from .lanes import Vec, cross, dot, inlined, kernel, put, sqrt, unit, vec
from .mipmap import MAX_LEVELS
from .records import (
    BOX,
    CAPSULE,
    CYLINDER,
    DECOR,
    DIRECTIONAL,
    GEOM_OBJECT,
    HEIGHT_FIELD,
    MESH,
    NONE,
    PLANE,
    SITE_OBJECT,
    SPOT,
    TENDON_OBJECT,
    Record,
)
from .shapes import height_above

# Constants of MuJoCo's renderer.
_OPAQUE = 0.995
_ALPHA_FROM_BEHIND = 0.3
_PLANE_GRID = 200
_WIDEST_SHADOW = math.radians(80)
# OpenGL renders round shapes as facets inside the true surface. These are their mean radii at MuJoCo's default quality.
_FACETED_TUBE = 0.996
_FACETED_BALL = 0.993


@inlined
def _axis(geom: Record, column: int) -> Vec:
    """Returns one of a geom's three axes, in world coordinates."""
    return vec(geom.mat[0, column], geom.mat[1, column], geom.mat[2, column])


@kernel
def _set_camera(world: Record, settings: Record, eyes: np.ndarray) -> None:
    """Sets the camera's rays and clipping depths. MuJoCo lists two eyes, and renders from between them."""
    lens = eyes[0]
    forward = unit(vec(lens.forward))
    right = unit(cross(forward, vec(lens.up)))
    up = cross(right, forward)
    height = (lens.frustum_top - lens.frustum_bottom) / lens.frustum_near
    aspect = settings.width / settings.height
    width = np.float32(2 * lens.frustum_width / lens.frustum_near if lens.frustum_width else height * aspect)
    left = (lens.frustum_center + eyes[1].frustum_center) / 2 / lens.frustum_near - width / 2
    put(world.camera.eye, (vec(lens.pos) + vec(eyes[1].pos)) * 0.5)
    put(world.camera.corner, forward + right * left + up * (lens.frustum_bottom / lens.frustum_near))
    put(world.camera.right, right * (width / settings.width))
    put(world.camera.up, up * (height / settings.height))
    world.near = lens.frustum_near
    world.far = lens.frustum_far
    world.pixel_width = max(width / settings.width, height / settings.height)


@kernel
def _set_light(light: Record, source: Record, settings: Record) -> None:
    """Copies one of MuJoCo's lights, and works out the square that its shadow map would cover."""
    light.is_spot = source.type == SPOT
    direction = unit(vec(source.dir))
    put(light.pos, vec(source.pos))
    put(light.direction, direction)
    put(light.ambient, vec(source.ambient))
    put(light.diffuse, vec(source.diffuse))
    put(light.specular, vec(source.specular))
    put(light.attenuation, vec(source.attenuation))
    cutoff = math.radians(float(source.cutoff))
    light.cos_cutoff = math.cos(cutoff)
    light.exponent = source.exponent
    up = cross(direction, vec(-1.0, 0.0, 0.0))
    if dot(up, up) <= 0.01:
        up = cross(direction, vec(0.0, 1.0, 0.0))
    put(light.map_up, unit(up))
    put(light.map_right, cross(direction, unit(up)))
    spot_reach = math.tan(min(cutoff * settings.shadow_scale, _WIDEST_SHADOW))
    light.map_reach = spot_reach if light.is_spot else settings.shadow_clip


@kernel
def _set_lights(world: Record, settings: Record, lights: np.ndarray) -> None:
    """Sets all the lights, with those that cast no shadows first."""
    count = 0
    for with_shadows in (False, True):
        world.plain_light_count = count
        for index in range(len(lights)):
            if (settings.shadows and lights[index].castshadow != 0) == with_shadows:
                _set_light(world.lights[count], lights[index], settings)
                count += 1
    world.light_count = count
    world.ambient = 0.0 if count else 0.3


@inlined
def _from_behind(geom: Record, eye: Vec) -> bool:
    """Returns whether the geom is a plane whose back faces the eye. MuJoCo renders that side translucent."""
    return geom.type == PLANE and dot(eye - vec(geom.pos), _axis(geom, 2)) < 0


@kernel
def _sort(world: Record, geoms: np.ndarray) -> None:
    """Fills `world.order` with the opaque geoms as listed, then the translucent ones from near to far, planes last."""
    eye = vec(world.camera.eye)
    world.opaque_count = 0
    for index in range(len(geoms)):
        geom = geoms[index]
        offset = vec(geom.pos) - eye
        if geom.rgba[3] >= _OPAQUE and not _from_behind(geom, eye):
            distance = -math.inf
            world.opaque_count += 1
        else:
            distance = math.inf if geom.type == PLANE else sqrt(dot(offset, offset)) - _bounding_radius(geom)
        slot = index
        while slot and world.distance[slot - 1] > distance:
            world.order[slot], world.distance[slot] = world.order[slot - 1], world.distance[slot - 1]
            slot -= 1
        world.order[slot], world.distance[slot] = index, distance


@inlined
def _bounding_radius(geom: Record) -> float:
    """Returns the radius of the bounding sphere by which MuJoCo sorts translucent geoms."""
    size = vec(geom.size)
    if geom.objtype == GEOM_OBJECT:
        return geom.modelrbound
    if geom.type == CAPSULE:
        return size.x + size.z
    if geom.type == CYLINDER:
        return sqrt(size.x * size.x + size.z * size.z)
    return sqrt(dot(size, size)) if geom.type == BOX else max(size.x, size.y, size.z)


@kernel
def _set_grid(shape: Record, geom: Record, far: float) -> None:
    """Sets the spacing of the vertices that MuJoCo would give a plane, and the extent of an infinite plane."""
    for axis in range(2):
        if geom.size[axis] > 0:
            shape.cell[axis] = 2 * max(geom.size[2], geom.size[axis] / (_PLANE_GRID - 2))
        else:  # An infinite plane is rendered as one that reaches past the sky.
            repeats = geom.matid >= 0 and geom.texrepeat[axis] > 0
            period = 2 / geom.texrepeat[axis] if repeats else 2.1 * far / (_PLANE_GRID - 2)
            shape.cell[axis] = (2.1 * far + 2 * period) / _PLANE_GRID
            shape.size[axis] = shape.cell[axis] * _PLANE_GRID / 2


@kernel
def _set_texture(shape: Record, geom: Record, texture: Record) -> None:
    """Copies a texture's layout into the shape, with the scale and shift of its texture coordinates."""
    own = shape.texture
    own.width = texture.width
    own.height = texture.height
    own.levels = texture.levels
    own.faces = texture.faces
    own.is_cube = texture.is_cube
    for level in range(MAX_LEVELS):
        own.start[level] = texture.start[level]
    put(shape.texture_scale, vec(geom.size) if geom.texuniform else vec(1.0, 1.0, 1.0))
    if texture.is_cube:
        return
    for axis in range(2):
        size = geom.size[axis] if geom.size[axis] > 0 else 1.0
        repeats = geom.texrepeat[axis] * (size if geom.texuniform else 1.0)
        if shape.kind == MESH and not shape.mesh.has_uvs:  # The texture is projected along z.
            shape.texture_scale[axis] = repeats / size * (-0.5 if axis else 0.5)
            shape.texture_shift[axis] = 0.5
        elif geom.type == PLANE:  # Its coordinates are metres. A finite plane's texture starts at its top left corner.
            shape.texture_scale[axis] = repeats / size * (-0.5 if axis else 0.5)
            shape.texture_shift[axis] = (repeats / 2) % 1 if min(geom.size[0], geom.size[1]) > 0 else 0.5
        else:
            shape.texture_scale[axis], shape.texture_shift[axis] = repeats, 0


@inlined
def _label(geom: Record, settings: Record) -> int:
    """Returns the geom's segmentation label: geoms count from 1, then sites, then tendons. Anything else is 0."""
    if geom.objtype == GEOM_OBJECT:
        return 1 + geom.objid
    if geom.objtype == SITE_OBJECT:
        return settings.first_site_label + geom.objid
    return settings.first_tendon_label + geom.objid if geom.objtype == TENDON_OBJECT else 0


@inlined
def _mesh_slot(geom: Record, settings: Record) -> int:
    """Returns the index of a geom's mesh or height field among the layouts. MuJoCo numbers convex hulls in between."""
    return geom.dataid >> 1 if geom.type == MESH else settings.mesh_count + geom.dataid


@inlined
def _set_mesh(shape: Record, layout: Record) -> None:
    """Makes the shape a mesh, whose size is that of its bounding box."""
    shape.kind = MESH
    put(shape.size, vec(layout.extent))
    own = shape.mesh
    own.triangles_at = layout.triangles_at
    own.nodes_at = layout.nodes_at
    own.triangle_count = layout.triangle_count
    own.levels = layout.levels
    own.has_uvs = layout.has_uvs


@kernel
def _set_shape(
    world: Record, shape: Record, geom: Record, settings: Record, textures: np.ndarray, meshes: np.ndarray
) -> None:
    """Fills a shape's pose, size, material and texture from one of MuJoCo's geoms."""
    shape.kind = geom.type
    shape.label = _label(geom, settings)
    put(shape.pos, vec(geom.pos))
    put(shape.x_axis, _axis(geom, 0))
    put(shape.y_axis, _axis(geom, 1))
    put(shape.z_axis, _axis(geom, 2))
    if geom.type in (MESH, HEIGHT_FIELD):
        _set_mesh(shape, meshes[_mesh_slot(geom, settings)])
    elif geom.type in (CAPSULE, CYLINDER):
        put(shape.size, vec(geom.size) * vec(_FACETED_TUBE, _FACETED_TUBE, 1.0))
    else:
        put(shape.size, vec(geom.size) * (1.0 if geom.type in (PLANE, BOX) else _FACETED_BALL))
    put(shape.rgb, vec(geom.rgba))
    shape.from_behind = _from_behind(geom, vec(world.camera.eye))
    shape.alpha = min(max(geom.rgba[3], 0.0), 1.0) * (_ALPHA_FROM_BEHIND if shape.from_behind else 1.0)
    shape.emission = geom.emission
    shape.specular = geom.specular
    shape.shininess = geom.shininess * 128
    shape.casts_shadow = geom.castshadow != 0 and geom.category != DECOR
    shape.textured = geom.matid >= 0 and geom.texid >= 0
    if shape.textured:
        _set_texture(shape, geom, textures[geom.texid])
    if geom.type == PLANE:
        _set_grid(shape, geom, world.far)


@kernel
def _set_mirror(world: Record, geoms: np.ndarray) -> None:
    """Finds the shape that reflects, and mirrors the camera in it. Only the first reflective plane or box counts."""
    world.mirror = NONE
    for index in range(world.opaque_count):
        geom = geoms[world.order[index]]
        shape = world.shapes[index]
        camera = world.camera
        image = world.mirror_camera
        if geom.type in (PLANE, BOX) and geom.reflectance > 0:
            height = height_above(shape, vec(camera.eye)) - (geom.size[2] if geom.type == BOX else 0.0)
            if height >= 0:
                world.mirror = index
                world.reflectance = geom.reflectance
                normal = vec(shape.z_axis)
                put(image.eye, vec(camera.eye) - normal * (2 * height))
                for mirrored, real in (image.corner, camera.corner), (image.right, camera.right), (image.up, camera.up):
                    put(mirrored, vec(real) - normal * (2 * dot(vec(real), normal)))
            return


@kernel
def _set_horizon(world: Record, settings: Record, geoms: np.ndarray) -> None:
    """Finds the plane that has haze: the first infinite one, if there is a sky and the camera is above the plane."""
    world.horizon = NONE
    first = world.shape_count
    for index in range(world.shape_count):
        geom = geoms[world.order[index]]
        if geom.type == PLANE and geom.size[0] == 0 and geom.size[1] == 0 and world.order[index] < first:
            first = world.order[index]
            hazy = settings.has_sky and settings.haze_width > 0 and not world.shapes[index].from_behind
            world.horizon = index if hazy else NONE


@kernel
def can_render(
    settings: Record, geoms: np.ndarray, lights: np.ndarray, lens: Record, textures: np.ndarray, meshes: np.ndarray
) -> bool:
    """Returns whether the ray caster supports this scene and has its meshes.

    It runs every frame. After a refusal, `Scene.prepare` builds the meshes or explains what is unsupported.
    """
    drawable = lens.orthographic == 0 and lens.projection == 0
    for index in range(len(lens.distortion)):
        drawable &= lens.distortion[index] == 0
    for index in range(len(lights)):
        drawable &= lights[index].type in (SPOT, DIRECTIONAL)
    for index in range(len(geoms)):
        geom = geoms[index]
        drawable &= PLANE <= geom.type <= MESH
        if geom.type in (MESH, HEIGHT_FIELD):
            slot = _mesh_slot(geom, settings)
            drawable &= geom.dataid >= 0 and slot < len(meshes) and meshes[slot].triangle_count > 0
        if geom.matid >= 0 and geom.texid >= 0:
            drawable &= geom.texid < len(textures) and textures[geom.texid].levels > 0
            drawable &= not (drawable and geom.type == MESH and geom.texcoord != 0 and textures[geom.texid].is_cube)
    return drawable


@kernel
def set_up_world(
    world: Record,
    settings: Record,
    geoms: np.ndarray,
    lights: np.ndarray,
    eyes: np.ndarray,
    textures: np.ndarray,
    meshes: np.ndarray,
) -> None:
    """Fills all of `world` for one frame: the camera, lights, sorted shapes, bounds, mirror and horizon."""
    _set_camera(world, settings, eyes)
    _set_lights(world, settings, lights)
    _sort(world, geoms)
    world.shape_count = len(geoms)
    for index in range(world.shape_count):
        _set_shape(world, world.shapes[index], geoms[world.order[index]], settings, textures, meshes)
        set_bounds(world.bounds, index, world.shapes[index])
    _set_mirror(world, geoms)
    _set_horizon(world, settings, geoms)
