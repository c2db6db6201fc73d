"""MuJoCo's list of visible geoms and lights (`mjvScene`), viewed as numpy records so that no Python runs per shape."""

import ctypes
import functools
from typing import Any

import numpy as np

from ...core.errors import PixelrollError, UsageError
from ..mujoco_import import mujoco
from . import records
from .meshes import MeshTable
from .mipmap import Mipmap
from .textures import atlas, skybox_id

_NAMES = {'SDF': 'a signed distance field'}


class UnsupportedSceneError(UsageError):
    """The scene has something that the ray caster cannot render faithfully.

    Attributes:
        cause: that thing, such as 'a skin'.
    """

    cause = ''


def _view(structs: Any, count: int, dtype: np.dtype, last_array: str) -> np.ndarray:
    """Returns a numpy view of the C array behind a sequence of MuJoCo's structs.

    The bindings expose only the addresses of array fields, so the array's start is worked out from one. The address of
    `last_array` in the second struct checks that `dtype` matches MuJoCo's layout.
    """

    def address(index: int, field: str) -> int:
        assert dtype.fields is not None
        return getattr(structs[index], field).ctypes.data - dtype.fields[field][1]

    start = address(0, 'pos')
    if address(1, last_array) != start + dtype.itemsize:
        raise PixelrollError(f'The ray caster cannot read the scenes of MuJoCo {mujoco.__version__}; install 4.2.')
    return np.ctypeslib.as_array((ctypes.c_uint8 * (count * dtype.itemsize)).from_address(start)).view(dtype)


class Scene:
    """One model as one camera sees it. The arrays are views of memory that this object owns."""

    def __init__(self, model: Any, size: tuple[int, int], camera_id: int) -> None:
        self.model = model
        self._scene = mujoco.MjvScene(model, records.MAX_SHAPES + 1)  # A full list shows that there were too many.
        self._option = mujoco.MjvOption()
        self._option.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False  # As in dm_control.
        self._camera = mujoco.MjvCamera()
        self._is_free = camera_id == -1
        if not self._is_free:
            self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
            self._camera.fixedcamid = camera_id
        self._everything = int(mujoco.mjtCatBit.mjCAT_ALL)
        self._quality = model.vis.quality
        self._map = model.vis.map
        self._stat = model.stat
        self._haze_rgb = model.vis.rgba.haze[:3]
        self._sizes = *size, *map(records.padded, size), model.ntex, model.nmesh, model.nhfield

        self.geoms = _view(self._scene.geoms, self._scene.maxgeom, records.MJ_GEOM, 'texrepeat')
        self.lights = _view(self._scene.lights, records.MAX_LIGHTS, records.MJ_LIGHT, 'specular')
        self.eyes = _view(self._scene.camera, 2, records.MJ_CAMERA, 'distortion')
        self._eye_positions = self.eyes['pos']
        self.settings = np.zeros(1, records.SETTINGS)
        self._meshes = MeshTable(model)
        self._first_labels = 1 + model.ngeom, 1 + model.ngeom + model.nsite
        self._skybox = skybox_id(model)
        self.has_sky = self._skybox is not None

    @functools.cached_property
    def sky(self) -> Mipmap:
        """The mipmaps of the model's own skybox."""
        return atlas(self.model, [self._skybox])

    @functools.cached_property
    def surfaces(self) -> Mipmap:
        """The mipmaps of the model's textures, by id. The large skybox is left out unless a material uses it."""
        skipped = None if self._skybox in self.model.mat_texid else self._skybox
        return atlas(self.model, [None if texture == skipped else texture for texture in range(self.model.ntex)])

    @functools.cached_property
    def addresses(self) -> list[int]:
        """The addresses of this scene's arrays, in the order in which `compiler.render` takes them."""
        arrays = self.settings, self.geoms, self.lights, self.eyes, self._meshes.layouts, *self.surfaces
        return [array.ctypes.data for array in arrays]

    def forget_assets(self) -> None:
        """Drops the mipmaps and meshes. Reading them takes a millisecond, which is too long to do for every frame."""
        self._meshes.forget()
        for name in 'sky', 'surfaces', 'addresses':
            self.__dict__.pop(name, None)

    def update(self, data: Any) -> None:
        """Lists the geoms, lights and camera for the state in `data`, an `mjData`."""
        model, scene = self.model, self._scene
        if self._is_free:
            mujoco.mjv_defaultFreeCamera(model, self._camera)
        # MuJoCo centres an infinite plane on the previous frame's camera. dm_control makes a new scene for each
        # frame, where that position is zero, so do the same.
        self._eye_positions.fill(0)
        mujoco.mjv_updateScene(model, data, self._option, None, self._camera, self._everything, scene)
        if scene.ngeom > records.MAX_SHAPES:
            raise _unsupported(f'more than {records.MAX_SHAPES} shapes')
        self.settings[0] = (
            *self._sizes,
            scene.ngeom,
            scene.nlight,
            *self._first_labels,
            self.has_sky,
            self._quality.offsamples > 0,
            self._quality.shadowsize > 0,
            self._stat.extent * self._map.shadowclip,
            self._map.shadowscale,
            self._map.haze,
            self._haze_rgb,
        )

    def prepare(self) -> None:
        """Builds the meshes that the last update listed, after `check` has accepted the scene."""
        self.check()
        for slot in self._mesh_slots():
            self._meshes.build(slot)

    def check(self) -> None:
        """Raises UnsupportedSceneError if the last update listed anything that the ray caster does not support."""
        geoms = self.geoms[: self._scene.ngeom]
        lens = self.eyes[0]
        for kind in geoms['type'][geoms['type'] > records.MESH]:
            name = mujoco.mjtGeom(kind).name.removeprefix('mjGEOM_')
            raise _unsupported(_NAMES.get(name, f'a {name.lower()}'))
        if lens['orthographic']:
            raise _unsupported('an orthographic camera')
        if lens['projection'] or lens['distortion'].any():
            raise _unsupported('a camera with lens distortion')
        if not np.isin(self.lights[: self._scene.nlight]['type'], (records.SPOT, records.DIRECTIONAL)).all():
            raise _unsupported('a point or image light')
        textured = geoms[(geoms['matid'] >= 0) & (geoms['texid'] >= 0)]
        textures = self.surfaces.layout[textured['texid']]
        if not textures['levels'].all():
            raise _unsupported('a texture that is not opaque RGB')
        # OpenGL cannot bind a cube texture to such a mesh, and shows whichever flat one it used last.
        if (textures['is_cube'] & (textured['type'] == records.MESH) & (textured['texcoord'] != 0)).any():
            raise _unsupported('a cube texture on a mesh with texture coordinates')
        for slot in self._mesh_slots():
            if not 0 < self._meshes.triangle_count(slot) < records.MAX_TRIANGLES:
                raise _unsupported(f'a mesh with no triangles, or with {records.MAX_TRIANGLES:,} or more')

    def _mesh_slots(self) -> list[int]:
        """Returns the indices, in the table of meshes, of the meshes and height fields that the last update listed."""
        geoms = self.geoms[: self._scene.ngeom]
        meshes = geoms['dataid'][geoms['type'] == records.MESH] // 2  # MuJoCo numbers their convex hulls in between.
        height_fields = geoms['dataid'][geoms['type'] == records.HEIGHT_FIELD] + self.model.nmesh
        return np.union1d(meshes, height_fields).tolist()


def find_obstacle(physics: Any, camera_id: int) -> str | None:
    """Returns what keeps the ray caster from rendering a camera's current view, such as 'a skin', or else None."""
    scene = Scene(physics.model.ptr, (1, 1), camera_id)
    try:
        scene.update(physics.data.ptr)
        scene.check()
    except UnsupportedSceneError as error:
        return error.cause
    return None


def _unsupported(cause: str) -> UnsupportedSceneError:
    error = UnsupportedSceneError(f"This scene has {cause}, which the ray caster cannot render; use `renderer='gl'`.")
    error.cause = cause
    return error
