"""The video modes of DMC-GB (Hansen and Wang 2021): a clip fills the frame behind the scene, as on a green screen."""

from typing import Any

import numpy as np

from ..rendering.distractor import Camera, Overrides
from ..rendering.mujoco_import import mujoco
from . import named_parts
from .backgrounds.library import Backgrounds


class GreenScreenDistractor:
    """Plays a random clip from its first frame, one frame for each agent step, and loops at its end.

    Args:
        backgrounds: the clips to choose from.
        hides_floor: the clip replaces the floor, and not only the sky.

    Attributes:
        clip: the index of the episode's clip.
        frame: the index of the frame that is showing.
    """

    def __init__(self, backgrounds: Backgrounds, hides_floor: bool) -> None:
        self._backgrounds = backgrounds
        self._hides_floor = hides_floor

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        clips = self._backgrounds.clips
        self._shape = camera.height, camera.width
        self.clip = int(rng.integers(len(clips)))
        self._length = len(clips[self.clip])
        self.frame = 0
        self._scene = _without_floor(physics.model) if self._hides_floor else Overrides()

    def advance(self, simulator_steps: int) -> None:
        self.frame = (self.frame + 1) % self._length

    def overrides(self) -> Overrides:
        return self._scene._replace(background=self._backgrounds.picture(self.clip, self.frame, *self._shape))


def _without_floor(model: Any) -> Overrides:
    """Returns the colours that make the floor invisible: the Control Suite's floor material, or else every plane."""
    floor = named_parts.find_id(model, 'material', named_parts.FLOOR)
    if floor is not None:
        colors = model.mat_rgba.copy()
        colors[floor, 3] = 0
        return Overrides(colors=colors)
    geom_colors = model.geom_rgba.copy()
    geom_colors[model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE, 3] = 0
    return Overrides(geom_colors=geom_colors)
