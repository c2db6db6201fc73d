"""Ray intersections and normals for the six primitive shapes.

Each `_hit_*` function works in the shape's own frame. It returns the t at which origin + t * ray enters the shape, or
MISS. A solid has only its outside, as under back-face culling. Discriminants are computed from a ray's closest point to
the centre, because the textbook b^2 - 4ac cancels in float32 for a small shape that is far away.
"""

import math

from .lanes import Floats, Vec, absolute, clamp, dot, inlined, kernel, maximum, minimum, sqrt, vec, where
from .records import BOX, CAPSULE, CYLINDER, PLANE, Record

MISS = math.inf
_TINY = 1e-12


@inlined
def to_local(shape: Record, vector: Vec) -> Vec:
    """Rotates a vector from world axes to the shape's."""
    return vec(dot(vector, vec(shape.x_axis)), dot(vector, vec(shape.y_axis)), dot(vector, vec(shape.z_axis)))


@inlined
def to_world(shape: Record, vector: Vec) -> Vec:
    """Rotates a vector from the shape's axes to the world's."""
    return vec(shape.x_axis) * vector.x + vec(shape.y_axis) * vector.y + vec(shape.z_axis) * vector.z


@inlined
def height_above(shape: Record, point: Vec) -> Floats:
    """Returns a world point's signed distance from the shape's own xy plane."""
    return dot(point - vec(shape.pos), vec(shape.z_axis))


@inlined
def _hit_plane(size: Vec, origin: Vec, ray: Vec) -> Floats:
    distance = (0.0 - origin.z) / ray.z
    point = absolute(origin + ray * distance)
    return where((point.x <= size.x) & (point.y <= size.y), distance, MISS)


@inlined
def _hit_ball(radius: float, origin: Vec, ray: Vec) -> Floats:
    scale = 1.0 / dot(ray, ray)
    behind = dot(origin, ray) * scale
    closest = origin - ray * behind
    discriminant = radius * radius - dot(closest, closest)
    return where(discriminant >= 0.0, 0.0 - behind - sqrt(maximum(discriminant * scale, 0.0)), MISS)


@inlined
def _cross_tube(radius: float, origin: Vec, ray: Vec) -> tuple[Floats, Floats, Floats]:
    """Returns where a ray enters and leaves the infinite cylinder around z, and a number below 0 if it misses."""
    scale = 1.0 / maximum(ray.x * ray.x + ray.y * ray.y, _TINY)
    middle = 0.0 - (origin.x * ray.x + origin.y * ray.y) * scale
    closest = origin + ray * middle
    discriminant = radius * radius - (closest.x * closest.x + closest.y * closest.y)
    half = sqrt(maximum(discriminant * scale, 0.0))
    return middle - half, middle + half, discriminant


@inlined
def _hit_capsule(size: Vec, origin: Vec, ray: Vec) -> Floats:
    # A capsule is a sliding ball, and a ray first meets the one that is level with its entry into the tube.
    entry, _, _ = _cross_tube(size.x, origin, ray)
    level = clamp(origin.z + ray.z * entry, -size.z, size.z)
    return _hit_ball(size.x, vec(origin.x, origin.y, origin.z - level), ray)


@inlined
def _hit_cylinder(size: Vec, origin: Vec, ray: Vec) -> Floats:
    entry, leave, discriminant = _cross_tube(size.x, origin, ray)
    scale = 1.0 / ray.z
    bottom = (-size.z - origin.z) * scale
    top = (size.z - origin.z) * scale
    entry, leave = maximum(minimum(bottom, top), entry), minimum(maximum(bottom, top), leave)
    return where((discriminant >= 0.0) & (entry <= leave), entry, MISS)


@inlined
def _hit_box(size: Vec, origin: Vec, ray: Vec) -> Floats:
    scale = 1.0 / ray
    low = (0.0 - size - origin) * scale
    high = (size - origin) * scale
    entries, exits = minimum(low, high), maximum(low, high)
    entry = maximum(maximum(entries.x, entries.y), entries.z)
    return where(entry <= minimum(minimum(exits.x, exits.y), exits.z), entry, MISS)


@kernel
def hit(shape: Record, world_origin: Vec, world_ray: Vec) -> Floats:
    """Returns the t at which each line world_origin + t * world_ray enters the shape, or MISS. It may be negative."""
    origin = to_local(shape, world_origin - vec(shape.pos))
    ray = to_local(shape, world_ray)
    size = vec(shape.size)
    if shape.kind == PLANE:
        return _hit_plane(size, origin, ray)
    if shape.kind == CAPSULE:
        return _hit_capsule(size, origin, ray)
    if shape.kind == CYLINDER:
        return _hit_cylinder(size, origin, ray)
    if shape.kind == BOX:
        return _hit_box(size, origin, ray)
    to_unit_sphere = 1.0 / size
    return _hit_ball(1.0, origin * to_unit_sphere, ray * to_unit_sphere)


@inlined
def outward_normal(shape: Record, point: Vec, nearby: Vec) -> Vec:
    """Returns the outward normal of the face that contains `point`, extrapolated linearly to `nearby`.

    Both points and the result are in the shape's frame. The normal is not of unit length.
    """
    size = vec(shape.size)
    if shape.kind == CAPSULE:
        level = where(absolute(point.z) < size.z, nearby.z, clamp(point.z, -size.z, size.z))
        return vec(nearby.x, nearby.y, nearby.z - level)
    beyond = absolute(point) - size
    if shape.kind == CYLINDER:
        on_cap = beyond.z > sqrt(point.x * point.x + point.y * point.y) - size.x
        return where(on_cap, vec(0.0, 0.0, point.z), vec(nearby.x, nearby.y, 0.0))
    if shape.kind == BOX:
        other = where(beyond.y > beyond.z, vec(0.0, point.y, 0.0), vec(0.0, 0.0, point.z))
        return where(beyond.x > maximum(beyond.y, beyond.z), vec(point.x, 0.0, 0.0), other)
    return nearby * (size.x / (size * size))
