import numpy as np
import pytest

from pixelroll.datagen import Raycaster, UsageError
from pixelroll.datagen.rendering.sky import Sky
from tests.raycast.scenes import difference, physics_of, striped_sky, xml


@pytest.mark.parametrize('shape', [(8, 9, 3), (8, 8), (8, 8, 4), (0, 0, 3)])
def test_only_square_rgb_images_are_skies(shape):
    with pytest.raises(UsageError, match='square RGB'):
        Sky(np.zeros(shape, np.uint8))


def test_floats_are_refused():
    with pytest.raises(UsageError, match='float32'):
        Sky(np.zeros((8, 8, 3), np.float32))


def test_nbytes_counts_the_image_and_every_level():
    # Levels of side 4, 2 and 1, each inside a border, at four bytes a texel.
    assert Sky(np.zeros((4, 4, 3), np.uint8)).nbytes == 4 * 4 * 3 + (6 * 6 + 4 * 4 + 3 * 3) * 4


def test_a_camera_that_faces_one_side_sees_the_picture_upright():
    physics = physics_of(xml('<camera name="level" xyaxes="1 0 0 0 0 1" fovy="90"/>'))
    sky = striped_sky(64)
    # The sides of a cube are drawn to be seen from outside, so from inside they are mirrored.
    assert difference(Raycaster(physics, 64, 'level').render(sky), sky.image[:, ::-1]).max() <= 1


def test_detail_finer_than_a_pixel_is_averaged():
    physics = physics_of(xml(''))
    board = np.indices((512, 512)).sum(axis=0) % 2 * 200
    pixels = Raycaster(physics, 32).render(Sky(np.dstack([board] * 3).astype(np.uint8)))
    assert difference(pixels, np.array(100)).max() <= 1
