"""The child process that renders for `gl.py`."""

import importlib
from typing import Any

import numpy as np

from ..core.child_process import serve
from .mujoco_import import dm_mujoco, mujoco
from .raycast.textures import skybox_id


def upload_sky(physics: Any, image: np.ndarray | None) -> None:
    """Shows a square image on every side of the skybox, or with None the model's own sky. The model is not changed."""
    model = physics.model.ptr
    texture = skybox_id(physics.model.ptr)
    context = physics.contexts.mujoco.ptr
    gl: Any = importlib.import_module('OpenGL.GL')

    def upload() -> None:
        if image is None:
            mujoco.mjr_uploadTexture(model, context, texture)
            return
        # These are mjr_uploadTexture's calls for a square texture. It would need the image to fit in the model's own.
        gl.glActiveTexture(gl.GL_TEXTURE0)
        gl.glBindTexture(gl.GL_TEXTURE_CUBE_MAP, int(context.texture[texture]))
        for face in range(gl.GL_TEXTURE_CUBE_MAP_POSITIVE_X, gl.GL_TEXTURE_CUBE_MAP_POSITIVE_X + 6):
            gl.glTexImage2D(face, 0, gl.GL_RGB, len(image), len(image), 0, gl.GL_RGB, gl.GL_UNSIGNED_BYTE, image)
        gl.glGenerateMipmap(gl.GL_TEXTURE_CUBE_MAP)

    with physics.contexts.gl.make_current() as thread:
        thread.call(upload)


def labels(physics: Any, height: int, width: int, camera: int) -> np.ndarray:
    """Returns OpenGL's segmentation, numbered as Raycaster.render_with_mask numbers it."""
    found = physics.render(height, width, camera, segmentation=True)
    model = physics.model
    kinds = mujoco.mjtObj
    counts = {kinds.mjOBJ_GEOM: model.ngeom, kinds.mjOBJ_SITE: model.nsite, kinds.mjOBJ_TENDON: model.ntendon}
    result = np.zeros((height, width), np.uint8)
    first = 1
    for kind, count in counts.items():
        chosen = found[..., 1] == int(kind)
        result[chosen] = first + found[chosen, 0]
        first += count
    return result


class RenderServer:
    """Renders a copy of the parent's model, at the poses that the parent sends. It never simulates."""

    def __init__(self) -> None:
        self._physics: Any = None
        self._size = 0, 0
        self._camera = -1

    def driver(self) -> str:
        """Starts OpenGL, and returns its renderer's name and its version."""
        physics = dm_mujoco.Physics.from_xml_string('<mujoco><visual><quality shadowsize="0"/></visual></mujoco>')
        gl: Any = importlib.import_module('OpenGL.GL')
        with physics.contexts.gl.make_current() as thread:
            names = [thread.call(gl.glGetString, name).decode() for name in (gl.GL_RENDERER, gl.GL_VERSION)]
        physics.free()
        return ', OpenGL '.join(names)

    def load(self, saved_model: bytes, size: tuple[int, int], camera: int) -> None:
        """Loads a model that `mj_saveModel` wrote, and sets the image's (height, width) and the camera's index."""
        if self._physics is not None:
            self._physics.free()
        self._physics = dm_mujoco.Physics.from_byte_string(saved_model)
        self._size = size
        self._camera = camera
        buffer = self._physics.model.vis.global_
        buffer.offheight = max(buffer.offheight, size[0])
        buffer.offwidth = max(buffer.offwidth, size[1])

    def write(self, arrays: dict[tuple[str, str], bytes]) -> None:
        """Overwrites arrays of the model and the data with raw bytes, keyed by ('model' or 'data', name)."""
        for (part, name), content in arrays.items():
            array = getattr(getattr(self._physics, part).ptr, name)
            array[...] = np.frombuffer(content, array.dtype).reshape(array.shape)

    def set_sky(self, image: np.ndarray | None) -> None:
        """Shows a square image on the skybox, or with None the model's own sky."""
        upload_sky(self._physics, image)

    def pixels(self) -> np.ndarray:
        """Returns the [H, W, 3] uint8 frame."""
        return np.ascontiguousarray(self._physics.render(*self._size, self._camera))

    def labels(self) -> np.ndarray:
        """Returns the [H, W] uint8 segmentation mask."""
        return labels(self._physics, *self._size, self._camera)

    def depth(self) -> np.ndarray:
        """Returns the [H, W] float32 depths, in metres."""
        return np.ascontiguousarray(self._physics.render(*self._size, self._camera, depth=True), np.float32)


if __name__ == '__main__':
    server = RenderServer()
    serve(
        lambda method, arguments: getattr(server, method)(*arguments),
        lambda error: ' '.join(f'{type(error).__name__}: {error}'.split()),
    )
