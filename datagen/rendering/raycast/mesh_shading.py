"""Computes a mesh's colour over a tile, as OpenGL does: it lights each triangle's corners and interpolates."""

import numpy as np

from .lanes import (
    Floats,
    Mask,
    Vec,
    bits,
    clamp,
    cross,
    dot,
    gather,
    highest_sample,
    inlined,
    kernel,
    maximum,
    minimum,
    per_pixel,
    sum_samples,
    vec,
    where,
)
from .lighting import illuminate, light_visibility
from .records import NONE, TRIANGLE, Record
from .shading import Lighting, texture_colour
from .shapes import to_local, to_world

_STRIDE = TRIANGLE.itemsize
_CORNERS, _NORMALS, _UVS = (TRIANGLE.fields[name][1] for name in ('corners', 'normals', 'uvs'))  # type: ignore[index]


@kernel
def _read(mesh: Record, triangle: Floats, offset: int) -> Vec:
    """Returns the three floats that lie `offset` bytes into each pixel's TRIANGLE record."""
    at = mesh.triangles_at + offset
    return vec(gather(at, _STRIDE, triangle), gather(at + 4, _STRIDE, triangle), gather(at + 8, _STRIDE, triangle))


@kernel
def _weights(corners: tuple[Vec, Vec, Vec], origin: Vec, ray: Vec) -> Vec:
    """Returns the barycentric weights of the point where each ray meets its triangle's plane, inside it or not."""
    a, b, c = corners
    areas = vec(
        dot(cross(b - origin, c - b), ray), dot(cross(c - origin, a - c), ray), dot(cross(a - origin, b - a), ray)
    )
    return clamp(areas * (1.0 / (areas.x + areas.y + areas.z)), -1e4, 1e4)  # An edge-on triangle would give infinities.


@inlined
def _mix(values: tuple[Vec, Vec, Vec], weights: Vec) -> Vec:
    """Returns the values at a triangle's three corners, interpolated with barycentric `weights`."""
    return values[0] * weights.x + values[1] * weights.y + values[2] * weights.z


@kernel
def _texel(
    world: Record, shape: Record, view: Record, triangle: Floats, corners: tuple[Vec, Vec, Vec], ray: Vec, wanted: Mask
) -> Vec:
    """Returns the texture's colour. A mesh without texture coordinates takes them from its corners' positions."""
    if shape.mesh.has_uvs:
        first, rest = _read(shape.mesh, triangle, _UVS), _read(shape.mesh, triangle, _UVS + 12)
        uvs = vec(first.x, first.y, 0.0), vec(first.z, rest.x, 0.0), vec(rest.y, rest.z, 0.0)
    else:
        uvs = corners
    origin = to_local(shape, vec(view.eye) - vec(shape.pos))
    coordinates = _mix(uvs, _weights(corners, origin, ray))
    right = _mix(uvs, _weights(corners, origin, ray + to_local(shape, vec(view.right)))) - coordinates
    up = _mix(uvs, _weights(corners, origin, ray + to_local(shape, vec(view.up)))) - coordinates
    return texture_colour(world, shape, coordinates, right, up, wanted)


@inlined
def _shade_triangles(
    world: Record, index: int, view: Record, centres: Vec, triangle: Floats, wanted: Mask, lighting: Lighting
) -> Vec:
    """Returns the colour, from 0 to 255, of one triangle for each pixel, extended to that pixel's centre."""
    shape = world.shapes[index]
    mesh = shape.mesh
    eye = vec(view.eye)
    ray = to_local(shape, centres)
    corners = (
        _read(mesh, triangle, _CORNERS),
        _read(mesh, triangle, _CORNERS + 12),
        _read(mesh, triangle, _CORNERS + 24),
    )
    normals = (
        _read(mesh, triangle, _NORMALS),
        _read(mesh, triangle, _NORMALS + 12),
        _read(mesh, triangle, _NORMALS + 24),
    )
    weights = _weights(corners, to_local(shape, eye - vec(shape.pos)), ray)
    point = vec(shape.pos) + to_world(shape, _mix(corners, weights))
    rgb = vec(shape.rgb) * lighting.tint

    colour = per_pixel(vec(0.0, 0.0, 0.0))
    # One pass for all the lights without shadows, and then one for each light that has them.
    for last in range(lighting.plain_lights, world.light_count + 1):
        first = 0 if last == lighting.plain_lights else last - 1
        self_lit = np.float32(shape.emission + world.ambient if last == lighting.plain_lights else 0)
        contribution = per_pixel(vec(0.0, 0.0, 0.0))
        for corner, weight in enumerate((weights.x, weights.y, weights.z)):
            position = vec(shape.pos) + to_world(shape, corners[corner])
            normal = to_world(shape, normals[corner])
            contribution += illuminate(world, shape, first, last, self_lit, rgb, eye, position, normal) * weight
        contribution = clamp(contribution, 0.0, 1.0)
        lit = wanted & (contribution.x + contribution.y + contribution.z > 0.0)
        if last > lighting.plain_lights and bits(lit):
            contribution *= light_visibility(world, world.lights[first], index, point, normals[0], lit)
        colour += contribution
    if shape.textured:
        return minimum(colour * _texel(world, shape, view, triangle, corners, ray, wanted), 255.0)
    return minimum(colour, 1.0) * 255.0


@kernel
def shade_mesh(world: Record, index: int, view: Record, centres: Vec, triangles: Floats, lighting: Lighting) -> Vec:
    """Returns a mesh's colour at each pixel, from 0 to 255: the mean over those of its samples that hit the mesh.

    Args:
        index: the mesh's index in `world.shapes`.
        centres: the rays through the pixels' centres.
        triangles: the triangle that each sample hits, or NONE.
    """
    share = 1.0 / maximum(sum_samples(where(triangles >= 0.0, 1.0, 0.0)), 1.0)
    colour = per_pixel(vec(0.0, 0.0, 0.0))
    while bits(triangles >= 0.0):  # Each round shades one more of each pixel's triangles.
        triangle = highest_sample(triangles)
        wanted = triangle >= 0.0
        is_shaded = triangles == triangle
        shaded = _shade_triangles(world, index, view, centres, maximum(triangle, 0.0), wanted, lighting)
        colour += where(wanted, shaded * (sum_samples(where(is_shaded, 1.0, 0.0)) * share), 0.0)
        triangles = where(is_shaded, NONE, triangles)
    return colour
