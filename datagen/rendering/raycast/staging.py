"""Sets the stage for a frame from MuJoCo's list of what to draw. Nothing is kept from the frame before."""

import math

import numpy as np

from .culling import set_bounds
from .lanes import Vec, dot, inlined, kernel, put, sqrt, unit, vec
from .mipmap import MAX_LEVELS
from .records import (
    BOX,
    CAPSULE,
    CYLINDER,
    DECOR,
    DIRECTIONAL,
    GEOM_OBJECT,
    NONE,
    PLANE,
    SITE_OBJECT,
    SPHERE,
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
# OpenGL draws round shapes as facets inside the true surface. These are their mean radii at MuJoCo's default quality.
_FACETED_TUBE = 0.996
_FACETED_BALL = 0.993


@inlined
def _cross(a: Vec, b: Vec) -> Vec:
    return vec(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@inlined
def _axis(geom: Record, column: int) -> Vec:
    return vec(geom.mat[0, column], geom.mat[1, column], geom.mat[2, column])


@kernel
def _set_camera(stage: Record, size: int, eyes: np.ndarray) -> None:
    """MuJoCo lists a left and a right eye, and draws from half-way between them."""
    lens = eyes[0]
    forward = unit(vec(lens.forward))
    right = unit(_cross(forward, vec(lens.up)))
    up = _cross(right, forward)
    height = (lens.frustum_top - lens.frustum_bottom) / lens.frustum_near
    width = np.float32(2 * lens.frustum_width / lens.frustum_near) if lens.frustum_width else height
    left = (lens.frustum_center + eyes[1].frustum_center) / 2 / lens.frustum_near - width / 2
    put(stage.camera.eye, (vec(lens.pos) + vec(eyes[1].pos)) * 0.5)
    put(stage.camera.corner, forward + right * left + up * (lens.frustum_bottom / lens.frustum_near))
    put(stage.camera.right, right * (width / size))
    put(stage.camera.up, up * (height / size))
    stage.near, stage.far, stage.pixel_width = lens.frustum_near, lens.frustum_far, max(width, height) / size


@kernel
def _set_light(light: Record, source: Record, settings: Record) -> None:
    light.is_spot = source.type == SPOT
    direction = unit(vec(source.dir))
    put(light.pos, vec(source.pos))
    put(light.direction, direction)
    put(light.ambient, vec(source.ambient))
    put(light.diffuse, vec(source.diffuse))
    put(light.specular, vec(source.specular))
    put(light.attenuation, vec(source.attenuation))
    cutoff = math.radians(float(source.cutoff))
    light.cos_cutoff, light.exponent = math.cos(cutoff), source.exponent
    up = _cross(direction, vec(-1.0, 0.0, 0.0))
    if dot(up, up) <= 0.01:
        up = _cross(direction, vec(0.0, 1.0, 0.0))
    put(light.map_up, unit(up))
    put(light.map_right, _cross(direction, unit(up)))
    spot_reach = math.tan(min(cutoff * settings.shadow_scale, _WIDEST_SHADOW))
    light.map_reach = spot_reach if light.is_spot else settings.shadow_clip


@kernel
def _set_lights(stage: Record, settings: Record, lights: np.ndarray) -> None:
    count = 0
    for with_shadows in (False, True):
        stage.plain_light_count = count
        for index in range(len(lights)):
            if (settings.shadows and lights[index].castshadow != 0) == with_shadows:
                _set_light(stage.lights[count], lights[index], settings)
                count += 1
    stage.light_count = count
    stage.ambient = 0.0 if count else 0.3


@inlined
def _from_behind(geom: Record, eye: Vec) -> bool:
    return geom.type == PLANE and dot(eye - vec(geom.pos), _axis(geom, 2)) < 0


@kernel
def _sort(stage: Record, geoms: np.ndarray) -> None:
    """Fills stage.order with the opaque geoms as they are listed, then the others from near to far, planes last."""
    eye = vec(stage.camera.eye)
    stage.opaque_count = 0
    for index in range(len(geoms)):
        geom = geoms[index]
        offset = vec(geom.pos) - eye
        if geom.rgba[3] >= _OPAQUE and not _from_behind(geom, eye):
            distance = -math.inf
            stage.opaque_count += 1
        else:
            distance = math.inf if geom.type == PLANE else sqrt(dot(offset, offset)) - _bounding_radius(geom)
        slot = index
        while slot and stage.distance[slot - 1] > distance:
            stage.order[slot], stage.distance[slot] = stage.order[slot - 1], stage.distance[slot - 1]
            slot -= 1
        stage.order[slot], stage.distance[slot] = index, distance


@inlined
def _bounding_radius(geom: Record) -> float:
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
    for axis in range(2):
        if geom.size[axis] > 0:
            shape.cell[axis] = 2 * max(geom.size[2], geom.size[axis] / (_PLANE_GRID - 2))
        else:  # An endless plane is one that reaches past the sky.
            repeats = geom.matid >= 0 and geom.texrepeat[axis] > 0
            period = 2 / geom.texrepeat[axis] if repeats else 2.1 * far / (_PLANE_GRID - 2)
            shape.cell[axis] = (2.1 * far + 2 * period) / _PLANE_GRID
            shape.size[axis] = shape.cell[axis] * _PLANE_GRID / 2


@kernel
def _set_texture(shape: Record, geom: Record, texture: Record) -> None:
    own = shape.texture
    own.width, own.height, own.levels = texture.width, texture.height, texture.levels
    own.faces, own.is_cube = texture.faces, texture.is_cube
    for level in range(MAX_LEVELS):
        own.start[level] = texture.start[level]
    put(shape.texture_scale, vec(geom.size) if geom.texuniform else vec(1.0, 1.0, 1.0))
    if texture.is_cube:
        return
    for axis in range(2):
        size = geom.size[axis] if geom.size[axis] > 0 else 1.0
        repeats = geom.texrepeat[axis] * (size if geom.texuniform else 1.0)
        if geom.type == PLANE:  # Its places are in metres. A finite plane's texture starts at its top left corner.
            shape.texture_scale[axis] = repeats / size * (-0.5 if axis else 0.5)
            shape.texture_shift[axis] = (repeats / 2) % 1 if min(geom.size[0], geom.size[1]) > 0 else 0.5
        else:
            shape.texture_scale[axis], shape.texture_shift[axis] = repeats, 0


@inlined
def _label(geom: Record, settings: Record) -> int:
    if geom.objtype == GEOM_OBJECT:
        return 1 + geom.objid
    if geom.objtype == SITE_OBJECT:
        return settings.first_site_label + geom.objid
    return settings.first_tendon_label + geom.objid if geom.objtype == TENDON_OBJECT else 0


@kernel
def _set_shape(stage: Record, shape: Record, geom: Record, settings: Record, textures: np.ndarray) -> None:
    shape.kind, shape.label = geom.type, _label(geom, settings)
    put(shape.pos, vec(geom.pos))
    put(shape.x_axis, _axis(geom, 0))
    put(shape.y_axis, _axis(geom, 1))
    put(shape.z_axis, _axis(geom, 2))
    if geom.type in (CAPSULE, CYLINDER):
        put(shape.size, vec(geom.size) * vec(_FACETED_TUBE, _FACETED_TUBE, 1.0))
    else:
        put(shape.size, vec(geom.size) * (1.0 if geom.type in (PLANE, BOX) else _FACETED_BALL))
    put(shape.rgb, vec(geom.rgba))
    shape.from_behind = _from_behind(geom, vec(stage.camera.eye))
    shape.alpha = min(max(geom.rgba[3], 0.0), 1.0) * (_ALPHA_FROM_BEHIND if shape.from_behind else 1.0)
    shape.emission, shape.specular, shape.shininess = geom.emission, geom.specular, geom.shininess * 128
    shape.casts_shadow = geom.castshadow != 0 and geom.category != DECOR
    shape.textured = geom.matid >= 0 and geom.texid >= 0
    if shape.textured:
        _set_texture(shape, geom, textures[geom.texid])
    if geom.type == PLANE:
        _set_grid(shape, geom, stage.far)


@kernel
def _set_mirror(stage: Record, geoms: np.ndarray) -> None:
    """Only the first reflective plane or box reflects. It shows the scene as the camera's mirror image sees it."""
    stage.mirror = NONE
    for index in range(stage.opaque_count):
        geom, shape, camera, image = geoms[stage.order[index]], stage.shapes[index], stage.camera, stage.mirror_camera
        if geom.type in (PLANE, BOX) and geom.reflectance > 0:
            height = height_above(shape, vec(camera.eye)) - (geom.size[2] if geom.type == BOX else 0.0)
            if height >= 0:
                stage.mirror, stage.reflectance = index, geom.reflectance
                normal = vec(shape.z_axis)
                put(image.eye, vec(camera.eye) - normal * (2 * height))
                for mirrored, real in (image.corner, camera.corner), (image.right, camera.right), (image.up, camera.up):
                    put(mirrored, vec(real) - normal * (2 * dot(vec(real), normal)))
            return


@kernel
def _set_horizon(stage: Record, settings: Record, geoms: np.ndarray) -> None:
    """Haze needs a sky, and rings the first endless plane if the camera is above it."""
    stage.horizon, first = NONE, stage.shape_count
    for index in range(stage.shape_count):
        geom = geoms[stage.order[index]]
        if geom.type == PLANE and geom.size[0] == 0 and geom.size[1] == 0 and stage.order[index] < first:
            first = stage.order[index]
            hazy = settings.has_sky and settings.haze_width > 0 and not stage.shapes[index].from_behind
            stage.horizon = index if hazy else NONE


@kernel
def can_draw(geoms: np.ndarray, lights: np.ndarray, lens: Record, textures: np.ndarray) -> bool:
    """The per-frame form of Scene.check, which says why not."""
    drawable = lens.orthographic == 0 and lens.projection == 0
    for index in range(len(lens.distortion)):
        drawable &= lens.distortion[index] == 0
    for index in range(len(lights)):
        drawable &= lights[index].type in (SPOT, DIRECTIONAL)
    for index in range(len(geoms)):
        geom = geoms[index]
        drawable &= geom.type == PLANE or SPHERE <= geom.type <= BOX
        if geom.matid >= 0 and geom.texid >= 0:
            drawable &= geom.texid < len(textures) and textures[geom.texid].levels > 0
    return drawable


@kernel
def set_stage(
    stage: Record, settings: Record, geoms: np.ndarray, lights: np.ndarray, eyes: np.ndarray, textures: np.ndarray
) -> None:
    _set_camera(stage, settings.size, eyes)
    _set_lights(stage, settings, lights)
    _sort(stage, geoms)
    stage.shape_count = len(geoms)
    for index in range(stage.shape_count):
        _set_shape(stage, stage.shapes[index], geoms[stage.order[index]], settings, textures)
        set_bounds(stage.bounds, index, stage.shapes[index])
    _set_mirror(stage, geoms)
    _set_horizon(stage, settings, geoms)
