"""How MuJoCo lays a texture on a solid. Points are in the solid's frame."""

from .lanes import Floats, Vec, absolute, clamp, floor, inlined, kernel, maximum, minimum, sqrt, vec, where
from .records import BOX, CAPSULE, CYLINDER, Record
from .shapes import outward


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
    """A cube texture is projected on the unit shape, before that is stretched to size."""
    size = vec(shape.size)
    if shape.kind == CAPSULE:
        level = clamp(point.z, -size.z, size.z)
        return vec(point.x / size.x, point.y / size.y, level / size.z + (point.z - level) / size.x)
    return point / size


@kernel
def flat_place(shape: Record, point: Vec, nearby: Vec) -> Vec:
    """Returns (u, v, 0) for `nearby`, on the face that holds `point`. Each face takes the whole of a flat texture."""
    place, face = nearby / vec(shape.size), outward(shape, point, point)
    middle = 0.5 + place * vec(0.5, 0.5, -0.5)
    if shape.kind == BOX:
        u = where(face.x == 0.0, middle.x, middle.y)
        return vec(u, where(face.z == 0.0, middle.z, 1.0 - middle.y), 0.0)
    # The longitude is measured on from the point's own, so that the seam never comes between the two.
    own = point / vec(shape.size)
    start = _turns(own.y, own.x)
    longitude = start - floor(start) + _turns(own.x * place.y - own.y * place.x, own.x * place.x + own.y * place.y)
    if shape.kind == CYLINDER:
        return where(face.z == 0.0, vec(longitude, middle.z, 0.0), vec(middle.x, middle.y, 0.0))
    if shape.kind == CAPSULE:
        normal = outward(shape, point, nearby)
        latitude = _turns(normal.z, sqrt(normal.x * normal.x + normal.y * normal.y))
        on_end = where(face.z > 0.0, 1.0, 0.0) - 4.0 * latitude
        return vec(longitude, where(face.z == 0.0, middle.z, on_end), 0.0)
    return vec(longitude, 0.5 - 2.0 * _turns(place.z, sqrt(place.x * place.x + place.y * place.y)), 0.0)
