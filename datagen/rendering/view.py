"""`View`: one way of seeing a simulation, made of a camera, distractors and a renderer."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..core.errors import UsageError, require
from .distractor import Camera, Distractor, Overrides, combined_overrides, reset_all

if TYPE_CHECKING:
    from .sky import Sky

_NEEDS_MUJOCO = 'A distractor can set `camera_pose`, `colors` and `sky` only in a MuJoCo scene; set `background` here.'


class Renderer(Protocol):
    """Renders one camera of one simulator, in whatever state the simulator is."""

    def render(self, sky: 'Sky | None' = None) -> np.ndarray:
        """Returns a new [H, W, 3] uint8 frame. `sky` replaces the skybox."""
        ...

    def render_with_mask(self, sky: 'Sky | None' = None) -> tuple[np.ndarray, np.ndarray]:
        """Returns the same frame, and new [H, W] uint8 labels that are 0 where a pixel shows no object."""
        ...

    def reset(self) -> None:
        """Takes up what a new episode has changed in the model."""
        ...

    def close(self) -> None:
        """Releases the renderer's resources."""
        ...


class View:
    """Renders a simulation through one camera, with distractors.

    Only this class applies a distractor's overrides, and it undoes them after each frame. So a view disturbs neither
    the simulation nor any other view of it.

    Args:
        camera: what to render.
        distractors: by name. A distractor's name chooses its random stream.
        renderer: renders `camera`.
        dynamic: whether the distractors advance during an episode.
    """

    def __init__(
        self, camera: Camera, distractors: Mapping[str, Distractor], renderer: Renderer, dynamic: bool = False
    ) -> None:
        self.camera = camera
        self.distractors = distractors
        self.dynamic = dynamic
        self._renderer = renderer
        self._distracted = False  # Distractors have no look until they are reset.
        self._scene: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def reset(self, physics: Any, seed: int) -> None:
        """Starts an episode: samples the distractors from its `seed`, with `physics` in the first state."""
        self._renderer.reset()
        self._scene = _scene_arrays(physics, self.camera)  # A task may have rebuilt its physics for this episode.
        reset_all(self.distractors, physics, self.camera, seed)
        self._distracted = bool(self.distractors)

    def advance(self, simulator_steps: int) -> None:
        """Moves dynamic distractors on by one agent step, which lasted `simulator_steps`."""
        if self._distracted and self.dynamic:
            for distractor in self.distractors.values():
                distractor.advance(simulator_steps)

    def render(self, overrides: Overrides | None = None) -> dict[str, np.ndarray]:
        """Returns the current `pixels`, and `segmentation` if the camera has masks.

        Args:
            overrides: applied in place of the distractors' own.
        """
        if overrides is None:
            overrides = combined_overrides(self.distractors) if self._distracted else _NO_OVERRIDES
        if overrides.camera_pose is None and overrides.colors is None:
            return self._draw(overrides)
        if self._scene is None:
            raise UsageError(_NEEDS_MUJOCO)
        position, orientation, colors = self._scene
        originals = (position.copy(), orientation.copy(), colors.copy())
        try:
            if overrides.camera_pose is not None:
                position[:], orientation[:] = overrides.camera_pose
            if overrides.colors is not None:
                colors[:] = overrides.colors
            return self._draw(overrides)
        finally:
            position[:], orientation[:], colors[:] = originals

    def close(self) -> None:
        """Releases the renderer."""
        self._renderer.close()

    def _draw(self, overrides: Overrides) -> dict[str, np.ndarray]:
        sky = overrides.sky
        if isinstance(sky, np.ndarray):
            from .sky import Sky  # Loads OpenCV, which reading a dataset does not need.

            sky = Sky(sky)
        background = overrides.background
        if background is None and not self.camera.masks:
            return {'pixels': self._renderer.render(sky)}
        pixels, labels = self._renderer.render_with_mask(sky)
        if background is not None:
            _require_image("A distractor's `background`", background, pixels.shape)
            pixels = np.where(labels[..., None] == 0, background, pixels)
        return {'pixels': pixels, 'segmentation': labels} if self.camera.masks else {'pixels': pixels}


class FunctionRenderer:
    """A `Renderer` for a simulator that renders itself.

    Args:
        draw: returns the frame and its labels, as `PhysicsEnv.draw` does.
        camera: the camera to pass to `draw`.
    """

    def __init__(self, draw: Callable[[Camera], tuple[np.ndarray, np.ndarray]], camera: Camera) -> None:
        self._draw = draw
        self._camera = camera

    def render(self, sky: 'Sky | None' = None) -> np.ndarray:
        return self.render_with_mask(sky)[0]

    def render_with_mask(self, sky: 'Sky | None' = None) -> tuple[np.ndarray, np.ndarray]:
        require(sky is None, _NEEDS_MUJOCO)
        camera = self._camera
        pixels, labels = self._draw(camera)
        _require_image('The frame from `draw`', pixels, (camera.height, camera.width, 3))
        _require_image('The labels from `draw`', labels, (camera.height, camera.width))
        return pixels.copy(), labels.copy()  # The simulator may reuse its arrays for the next frame.

    def reset(self) -> None:
        pass

    def close(self) -> None:
        pass


_NO_OVERRIDES = Overrides()


def _scene_arrays(physics: Any, camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Returns MuJoCo's own arrays for the camera's position and rotation and the colours, or None without MuJoCo."""
    if not hasattr(getattr(physics, 'model', None), 'mat_rgba'):
        return None
    return physics.data.cam_xpos[camera.id], physics.data.cam_xmat[camera.id], physics.model.mat_rgba


def _require_image(name: str, image: Any, shape: tuple[int, ...]) -> None:
    if not isinstance(image, np.ndarray):
        raise UsageError(f'{name} must be a uint8 array of shape {shape}; got a {type(image).__name__}.')
    if image.dtype != np.uint8 or image.shape != shape:
        raise UsageError(f'{name} must be a uint8 array of shape {shape}; got {image.dtype} of shape {image.shape}.')
