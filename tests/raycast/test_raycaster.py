import io

import numpy as np
import pytest
from PIL import Image

from pixelroll.datagen import Raycaster, UsageError
from pixelroll.datagen.rendering.mujoco_import import dm_mujoco, mujoco
from tests.raycast.scenes import (
    FLOOR,
    MESH_SCENES,
    MESHES,
    SCENES,
    SKYBOX,
    SPOT,
    difference,
    load_task,
    physics_of,
    solids,
    striped_sky,
    xml,
)

_SKIN = """
    <deformable><skin vertex="0 0 0 1 0 0 0 1 0" face="0 1 2">
      <bone body="b" bindpos="0 0 0" bindquat="1 0 0 0" vertid="0 1 2" vertweight="1 1 1"/>
    </skin></deformable>
"""
_BALL = '<geom size=".1" {}/>'


def _disturb(physics, seed):
    """Sets a pose, a camera and colours that depend on nothing but the seed, and returns a sky or None."""
    rng = np.random.default_rng(seed)
    physics.model.mat_rgba[:, :3] = rng.random((physics.model.nmat, 3))
    physics.model.mat_rgba[:, 3] = rng.choice([0, 0.3, 1, 1], physics.model.nmat)
    physics.model.light_diffuse[:] = rng.random(3)
    physics.data.qpos[:] = physics.model.qpos0 + rng.normal(0, 0.1, physics.model.nq)
    physics.forward()
    physics.data.cam_xpos[0] += rng.normal(0, 0.1, 3) + [4, 0, 0] * np.array(seed == 4)
    return striped_sky(phase=seed) if seed % 2 else None


@pytest.mark.parametrize('scene', ['ball_in_cup-catch', 'walker-walk', 'endless floor and haze', 'flat meshes'])
def test_a_frame_does_not_depend_on_the_frames_before(scene):
    models = SCENES | MESH_SCENES
    physics = physics_of(models[scene]) if scene in models else load_task(*scene.split('-')).physics
    fresh = {}
    for seed in range(6):
        sky = _disturb(physics, seed)
        fresh[seed] = Raycaster(physics).render_with_mask(sky)
    assert len({pixels.tobytes() for pixels, _ in fresh.values()}) == 6

    used, neighbour = Raycaster(physics), Raycaster(physics, size=37, camera_id=-1)
    for step, seed in enumerate([3, 3, 0, 5, 4, 1, 4, 2, 0, 0, 1]):
        sky = _disturb(physics, seed)
        neighbour.render()
        if step % 4 == 3:
            used.reset()
        pixels, labels = used.render_with_mask(sky)
        np.testing.assert_array_equal(pixels, fresh[seed][0])
        np.testing.assert_array_equal(labels, fresh[seed][1])
        np.testing.assert_array_equal(used.render(sky), pixels)


def test_drawing_leaves_the_simulation_alone():
    watched, unwatched = load_task('ball_in_cup', 'catch').physics, load_task('ball_in_cup', 'catch').physics
    caster = Raycaster(watched)
    for _ in range(50):
        caster.render_with_mask(striped_sky(8))
        watched.step()
        unwatched.step()
    np.testing.assert_array_equal(watched.get_state(), unwatched.get_state())
    np.testing.assert_array_equal(watched.model.tex_data, unwatched.model.tex_data)


@pytest.mark.parametrize('size', [1, 5, 84, 255, np.int64(64)])
def test_every_frame_is_a_new_array_of_the_size_asked(size):
    caster = Raycaster(physics_of(SCENES['plain']), size)
    pixels, labels = caster.render_with_mask()
    assert (pixels.shape, labels.shape) == ((size, size, 3), (size, size))
    assert pixels.dtype == labels.dtype == np.uint8
    assert pixels.flags.c_contiguous and labels.flags.c_contiguous
    assert not np.shares_memory(pixels, caster.render())


def test_a_wide_frame_shows_more_to_both_sides_of_the_square_one():
    physics = physics_of(SCENES['plain'])
    square, wide = Raycaster(physics, 42), Raycaster(physics, (42, 42 + 2 * 12))
    assert difference(wide.render()[:, 12:-12], square.render()).mean() < 0.01
    assert (wide.render_with_mask()[1][:, 12:-12] != square.render_with_mask()[1]).mean() < 0.002
    np.testing.assert_allclose(wide.render_depth()[:, 12:-12], square.render_depth(), rtol=1e-3)


def test_depth_is_the_distance_along_the_cameras_axis_and_passes_through_glass():
    model = """
        <mujoco><statistic extent="1"/><visual><map zfar="30"/></visual><worldbody>
          <camera pos="0 0 5"/>
          <geom type="box" size="9 1 1" pos="0 1 1"/>
          <geom type="box" size="9 9 .1" pos="0 0 4" rgba="1 1 1 .5"/>
        </worldbody></mujoco>
    """
    depth = Raycaster(physics_of(model), (10, 18)).render_depth()
    assert depth.dtype == np.float32 and depth.flags.c_contiguous
    np.testing.assert_allclose(depth[:5], np.full((5, 18), 5 - 2), rtol=1e-5)  # The box's top, in the upper half.
    np.testing.assert_allclose(depth[5:], np.full((5, 18), 30), rtol=1e-5)  # The far clipping plane.


@pytest.mark.parametrize('size', [32, 43])
def test_labels_are_what_mujocos_own_rays_hit(size):
    physics = physics_of(SCENES['plain'])
    _, labels = Raycaster(physics, size).render_with_mask()
    offsets = ((np.arange(size) + 0.5) * 2 / size - 1) * np.tan(np.radians(physics.model.cam_fovy[0] / 2))
    expected, geom = np.zeros_like(labels), np.zeros(1, np.int32)
    for row, column in np.ndindex(size, size):
        ray = physics.data.cam_xmat[0].reshape(3, 3) @ [offsets[column], -offsets[row], -1]
        mujoco.mj_ray(physics.model.ptr, physics.data.ptr, physics.data.cam_xpos[0], ray, None, 1, -1, geom)
        expected[row, column] = geom[0] + 1
    assert set(labels.flat) == set(range(7))  # The sky, the floor and five solids.
    assert (labels != expected).mean() < 0.005  # Round shapes are drawn a little small, as OpenGL's facets are.


def test_sites_and_tendons_follow_the_geoms_and_invisible_shapes_have_no_label():
    physics = physics_of(SCENES['sites and a tendon'])
    caster = Raycaster(physics)
    assert set(caster.render_with_mask()[1].flat) == set(range(1 + 6 + 2 + 1))
    physics.named.model.mat_rgba['floor', 'a'] = 0.3
    assert 1 in caster.render_with_mask()[1]
    physics.named.model.mat_rgba['floor', 'a'] = 0
    assert 1 not in caster.render_with_mask()[1]


def test_too_many_objects_for_a_mask_still_draw():
    row = ''.join(_BALL.format(f'pos="{index / 150 - 1} 0 .5"') for index in range(255))
    assert Raycaster(physics_of(xml(row))).render_with_mask()[1].max() == 255
    caster = Raycaster(physics_of(xml(row + FLOOR)))
    assert caster.render().any()
    with pytest.raises(UsageError, match='has 256'):
        caster.render_with_mask()


def test_cameras_by_name_and_the_free_camera():
    physics = load_task('cartpole', 'swingup').physics
    frames = {camera: Raycaster(physics, camera_id=camera).render().tobytes() for camera in (-1, 0, 1, 'lookatcart')}
    assert frames['lookatcart'] == frames[1]
    assert len(set(frames.values())) == 3


@pytest.mark.parametrize('camera', [1, -2, 'side', None, 0.0, False])
def test_a_bad_camera_is_refused_with_the_choices(camera):
    with pytest.raises(UsageError, match=r'-1 \(free\), 0 \(main\)'):
        Raycaster(physics_of(SCENES['plain']), camera_id=camera)


@pytest.mark.parametrize('size', [0, -84, 84.0, '84', True, 10**6, (84, 0), (84, 84, 3)])
def test_a_bad_size_is_refused(size):
    with pytest.raises(UsageError, match='image size'):
        Raycaster(physics_of(SCENES['plain']), size)


@pytest.mark.parametrize(
    ('cause', 'model'),
    [
        ('a cube texture on a mesh', xml('<geom type="mesh" mesh="tent" material="cube"/>', assets=MESHES)),
        ('a flex', xml('<flexcomp name="f" type="grid" count="2 2 1" dim="2"><edge equality="true"/></flexcomp>')),
        ('an orthographic camera', xml(FLOOR, camera='projection="orthographic"')),
        ('a camera with lens distortion', xml(FLOOR, camera='projection="fisheye"')),
        ('a camera with lens distortion', xml(FLOOR, camera='distortion=".1"')),
        ('a skin', xml('<body name="b"/>', rest=_SKIN)),
        ('a point or image light', xml('<light type="point"/>')),
        ('more than 1024 shapes', xml(_BALL.format('') * 1025)),
    ],
    ids=lambda value: value if len(value) < 30 else '',
)
def test_what_cannot_be_drawn_right_is_refused_at_once(cause, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo may log a warning to the working directory.
    with pytest.raises(UsageError, match=f"^This scene has {cause}.*`renderer='gl'`.$"):
        Raycaster(physics_of(model))


def test_a_scene_is_refused_once_it_changes_into_one_that_cannot_be_drawn():
    physics = physics_of(xml(FLOOR + '<geom type="mesh" mesh="tent" material="flat"/>', assets=MESHES))
    caster = Raycaster(physics)
    assert caster.render().any()
    physics.model.geom_matid[1] = physics.model.name2id('cube', 'material')
    with pytest.raises(UsageError, match='a cube texture on a mesh'):
        caster.render()


def test_a_texture_with_alpha_draws_only_while_it_is_opaque():
    model = xml(
        '<geom type="box" size="1 1 .1" material="m"/>',
        assets='<texture name="t" type="2d" file="t.png" nchannel="4"/><material name="m" texture="t"/>',
    )
    picture = io.BytesIO()
    Image.new('RGBA', (4, 4), (0, 200, 0, 255)).save(picture, 'png')
    physics = dm_mujoco.Physics.from_xml_string(model, {'t.png': picture.getvalue()})
    caster = Raycaster(physics)
    assert caster.render().any(axis=(0, 1)).tolist() == [False, True, False]
    physics.model.tex_data[physics.named.model.tex_adr['t'] + 3] = 100
    caster.reset()
    with pytest.raises(UsageError, match='not opaque RGB'):
        caster.render()


def test_a_background_needs_a_skybox():
    with pytest.raises(UsageError, match='no skybox'):
        Raycaster(physics_of(SCENES['endless floor, no sky'])).render(striped_sky())


def test_tasks_beyond_the_benchmark_draw_unless_they_need_opengl():
    for domain, task in ('cartpole', 'two_poles'), ('manipulator', 'insert_ball'), ('stacker', 'stack_2'):
        assert len(np.unique(Raycaster(load_task(domain, task).physics).render_with_mask()[1])) > 3
    with pytest.raises(UsageError, match="`renderer='gl'`"):
        Raycaster(load_task('dog', 'stand').physics)


def test_new_texels_show_after_a_reset():
    physics = physics_of(SCENES['plain'])
    caster = Raycaster(physics)
    before = caster.render()
    physics.model.tex_data[:] = 255 - physics.model.tex_data
    caster.reset()
    after = caster.render()
    assert (after[0] != before[0]).all() and (after[-1] != before[-1]).any()  # The sky, and the floor.
    np.testing.assert_array_equal(after, Raycaster(physics).render())


def test_it_follows_a_reloaded_model_and_draws_again_after_closing():
    physics, other = physics_of(SCENES['plain']), xml(SPOT + solids('cube'), assets=SKYBOX)
    caster = Raycaster(physics)
    physics.reload_from_xml_string(other)
    expected = Raycaster(physics_of(other)).render()
    np.testing.assert_array_equal(caster.render(), expected)
    caster.close()
    np.testing.assert_array_equal(caster.render(), expected)


@pytest.mark.parametrize('value', [np.nan, np.inf, 1e30])
@pytest.mark.parametrize('field', ['geom_xpos', 'geom_xmat', 'cam_xpos', 'cam_xmat', 'light_xdir'])
@pytest.mark.parametrize(
    'model',
    [SCENES['flat solids'], MESH_SCENES['flat meshes'], MESH_SCENES['glass meshes']],
    ids=['solids', 'meshes', 'glass'],
)
def test_a_diverged_simulation_neither_crashes_nor_lingers(model, field, value):
    physics = physics_of(model)
    caster = Raycaster(physics)
    before = caster.render()
    array = getattr(physics.data, field)
    saved, array[:, 0] = array.copy(), value
    caster.render_with_mask(striped_sky())
    caster.render_depth()
    array[:] = saved
    np.testing.assert_array_equal(caster.render(), before)
