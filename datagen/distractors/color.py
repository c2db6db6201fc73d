"""The colour distractor: it shifts the colour of every material, or of every geom, in a MuJoCo scene."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..rendering.distractor import Camera, Overrides
from .named_parts import find_id

_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)


class ColorDistractor:
    """Samples each RGB channel uniformly from the part of [0, 1] that lies within `scale` of its original value.

    Args:
        scale: the largest shift of a channel.
        version: see `EnvConfig.distractor_version`.
        opacities: the alpha to give some materials, by name. A name that the model lacks is ignored.
    """

    def __init__(self, scale: float, version: int = 2, opacities: Mapping[str, float] | None = None) -> None:
        self._scale = scale
        self._version = version
        self._opacities = opacities or {}

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        original = self._original(physics.model)
        self._alpha = original[:, 3:].copy()
        for name, alpha in self._opacities.items():
            if (material := find_id(physics.model, 'material', name)) is not None:
                self._alpha[material] = alpha
        rgb = original[:, :3].astype(np.float64)
        self._low = np.clip(rgb - self._scale, 0, 1)
        self._high = np.clip(rgb + self._scale, 0, 1)
        if self._version > 1:
            self._rgb = self._low + rng.random(rgb.shape) * (self._high - self._low)
        else:
            self._rgb = np.clip(rgb + rng.uniform(-self._scale, self._scale, rgb.shape), 0, 1)
        self._rng = rng

    def advance(self, simulator_steps: int) -> None:
        """Takes one Gaussian step for each simulator step, and clips to the range after each."""
        rgb = self._rgb
        for change in self._rng.normal(0, 0.03 * self._scale, (simulator_steps, *rgb.shape)):
            rgb += change
            np.maximum(rgb, self._low, out=rgb)
            np.minimum(rgb, self._high, out=rgb)

    def overrides(self) -> Overrides:
        return Overrides(colors=np.concatenate([self._rgb, self._alpha], axis=1))

    def _original(self, model: Any) -> np.ndarray:
        return model.mat_rgba


class GeomColorDistractor(ColorDistractor):
    """Shifts the colours of the geoms that have an `rgba` of their own, or no material, in the same way."""

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        super().reset(physics, camera, rng)
        model = physics.model
        # MuJoCo shows a material's colour only while the geom's own is the default, so those geoms must keep theirs.
        self._shows_material = (model.geom_matid >= 0) & (model.geom_rgba == _DEFAULT_RGBA).all(axis=1)

    def overrides(self) -> Overrides:
        colors = np.concatenate([self._rgb, self._alpha], axis=1)
        colors[self._shows_material] = _DEFAULT_RGBA
        return Overrides(geom_colors=colors)

    def _original(self, model: Any) -> np.ndarray:
        return model.geom_rgba
