"""Shifts every material's colour."""

import numpy as np


class ColorDistractor:
    """Samples each channel uniformly from the part of [0, 1] within `scale` of its original. Alpha is left alone.

    Args:
        original: [materials, 4] RGBA.
        version: see `EnvConfig.distractor_version`.
    """

    def __init__(self, original: np.ndarray, scale: float, rng: np.random.Generator, version: int = 2) -> None:
        rgb = original[:, :3].astype(np.float64)
        self._alpha = original[:, 3:]
        self._low, self._high = np.clip(rgb - scale, 0, 1), np.clip(rgb + scale, 0, 1)
        if version > 1:
            self._rgb = self._low + rng.random(rgb.shape) * (self._high - self._low)
        else:
            self._rgb = np.clip(rgb + rng.uniform(-scale, scale, rgb.shape), 0, 1)
        self._step = 0.03 * scale
        self._rng = rng

    @property
    def rgba(self) -> np.ndarray:
        """[materials, 4]"""
        return np.concatenate([self._rgb, self._alpha], axis=1)

    def advance(self, steps: int) -> None:
        """Takes one Gaussian step for each simulator step, and clips to the range after each."""
        rgb = self._rgb
        for change in self._rng.normal(0, self._step, (steps, *rgb.shape)):
            rgb += change
            np.maximum(rgb, self._low, out=rgb)
            np.minimum(rgb, self._high, out=rgb)
