"""Ties VERSION to the pixels. After raising it, `python -m tests.raycast.test_version` draws the new references."""

import pathlib

import numpy as np
import pytest
from PIL import Image

from pixelroll.datagen import Raycaster
from pixelroll.datagen.rendering.raycast.version import VERSION
from tests.raycast.scenes import MESH_SCENES, SCENES, difference, load_task, physics_of, striped_sky

_REFERENCES = {
    kind: pathlib.Path(__file__).with_name(f'version_{VERSION}{suffix}.png')
    for kind, suffix in {'primitives': '', 'meshes': '_meshes'}.items()
}
_SIZE = 48


def _sheet(kind: str) -> np.ndarray:
    """Returns many scenes side by side, each above its labels."""
    scenes = [(physics_of(model), None) for model in (MESH_SCENES if kind == 'meshes' else SCENES).values()]
    for domain, task in [] if kind == 'meshes' else [('walker', 'walk'), ('reacher', 'easy'), ('ball_in_cup', 'catch')]:
        physics = load_task(domain, task).physics
        physics.data.qpos[:] = 0.05
        physics.forward()
        scenes += [(physics, None), (physics, striped_sky())]
    frames = [Raycaster(physics, _SIZE).render_with_mask(sky) for physics, sky in scenes]
    return np.hstack([np.vstack([pixels, np.dstack([labels * 16] * 3)]) for pixels, labels in frames])


@pytest.mark.parametrize('kind', _REFERENCES)
def test_the_pixels_are_those_of_this_version(kind):
    reference = np.asarray(Image.open(_REFERENCES[kind]))
    sheet = _sheet(kind)
    assert sheet.shape == reference.shape, 'The scenes have changed: draw the reference again.'
    changed = difference(sheet, reference).max(axis=2)
    # On another CPU the last bits of MuJoCo's poses may differ, which can tip a rounding or a sample on an edge.
    advice = 'The pixels have changed: raise VERSION and draw its reference.'
    assert (changed > 0).mean() < 0.002, advice
    assert (changed > 1).sum() < 10, advice


if __name__ == '__main__':
    for kind, path in _REFERENCES.items():
        Image.fromarray(_sheet(kind)).save(path, optimize=True)
