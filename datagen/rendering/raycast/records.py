"""The structs that the kernels read, as numpy dtypes: MuJoCo's own, and the `WORLD` that is filled from them."""

from typing import Any, TypeAlias

import numpy as np

from .mipmap import TEXTURE

# One element of a structured array, which compiled code passes as a pointer.
Record: TypeAlias = Any

TILE = 4  # Pixels along the side of the square that is rendered at once.
MAX_SHAPES = 1024
MAX_LIGHTS = 8  # OpenGL's fixed pipeline has no more, and MuJoCo ignores the rest.
MAX_TRIANGLES = 2**24  # Of one mesh. Lanes hold a triangle's index as a float32.
NONE = -1

# Values of mjtGeom, mjtObj, mjtLightType and mjtCatBit. Compiled code needs them as plain constants.
PLANE, HEIGHT_FIELD, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH = range(8)
GEOM_OBJECT, SITE_OBJECT, TENDON_OBJECT = 5, 6, 18
SPOT = 0
DIRECTIONAL = 1
DECOR = 4

_INT = np.int32
_FLOAT = np.float32
_FLAG = np.bool_
_VEC = (np.float32, 3)


def padded(size: int) -> int:
    """Rounds an image's side up to whole tiles."""
    return -(-size // TILE) * TILE


def _record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# mjvGeom, mjvLight and mjvGLCamera, field for field as in mjvisualize.h.
MJ_GEOM = _record(
    type=_INT,
    dataid=_INT,
    objtype=_INT,
    objid=_INT,
    category=_INT,
    matid=_INT,
    texid=_INT,
    texuniform=_INT,
    texcoord=_INT,
    segid=_INT,
    size=_VEC,
    pos=_VEC,
    mat=(_FLOAT, (3, 3)),
    rgba=(_FLOAT, 4),
    emission=_FLOAT,
    specular=_FLOAT,
    shininess=_FLOAT,
    reflectance=_FLOAT,
    texrepeat=(_FLOAT, 2),
    castshadow=np.uint8,
    label=(np.uint8, 100),
    camdist=_FLOAT,
    modelrbound=_FLOAT,
    transparent=np.uint8,
)
MJ_LIGHT = _record(
    id=_INT,
    pos=_VEC,
    dir=_VEC,
    type=_INT,
    texid=_INT,
    attenuation=_VEC,
    cutoff=_FLOAT,
    exponent=_FLOAT,
    ambient=_VEC,
    diffuse=_VEC,
    specular=_VEC,
    headlight=np.uint8,
    castshadow=np.uint8,
    bulbradius=_FLOAT,
    intensity=_FLOAT,
    range=_FLOAT,
    softness=_FLOAT,
)
MJ_CAMERA = _record(
    pos=_VEC,
    forward=_VEC,
    up=_VEC,
    frustum_center=_FLOAT,
    frustum_width=_FLOAT,
    frustum_bottom=_FLOAT,
    frustum_top=_FLOAT,
    frustum_near=_FLOAT,
    frustum_far=_FLOAT,
    orthographic=_INT,
    projection=_INT,
    distortion=(_FLOAT, 8),
)

# What Python tells the kernels about a frame, beside the arrays.
SETTINGS = _record(
    height=_INT,
    width=_INT,
    padded_height=_INT,
    padded_width=_INT,
    texture_count=_INT,
    mesh_count=_INT,
    height_field_count=_INT,
    geom_count=_INT,
    light_count=_INT,
    first_site_label=_INT,
    first_tendon_label=_INT,
    has_sky=_FLAG,
    multisample=_FLAG,
    shadows=_FLAG,
    shadow_clip=_FLOAT,
    shadow_scale=_FLOAT,
    haze_width=_FLOAT,
    haze_rgb=_VEC,
)

# The ray through image point (x, y), in pixels from the bottom left, is corner + x right + y up. Rays advance one unit
# along the camera's axis, so distances along them are depths.
VIEW = _record(eye=_VEC, corner=_VEC, right=_VEC, up=_VEC)

# A triangle of a mesh, counter-clockwise from outside: its corners' positions, unit normals and texture coordinates.
TRIANGLE = _record(corners=(_FLOAT, (3, 3)), normals=(_FLOAT, (3, 3)), uvs=(_FLOAT, (3, 2)))

# A box of a bounding-volume hierarchy. Its first child lies before its second along the axis `split`.
NODE = _record(low=_VEC, high=_VEC, split=_INT)

# Where the kernels find a mesh or a height field. `hierarchy.py` describes the arrays. With no triangles, it has not
# been built yet.
MESH_LAYOUT = _record(
    triangles_at=np.int64,
    nodes_at=np.int64,
    triangle_count=_INT,
    levels=_INT,
    extent=_VEC,  # The half-sizes of a box around its origin that contains it.
    has_uvs=_FLAG,
)

# One primitive or mesh, ready to intersect and shade. A height field's kind is MESH too.
SHAPE = _record(
    kind=_INT,
    label=_INT,
    pos=_VEC,
    x_axis=_VEC,
    y_axis=_VEC,
    z_axis=_VEC,
    size=_VEC,
    rgb=_VEC,
    alpha=_FLOAT,
    emission=_FLOAT,
    specular=_FLOAT,
    shininess=_FLOAT,
    casts_shadow=_FLAG,
    from_behind=_FLAG,  # A plane whose back is to the camera.
    textured=_FLAG,
    cell=(_FLOAT, 2),  # The spacing of a plane's grid of vertices.
    texture_scale=_VEC,
    texture_shift=_VEC,
    texture=TEXTURE,
    mesh=MESH_LAYOUT,
)

LIGHT = _record(
    is_spot=_FLAG,
    pos=_VEC,
    direction=_VEC,
    ambient=_VEC,
    diffuse=_VEC,
    specular=_VEC,
    attenuation=_VEC,
    cos_cutoff=_FLOAT,
    exponent=_FLOAT,
    # The square that its shadow map covers: two axes and half its side, at unit distance for a spot light.
    map_right=_VEC,
    map_up=_VEC,
    map_reach=_FLOAT,
)

# Each shape's bounding capsule. Every field is an array, so that one instruction tests many shapes.
_COLUMN = (_FLOAT, MAX_SHAPES)
BOUNDS = _record(x=_COLUMN, y=_COLUMN, z=_COLUMN, span_x=_COLUMN, span_y=_COLUMN, span_z=_COLUMN, radius=_COLUMN)

# All that the kernels know about one frame. `scene_setup.py` fills it.
WORLD = _record(
    camera=VIEW,
    mirror_camera=VIEW,
    near=_FLOAT,
    far=_FLOAT,
    pixel_width=_FLOAT,  # At unit depth.
    # Opaque shapes come first, then translucent ones from near to far.
    shapes=(SHAPE, MAX_SHAPES),
    shape_count=_INT,
    opaque_count=_INT,
    bounds=BOUNDS,
    mirror=_INT,  # The index of the shape that reflects, or NONE.
    reflectance=_FLOAT,
    horizon=_INT,  # The index of the infinite plane that fades into haze, or NONE.
    # Lights that cast no shadows come first.
    lights=(LIGHT, MAX_LIGHTS),
    light_count=_INT,
    plain_light_count=_INT,
    ambient=_FLOAT,
    texel_address=np.int64,
    # Scratch space.
    order=(_INT, MAX_SHAPES),
    distance=_COLUMN,
    in_tile=(_INT, MAX_SHAPES),
    blockers=(_INT, MAX_SHAPES),
    pending_nodes=(_INT, 32),
    # The triangle that each sample hits: on the nearest opaque mesh, and on the translucent one that is being blended.
    opaque_triangles=(_FLOAT, 4 * TILE * TILE),
    translucent_triangles=(_FLOAT, 4 * TILE * TILE),
)
