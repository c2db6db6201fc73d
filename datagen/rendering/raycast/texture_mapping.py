"""Computes texture coordinates on solids, as MuJoCo does. Points are in the solid's own frame."""

from .lanes import Floats, Vec, absolute, clamp, floor, inlined, kernel, maximum, minimum, sqrt, vec, where
from .records import BOX, CAPSULE, CYLINDER, Record
from .shapes import outward_normal


@kernel
def _turns(y: Floats, x: Floats) -> Floats:
    """Returns atan2(y, x) in turns, from -0.5 to 0.5, to within 2e-5."""
    rise, run = absolute(y), absolute(x)
    ratio = minimum(rise, run) / maximum(maximum(rise, run), 1e-30)
    square = ratio * ratio
    angle = ratio * (0.159030 + square * (-0.051117 + square * (0.023279 - square * 0.006205)))
    angle = where(rise > run, 0.25 - angle, angle)
    angle = where(x < 0.0, 0.5 - angle, angle)
    return where(y < 0.0, 0.0 - angle, angle)


@inlined
def cube_direction(shape: Record, point: Vec) -> Vec:
    """Returns the direction in which to sample a cube texture: the point, scaled back onto the unit shape."""
    size = vec(shape.size)
    if shape.kind == CAPSULE:
        level = clamp(point.z, -size.z, size.z)
        return vec(point.x / size.x, point.y / size.y, level / size.z + (point.z - level) / size.x)
    return point / size


@kernel
def flat_coordinates(shape: Record, point: Vec, nearby: Vec) -> Vec:
    """Returns the 2D texture coordinates (u, v, 0) of `nearby`, on the face that contains `point`.

    Each face shows the whole texture.
    """
    coordinates = nearby / vec(shape.size)
    face = outward_normal(shape, point, point)
    middle = 0.5 + coordinates * vec(0.5, 0.5, -0.5)
    if shape.kind == BOX:
        u = where(face.x == 0.0, middle.x, middle.y)
        return vec(u, where(face.z == 0.0, middle.z, 1.0 - middle.y), 0.0)
    # The longitude is measured on from the point's own, so that the seam never comes between the two.
    own = point / vec(shape.size)
    start = _turns(own.y, own.x)
    longitude = (
        start
        - floor(start)
        + _turns(own.x * coordinates.y - own.y * coordinates.x, own.x * coordinates.x + own.y * coordinates.y)
    )
    if shape.kind == CYLINDER:
        return where(face.z == 0.0, vec(longitude, middle.z, 0.0), vec(middle.x, middle.y, 0.0))
    if shape.kind == CAPSULE:
        normal = outward_normal(shape, point, nearby)
        latitude = _turns(normal.z, sqrt(normal.x * normal.x + normal.y * normal.y))
        on_end = where(face.z > 0.0, 1.0, 0.0) - 4.0 * latitude
        return vec(longitude, where(face.z == 0.0, middle.z, on_end), 0.0)
    return vec(
        longitude,
        0.5 - 2.0 * _turns(coordinates.z, sqrt(coordinates.x * coordinates.x + coordinates.y * coordinates.y)),
        0.0,
    )
