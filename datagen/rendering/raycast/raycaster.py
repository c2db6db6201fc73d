"""`Raycaster`, the renderer that runs the compiled kernels."""

from typing import Any

import numpy as np

from ...core.errors import require
from ..sky import Sky
from . import compiled, viewpoint
from .records import WORLD, padded
from .scene import Scene


class Raycaster:
    """Renders what `physics.render(size, size, camera_id)` would, without OpenGL.

    A frame depends only on the model and data at the time of the call. The one exception is the texels of the model's
    textures, whose changes show after `reset`. Only one thread at a time may use an instance.

    Args:
        physics: any dm_control Physics whose visible shapes are primitives.
        size: the side of the square image, in pixels.
        camera_id: a camera's index or name, or -1 for the free camera.

    Raises:
        UsageError: for a bad size or camera, or a scene that it cannot render correctly. Rendering raises it too, if
            the scene changes into such a one.
    """

    def __init__(self, physics: Any, size: int = 84, camera_id: int | str = 0) -> None:
        require(hasattr(physics, 'model'), f'physics must be a dm_control Physics, such as env.physics; got {physics}.')
        self._physics = physics
        self._camera_id = camera_id
        self._size = viewpoint.check_size(size)
        self._side = padded(self._size)
        self._scene: Scene | None = None
        self._current_scene().check()
        self._world = np.zeros(1, WORLD)
        self._kernel = compiled.load()

    def render(self, sky: np.ndarray | Sky | None = None) -> np.ndarray:
        """Renders the current state.

        Args:
            sky: a square uint8 RGB image to show on each side of the skybox, in place of the model's own sky.

        Returns:
            A new [size, size, 3] uint8 RGB array.
        """
        return self._render(sky, None)

    def render_with_mask(self, sky: np.ndarray | Sky | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Renders the current state with its segmentation mask. `sky` is as in `render`.

        Returns:
            The pixels, and [size, size] uint8 labels of the nearest shape at each pixel's centre. Label 0 means no
            shape. Geoms count from 1 in the model's order, followed by sites and then tendons.
        """
        viewpoint.check_labels(self._physics.model.ptr)
        labels = np.empty((self._side, self._side), np.uint8)
        return self._render(sky, labels), self._crop(labels)

    def reset(self) -> None:
        """Makes the next frame read the model's textures again, so that changes to their texels show."""
        if self._scene is not None:
            self._scene.forget_textures()

    def close(self) -> None:
        """Frees the scene and its textures. Rendering again sets them up anew."""
        self._scene = None

    def _current_scene(self) -> Scene:
        """Returns the scene, updated to the physics' current state."""
        model = self._physics.model.ptr
        if self._scene is None or self._scene.model is not model:  # Physics can load another model in place.
            self._scene = Scene(model, self._size, viewpoint.find_camera(model, self._camera_id))
        self._scene.update(self._physics.data.ptr)
        return self._scene

    def _render(self, sky: np.ndarray | Sky | None, labels: np.ndarray | None) -> np.ndarray:
        scene = self._current_scene()
        if isinstance(sky, np.ndarray):
            sky = Sky(sky)
        if sky is not None:
            viewpoint.check_skybox(scene.has_sky)
        backdrop = scene.sky if sky is None else sky.mipmap
        pixels = np.empty((self._side, self._side, 3), np.uint8)
        addresses = [
            0 if array is None else array.ctypes.data for array in (*scene.surfaces, *backdrop, pixels, labels)
        ]
        if not self._kernel(self._world.ctypes.data, *scene.addresses, *addresses):
            scene.check()
            raise AssertionError('The kernel refused a scene that Scene.check accepts.')
        return self._crop(pixels)

    def _crop(self, image: np.ndarray) -> np.ndarray:
        """Removes the padding that rounds the image up to whole tiles."""
        return image if self._side == self._size else image[-self._size :, : self._size].copy()
