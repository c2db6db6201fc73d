"""One way of seeing a simulation: a camera, a size, a renderer and the distractors."""

from typing import Any, Protocol

import numpy as np

from ..core.config import DISTRACTOR_SCALES, EnvConfig
from ..core.errors import require
from ..core.seeds import Stream, generator
from ..distractors.background import BackgroundDistractor
from ..distractors.backgrounds import library
from ..distractors.camera import CameraDistractor
from ..distractors.color import ColorDistractor
from .sky import Sky

_GROUND_ALPHA = {'reacher': 0.0, 'walker': 1.0, 'cheetah': 1.0, 'cartpole': 0.3, 'finger': 0.3, 'ball_in_cup': 0.3}


class Renderer(Protocol):
    def render(self, sky: Sky | None = None) -> np.ndarray: ...
    def render_with_mask(self, sky: Sky | None = None) -> tuple[np.ndarray, np.ndarray]: ...
    def reset(self) -> None: ...
    def close(self) -> None: ...


class View:
    """Distractors touch the simulation only while a frame is drawn, so views neither disturb it nor one another."""

    def __init__(self, physics: Any, config: EnvConfig) -> None:
        cameras = physics.model.ncam
        require(
            config.camera_id < cameras,
            f'camera_id must be from 0 to {cameras - 1} in {config.task.domain}; got {config.camera_id}.',
        )
        self._physics = physics
        self._config = config
        self._scale = DISTRACTOR_SCALES[config.distractor]
        self._backgrounds = library.open_backgrounds(config) if self._scale else None
        self._distractors: tuple[CameraDistractor, ColorDistractor, BackgroundDistractor] | None = None
        self._position = physics.data.cam_xpos[config.camera_id]
        self._orientation = physics.data.cam_xmat[config.camera_id]
        self._colors = physics.model.mat_rgba
        self._renderer = _open_renderer(physics, config)

    def reset(self, seed: int) -> None:
        self._renderer.reset()
        if self._backgrounds is not None:
            self.redraw(seed)

    def redraw(self, seed: int, backgrounds: library.Backgrounds | None = None) -> None:
        """Draws the distractors anew, with the view's own backgrounds unless others are given."""
        backgrounds = backgrounds or self._backgrounds
        assert backgrounds
        config, scale, domain = self._config, self._scale, self._config.task.domain
        colors = self._colors.copy()
        if domain in _GROUND_ALPHA:
            colors[self._physics.model.name2id('grid', 'material'), 3] = _GROUND_ALPHA[domain]
        camera_rng = generator(Stream.CAMERA, seed)
        self._distractors = (
            CameraDistractor(self._physics, config.camera_id, scale, camera_rng, upper_quadrant=domain != 'reacher'),
            ColorDistractor(colors, scale, generator(Stream.COLOR, seed), config.distractor_version),
            BackgroundDistractor(backgrounds, config.image_size, generator(Stream.BACKGROUND, seed)),
        )

    def advance(self, simulator_steps: int) -> None:
        if self._distractors and self._config.dynamic:
            for distractor in self._distractors:
                distractor.advance(simulator_steps)

    def observe(self) -> dict[str, np.ndarray]:
        """Returns `pixels`, and with masks `segmentation`."""
        if self._distractors is None:
            return self._draw(None)
        camera, color, background = self._distractors
        position, orientation, colors = self._position.copy(), self._orientation.copy(), self._colors.copy()
        try:
            self._position[:], self._orientation[:] = camera.pose()
            self._colors[:] = color.rgba
            return self._draw(background.sky())
        finally:
            self._position[:], self._orientation[:], self._colors[:] = position, orientation, colors

    def close(self) -> None:
        self._renderer.close()

    def _draw(self, sky: Sky | None) -> dict[str, np.ndarray]:
        if not self._config.masks:
            return {'pixels': self._renderer.render(sky)}
        pixels, labels = self._renderer.render_with_mask(sky)
        return {'pixels': pixels, 'segmentation': labels}


def _open_renderer(physics: Any, config: EnvConfig) -> Renderer:
    if config.renderer == 'gl':
        from .gl import GlRenderer

        return GlRenderer(physics, config.image_size, config.camera_id)
    from .raycast.raycaster import Raycaster

    return Raycaster(physics, config.image_size, config.camera_id)
