"""Trilinear filtering of flat and cube textures. Colours come out from 0 to 255."""

from .lanes import (
    Floats,
    Mask,
    Vec,
    absolute,
    clamp,
    floor,
    highest,
    inlined,
    kernel,
    lowest,
    maximum,
    minimum,
    per_pixel,
    rough_log2,
    texel_pairs,
    vec,
    where,
)
from .records import Record

_TEXEL_BYTES = 4


@inlined
def _bilinear(address: int, texture: Record, level: int, face: Floats, u: Floats, v: Floats) -> Vec:
    """Returns the bilinear sample at (u, v), each from 0 to 1, on one face of one mipmap level."""
    width, height = max(texture.width >> level, 1), max(texture.height >> level, 1)
    # Texel centres are half a texel in, and the border adds one.
    x, y = u * width + 0.5, v * height + 0.5
    column, row = floor(x), floor(y)
    across, down = x - column, y - row
    row += face * (height + 2)
    start = address + _TEXEL_BYTES * texture.start[level]
    stride = width + 2
    left, right = texel_pairs(start, stride, row, column)
    upper = left + (right - left) * across
    left, right = texel_pairs(start + _TEXEL_BYTES * stride, stride, row, column)
    return upper + (left + (right - left) * across - upper) * down


@kernel
def _trilinear(
    address: int, texture: Record, face: Floats, u: Floats, v: Floats, footprint: Floats, wanted: Mask
) -> Vec:
    """Returns the blend of bilinear samples from the two mipmap levels that suit each pixel.

    `footprint` is the squared length of a pixel's longer side, in texels. Only `wanted` pixels get a valid colour.
    """
    u, v = clamp(u, 0.0, 1.0), clamp(v, 0.0, 1.0)
    last = texture.levels - 1
    level_of_detail = clamp(rough_log2(footprint) * 0.5, 0.0, last)
    level = int(lowest(where(wanted, level_of_detail, last)))
    coarsest = highest(where(wanted, level_of_detail, 0.0))
    colour = per_pixel(vec(0.0, 0.0, 0.0))
    while level - 1 < coarsest:
        colour += _bilinear(address, texture, level, face, u, v) * maximum(1.0 - absolute(level_of_detail - level), 0.0)
        level += 1
    return colour


@inlined
def _footprint(texture: Record, right: Vec, up: Vec) -> Floats:
    """Returns the squared length, in texels, of the longer of a pixel's two steps in texture coordinates."""
    texels = vec(texture.width, texture.height, 0.0)
    right, up = right * texels, up * texels
    return maximum(right.x * right.x + right.y * right.y, up.x * up.x + up.y * up.y)


@inlined
def sample_flat(address: int, texture: Record, coordinates: Vec, right: Vec, up: Vec, wanted: Mask) -> Vec:
    """Samples a repeating 2D texture at `coordinates`, which change by `right` and `up` from pixel to pixel."""
    coordinates = coordinates - floor(coordinates)
    return _trilinear(
        address, texture, per_pixel(0.0), coordinates.x, coordinates.y, _footprint(texture, right, up), wanted
    )


@inlined
def _to_face_axes(vector: Vec, on_x: Mask, on_y: Mask) -> Vec:
    """Reorders components so that z is along the face's axis."""
    other = where(on_y, vec(vector.x, vector.z, vector.y), vector)
    return where(on_x, vec(vector.z, vector.y, vector.x), other)


@kernel
def sample_cube(address: int, texture: Record, direction: Vec, right: Vec, up: Vec, wanted: Mask) -> Vec:
    """Samples a cube texture towards `direction`, which changes by `right` and `up` from pixel to pixel."""
    extent = absolute(direction)
    on_x = (extent.x > extent.y) & (extent.x > extent.z)
    on_y = (extent.y >= extent.x) & (extent.y > extent.z)
    direction, right, up = (
        _to_face_axes(direction, on_x, on_y),
        _to_face_axes(right, on_x, on_y),
        _to_face_axes(up, on_x, on_y),
    )
    scale = 0.5 / direction.z
    coordinates = direction * scale
    footprint = _footprint(
        texture, (right - coordinates * (2.0 * right.z)) * scale, (up - coordinates * (2.0 * up.z)) * scale
    )
    # OpenGL's table of cube faces: +x, -x, +y, -y, +z, -z, each with its own way up.
    negative = direction.z < 0.0
    sign = where(negative, -1.0, 1.0)
    u = 0.5 + coordinates.x * where(on_x, -1.0, where(on_y, sign, 1.0))
    v = 0.5 + coordinates.y * where(on_y, 1.0, 0.0 - sign)
    face = where(on_x, 0.0, where(on_y, 2.0, 4.0)) + where(negative, 1.0, 0.0)
    return _trilinear(address, texture, minimum(face, texture.faces - 1), u, v, footprint, wanted)
