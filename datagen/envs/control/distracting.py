"""The distractor levels of the Distracting Control Suite (Stone et al. 2021), with their settings for each domain."""

from ...core.config import DISTRACTOR_SCALES, EnvConfig
from ...distractors.background import BackgroundDistractor
from ...distractors.backgrounds import library
from ...distractors.camera import CameraDistractor
from ...distractors.color import ColorDistractor
from ...rendering.distractor import Distractor

# The opacity of the floor, so that the background shows through it. Other domains keep their own.
_GROUND_ALPHA = {'reacher': 0.0, 'walker': 1.0, 'cheetah': 1.0, 'cartpole': 0.3, 'finger': 0.3, 'ball_in_cup': 0.3}
_GROUND_MATERIAL = 'grid'


def level_distractors(config: EnvConfig) -> dict[str, Distractor]:
    """Returns the camera, colour and background distractors of the level `config.distractor`, by name."""
    scale = DISTRACTOR_SCALES[config.distractor]
    domain = config.task.domain
    opacities = {_GROUND_MATERIAL: _GROUND_ALPHA[domain]} if domain in _GROUND_ALPHA else {}
    return {
        'camera': CameraDistractor(scale, upper_quadrant=domain != 'reacher'),  # Reacher is seen from straight above.
        'color': ColorDistractor(scale, config.distractor_version, opacities),
        'background': BackgroundDistractor(library.open_backgrounds(config)),
    }
