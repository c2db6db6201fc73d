"""The background distractor: it plays a video clip in the sky."""

from typing import Any

import numpy as np

from ..rendering.distractor import Camera, Overrides
from .backgrounds.library import Backgrounds, sky_side


class BackgroundDistractor:
    """Starts at a random frame of a random clip, plays it in a random direction, and turns round at the clip's ends.

    Args:
        backgrounds: the clips to choose from.
        from_start: start at the clip's first frame, which is the still background of V-D4RL's fixed modes.

    Attributes:
        clip: the index of the episode's clip.
    """

    def __init__(self, backgrounds: Backgrounds, from_start: bool = False) -> None:
        self._backgrounds = backgrounds
        self._from_start = from_start

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        clips = self._backgrounds.clips
        self._side = sky_side(max(camera.height, camera.width))
        self.clip = int(rng.integers(len(clips)))
        self._length = len(clips[self.clip])
        self._time = 0 if self._from_start else int(rng.integers(self._length))
        self._direction = 1 if rng.random() < 0.5 else -1

    def advance(self, simulator_steps: int) -> None:
        """Moves one frame for each simulator step."""
        self._time += self._direction * simulator_steps

    def overrides(self) -> Overrides:
        return Overrides(sky=self._backgrounds.sky(self.clip, self.frame, self._side))

    @property
    def frame(self) -> int:
        """The index of the frame that is showing."""
        period = max(1, 2 * (self._length - 1))
        phase = self._time % period
        return min(phase, period - phase)
