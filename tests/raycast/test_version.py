"""Ties VERSION to the pixels. After raising it, `python -m tests.raycast.test_version` draws the new reference."""

import pathlib

import numpy as np
from PIL import Image

from pixelroll.datagen import Raycaster
from pixelroll.datagen.rendering.raycast.version import VERSION
from tests.raycast.scenes import SCENES, difference, load_task, physics_of, striped_sky

_REFERENCE = pathlib.Path(__file__).with_name(f'version_{VERSION}.png')
_SIZE = 48


def _sheet() -> np.ndarray:
    """Returns many scenes side by side, each above its labels."""
    scenes = [(physics_of(model), None) for model in SCENES.values()]
    for domain, task in ('walker', 'walk'), ('reacher', 'easy'), ('ball_in_cup', 'catch'):
        physics = load_task(domain, task).physics
        physics.data.qpos[:] = 0.05
        physics.forward()
        scenes += [(physics, None), (physics, striped_sky())]
    frames = [Raycaster(physics, _SIZE).render_with_mask(sky) for physics, sky in scenes]
    return np.hstack([np.vstack([pixels, np.dstack([labels * 16] * 3)]) for pixels, labels in frames])


def test_the_pixels_are_those_of_this_version():
    reference = np.asarray(Image.open(_REFERENCE))
    sheet = _sheet()
    assert sheet.shape == reference.shape, 'The scenes have changed: draw the reference again.'
    changed = difference(sheet, reference).max(axis=2)
    # On another CPU the last bits of MuJoCo's poses may differ, which can tip a rounding or a sample on an edge.
    advice = 'The pixels have changed: raise VERSION and draw its reference.'
    assert (changed > 0).mean() < 0.002, advice
    assert (changed > 1).sum() < 10, advice


if __name__ == '__main__':
    Image.fromarray(_sheet()).save(_REFERENCE, optimize=True)
