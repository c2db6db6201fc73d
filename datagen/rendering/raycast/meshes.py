"""Turns a MuJoCo model's meshes and height fields into the triangles that its OpenGL renderer draws."""

import hashlib
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from . import hierarchy
from .records import MESH_LAYOUT, TRIANGLE

# On a mesh without texture coordinates, MuJoCo keeps sharp edges sharp: a corner takes its face's normal if the cosine
# between that and its own is below this.
_SMOOTH_COSINE = 0.8

# Hierarchies that a table still holds, by a digest of their source. Cameras share them, and so do the models of a task
# that is compiled again for each episode.
_BUILT: weakref.WeakValueDictionary[bytes, hierarchy.Hierarchy] = weakref.WeakValueDictionary()


class MeshTable:
    """A model's meshes, followed by its height fields. Each is built only when asked for, since many never show.

    Attributes:
        layouts: [meshes + height fields] MESH_LAYOUT, which the kernels read.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self.layouts = np.zeros(model.nmesh + model.nhfield, MESH_LAYOUT)
        self._held: dict[int, hierarchy.Hierarchy] = {}

    def triangle_count(self, slot: int) -> int:
        """Returns about how many triangles the mesh or height field at `slot` has, without building it."""
        model = self._model
        if slot < model.nmesh:
            return int(model.mesh_facenum[slot])
        field = slot - model.nmesh
        return (
            2 * int(model.hfield_nrow[field] + 2) * int(model.hfield_ncol[field] + 2)
            + 2 * model.vis.quality.numquads**2
        )

    def build(self, slot: int) -> None:
        """Fills the layout of one mesh or height field, unless it is filled already."""
        if self.layouts['triangle_count'][slot]:
            return
        model = self._model
        if slot < model.nmesh:
            arrays = _mesh_arrays(model, slot)
            built = _cached(mesh_triangles, arrays, has_uvs=len(arrays) > 4)
        else:
            built = _cached(height_field_triangles, _height_field_arrays(model, slot - model.nmesh), has_uvs=False)
        self._held[slot] = built
        self.layouts[slot] = built.layout

    def forget(self) -> None:
        """Makes `build` read the model again. It then rebuilds only what has changed."""
        self.layouts['triangle_count'] = 0


def mesh_triangles(
    vertices: np.ndarray,
    faces: np.ndarray,
    normals: np.ndarray,
    face_normals: np.ndarray,
    uvs: np.ndarray | None = None,
    face_uvs: np.ndarray | None = None,
) -> np.ndarray:
    """Returns a mesh's TRIANGLE records. Each [F, 3] array of the faces indexes the array before it."""
    triangles = _flat_triangles(vertices[faces])
    own = _unit(normals)[face_normals]
    if uvs is None:
        is_smooth = (own * triangles['normals']).sum(axis=-1, keepdims=True) >= _SMOOTH_COSINE
        triangles['normals'] = np.where(is_smooth, own, triangles['normals'])
    else:
        triangles['normals'] = own
        triangles['uvs'] = uvs[face_uvs]
    return triangles


def height_field_triangles(heights: np.ndarray, size: np.ndarray, bottom_cells: np.ndarray) -> np.ndarray:
    """Returns the TRIANGLE records of a height field's top, sides and bottom.

    Args:
        heights: [rows, columns] from 0 to 1. Rows run along y.
        size: its half-sizes in x and y, the height of a 1, and the depth of its base.
        bottom_cells: one integer, the number of cells along each side of its bottom.
    """
    top = _surface(heights.astype(np.float64) * size[2], size)
    base = _surface(np.full(heights.shape, -size[3]), size)
    sides = [
        np.stack([base[0], top[0]]),
        np.stack([base[:, -1], top[:, -1]]),
        np.stack([base[-1], top[-1]])[:, ::-1],
        np.stack([base[:, 0], top[:, 0]])[:, ::-1],
    ]
    bottom = _surface(np.full((bottom_cells + 1, bottom_cells + 1), -size[3]), size)[::-1]
    # Light is interpolated across each triangle, so the sides are turned to be cut along OpenGL's diagonals.
    grids = [top, *map(np.rot90, sides), bottom]
    return _flat_triangles(np.concatenate([_grid_corners(grid) for grid in grids]))


def _surface(z: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Returns [rows, columns, 3] points at the heights `z`, spread evenly over a height field's area."""
    x, y = np.meshgrid(np.linspace(-size[0], size[0], z.shape[1]), np.linspace(-size[1], size[1], z.shape[0]))
    return np.stack([x, y, z], axis=-1).astype(np.float32)


def _grid_corners(grid: np.ndarray) -> np.ndarray:
    """Returns the [n, 3, 3] corners of two triangles for each cell of a grid of points.

    They face a viewer who sees the grid's rows go up and its columns go right.
    """
    lower_left, lower_right, upper_left, upper_right = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    return np.stack([upper_left, lower_left, upper_right, lower_left, lower_right, upper_right], axis=2).reshape(
        -1, 3, 3
    )


def _flat_triangles(corners: np.ndarray) -> np.ndarray:
    """Returns TRIANGLE records with the given [n, 3, 3] corners, all three of which take the face's normal."""
    triangles = np.zeros(len(corners), TRIANGLE)
    triangles['corners'] = corners
    triangles['normals'] = _unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))[:, None]
    return triangles


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float64)
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-30)


def _mesh_arrays(model: Any, mesh: int) -> list[np.ndarray]:
    """Returns the arguments of `mesh_triangles` for one of the model's meshes."""

    def rows(name: str, kind: str) -> np.ndarray:
        start, count = (getattr(model, f'mesh_{kind}{suffix}')[mesh] for suffix in ('adr', 'num'))
        return getattr(model, f'mesh_{name}')[start : start + count]

    arrays = [rows('vert', 'vert'), rows('face', 'face'), rows('normal', 'normal'), rows('facenormal', 'face')]
    if model.mesh_texcoordadr[mesh] >= 0:
        arrays += [rows('texcoord', 'texcoord'), rows('facetexcoord', 'face')]
    return arrays


def _height_field_arrays(model: Any, field: int) -> list[np.ndarray]:
    """Returns the arguments of `height_field_triangles` for one of the model's height fields."""
    rows, columns = model.hfield_nrow[field], model.hfield_ncol[field]
    heights = model.hfield_data[model.hfield_adr[field] :][: rows * columns]
    return [heights.reshape(rows, columns), model.hfield_size[field], np.array(model.vis.quality.numquads)]


def _cached(triangles_of: Callable[..., np.ndarray], arrays: list[np.ndarray], has_uvs: bool) -> hierarchy.Hierarchy:
    """Returns the hierarchy of `triangles_of(*arrays)`, building it only if no table holds one of equal arrays."""
    digest = hashlib.sha256(repr([array.shape for array in arrays]).encode())
    for array in arrays:
        digest.update(array.data)
    built = _BUILT.get(digest.digest())
    if built is None:
        built = _BUILT[digest.digest()] = hierarchy.build(triangles_of(*arrays), has_uvs)
    return built
