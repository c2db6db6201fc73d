"""Random variations of a clip. They add the close-ups, blur, glare and darkness that the procedural scenes lack."""

import numpy as np

from ...core.opencv import cv2
from .library import Clip

_LUMA = np.array([0.299, 0.587, 0.114])


class VariedClip:
    """A `Clip` that crops another, may mirror it, and changes its hue, saturation, contrast and brightness.

    The changes are sampled once from `rng`, and are the same for every frame.
    """

    def __init__(self, clip: Clip, rng: np.random.Generator) -> None:
        self._clip = clip
        zoom = np.exp(-1.6 * rng.random() ** 2)
        self._crop = np.array([zoom, *(1 - zoom) * rng.random(2)])  # The side, the left and the top, in frame sides.
        self._mirrored = rng.random() < 0.5
        saturation = rng.uniform(0, 1.5)
        contrast = np.exp(rng.uniform(-0.7, 0.5))
        mix = contrast * (saturation * np.eye(3)[rng.permutation(3)] + (1 - saturation) * _LUMA)
        tint = rng.normal(0, 10 + 80 * rng.random() ** 3, 3)  # Now and then one strong colour fills the frame.
        self._colors = np.column_stack([mix, 128 * (1 - contrast) + rng.normal(0, 30) + tint])

    def __len__(self) -> int:
        return len(self._clip)

    def frame(self, index: int, side: int) -> np.ndarray:
        """Returns the frame at `index` as [side, side, 3] uint8 RGB."""
        extent, left, top = (self._crop * side).astype(int)
        crop = self._clip.frame(index, side)[top : top + extent, left : left + extent]
        return cv2.resize(cv2.transform(cv2.flip(crop, 1) if self._mirrored else crop, self._colors), (side, side))

    def fingerprint(self) -> bytes:
        """Returns the original clip's fingerprint, followed by the changes."""
        return self._clip.fingerprint() + self._crop.tobytes() + self._colors.tobytes() + bytes([self._mirrored])

    def check(self) -> None:
        """Raises UsageError unless the original clip can be read."""
        self._clip.check()
