"""MuJoCo's list of visible geoms and lights (`mjvScene`), viewed as numpy records so that no Python runs per shape."""

import ctypes
import functools
from typing import Any

import numpy as np

from ...core.errors import PixelrollError, UsageError
from ..mujoco_import import mujoco
from . import records
from .mipmap import Mipmap
from .textures import atlas, skybox_id

_SUPPORTED = (records.PLANE, records.SPHERE, records.CAPSULE, records.ELLIPSOID, records.CYLINDER, records.BOX)
_NAMES = {'HFIELD': 'a height field', 'SDF': 'a signed distance field'}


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

    def __init__(self, model: Any, size: int, camera_id: int) -> None:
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
        self._sizes = size, records.padded(size), model.ntex

        self.geoms = _view(self._scene.geoms, self._scene.maxgeom, records.MJ_GEOM, 'texrepeat')
        self.lights = _view(self._scene.lights, records.MAX_LIGHTS, records.MJ_LIGHT, 'specular')
        self.eyes = _view(self._scene.camera, 2, records.MJ_CAMERA, 'distortion')
        self._eye_positions = self.eyes['pos']
        self.settings = np.zeros(1, records.SETTINGS)
        self.addresses = [array.ctypes.data for array in (self.settings, self.geoms, self.lights, self.eyes)]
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

    def forget_textures(self) -> None:
        """Drops the cached mipmaps. Reading textures takes a millisecond, which is too long to do for every frame."""
        for name in 'sky', 'surfaces':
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

    def check(self) -> None:
        """Raises UsageError if the last update listed anything that the ray caster does not support."""
        geoms = self.geoms[: self._scene.ngeom]
        lens = self.eyes[0]
        for kind in geoms['type'][~np.isin(geoms['type'], _SUPPORTED)]:
            name = mujoco.mjtGeom(kind).name.removeprefix('mjGEOM_')
            raise _unsupported(_NAMES.get(name, f'a {name.lower()}'))
        if lens['orthographic']:
            raise _unsupported('an orthographic camera')
        if lens['projection'] or lens['distortion'].any():
            raise _unsupported('a camera with lens distortion')
        if not np.isin(self.lights[: self._scene.nlight]['type'], (records.SPOT, records.DIRECTIONAL)).all():
            raise _unsupported('a point or image light')
        used = geoms['texid'][(geoms['matid'] >= 0) & (geoms['texid'] >= 0)]
        if not self.surfaces.layout['levels'][used].all():
            raise _unsupported('a texture that is not opaque RGB')


def _unsupported(what: str) -> UsageError:
    return UsageError(f"This scene has {what}, which the ray caster cannot render; use `renderer='gl'`.")
