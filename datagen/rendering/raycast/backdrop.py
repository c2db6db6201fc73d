"""The sky, and the haze where an infinite floor meets it."""

import math

from .lanes import Floats, Mask, Vec, absolute, clamp, dot, inlined, kernel, maximum, per_pixel, sqrt, vec, where
from .records import Record
from .sampling import sample_cube
from .shapes import height_above

# MuJoCo's sky is a cylinder around the camera. Its radius and half-height are this fraction of the far distance.
_SKY_REACH = 0.7


@inlined
def sky_depth(world: Record, rays: Vec) -> Floats:
    """Returns the depth at which each ray meets the sky's cylinder."""
    return world.far * _SKY_REACH / maximum(sqrt(rays.x * rays.x + rays.y * rays.y), absolute(rays.z))


@inlined
def _y_up(vector: Vec) -> Vec:
    """Converts from MuJoCo's z-up axes to the y-up axes of OpenGL's cube maps."""
    return per_pixel(vec(vector.x, vector.z, 0.0 - vector.y))


@inlined
def sky_colour(view: Record, address: int, texture: Record, centres: Vec, wanted: Mask) -> Vec:
    """Returns the skybox's colour, from 0 to 255, along the ray through each pixel's centre."""
    return sample_cube(address, texture, _y_up(centres), _y_up(vec(view.right)), _y_up(vec(view.up)), wanted)


@inlined
def _intersect_haze(world: Record, width: float, rays: Vec) -> tuple[Floats, Floats]:
    """Returns the depth at which rays meet the haze, and the height there: 0 on the floor and 1 at eye level."""
    floor = world.shapes[world.horizon]
    radius = world.far * _SKY_REACH
    elevation = height_above(floor, vec(world.camera.eye))
    rise = dot(rays, vec(floor.z_axis))
    run = sqrt(maximum(dot(rays, rays) - rise * rise, 0.0))
    depth = radius / (run - rise * (radius * width / elevation))
    return depth, 1.0 + depth * rise * (1.0 / elevation)


@inlined
def _in_haze(distance: Floats, height: Floats, depth: Floats) -> Mask:
    """Returns which rays meet the haze between its two rims, and in front of `depth`."""
    return (distance > 0.0) & (distance <= depth) & (height >= 0.0) & (height <= 1.0)


@inlined
def haze_depth(world: Record, width: float, rays: Vec, depth: Floats) -> Floats:
    """Returns the haze's depth where it is in front of `depth`, and `depth` elsewhere."""
    distance, height = _intersect_haze(world, width, rays)
    return where(_in_haze(distance, height, depth), distance, depth)


@kernel
def haze_opacity(world: Record, width: float, centres: Vec, rays: Vec, depth: Floats) -> Floats:
    """Returns the haze's opacity, from 0 to 1, for each sample; 0 where a shape at `depth` is in front of it.

    The haze is a slanted ring. Its top is on the sky at eye level, and its bottom is on the floor, `width` of the way
    in from the sky.
    """
    # It is clear at both rims, and opaque where the floor meets the sky behind it.
    lean = math.atan2(1.0, width)
    peak = math.sqrt(0.5) * width * math.sin(lean) / math.sin(0.75 * math.pi - lean)
    distance, height = _intersect_haze(world, width, rays)
    _, centre = _intersect_haze(world, width, centres)
    opacity = clamp(where(height < peak, centre * (1.0 / peak), (1.0 - centre) * (1.0 / (1.0 - peak))), 0.0, 1.0)
    return where(_in_haze(distance, height, depth), opacity, 0.0)
