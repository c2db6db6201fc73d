"""What lies beyond the shapes: the sky, and the haze where an endless floor meets it."""

import math

from .lanes import Floats, Mask, Vec, absolute, clamp, dot, inlined, kernel, maximum, per_pixel, sqrt, vec, where
from .records import Record
from .sampling import sample_cube
from .shapes import height_above

# MuJoCo's sky is a drum about the camera, with this share of the far distance as its radius and half its height.
_SKY_REACH = 0.7


@inlined
def sky_depth(stage: Record, rays: Vec) -> Floats:
    return stage.far * _SKY_REACH / maximum(sqrt(rays.x * rays.x + rays.y * rays.y), absolute(rays.z))


@inlined
def _y_up(vector: Vec) -> Vec:
    return per_pixel(vec(vector.x, vector.z, 0.0 - vector.y))


@inlined
def sky_colour(view: Record, address: int, texture: Record, centres: Vec, wanted: Mask) -> Vec:
    return sample_cube(address, texture, _y_up(centres), _y_up(vec(view.right)), _y_up(vec(view.up)), wanted)


@inlined
def _meet_haze(stage: Record, width: float, rays: Vec) -> tuple[Floats, Floats]:
    """Returns the depth at which rays meet the haze, and the height there: 0 on the floor and 1 at eye level."""
    floor = stage.shapes[stage.horizon]
    radius, elevation = stage.far * _SKY_REACH, height_above(floor, vec(stage.camera.eye))
    rise = dot(rays, vec(floor.z_axis))
    run = sqrt(maximum(dot(rays, rays) - rise * rise, 0.0))
    depth = radius / (run - rise * (radius * width / elevation))
    return depth, 1.0 + depth * rise * (1.0 / elevation)


@kernel
def haze_opacity(stage: Record, width: float, centres: Vec, rays: Vec, depth: Floats) -> Floats:
    """The haze is a ring that leans from the floor, `width` of the way in from the sky, to the sky at eye level."""
    # It is clear at both rims, and opaque where the floor meets the sky behind it.
    lean = math.atan2(1.0, width)
    peak = math.sqrt(0.5) * width * math.sin(lean) / math.sin(0.75 * math.pi - lean)
    distance, height = _meet_haze(stage, width, rays)
    _, centre = _meet_haze(stage, width, centres)
    opacity = clamp(where(height < peak, centre * (1.0 / peak), (1.0 - centre) * (1.0 / (1.0 - peak))), 0.0, 1.0)
    return where((distance > 0.0) & (distance <= depth) & (height >= 0.0) & (height <= 1.0), opacity, 0.0)
