"""Computes one shape's colour over a tile. As in multisampling, a shape is shaded once per pixel, at its centre."""

from typing import NamedTuple

import numpy as np

from .lanes import (
    Floats,
    Mask,
    Vec,
    absolute,
    bits,
    clamp,
    dot,
    floor,
    inlined,
    kernel,
    maximum,
    minimum,
    per_pixel,
    sqrt,
    step_right,
    step_up,
    sum_samples,
    vec,
    where,
)
from .lighting import illuminate, light_visibility
from .records import Record
from .sampling import sample_cube, sample_flat
from .shapes import outward_normal, to_local, to_world
from .texture_mapping import cube_direction, flat_coordinates

# MuJoCo's facets are never quite edge-on, which limits how far their colours are extrapolated.
_LEAST_COSINE = 0.2
# Nor do a facet's normals follow a sharp bend. This is the tangent of the most that a normal is turned.
_MOST_TURN = 1.5
# A colour that is extrapolated past black or white is clipped, so a little less than the whole turn fits best.
_TURN_FRACTION = 0.9


class Lighting(NamedTuple):
    """How to light the shapes of one layer: the direct view, the translucent shapes or the reflection."""

    plain_lights: int  # The first pass sums this many lights. Each later light has its own pass, with shadows.
    tint: Floats  # Scales the shape's own colour, but not its highlights.


@kernel
def texture_colour(world: Record, shape: Record, coordinates: Vec, right: Vec, up: Vec, wanted: Mask) -> Vec:
    """Returns the texture's colour, from 0 to 255, at coordinates that change by `right` and `up` per pixel."""
    scale = vec(shape.texture_scale)
    coordinates, right, up = coordinates * scale, right * scale, up * scale
    if shape.texture.is_cube:
        return sample_cube(world.texel_address, shape.texture, coordinates, right, up, wanted)
    return sample_flat(world.texel_address, shape.texture, coordinates + vec(shape.texture_shift), right, up, wanted)


@inlined
def _grid_lines(coordinate: Floats, half_size: float, spacing: float) -> tuple[Floats, Floats]:
    """Returns the lines of a plane's grid on either side of a coordinate. The outermost cells are cut short."""
    inside = half_size * 0.99999
    low = floor(clamp(coordinate, -inside, inside) * (1.0 / spacing)) * spacing
    return maximum(low, -half_size), minimum(low + spacing, half_size)


@inlined
def _triangle(shape: Record, local: Vec) -> tuple[tuple[Vec, Vec, Vec], tuple[Floats, Floats, Floats]]:
    """Returns the world corners of the plane's triangle that contains each point, and their barycentric weights."""
    left, right = _grid_lines(local.x, shape.size[0], shape.cell[0])
    bottom, top = _grid_lines(local.y, shape.size[1], shape.cell[1])
    across, up = (local.x - left) / (right - left), (local.y - bottom) / (top - bottom)
    origin, x_axis, y_axis = vec(shape.pos), vec(shape.x_axis), vec(shape.y_axis)
    lower = across + up < 1.0
    corners = (
        origin + x_axis * right + y_axis * bottom,
        origin + x_axis * left + y_axis * top,
        origin + x_axis * where(lower, left, right) + y_axis * where(lower, bottom, top),
    )
    return corners, (where(lower, across, 1.0 - up), where(lower, up, 1.0 - across), absolute(1.0 - across - up))


@kernel
def shade_plane(world: Record, index: int, view: Record, centres: Vec, wanted: Mask, lighting: Lighting) -> Vec:
    """Returns a plane's colour at each pixel, from 0 to 255.

    Like OpenGL, it lights the vertices of the plane's grid and interpolates, so a coarse floor shows no pool of light.

    Args:
        index: the plane's index in `world.shapes`.
        centres: the rays through the pixels' centres.
        wanted: the pixels whose colour will be used.
    """
    shape = world.shapes[index]
    eye = vec(view.eye)
    origin = to_local(shape, eye - vec(shape.pos))
    ray = to_local(shape, centres)
    # A pixel on the horizon may have its centre in the sky.
    depth = minimum(absolute(origin.z / ray.z), world.far * 16.0)
    local = origin + ray * depth
    corners, weights = _triangle(shape, local)
    normal = per_pixel(vec(shape.z_axis))
    rgb = vec(shape.rgb) * lighting.tint

    colour = per_pixel(vec(0.0, 0.0, 0.0))
    # One pass for all the lights without shadows, and then one for each light that has them.
    for last in range(lighting.plain_lights, world.light_count + 1):
        first = 0 if last == lighting.plain_lights else last - 1
        self_lit = np.float32(shape.emission + world.ambient if last == lighting.plain_lights else 0)
        contribution = per_pixel(vec(0.0, 0.0, 0.0))
        for corner in range(3):
            at_corner = illuminate(world, shape, first, last, self_lit, rgb, eye, corners[corner], normal)
            contribution += at_corner * weights[corner]
        contribution = clamp(contribution, 0.0, 1.0)
        if last > lighting.plain_lights and bits(contribution.x + contribution.y + contribution.z > 0.0):
            contribution *= light_visibility(world, world.lights[first], index, eye + centres * depth, normal, wanted)
        colour += contribution
    if shape.textured:
        coordinates = vec(local.x, local.y, 0.0)
        texel = texture_colour(world, shape, coordinates, step_right(coordinates), step_up(coordinates), wanted)
        return minimum(colour * texel, 255.0)
    return minimum(colour, 1.0) * 255.0


@inlined
def _surface(shape: Record, eye: Vec, centres: Vec, rays: Vec, depth: Floats, covered: Mask) -> tuple[Floats, Vec]:
    """Returns the depth and the local normal at which to shade each pixel.

    OpenGL extends the facet under each sample to the pixel's centre, even past the outline. The tangent plane stands in
    for the facet, and a normal that is left at the length this gives it extends the diffuse light in the same way.
    """
    origin = to_local(shape, eye - vec(shape.pos))
    centre = to_local(shape, centres)
    ray = to_local(shape, rays)
    point = origin + ray * depth
    normal = outward_normal(shape, point, point)
    scale = 1.0 / sqrt(dot(normal, normal))
    normal *= scale
    centre_depth = depth + depth * dot(normal, ray - centre) / minimum(dot(normal, centre), -_LEAST_COSINE)
    turn = outward_normal(shape, point, origin + centre * centre_depth) * scale
    turn -= normal * dot(turn, normal)
    normal += turn * minimum(_MOST_TURN / sqrt(dot(turn, turn)), _TURN_FRACTION)
    weight = 1.0 / maximum(sum_samples(where(covered, 1.0, 0.0)), 1.0)
    return sum_samples(where(covered, centre_depth, 0.0)) * weight, sum_samples(where(covered, normal, 0.0)) * weight


@kernel
def _solid_texture(world: Record, shape: Record, view: Record, centres: Vec, depth: Floats, normal: Vec) -> Vec:
    """Returns a solid's texture colour at each pixel, given the depth and the world normal there."""
    size = vec(shape.size)
    point = to_local(shape, vec(view.eye) + centres * depth - vec(shape.pos))
    # The neighbouring pixels may miss the shape, so the steps to them are taken on the tangent plane.
    slide = centres * (1.0 / minimum(dot(normal, centres), -_LEAST_COSINE))
    right = to_local(shape, (vec(view.right) - slide * dot(normal, vec(view.right))) * depth)
    up = to_local(shape, (vec(view.up) - slide * dot(normal, vec(view.up))) * depth)
    if shape.texture.is_cube:
        coordinates = cube_direction(shape, point)
        right = right / size
        up = up / size
    else:
        coordinates = flat_coordinates(shape, point, point)
        right, up = (
            flat_coordinates(shape, point, point + right) - coordinates,
            flat_coordinates(shape, point, point + up) - coordinates,
        )
    return texture_colour(world, shape, coordinates, right, up, depth > 0.0)


@kernel
def shade_solid(
    world: Record, index: int, view: Record, centres: Vec, rays: Vec, depths: Floats, covered: Mask, lighting: Lighting
) -> Vec:
    """Returns a solid's colour at each pixel, from 0 to 255.

    It lights every pixel. OpenGL lights the vertices, which on a solid are about as dense.

    Args:
        index: the solid's index in `world.shapes`.
        centres: the rays through the pixels' centres.
        rays, depths, covered: each sample's ray, the depth of its hit, and whether it hits this solid.
    """
    shape = world.shapes[index]
    eye = vec(view.eye)
    depth, normal = _surface(shape, eye, centres, rays, depths, covered)
    point = eye + centres * depth
    normal = to_world(shape, normal)
    rgb = vec(shape.rgb) * lighting.tint

    colour = illuminate(world, shape, 0, lighting.plain_lights, shape.emission + world.ambient, rgb, eye, point, normal)
    for light in range(lighting.plain_lights, world.light_count):
        contribution = illuminate(world, shape, light, light + 1, np.float32(0), rgb, eye, point, normal)
        lit = (depth > 0.0) & (contribution.x + contribution.y + contribution.z > 0.0)
        colour += contribution * light_visibility(world, world.lights[light], index, point, normal, lit)
    if shape.textured:
        return minimum(colour * _solid_texture(world, shape, view, centres, depth, normal), 255.0)
    return minimum(colour, 1.0) * 255.0
