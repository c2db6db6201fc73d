"""OpenGL's fixed-function lighting, and shadows where MuJoCo's shadow maps would put them."""

from .culling import shapes_in_cone
from .lanes import (
    Floats,
    Mask,
    Vec,
    absolute,
    bits,
    dot,
    highest,
    inlined,
    kernel,
    lowest,
    maximum,
    minimum,
    per_pixel,
    sqrt,
    unit,
    vec,
    where,
)
from .mesh_hits import blocked_by_mesh
from .records import MESH, PLANE, Record
from .shapes import MISS, hit

# Far below one level of 255, and far enough above zero that products are never denormal, which is slow.
_NEGLIGIBLE = 1e-9
# Stands in for the shadow map's polygon offset: a blocker must be this much nearer the light, in proportion.
_SHADOW_BIAS = 1e-3


@inlined
def _power(base: Floats, exponent: float) -> Floats:
    """Returns base^exponent: exact for a whole exponent, by repeated squaring, and interpolated between whole ones."""
    whole = int(exponent)
    base = maximum(base, _NEGLIGIBLE)
    result = 1.0 + (base - 1.0) * (exponent - whole)
    while whole > 0:
        if whole & 1:
            result = maximum(result * base, _NEGLIGIBLE)
        base = maximum(base * base, _NEGLIGIBLE)
        whole >>= 1
    return result


@inlined
def _incoming(light: Record, point: Vec) -> tuple[Vec, Floats]:
    """Returns the unit vector from `point` towards a light, and the fraction of its strength that arrives there."""
    if not light.is_spot:
        return per_pixel(0.0 - vec(light.direction)), per_pixel(1.0)
    offset = vec(light.pos) - point
    squared = dot(offset, offset)
    distance = sqrt(squared)
    towards = offset * (1.0 / distance)
    cosine = 0.0 - dot(towards, vec(light.direction))
    falloff = dot(vec(light.attenuation), vec(1.0, distance, squared))
    return towards, where(cosine >= light.cos_cutoff, _power(cosine, light.exponent) / falloff, 0.0)


@kernel
def illuminate(
    world: Record, shape: Record, first: int, last: int, self_lit: float, rgb: Vec, eye: Vec, point: Vec, normal: Vec
) -> Vec:
    """Returns the Blinn-Phong colour of one lighting pass, clamped to at most 1. It ignores shadows.

    Args:
        first, last: the pass sums the lights from `first` to `last` - 1.
        self_lit: the fraction of the shape's colour that shows without them: emission plus global ambient light.
        rgb: the shape's colour.
        eye, point, normal: the camera's position, and the surface's position and normal, in world coordinates.
    """
    colour = per_pixel(rgb * self_lit)
    to_eye = unit(eye - point)
    length = dot(normal, normal)
    for index in range(first, last):
        light = world.lights[index]
        towards, strength = _incoming(light, point)
        if not bits(strength > 0.0):
            continue
        facing = dot(normal, towards)
        halfway = towards + to_eye
        alignment = dot(normal, halfway) / sqrt(dot(halfway, halfway) * length)
        highlight = where(facing > 0.0, _power(alignment, shape.shininess), 0.0)
        ambient_and_diffuse = rgb * vec(light.ambient) + rgb * vec(light.diffuse) * maximum(facing, 0.0)
        colour += (ambient_and_diffuse + vec(light.specular) * shape.specular * highlight) * strength
    return minimum(colour, 1.0)


@kernel
def light_visibility(world: Record, light: Record, receiver: int, point: Vec, normal: Vec, wanted: Mask) -> Floats:
    """Returns 0 where a point on the shape with index `receiver` is in the shadow of `light`, and 1 elsewhere.

    It casts shadow rays, but only for `wanted` pixels inside the area that MuJoCo's shadow map would cover.
    """
    source, direction = vec(light.pos), vec(light.direction)
    offset = point - source
    depth = dot(offset, direction)
    off_axis = maximum(absolute(dot(offset, vec(light.map_right))), absolute(dot(offset, vec(light.map_up))))
    reach = depth * light.map_reach if light.is_spot else per_pixel(light.map_reach)
    mapped = wanted & (off_axis < reach) & (depth > world.near)
    if not bits(mapped):
        return per_pixel(1.0)

    ray = offset if light.is_spot else direction * depth
    visible = per_pixel(1.0)
    # A primitive solid is convex, so it hides just those of its own points that face away.
    if world.shapes[receiver].kind not in (PLANE, MESH) and world.shapes[receiver].casts_shadow:
        visible = where(mapped & (dot(normal, ray) > 0.0), 0.0, 1.0)
    low = lowest(where(mapped, point, MISS))
    high = highest(where(mapped, point, -MISS))
    centre = (low + high) * 0.5
    half = (high - low) * 0.5
    axis = unit(source - centre) if light.is_spot else 0.0 - direction
    count = shapes_in_cone(world, centre, axis, sqrt(dot(half, half)), 0.0, world.blockers)
    for slot in range(count):
        index = world.blockers[slot]
        shape = world.shapes[index]
        if shape.casts_shadow and shape.kind == MESH:
            far = where(mapped & (visible > 0.0), 1.0 - _SHADOW_BIAS, -MISS)
            visible = where(blocked_by_mesh(world, shape, point - ray, ray, world.near / depth, far), 0.0, visible)
        elif shape.casts_shadow and index != receiver:
            fraction = hit(shape, point - ray, ray)
            visible = where(mapped & (fraction < 1.0 - _SHADOW_BIAS) & (fraction * depth > world.near), 0.0, visible)
    return visible
