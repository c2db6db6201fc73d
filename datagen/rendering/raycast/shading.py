"""The colour of one shape over a tile. As in multisampling, a shape is shaded once a pixel, at the pixel's centre."""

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
from .lighting import exposure, illuminate
from .records import Record
from .sampling import sample_cube, sample_flat
from .shapes import outward, to_local, to_world
from .wrapping import cube_direction, flat_place

# MuJoCo's facets are never quite edge-on, which limits how far their colours are extrapolated.
_LEAST_COSINE = 0.2
# Nor do a facet's normals follow a sharp bend. This is the tangent of the most that a normal is turned.
_MOST_TURN = 1.5
# A colour that is extrapolated past black or white is clipped, so a little less than the whole turn fits best.
_TURN_SHARE = 0.9


class Pass(NamedTuple):
    """How a shape is lit."""

    plain_lights: int  # This many lights are summed before clamping. Each of the rest is added on, behind its shadows.
    tint: Floats  # Scales the shape's own colour, but not its highlights.


@kernel
def _texture(stage: Record, shape: Record, place: Vec, right: Vec, up: Vec, wanted: Mask) -> Vec:
    """Returns the texture's colour, from 0 to 255, at a place that changes by `right` and `up` a pixel."""
    scale = vec(shape.texture_scale)
    place, right, up = place * scale, right * scale, up * scale
    if shape.texture.is_cube:
        return sample_cube(stage.texel_address, shape.texture, place, right, up, wanted)
    return sample_flat(stage.texel_address, shape.texture, place + vec(shape.texture_shift), right, up, wanted)


@inlined
def _grid_lines(coordinate: Floats, half_size: float, spacing: float) -> tuple[Floats, Floats]:
    """Returns the lines of a plane's grid on either side of a coordinate. The outermost cells are cut short."""
    inside = half_size * 0.99999
    low = floor(clamp(coordinate, -inside, inside) * (1.0 / spacing)) * spacing
    return maximum(low, -half_size), minimum(low + spacing, half_size)


@inlined
def _triangle(shape: Record, local: Vec) -> tuple[tuple[Vec, Vec, Vec], tuple[Floats, Floats, Floats]]:
    """Returns the corners, in the world, of the plane's triangle that holds each point, and their weights."""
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
def shade_plane(stage: Record, index: int, view: Record, centres: Vec, wanted: Mask, how: Pass) -> Vec:
    """Lights a plane at the vertices of its grid, which is why a coarse floor shows no pool of light."""
    shape, eye = stage.shapes[index], vec(view.eye)
    origin, ray = to_local(shape, eye - vec(shape.pos)), to_local(shape, centres)
    # A pixel on the horizon may have its centre in the sky.
    depth = minimum(absolute(origin.z / ray.z), stage.far * 16.0)
    local = origin + ray * depth
    corners, weights = _triangle(shape, local)
    normal, rgb = per_pixel(vec(shape.z_axis)), vec(shape.rgb) * how.tint

    colour = per_pixel(vec(0.0, 0.0, 0.0))
    for last in range(how.plain_lights, stage.light_count + 1):
        first = 0 if last == how.plain_lights else last - 1
        glow = np.float32(shape.emission + stage.ambient if last == how.plain_lights else 0)
        share = per_pixel(vec(0.0, 0.0, 0.0))
        for corner in range(3):
            share += illuminate(stage, shape, first, last, glow, rgb, eye, corners[corner], normal) * weights[corner]
        share = clamp(share, 0.0, 1.0)
        if last > how.plain_lights and bits(share.x + share.y + share.z > 0.0):
            share *= exposure(stage, stage.lights[first], index, eye + centres * depth, normal, wanted)
        colour += share
    if shape.textured:
        place = vec(local.x, local.y, 0.0)
        return minimum(colour * _texture(stage, shape, place, step_right(place), step_up(place), wanted), 255.0)
    return minimum(colour, 1.0) * 255.0


@inlined
def _surface(shape: Record, eye: Vec, centres: Vec, rays: Vec, depth: Floats, covered: Mask) -> tuple[Floats, Vec]:
    """Returns the depth and the local normal at which to shade each pixel.

    OpenGL extends the facet under each sample to the pixel's centre, even past the outline. The tangent plane stands in
    for the facet, and a normal that is left at the length this gives it extends the diffuse light in the same way.
    """
    origin, centre, ray = to_local(shape, eye - vec(shape.pos)), to_local(shape, centres), to_local(shape, rays)
    point = origin + ray * depth
    normal = outward(shape, point, point)
    scale = 1.0 / sqrt(dot(normal, normal))
    normal *= scale
    centre_depth = depth + depth * dot(normal, ray - centre) / minimum(dot(normal, centre), -_LEAST_COSINE)
    turn = outward(shape, point, origin + centre * centre_depth) * scale
    turn -= normal * dot(turn, normal)
    normal += turn * minimum(_MOST_TURN / sqrt(dot(turn, turn)), _TURN_SHARE)
    share = 1.0 / maximum(sum_samples(where(covered, 1.0, 0.0)), 1.0)
    return sum_samples(where(covered, centre_depth, 0.0)) * share, sum_samples(where(covered, normal, 0.0)) * share


@kernel
def _solid_texture(stage: Record, shape: Record, view: Record, centres: Vec, depth: Floats, normal: Vec) -> Vec:
    size = vec(shape.size)
    point = to_local(shape, vec(view.eye) + centres * depth - vec(shape.pos))
    # The neighbouring pixels may miss the shape, so the steps to them are taken on the tangent plane.
    slide = centres * (1.0 / minimum(dot(normal, centres), -_LEAST_COSINE))
    right = to_local(shape, (vec(view.right) - slide * dot(normal, vec(view.right))) * depth)
    up = to_local(shape, (vec(view.up) - slide * dot(normal, vec(view.up))) * depth)
    if shape.texture.is_cube:
        place, right, up = cube_direction(shape, point), right / size, up / size
    else:
        place = flat_place(shape, point, point)
        right, up = flat_place(shape, point, point + right) - place, flat_place(shape, point, point + up) - place
    return _texture(stage, shape, place, right, up, depth > 0.0)


@kernel
def shade_solid(
    stage: Record, index: int, view: Record, centres: Vec, rays: Vec, depths: Floats, covered: Mask, how: Pass
) -> Vec:
    """Lights a solid at each pixel. OpenGL does it at vertices, which on a solid are about as dense."""
    shape, eye = stage.shapes[index], vec(view.eye)
    depth, normal = _surface(shape, eye, centres, rays, depths, covered)
    point, normal, rgb = eye + centres * depth, to_world(shape, normal), vec(shape.rgb) * how.tint

    colour = illuminate(stage, shape, 0, how.plain_lights, shape.emission + stage.ambient, rgb, eye, point, normal)
    for light in range(how.plain_lights, stage.light_count):
        share = illuminate(stage, shape, light, light + 1, np.float32(0), rgb, eye, point, normal)
        lit = (depth > 0.0) & (share.x + share.y + share.z > 0.0)
        colour += share * exposure(stage, stage.lights[light], index, point, normal, lit)
    if shape.textured:
        return minimum(colour * _solid_texture(stage, shape, view, centres, depth, normal), 255.0)
    return minimum(colour, 1.0) * 255.0
