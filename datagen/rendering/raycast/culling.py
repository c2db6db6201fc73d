"""Finds the few shapes that a cone of rays can touch, by testing the cone against each shape's bounding capsule."""

import numpy as np

from .lanes import PIXELS, Vec, bits, clamp, dot, first_bit, inlined, kernel, load, maximum, sqrt, vec
from .records import CAPSULE, CYLINDER, ELLIPSOID, PLANE, SPHERE, Record


@kernel
def set_bounds(bounds: Record, index: int, shape: Record) -> None:
    """Stores the bounding capsule of `shape` at `index`: a segment along its longest axis, and a radius."""
    size = vec(shape.size)
    if shape.kind in (CAPSULE, CYLINDER):
        reach = vec(shape.z_axis) * size.z
        radius = size.x
    else:
        thickness = np.float32(0) if shape.kind == PLANE else size.z
        if size.x >= size.y and size.x >= thickness:
            reach = vec(shape.x_axis) * size.x
            first = size.y
            second = thickness
        elif size.y >= thickness:
            reach = vec(shape.y_axis) * size.y
            first = size.x
            second = thickness
        else:
            reach = vec(shape.z_axis) * thickness
            first = size.x
            second = size.y
        is_round = shape.kind in (SPHERE, ELLIPSOID)
        radius = maximum(first, second) if is_round else sqrt(first * first + second * second)
        if shape.kind == SPHERE:
            reach = reach * 0.0
    start = vec(shape.pos) - reach
    span = reach * 2.0
    bounds.x[index], bounds.y[index], bounds.z[index] = start.x, start.y, start.z
    bounds.span_x[index], bounds.span_y[index], bounds.span_z[index] = span.x, span.y, span.z
    bounds.radius[index] = radius


@inlined
def _touched(bounds: Record, first: int, origin: Vec, axis: Vec, margin: float, spread: float) -> int:
    """Tests the cone against the 16 capsules from `first` on. Returns a bit for each, set if they may touch."""
    start = vec(load(bounds.x, first), load(bounds.y, first), load(bounds.z, first)) - origin
    span = vec(load(bounds.span_x, first), load(bounds.span_y, first), load(bounds.span_z, first))
    start_along, span_along = dot(start, axis), dot(span, axis)
    start, span = start - axis * start_along, span - axis * span_along
    closest = start - span * clamp(dot(start, span) / dot(span, span), -1.0, 0.0)
    radius = load(bounds.radius, first) + margin
    farthest = start_along + maximum(span_along, 0.0) + radius
    radius += farthest * spread
    return bits((dot(closest, closest) <= radius * radius) & (farthest > 0.0))


@kernel
def shapes_in_cone(world: Record, origin: Vec, axis: Vec, margin: float, spread: float, found: np.ndarray) -> int:
    """Writes the indices of the shapes that may touch a cone into `found`, in order. Returns their number.

    The cone opens from `origin` along the unit vector `axis`, with a radius of margin + spread * distance.
    """
    count = 0
    for first in range(0, world.shape_count, PIXELS):
        touched = np.int64(_touched(world.bounds, first, origin, axis, margin, spread))
        touched &= (1 << min(world.shape_count - first, PIXELS)) - 1
        while touched:
            found[count] = first + first_bit(touched)
            count += 1
            touched &= touched - 1
    return count
