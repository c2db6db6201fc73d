"""Plays a clip in the sky."""

import numpy as np

from ..rendering.sky import Sky
from .backgrounds.library import Backgrounds, sky_side


class BackgroundDistractor:
    """Starts at a random frame of a random clip, in a random direction, and turns round at the clip's ends."""

    def __init__(self, backgrounds: Backgrounds, image_size: int, rng: np.random.Generator) -> None:
        self._backgrounds = backgrounds
        self._side = sky_side(image_size)
        self.clip = int(rng.integers(len(backgrounds.clips)))
        self._length = len(backgrounds.clips[self.clip])
        self._time = int(rng.integers(self._length))
        self._direction = 1 if rng.random() < 0.5 else -1

    @property
    def frame(self) -> int:
        period = max(1, 2 * (self._length - 1))
        phase = self._time % period
        return min(phase, period - phase)

    def advance(self, steps: int) -> None:
        self._time += self._direction * steps

    def sky(self) -> Sky:
        return self._backgrounds.sky(self.clip, self.frame, self._side)
