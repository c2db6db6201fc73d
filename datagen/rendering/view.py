"""`View`: one way of seeing a simulation, made of a camera, distractors and a renderer."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..core.errors import UsageError, require
from .distractor import Camera, Distractor, Overrides, combined_overrides, replaced_textures, reset_all

if TYPE_CHECKING:
    from .sky import Sky

_NEEDS_MUJOCO = 'A distractor can set `background` here, and the other fields of `Overrides` only in a MuJoCo scene.'


class Renderer(Protocol):
    """Renders one camera of one simulator, in whatever state the simulator is."""

    def render(self, sky: 'Sky | None' = None) -> np.ndarray:
        """Returns a new [H, W, 3] uint8 frame. `sky` replaces the skybox."""
        ...

    def render_with_mask(self, sky: 'Sky | None' = None) -> tuple[np.ndarray, np.ndarray]:
        """Returns the same frame, and new [H, W] uint8 labels that are 0 where a pixel shows no object."""
        ...

    def render_depth(self) -> np.ndarray:
        """Returns new [H, W] float32 distances along the camera's axis, in metres."""
        ...

    def reset(self, physics: Any = None) -> None:
        """Takes up what has changed in the model. `physics` is the simulator to render from now on, if it is new."""
        ...

    def close(self) -> None:
        """Releases the renderer's resources."""
        ...


class View:
    """Renders a simulation through a camera, with distractors.

    Only this class applies a distractor's overrides, and it undoes them after each frame. So a view disturbs neither
    the simulation nor any other view of it.

    Args:
        camera: what to render.
        distractors: by name. A distractor's name chooses its random stream.
        renderer: renders `camera`.
        dynamic: whether the distractors advance during an episode.
        extra_views: views of other cameras, by the name of the observation that holds their frames. They follow this
            view's seeds and steps, so their frames are those that each would give alone.
    """

    def __init__(
        self,
        camera: Camera,
        distractors: Mapping[str, Distractor],
        renderer: Renderer,
        dynamic: bool = False,
        extra_views: Mapping[str, 'View'] | None = None,
    ) -> None:
        self.camera = camera
        self.distractors = distractors
        self.dynamic = dynamic
        self.extra_views = dict(extra_views or {})
        self._renderer = renderer
        self._distracted = False  # Distractors have no look until they are reset.
        self._physics: Any = None
        self._scene: tuple[np.ndarray, ...] | None = None
        self._lacks_skybox = False
        self._loaded_textures: Mapping[int, np.ndarray] | None = None

    def reset(self, physics: Any, seed: int) -> None:
        """Starts an episode: samples the distractors from its `seed`, with `physics` in the first state."""
        self._renderer.reset(physics)  # A task may have rebuilt its physics for this episode.
        self._physics = physics
        self._scene = _scene_arrays(physics, self.camera)
        self._lacks_skybox = self._scene is not None and not _has_skybox(physics)
        self._loaded_textures = None
        reset_all(self.distractors, physics, self.camera, seed)
        self._distracted = bool(self.distractors)
        for view in self.extra_views.values():
            view.reset(physics, seed)

    def advance(self, simulator_steps: int) -> None:
        """Moves dynamic distractors on by one agent step, which lasted `simulator_steps`."""
        if self._distracted and self.dynamic:
            for distractor in self.distractors.values():
                distractor.advance(simulator_steps)
        for view in self.extra_views.values():
            view.advance(simulator_steps)

    def render(self, overrides: Overrides | None = None) -> dict[str, np.ndarray]:
        """Returns the current `pixels`, `segmentation` and `depth` if the camera has them, and the extra views' frames.

        Args:
            overrides: applied in place of the distractors' own. The extra views keep theirs.
        """
        if overrides is None:
            overrides = combined_overrides(self.distractors) if self._distracted else _NO_OVERRIDES
        if overrides.textures is not self._loaded_textures:
            self._load_textures(overrides.textures)
        frames = self._draw_overridden(overrides)
        for name, view in self.extra_views.items():
            frames[name] = view.render()['pixels']
        return frames

    def close(self) -> None:
        """Releases the renderers."""
        self._renderer.close()
        self._loaded_textures = None
        for view in self.extra_views.values():
            view.close()

    def _load_textures(self, textures: Mapping[int, np.ndarray] | None) -> None:
        """Makes the renderer show `textures`. It keeps the texels that it reads in its first frame after a reset."""
        require(self._scene is not None, _NEEDS_MUJOCO)
        self._renderer.reset()
        with replaced_textures(self._physics, textures or {}):
            self._renderer.render()
        self._loaded_textures = textures

    def _draw_overridden(self, overrides: Overrides) -> dict[str, np.ndarray]:
        """Writes the camera pose and the colours into MuJoCo's arrays, renders, and restores those arrays."""
        if overrides.camera_pose is None and overrides.colors is None and overrides.geom_colors is None:
            return self._draw(overrides)
        if self._scene is None:
            raise UsageError(_NEEDS_MUJOCO)
        values = (*(overrides.camera_pose or (None, None)), overrides.colors, overrides.geom_colors)
        changes = [(own, own.copy(), new) for own, new in zip(self._scene, values, strict=True) if new is not None]
        try:
            for own, _, new in changes:
                own[:] = new
            return self._draw(overrides, recolored=((own, original) for own, original, _ in changes if own.ndim == 2))
        finally:
            for own, original, _ in changes:
                own[:] = original

    def _draw(
        self, overrides: Overrides, recolored: Iterable[tuple[np.ndarray, np.ndarray]] = ()
    ) -> dict[str, np.ndarray]:
        """Renders the scene as it stands. `recolored` pairs each overridden RGBA array with its original values."""
        camera = self.camera
        sky = overrides.sky
        background = overrides.background
        if isinstance(sky, np.ndarray):
            from .sky import Sky  # Loads OpenCV, which reading a dataset does not need.

            sky = Sky(sky)
        if sky is not None and self._lacks_skybox:
            background = _as_background(sky, camera) if background is None else background
            sky = None

        if background is None and not camera.masks:
            frames = {'pixels': self._renderer.render(sky)}
        else:
            pixels, labels = self._renderer.render_with_mask(sky)
            if background is not None:
                _require_image("A distractor's `background`", background, pixels.shape)
                pixels = np.where(labels[..., None] == 0, background, pixels)
            frames = {'pixels': pixels, 'segmentation': labels} if camera.masks else {'pixels': pixels}
        if camera.depth:
            # A translucent shape leaves no depth. One that is only faded still shows in the frame and in the mask, so
            # it gets its own alpha back. One that is hidden stays hidden.
            for own, original in recolored:
                np.maximum(own[:, 3], original[:, 3], out=own[:, 3], where=own[:, 3] > 0)
            frames['depth'] = self._renderer.render_depth()
        return frames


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

    def render_depth(self) -> np.ndarray:
        raise UsageError('`depth` needs a MuJoCo scene, and this environment draws its own frames; leave it out.')

    def reset(self, physics: Any = None) -> None:
        pass

    def close(self) -> None:
        pass


_NO_OVERRIDES = Overrides()


def _scene_arrays(physics: Any, camera: Camera) -> tuple[np.ndarray, ...] | None:
    """Returns MuJoCo's own arrays for the camera's position and rotation and the colours, or None without MuJoCo."""
    if not hasattr(getattr(physics, 'model', None), 'mat_rgba'):
        return None
    data = physics.data
    return data.cam_xpos[camera.id], data.cam_xmat[camera.id], physics.model.mat_rgba, physics.model.geom_rgba


def _has_skybox(physics: Any) -> bool:
    from .raycast.textures import skybox_id  # Loads MuJoCo, which reading a dataset must not.

    return skybox_id(physics.model.ptr) is not None


def _as_background(sky: 'Sky', camera: Camera) -> np.ndarray:
    """Returns a sky's picture at the size of a frame, to show behind a model that has no skybox."""
    from ..core.opencv import cv2

    return cv2.resize(sky.image, (camera.width, camera.height), interpolation=cv2.INTER_AREA)


def _require_image(name: str, image: Any, shape: tuple[int, ...]) -> None:
    if not isinstance(image, np.ndarray):
        raise UsageError(f'{name} must be a uint8 array of shape {shape}; got a {type(image).__name__}.')
    if image.dtype != np.uint8 or image.shape != shape:
        raise UsageError(f'{name} must be a uint8 array of shape {shape}; got {image.dtype} of shape {image.shape}.')
