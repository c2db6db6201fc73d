"""Intersects a tile's rays with a mesh. The rays go down its bounding-volume hierarchy together."""

from .lanes import (
    Floats,
    Mask,
    Vec,
    array_at,
    bits,
    cross,
    dot,
    highest,
    inlined,
    kernel,
    lowest,
    maximum,
    minimum,
    per_pixel,
    per_sample,
    vec,
    where,
)
from .records import NODE, NONE, TRIANGLE, Record
from .shapes import MISS, to_local


@inlined
def _enters(node: Record, origin: Vec, inverse_ray: Vec, near: Floats, far: Floats) -> bool:
    """Returns whether any ray passes through a node's box between the distances `near` and `far`."""
    low = (vec(node.low) - origin) * inverse_ray
    high = (vec(node.high) - origin) * inverse_ray
    entries, exits = minimum(low, high), maximum(low, high)
    entry = maximum(maximum(entries.x, entries.y), maximum(entries.z, near))
    return bits(entry <= minimum(minimum(exits.x, exits.y), minimum(exits.z, far))) != 0


@inlined
def _edge_sides(triangle: Record, origin: Vec, ray: Vec) -> Vec:
    """Returns on which side of each edge a ray passes. All are negative if it hits the front, and positive the back.

    Two triangles get exactly opposite numbers for the edge that they share, so no ray slips between them.
    """
    a, b, c = vec(triangle.corners[0]), vec(triangle.corners[1]), vec(triangle.corners[2])
    twice = origin + origin
    return vec(
        dot(cross(b + c - twice, c - b), ray),
        dot(cross(c + a - twice, a - c), ray),
        dot(cross(a + b - twice, b - a), ray),
    )


@inlined
def _plane(triangle: Record, origin: Vec) -> tuple[Vec, Floats]:
    """Returns a triangle's outward normal, and its dot product with the way from `origin` to the triangle."""
    a = vec(triangle.corners[0])
    normal = cross(vec(triangle.corners[1]) - a, vec(triangle.corners[2]) - a)
    return normal, dot(a - origin, normal)


@inlined
def _leaf_triangles(mesh: Record, node: int) -> range:
    """Returns the indices of the triangles in a leaf. The leaves share the mesh's triangles evenly, in order."""
    leaf = node - (1 << mesh.levels)
    return range(leaf * mesh.triangle_count >> mesh.levels, (leaf + 1) * mesh.triangle_count >> mesh.levels)


@kernel
def nearest_triangle(
    world: Record, shape: Record, eye: Vec, world_rays: Vec, near: Floats, far: Floats
) -> tuple[Floats, Floats]:
    """Finds the first triangle whose front each sample's ray hits, between the depths `near` and `far`.

    Returns each sample's depth and triangle, or MISS and NONE.
    """
    mesh = shape.mesh
    nodes = array_at(mesh.nodes_at, 2 << mesh.levels, NODE)
    triangles = array_at(mesh.triangles_at, mesh.triangle_count, TRIANGLE)
    origin = to_local(shape, eye - vec(shape.pos))
    ray = to_local(shape, world_rays)
    inverse_ray = 1.0 / ray
    heading = lowest(ray) + highest(ray)
    backwards = int(heading.x < 0) | int(heading.y < 0) << 1 | int(heading.z < 0) << 2
    found = per_sample(NONE)

    pending = world.pending_nodes
    pending[0] = 1
    count = 1
    while count:
        count -= 1
        node = pending[count]
        if not _enters(nodes[node], origin, inverse_ray, near, far):
            continue
        if node < 1 << mesh.levels:
            # The nearer child goes first, so that its hits rule out most of the other.
            nearer = 2 * node + (backwards >> nodes[node].split & 1)
            pending[count], pending[count + 1] = nearer ^ 1, nearer
            count += 2
            continue
        for index in _leaf_triangles(mesh, node):
            normal, offset = _plane(triangles[index], origin)
            if offset < 0:
                sides = _edge_sides(triangles[index], origin, ray)
                inside = maximum(maximum(sides.x, sides.y), sides.z) <= 0.0
                if bits(inside):
                    distance = offset / dot(normal, ray)
                    closer = inside & (distance >= near) & (distance <= far)
                    found, far = where(closer, index, found), where(closer, distance, far)
    return where(found >= 0.0, far, MISS), found


@kernel
def blocked_by_mesh(world: Record, shape: Record, start: Vec, world_ray: Vec, near: Floats, far: Floats) -> Mask:
    """Returns which pixels' rays start + t * world_ray hit either side of any triangle, for t from `near` to `far`."""
    mesh = shape.mesh
    nodes = array_at(mesh.nodes_at, 2 << mesh.levels, NODE)
    triangles = array_at(mesh.triangles_at, mesh.triangle_count, TRIANGLE)
    origin = to_local(shape, start - vec(shape.pos))
    ray = to_local(shape, world_ray)
    inverse_ray = 1.0 / ray
    blocked = per_pixel(0.0)

    pending = world.pending_nodes
    pending[0] = 1
    count = 1
    while count:
        count -= 1
        node = pending[count]
        if not _enters(nodes[node], origin, inverse_ray, near, far):
            continue
        if node < 1 << mesh.levels:
            pending[count], pending[count + 1] = 2 * node, 2 * node + 1
            count += 2
            continue
        for index in _leaf_triangles(mesh, node):
            sides = _edge_sides(triangles[index], origin, ray)
            on_front = maximum(maximum(sides.x, sides.y), sides.z) <= 0.0
            inside = on_front | (minimum(minimum(sides.x, sides.y), sides.z) >= 0.0)
            if bits(inside):
                normal, offset = _plane(triangles[index], origin)
                distance = offset / dot(normal, ray)
                hit = inside & (distance >= near) & (distance <= far)
                blocked, far = where(hit, 1.0, blocked), where(hit, -MISS, far)  # A blocked ray enters no more boxes.
    return blocked > 0.0
