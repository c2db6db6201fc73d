"""`Raycaster`, the renderer that runs the compiled kernels."""

from typing import Any

import numpy as np

from ...core.errors import require
from ..sky import Sky
from . import compiled, viewpoint
from .records import TILE, WORLD, padded
from .scene import Scene


class Raycaster:
    """Renders what `physics.render(height, width, camera_id)` would, without OpenGL.

    A frame depends only on the model and data at the time of the call. The exceptions are the model's textures, meshes
    and height fields, whose changes show after `reset`. Only one thread at a time may use an instance.

    Args:
        physics: a dm_control Physics whose visible shapes are primitives, meshes and height fields.
        size: the side of a square image, or (height, width), in pixels.
        camera_id: a camera's index or name, or -1 for the free camera.

    Raises:
        UsageError: for a bad size or camera, or a scene that it cannot render correctly. Rendering raises it too, if
            the scene changes into such a one.
    """

    def __init__(self, physics: Any, size: int | tuple[int, int] = 84, camera_id: int | str = 0) -> None:
        require(hasattr(physics, 'model'), f'physics must be a dm_control Physics, such as env.physics; got {physics}.')
        self._physics = physics
        self._camera_id = camera_id
        self._size = viewpoint.check_size(size)
        self._padded = padded(self._size[0]), padded(self._size[1])
        self._scene: Scene | None = None
        self._current_scene()
        self._world = np.zeros(1, WORLD)
        self._world_address = self._world.ctypes.data
        self._kernel = compiled.load()

    def render(self, sky: np.ndarray | Sky | None = None) -> np.ndarray:
        """Renders the current state.

        Args:
            sky: a square uint8 RGB image to show on each side of the skybox, in place of the model's own sky.

        Returns:
            A new [H, W, 3] uint8 RGB array.
        """
        return self._render(sky, None)

    def render_with_mask(self, sky: np.ndarray | Sky | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Renders the current state with its segmentation mask. `sky` is as in `render`.

        Returns:
            The pixels, and [H, W] uint8 labels of the nearest shape at each pixel's centre. Label 0 means no
            shape. Geoms count from 1 in the model's order, followed by sites and then tendons.
        """
        viewpoint.check_labels(self._physics.model.ptr)
        labels = np.empty(self._padded, np.uint8)
        return self._render(sky, labels), self._crop(labels)

    def render_depth(self) -> np.ndarray:
        """Renders the current state's depth, as `physics.render(depth=True)` defines it.

        Returns:
            A new [H, W] float32 array of distances along the camera's axis, in metres. Translucent shapes are left out.
            Where no shape shows, it holds the distance of the skybox, or without one that of the far clipping plane.
        """
        height, width = self._padded
        tiles = np.empty((height // TILE, width // TILE, TILE, TILE), np.float32)
        self._run_kernel(self._current_scene(), (None, None, None, None, tiles))
        return np.ascontiguousarray(self._crop(tiles.swapaxes(1, 2).reshape(height, width)[::-1]))

    def reset(self, physics: Any = None) -> None:
        """Makes the next frame read the model's textures, meshes and height fields again, so that changes show.

        Args:
            physics: another Physics to render from now on.
        """
        if physics is not None:
            self._physics = physics
        if self._scene is not None:
            self._scene.forget_assets()

    def close(self) -> None:
        """Frees the scene with its textures and meshes. Rendering again sets them up anew."""
        self._scene = None

    def _current_scene(self) -> Scene:
        """Returns the scene, updated to the physics' current state."""
        model = self._physics.model.ptr
        if self._scene is not None and self._scene.model is model:  # Physics can load another model in place.
            self._scene.update(self._physics.data.ptr)
            return self._scene
        scene = Scene(model, self._size, viewpoint.find_camera(model, self._camera_id))
        scene.update(self._physics.data.ptr)
        scene.prepare()  # The old scene still holds its meshes here, so equal ones are not built again.
        self._scene = scene
        return scene

    def _render(self, sky: np.ndarray | Sky | None, labels: np.ndarray | None) -> np.ndarray:
        scene = self._current_scene()
        if isinstance(sky, np.ndarray):
            sky = Sky(sky)
        if sky is not None:
            viewpoint.check_skybox(scene.has_sky)
        backdrop = scene.sky if sky is None else sky.mipmap
        pixels = np.empty((*self._padded, 3), np.uint8)
        self._run_kernel(scene, (*backdrop, pixels, labels, None))
        return self._crop(pixels)

    def _run_kernel(self, scene: Scene, arrays: tuple[np.ndarray | None, ...]) -> None:
        """Renders `scene`. `arrays` are the sky's texels and layout, then the pixels, labels and depths to fill."""
        addresses = [0 if array is None else array.ctypes.data for array in arrays]
        arguments = self._world_address, *scene.addresses, *addresses
        if not self._kernel(*arguments):
            scene.prepare()
            if not self._kernel(*arguments):
                raise AssertionError('The kernel refused a scene that Scene.check accepts.')

    def _crop(self, image: np.ndarray) -> np.ndarray:
        """Removes the padding that rounds the image up to whole tiles."""
        height, width = self._size
        return image if self._padded == self._size else image[-height:, :width].copy()
