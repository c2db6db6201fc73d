"""Builds the bounding-volume hierarchy of a list of triangles.

The hierarchy is a complete binary tree, so it needs no pointers. Node 1 is the root, and node i has the children 2i and
2i + 1. With n triangles and 2^levels leaves, leaf j holds the triangles from (j * n) >> levels up to the next leaf's
first. Each node splits its triangles in half, along the axis on which their centres spread most.
"""

import dataclasses

import numpy as np

from .records import MESH_LAYOUT, NODE

_LEAF_TRIANGLES = 4  # At most.
_PADDING = (
    1e-5  # Of the mesh's size. Without it, rounding could let a ray miss the flat box of a triangle that it hits.
)


@dataclasses.dataclass(frozen=True, eq=False)
class Hierarchy:
    """Triangles in the order of their leaves, and the boxes around them.

    Attributes:
        triangles: [n] TRIANGLE.
        nodes: [2^(levels + 1)] NODE. The first is unused.
        layout: one MESH_LAYOUT, which holds the addresses of both arrays.
    """

    triangles: np.ndarray
    nodes: np.ndarray
    layout: np.ndarray


def build(triangles: np.ndarray, has_uvs: bool) -> Hierarchy:
    """Returns the hierarchy of one or more TRIANGLE records. `has_uvs` says whether their `uvs` are set."""
    count = len(triangles)
    levels = ((count - 1) // _LEAF_TRIANGLES).bit_length()
    nodes = np.zeros(2 << levels, NODE)
    corners = triangles['corners']
    low = np.minimum(np.minimum(corners[:, 0], corners[:, 1]), corners[:, 2])
    high = np.maximum(np.maximum(corners[:, 0], corners[:, 1]), corners[:, 2])
    order = _split(low + high, levels, nodes)

    extent = np.maximum(-low.min(axis=0), high.max(axis=0))
    padding = _PADDING * extent.max()
    starts = _starts(count, levels)
    nodes['low'][1 << levels :] = np.minimum.reduceat(low[order], starts) - padding
    nodes['high'][1 << levels :] = np.maximum.reduceat(high[order], starts) + padding
    for level in reversed(range(levels)):
        parents, children = nodes[1 << level : 2 << level], nodes[2 << level : 4 << level]
        parents['low'] = np.minimum(children['low'][::2], children['low'][1::2])
        parents['high'] = np.maximum(children['high'][::2], children['high'][1::2])

    triangles = triangles.take(order)
    layout = np.array((triangles.ctypes.data, nodes.ctypes.data, count, levels, extent, has_uvs), MESH_LAYOUT)
    return Hierarchy(triangles, nodes, layout)


def _starts(count: int, level: int) -> np.ndarray:
    """Returns the index of the first triangle of each node of one level."""
    return np.arange(1 << level) * count >> level


def _split(centres: np.ndarray, levels: int, nodes: np.ndarray) -> np.ndarray:
    """Sets each inner node's `split`, and returns the order that puts the [n, 3] centres into their leaves."""
    count = len(centres)
    centres = np.ascontiguousarray(centres.T)
    # Ranks have no ties, so the order is the same whichever way this machine's numpy sorts.
    by_rank = np.argsort(centres, axis=1, kind='stable')
    ranks = np.empty_like(by_rank)
    np.put_along_axis(ranks, by_rank, np.arange(count), axis=1)
    order = np.arange(count)
    for level in range(levels):
        starts = _starts(count, level)
        placed = centres.take(order, axis=1)
        spread = np.maximum.reduceat(placed, starts, axis=1) - np.minimum.reduceat(placed, starts, axis=1)
        axes = spread.argmax(axis=0)
        nodes['split'][1 << level : 2 << level] = axes
        node = np.repeat(np.arange(1 << level), np.diff(starts, append=count))
        axis = axes[node]
        # Sorting by node and then by rank moves each triangle only within its node.
        order = by_rank[axis, np.sort(node * count + ranks[axis, order]) - node * count]
    return order
