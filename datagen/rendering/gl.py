"""Renders with MuJoCo's own OpenGL renderer.

It runs in a child process, because Mesa crashes a process that has also loaded TensorFlow.
"""

import contextlib
import os
from typing import Any

import numpy as np

from ..core.child_process import CallFailedError, ChildEndedError, ChildProcess
from ..core.errors import PixelrollError
from .mujoco_import import mujoco
from .raycast import viewpoint
from .raycast.textures import skybox_id
from .sky import Sky

_PACKAGES = {
    'egl': 'libegl1 libegl-mesa0 libgl1 libopengl0 libgl1-mesa-dri',
    'osmesa': 'libosmesa6',
    'glfw': 'libglfw3 libgl1 libgl1-mesa-dri',
}
# The arrays that decide a frame and that can change within an episode, by the starts of their names.
_WATCHED = {
    'model': ('geom_', 'site_', 'tendon_', 'mat_', 'light_', 'cam_', 'skin_rgba', 'flex_rgba'),
    'data': ('geom_x', 'site_x', 'light_x', 'cam_x', 'x', 'subtree_com', 'ten_', 'wrap_', 'flexvert_x'),
}


def backend() -> str:
    """Returns the user's MUJOCO_GL if it names a real backend, and otherwise EGL, which needs no display."""
    chosen = os.environ.get('MUJOCO_GL', '').strip().lower()
    return chosen if chosen in _PACKAGES else 'egl'


def driver() -> str:
    """Returns OpenGL's own names for its renderer and version.

    Raises:
        PixelrollError: if OpenGL does not start.
    """
    with contextlib.closing(_Server()) as server:
        return server.call('driver')


class GlRenderer:
    """Renders what `physics.render(height, width, camera_id)` would, with the same interface as `Raycaster`.

    Every frame reflects the current poses, and the model's geoms, sites, tendons, materials, lights and cameras.
    Changes to the rest of the model, such as textures and height fields, show after `reset`.
    """

    def __init__(self, physics: Any, size: int | tuple[int, int] = 84, camera_id: int | str = 0) -> None:
        self._physics = physics
        self._camera_id = camera_id
        self._size = viewpoint.check_size(size)
        self._server: _Server | None = None
        self._model: Any = None
        self._watched: dict[tuple[str, str], np.ndarray] = {}
        self._sent: dict[tuple[str, str], bytes] = {}
        self._sky: Sky | None = None
        self._connect()

    def render(self, sky: Sky | None = None) -> np.ndarray:
        """Returns [H, W, 3] uint8 RGB pixels. `sky` replaces the model's own skybox."""
        return self._sync(sky).call('pixels')

    def render_with_mask(self, sky: Sky | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Returns the pixels and [H, W] uint8 labels, numbered as in `Raycaster.render_with_mask`."""
        viewpoint.check_labels(self._physics.model.ptr)
        server = self._sync(sky)
        return server.call('pixels'), server.call('labels')

    def render_depth(self) -> np.ndarray:
        """Returns [H, W] float32 depths in metres, from `physics.render(depth=True)`."""
        return self._sync(self._sky).call('depth')

    def reset(self, physics: Any = None) -> None:
        """Makes the next frame send the whole model to the child process again, from `physics` if one is given."""
        if physics is not None:
            self._physics = physics
        self._model = None

    def close(self) -> None:
        """Ends the child process. Rendering again starts another."""
        if self._server is not None:
            self._server.close()
        self._server = self._model = None

    def _connect(self) -> '_Server':
        """Starts the child process and sends it the current model, where needed. Returns the server."""
        model = self._physics.model.ptr
        if self._server is not None and not self._server.close.alive:
            self.close()
        if self._server is None or self._model is not model:
            camera = viewpoint.find_camera(model, self._camera_id)
            self._server = self._server or _Server()
            saved = np.empty(mujoco.mj_sizeModel(model), np.uint8)
            mujoco.mj_saveModel(model, None, saved)
            self._server.call('load', saved.tobytes(), self._size, camera)
            self._model = model
            self._watched = _watch(self._physics)
            self._sent = {}
            self._sky = None
        return self._server

    def _sync(self, sky: Sky | None) -> '_Server':
        """Sends the sky and the arrays that have changed since the last frame. Returns the server."""
        server = self._connect()
        if sky is not self._sky:
            viewpoint.check_skybox(skybox_id(self._model) is not None)
            server.call('set_sky', None if sky is None else sky.image)
            self._sky = sky
        current = {key: array.tobytes() for key, array in self._watched.items()}
        server.call('write', {key: value for key, value in current.items() if value != self._sent.get(key)})
        self._sent = current
        return server


def _watch(physics: Any) -> dict[tuple[str, str], np.ndarray]:
    """Returns views of the model's and the data's `_WATCHED` arrays, by (part, name)."""
    found = {}
    for part, prefixes in _WATCHED.items():
        struct = getattr(physics, part).ptr
        for name in dir(struct):
            if name.startswith(prefixes) and isinstance(array := getattr(struct, name), np.ndarray) and array.size:
                found[part, name] = array
    return found


class _Server(ChildProcess):
    """A child process that runs the methods of `gl_server.RenderServer`. `close()` ends it."""

    def __init__(self) -> None:
        self._backend = backend()
        super().__init__(f'{__package__}.gl_server', {**os.environ, 'MUJOCO_GL': self._backend})
        try:
            self._exchange('driver')
        except CallFailedError as error:
            self.close()
            raise PixelrollError(
                f'OpenGL did not start with {self._backend} ({error}); '
                f'on Debian or Ubuntu, run `apt-get install {_PACKAGES[self._backend]}`.'
            ) from None

    def call(self, method: str, *arguments: Any) -> Any:
        """Calls a method in the child process and returns its result. Raises PixelrollError if it fails."""
        try:
            return self._exchange(method, *arguments)
        except CallFailedError as error:
            raise PixelrollError(f'The OpenGL renderer failed ({error}); `pixelroll doctor` checks it.') from None

    def _exchange(self, method: str, *arguments: Any) -> Any:
        try:
            return self.exchange(method, *arguments)
        except ChildEndedError as ended:
            said = ended.last_line if ended.status > 0 else ''
            raise CallFailedError(said or f'its process ended with {ended.status}') from None
