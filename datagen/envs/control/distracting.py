"""Builds the built-in distractors that a config asks for, with Distracting Control's settings for each domain."""

from ...core import env_names
from ...core.config import EnvConfig
from ...distractors import named_parts
from ...distractors.background import BackgroundDistractor
from ...distractors.backgrounds.library import Backgrounds, Selection
from ...distractors.camera import CameraDistractor
from ...distractors.color import ColorDistractor, GeomColorDistractor
from ...distractors.fixed import FixedDistractor
from ...distractors.green_screen import GreenScreenDistractor
from ...distractors.palette import PaletteDistractor
from ...rendering.distractor import Distractor

# The opacity of the floor, so that the background shows through it. Other domains keep their own.
_GROUND_ALPHA = {'reacher': 0.0, 'walker': 1.0, 'cheetah': 1.0, 'cartpole': 0.3, 'finger': 0.3, 'ball_in_cup': 0.3}


class BuiltInDistractors:
    """Makes the distractors of each view of one environment. The views share their clips, so each is decoded once."""

    def __init__(self) -> None:
        self._opened: dict[Selection, Backgrounds] = {}

    def make(self, config: EnvConfig) -> dict[str, Distractor]:
        """Returns new distractors for the built-in `config.distractor`, by the names of their random streams."""
        wanted = config.distraction
        if wanted.palette_std:
            return {'palette': PaletteDistractor(wanted.palette_std)}
        if wanted.video:
            return {'video': GreenScreenDistractor(self._backgrounds(config), wanted.hides_floor)}
        distractors = self._distracting_control(config)
        return {'fixed': FixedDistractor(distractors, config.distractor)} if wanted.fixed else distractors

    def _distracting_control(self, config: EnvConfig) -> dict[str, Distractor]:
        """Returns those of the camera, colour and background distractors (Stone et al. 2021) that are turned on."""
        wanted = config.distraction
        domain = config.task.domain
        fades_floor = wanted.has_backgrounds and domain in _GROUND_ALPHA
        distractors: dict[str, Distractor] = {}
        if wanted.camera:
            upper_quadrant = domain != 'reacher'  # Reacher is seen from straight above.
            distractors['camera'] = CameraDistractor(wanted.camera, upper_quadrant, from_rest=wanted.fixed)
        if wanted.color or fades_floor:  # At a scale of 0, it only sets the floor's opacity.
            opacities = {named_parts.FLOOR: _GROUND_ALPHA[domain]} if fades_floor else {}
            distractors['color'] = ColorDistractor(wanted.color, config.distractor_version, opacities)
        if wanted.color and env_names.is_outside(config.env_name):  # Unlike the suite's, its model may lack materials.
            distractors['geom_color'] = GeomColorDistractor(wanted.color)
        if wanted.has_backgrounds:
            distractors['background'] = BackgroundDistractor(self._backgrounds(config), from_start=wanted.fixed)
        return distractors

    def _backgrounds(self, config: EnvConfig) -> Backgrounds:
        selection = Selection.of(config)
        if selection not in self._opened:
            self._opened[selection] = selection.open()
        return self._opened[selection]
