"""What every distractor must do, and what a view does with it. Add a new distractor to DISTRACTORS."""

import numpy as np
import pytest

from pixelroll import datagen
from pixelroll.datagen.distractors.outside import OutsideDistractor
from pixelroll.datagen.distractors.resampling import ResamplingDistractor
from pixelroll.datagen.envs import registry
from pixelroll.datagen.envs.control.distracting import BuiltInDistractors
from tests.datagen.outside import DOT, STRIPES
from tests.support import plain_control, play

CAMERA = datagen.Camera(0, 32, 32, masks=True)
pytestmark = pytest.mark.usefixtures('outside_modules')


def built_in():
    return BuiltInDistractors().make(registry.resolve_config('pixels-dm-cartpole-swingup', distractor='hard'))


DISTRACTORS = {
    'camera': lambda: built_in()['camera'],
    'color': lambda: built_in()['color'],
    'background': lambda: built_in()['background'],
    'resampling': lambda: ResamplingDistractor(built_in(), period=2, dynamic=True, new_clips=True),
    'stripes': lambda: OutsideDistractor(STRIPES),
}
every_distractor = pytest.mark.parametrize('name', DISTRACTORS)


@pytest.fixture
def physics():
    env = plain_control('cartpole', 'swingup', 0)
    env.reset()
    return env.physics


def open_view(physics, name=None, dynamic=True):
    distractors = {name: DISTRACTORS[name]()} if name else {}
    return datagen.View(CAMERA, distractors, datagen.Raycaster(physics, CAMERA.height), dynamic)


def frames(view, physics, seed, count=3):
    """Returns an episode's first frames, in a simulation that stands still."""
    view.reset(physics, seed)
    return np.array([(view.render()['pixels'], view.advance(7))[0] for _ in range(count)])


def test_every_distractor_of_the_built_in_levels_is_checked():
    assert built_in().keys() <= DISTRACTORS.keys()


@every_distractor
def test_the_look_depends_on_the_seed_alone(physics, name):
    used = open_view(physics, name)
    other = frames(used, physics, seed=1)
    np.testing.assert_array_equal(frames(used, physics, seed=2), frames(open_view(physics, name), physics, seed=2))
    assert not np.array_equal(other[0], frames(used, physics, seed=2)[0])


@every_distractor
def test_the_look_changes_only_when_a_dynamic_view_advances(physics, name):
    moving = frames(view := open_view(physics, name), physics, seed=1)
    still = frames(open_view(physics, name, dynamic=False), physics, seed=1)
    np.testing.assert_array_equal(view.render()['pixels'], view.render()['pixels'])
    np.testing.assert_array_equal(still, [moving[0]] * 3)
    assert not np.array_equal(moving[0], moving[2])


@every_distractor
def test_the_frame_changes_and_the_simulator_does_not(physics, name):
    def snapshot():
        data = physics.data
        return [array.copy() for array in (physics.get_state(), data.cam_xpos, data.cam_xmat, physics.model.mat_rgba)]

    before = snapshot()
    clean = frames(open_view(physics), physics, seed=1)
    assert (frames(open_view(physics, name), physics, seed=1) != clean).mean() > 0.1
    np.testing.assert_equal(snapshot(), before)
    np.testing.assert_array_equal(frames(open_view(physics), physics, seed=1), clean)


def test_overrides_are_undone_when_rendering_fails(physics):
    view = open_view(physics)
    view.reset(physics, 0)
    colors = physics.model.mat_rgba.copy()
    with pytest.raises(datagen.UsageError, match=r'`background` must be a uint8 array of shape \(32, 32, 3\)'):
        view.render(datagen.Overrides(colors=np.ones_like(colors), background=np.zeros((8, 8, 3), np.uint8)))
    np.testing.assert_array_equal(physics.model.mat_rgba, colors)


@pytest.mark.parametrize(('env_name', 'repeat'), [('pixels-dm-cartpole-swingup', 250), (DOT, 2)])
def test_a_background_replaces_exactly_the_pixels_that_show_no_object(env_name, repeat):
    clean = play(env_name, action_repeat=repeat, masks=True)
    striped = play(env_name, action_repeat=repeat, distractor=STRIPES)
    is_object = clean.observation['segmentation'] > 0
    np.testing.assert_array_equal(striped.observation['pixels'][is_object], clean.observation['pixels'][is_object])
    assert len(np.unique(striped.observation['pixels'][~is_object], axis=0)) == 2
    np.testing.assert_equal((striped.physics, striped.reward), (clean.physics, clean.reward))


@pytest.mark.parametrize(
    ('source', 'message'),
    [
        ('make = 3', 'must be a class or a function'),
        ('make = object', 'no method `reset`'),
        ('def make(scale): ...', 'mine:make failed with TypeError'),
        ('class make(Stripes):\n    def overrides(self): return {}', 'must return a datagen.Overrides'),
        ('class make(Stripes):\n    def reset(self, *given): 1 / 0', r'ZeroDivisionError.*mine\.py:4'),
        ('class make(Stripes):\n    def overrides(self): return Overrides(colors=1)', 'only in a MuJoCo scene'),
        ('class make(Stripes):\n    def overrides(self): return Overrides(sky=self.picture)', 'only in a MuJoCo scene'),
    ],
)
def test_a_users_mistakes_are_named(outside_modules, source, message):
    imports = 'from pixelroll.datagen import Overrides\nfrom stripes import Stripes\n'
    (outside_modules / 'mine.py').write_text(imports + source)
    with pytest.raises(datagen.UsageError, match=message):
        datagen.make_env(DOT, distractor='mine:make').reset()


@pytest.mark.parametrize(
    ('field', 'message'),
    [
        ('colors=255 * model.mat_rgba', '`colors` of mine:make must be RGBA from 0 to 1.*got the value 255'),
        ('geom_colors=model.geom_rgba[:, :3]', r'`geom_colors`.*of shape \(5, 4\); got shape \(5, 3\)'),
        ('camera_pose=(np.zeros(3), np.eye(3))', 'flattened rotation matrix'),
    ],
)
def test_overrides_that_do_not_fit_the_scene_are_named(outside_modules, field, message):
    source = f"""
import numpy as np
from pixelroll.datagen import Overrides
class make:
    def reset(self, physics, *others):
        model = physics.model
        self.look = Overrides({field})
    def advance(self, steps): ...
    def overrides(self): return self.look
"""
    (outside_modules / 'mine.py').write_text(source)
    with pytest.raises(datagen.UsageError, match=message):
        datagen.make_env('pixels-dm-cartpole-swingup', distractor='mine:make').reset()


@pytest.mark.parametrize(
    ('env_name', 'method', 'change'),
    [
        ('pixels-dm-cartpole-swingup', 'reset', 'model.opt.gravity[2] = -1'),
        ('pixels-dm-cartpole-swingup', 'reset', 'model.geom_contype[:] = 7'),
        ('pixels-dm-cartpole-swingup', 'advance', 'model.opt.timestep = 0.02'),
        ('pixels-dm-cartpole-swingup', 'advance', 'model.body_mass[1] = 5'),
        ('pixels-dm-cartpole-swingup', 'overrides', 'data.qfrc_applied[0] = 1'),
        ('pixels-dm-cartpole-swingup', 'reset', 'model.tex_data[:100_000] = 7'),
        ('pixels-dm-cartpole-swingup', 'advance', 'model.mat_rgba[0, 0] = 0.123'),
        ('pixels-dm-cartpole-swingup', 'advance', 'model.geom_contype[:] = 7'),
        ('pixels-dm-cartpole-swingup', 'overrides', 'model.light_diffuse[:] = 0.123'),
        (DOT, 'advance', 'position[0] = 0'),
    ],
)
def test_a_distractor_that_changes_the_simulator_is_refused(outside_modules, env_name, method, change):
    source = f"""
from stripes import Stripes
class Keeper(Stripes):
    def reset(self, physics, *others):
        self.physics = physics
        super().reset(physics, *others)
class make(Keeper):
    def {method}(self, *given):
        result = super().{method}(*given)
        self.physics.{change}
        return result
"""
    (outside_modules / 'mine.py').write_text(source)
    with datagen.make_env(env_name, distractor='mine:make', dynamic=True) as env:
        for _ in range(2):  # The second episode starts with the change already made.
            with pytest.raises(datagen.UsageError, match='mine:make changed the simulator'):
                env.reset()
                env.step(env.action_spec().generate_value())
