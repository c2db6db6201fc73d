"""The video modes of DMC-GB (Hansen and Wang 2021): a clip fills the frame behind the scene, as on a green screen."""

from typing import Any

import numpy as np

from ..core.errors import require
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
        self._colors = _without_floor(physics.model) if self._hides_floor else None

    def advance(self, simulator_steps: int) -> None:
        self.frame = (self.frame + 1) % self._length

    def overrides(self) -> Overrides:
        return Overrides(colors=self._colors, background=self._backgrounds.picture(self.clip, self.frame, *self._shape))


def _without_floor(model: Any) -> np.ndarray:
    """Returns the model's [materials, 4] colours, with the floor's material made invisible.

    In a model that does not use the Control Suite's floor, the materials of its planes are taken for the floor's.
    """
    floor = named_parts.find_id(model, 'material', named_parts.FLOOR)
    materials = model.geom_matid[model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE] if floor is None else np.array([floor])
    require(
        (materials >= 0).all(),
        'video_hard hides the floor through its material, and a plane of this model has none; give it one, or use '
        "`distractor='video_easy'`.",
    )
    colors = model.mat_rgba.copy()
    colors[materials, 3] = 0
    return colors
