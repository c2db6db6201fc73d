"""OpenGL's fixed-function lighting, and shadows where MuJoCo's shadow maps would put them."""

from .culling import gather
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
from .records import PLANE, Record
from .shapes import MISS, hit

# Far below one level of 255, and far enough above zero that products are never denormal, which is slow.
_NEGLIGIBLE = 1e-9
# Stands in for the shadow map's polygon offset: a blocker must be this much nearer the light, in proportion.
_SHADOW_BIAS = 1e-3


@inlined
def _power(base: Floats, exponent: float) -> Floats:
    """Exact for a whole exponent, by repeated squaring, and linear between two whole ones."""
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
    """Returns the unit vector towards a light, and the share of its strength that arrives."""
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
    stage: Record, shape: Record, first: int, last: int, glow: float, rgb: Vec, eye: Vec, point: Vec, normal: Vec
) -> Vec:
    """Returns the colour, at most 1, of one drawing pass: `glow` of the shape's own, and lights first to last - 1."""
    colour = per_pixel(rgb * glow)
    to_eye = unit(eye - point)
    length = dot(normal, normal)
    for index in range(first, last):
        light = stage.lights[index]
        towards, strength = _incoming(light, point)
        if not bits(strength > 0.0):
            continue
        facing = dot(normal, towards)
        halfway = towards + to_eye
        alignment = dot(normal, halfway) / sqrt(dot(halfway, halfway) * length)
        gloss = where(facing > 0.0, _power(alignment, shape.shininess), 0.0)
        matte = rgb * vec(light.ambient) + rgb * vec(light.diffuse) * maximum(facing, 0.0)
        colour += (matte + vec(light.specular) * shape.specular * gloss) * strength
    return minimum(colour, 1.0)


@kernel
def exposure(stage: Record, light: Record, receiver: int, point: Vec, normal: Vec, wanted: Mask) -> Floats:
    """Returns 0 where a point on shape `receiver` is in shadow, and 1 elsewhere."""
    source, direction = vec(light.pos), vec(light.direction)
    offset = point - source
    depth = dot(offset, direction)
    aside = maximum(absolute(dot(offset, vec(light.map_right))), absolute(dot(offset, vec(light.map_up))))
    reach = depth * light.map_reach if light.is_spot else per_pixel(light.map_reach)
    mapped = wanted & (aside < reach) & (depth > stage.near)
    if not bits(mapped):
        return per_pixel(1.0)

    ray = offset if light.is_spot else direction * depth
    exposed = per_pixel(1.0)
    # A solid is convex, so it hides just those of its own points that face away.
    if stage.shapes[receiver].kind != PLANE and stage.shapes[receiver].casts_shadow:
        exposed = where(mapped & (dot(normal, ray) > 0.0), 0.0, 1.0)
    low, high = lowest(where(mapped, point, MISS)), highest(where(mapped, point, -MISS))
    centre, half = (low + high) * 0.5, (high - low) * 0.5
    axis = unit(source - centre) if light.is_spot else 0.0 - direction
    count = gather(stage, centre, axis, sqrt(dot(half, half)), 0.0, stage.blockers)
    for slot in range(count):
        index = stage.blockers[slot]
        if index != receiver and stage.shapes[index].casts_shadow:
            share = hit(stage.shapes[index], point - ray, ray)
            exposed = where(mapped & (share < 1.0 - _SHADOW_BIAS) & (share * depth > stage.near), 0.0, exposed)
    return exposed
