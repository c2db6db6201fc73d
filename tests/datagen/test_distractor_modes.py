"""What each built-in distractor changes in an episode, and what it leaves alone."""

import functools

import numpy as np
import pytest
from PIL import Image

from pixelroll import datagen
from pixelroll.datagen.core import distraction
from pixelroll.datagen.core.opencv import cv2
from pixelroll.datagen.distractors import palette
from pixelroll.datagen.envs import registry
from tests.support import play

CARTPOLE = 'pixels-dm-cartpole-swingup'
WALKER = 'pixels-dm-walker-walk'
MODES = [*(name for name in distraction.NAMED if name != 'none'), 'camera=0.2', 'color=0.2', 'background']


@functools.cache
def episode(distractor='none', env_name=CARTPOLE):
    dynamic = distraction.parse(distractor).takes_dynamic
    return play(env_name, distractor=distractor, dynamic=dynamic, action_repeat=250, image_size=48, masks=True)


def open_env(env_name, **options):
    return registry.open_unstacked(registry.resolve_config(env_name, **({'image_size': 48, 'masks': True} | options)))


def inside(mask):
    """Returns [T, H, W] `mask` without its outline, where a pixel blends two things."""
    return np.array([cv2.erode(each.astype(np.uint8), np.ones((3, 3), np.uint8)) for each in mask]) > 0


def labelled(env_name, segmentation, *names):
    with open_env(env_name) as env:
        return np.isin(segmentation, [env.part_names.index(name) for name in names])


@pytest.mark.parametrize('mode', MODES)
def test_every_mode_changes_the_frames_and_nothing_that_happens(mode):
    clean, distracted = episode(), episode(mode)
    for name in ('physics', 'action', 'reward', 'discount'):
        np.testing.assert_array_equal(getattr(distracted, name), getattr(clean, name))
    np.testing.assert_array_equal(distracted.observation['state'], clean.observation['state'])
    assert (distracted.observation['pixels'] != clean.observation['pixels']).mean() > 0.2


@pytest.mark.parametrize('mode', ['color=0.3', 'color_easy', 'color_hard', 'video_easy'])
@pytest.mark.parametrize('env_name', [CARTPOLE, 'pixels-dm-reacher-easy'])  # Its background hides reacher's floor.
def test_colours_do_not_move_the_masks(env_name, mode):
    masks = [episode(each, env_name).observation['segmentation'] for each in ('none', mode)]
    np.testing.assert_array_equal(*masks)


def test_the_camera_alone_moves_the_masks_and_keeps_the_colours():
    clean, moved = episode().observation, episode('camera=0.2').observation
    assert (clean['segmentation'] != moved['segmentation']).mean() > 0.05
    with open_env(CARTPOLE, distractor='camera=0.2') as env:
        env.reset(0)
        assert env.view(env.config).distractors.keys() == {'camera'}


@pytest.mark.parametrize('mode', ['background', 'video_easy', 'video_hard'])
def test_a_background_leaves_the_agents_pixels_alone(mode):
    clean, distracted = (
        play(WALKER, distractor=each, action_repeat=500, image_size=128, masks=True).observation
        for each in ('none', mode)
    )
    agent = ~labelled(WALKER, clean['segmentation'], 'sky', 'geom/floor')
    np.testing.assert_array_equal(distracted['segmentation'][agent], clean['segmentation'][agent])
    assert inside(agent).sum() > 1000
    np.testing.assert_array_equal(distracted['pixels'][inside(agent)], clean['pixels'][inside(agent)])
    sky = inside(clean['segmentation'] == 0)
    assert (distracted['pixels'][sky] != clean['pixels'][sky]).mean() > 0.9


def test_a_faded_floor_keeps_its_depth_and_a_hidden_one_has_none():
    def first(distractor):
        with open_env(CARTPOLE, distractor=distractor, depth=True) as env:
            return env.reset(0).observation

    clean = first('none')
    floor = inside(labelled(CARTPOLE, clean['segmentation'][None], 'geom/floor'))[0]
    assert floor.sum() > 300
    np.testing.assert_array_equal(first('background')['depth'], clean['depth'])
    assert (first('video_hard')['depth'][floor] > 2 * clean['depth'][floor]).all()


def test_one_part_looks_the_same_alone_and_beside_the_others():
    together = episode('camera=0.2,color=0.2,background').observation
    np.testing.assert_array_equal(together['segmentation'], episode('camera=0.2').observation['segmentation'])
    cart = inside(labelled(CARTPOLE, episode().observation['segmentation'], 'geom/cart'))
    colored = [episode(each).observation['pixels'][cart] for each in ('color=0.2', 'color=0.2,background')]
    assert cart.any()
    np.testing.assert_array_equal(*colored)


@pytest.mark.parametrize('env_name', [CARTPOLE, WALKER, 'pixels-dm-finger-spin'])  # Fixed and tracking cameras.
def test_a_fixed_mode_looks_the_same_in_every_episode_and_split(env_name):
    def frames_of_one_state(mode, split=None, seeds=(1, 2)):
        with open_env(env_name, distractor=mode, split=split) as env:
            env.reset(0)
            state = env.physics_state()
            for seed in seeds:
                env.reset(seed)  # The look is sampled in this episode's own first state.
                yield env.step_to(env.action_spec().generate_value(), state)[0].observation['pixels']

    first, second = frames_of_one_state('fixed_hard')
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first, *frames_of_one_state('fixed_hard', 'test', [3]))
    assert not np.array_equal(first, *frames_of_one_state('fixed_easy', seeds=[1]))
    assert not np.array_equal(*frames_of_one_state('hard'))


def test_a_colour_mode_equals_the_model_compiled_with_those_colours():
    """That is how DMC-GB applies its colours."""
    with open_env(WALKER, distractor='color_hard', image_size=84) as env:
        from dm_control.suite import walker

        texels = env.physics.model.tex_data.copy()
        other = env.reset(4).observation['pixels']
        ours = env.reset(5).observation['pixels']
        agent, dark, light, sky = (
            ' '.join(map(str, rgb)) for rgb in env.view(env.config).distractors['palette'].palette
        )
        state = env.physics_state()
        np.testing.assert_array_equal(env.physics.model.tex_data, texels)
    xml, assets = walker.get_model_and_assets()
    edits = {
        'name="self" rgba=".7 .5 .3 1"': f'name="self" rgba="{agent} 1"',
        'rgb1=".1 .2 .3" rgb2=".2 .3 .4"': f'rgb1="{dark}" rgb2="{light}"',
        'rgb1=".4 .6 .8"': f'rgb1="{sky}"',
    }
    for old, new in edits.items():
        assets = {name: text.replace(old.encode(), new.encode()) for name, text in assets.items()}
    physics = walker.Physics.from_xml_string(xml, assets)
    with physics.reset_context():
        physics.set_state(state)
    theirs = datagen.Raycaster(physics, 84).render().astype(int)
    assert np.abs(ours - theirs).max() <= 2
    assert np.abs(other - theirs).mean() > 10


@pytest.mark.parametrize(('mode', 'std'), [('color_easy', 0.1), ('color_hard', 0.18)])
def test_a_colour_mode_has_a_hundred_palettes_around_the_original(mode, std):
    palettes = np.array(palette.palettes(distraction.parse(mode).palette_std))
    assert len(np.unique(palettes, axis=0)) == 100 and 0 <= palettes.min() <= palettes.max() <= 1
    change = palettes - np.array(palette.ORIGINAL)
    assert np.median(np.abs(change[:, 0])) == pytest.approx(0.6745 * std, rel=0.2)  # Clipping leaves the median.


@pytest.fixture
def clips(tmp_path):
    """Twelve clips of three frames. A frame's left half has the colour (clip, frame, 0), and the rest is white."""
    for clip, frame in np.ndindex(12, 3):
        picture = np.full((30, 40, 3), 255, np.uint8)
        picture[:, :20] = clip, frame, 0
        (tmp_path / f'video{clip}').mkdir(exist_ok=True)
        Image.fromarray(picture).save(tmp_path / f'video{clip}' / f'{frame}.png')
    return tmp_path


@pytest.mark.parametrize(('mode', 'count', 'shows_floor'), [('video_easy', 10, True), ('video_hard', 12, False)])
def test_a_video_fills_the_frame_and_loops_one_frame_for_each_agent_step(clips, mode, count, shows_floor):
    with open_env(CARTPOLE, distractor=mode, background_dir=clips, image_size='64x32') as env:
        assert {env.reset(seed).observation['pixels'][0, 0, 0] for seed in range(80)} == set(range(count))
        frames = [env.reset(0).observation['pixels']]
        frames += [env.step([0]).observation['pixels'] for _ in range(4)]
    assert [frame[0, 0, 1] for frame in frames] == [0, 1, 2, 0, 1]
    assert (frames[0][0, 34:] == 255).all() and (frames[0][0, :30] == frames[0][0, 0]).all()
    assert (frames[0][-1, 30] != frames[0][0, 0]).any() == shows_floor


def test_a_fixed_background_is_its_clips_first_frame(clips):
    with open_env(CARTPOLE, distractor='fixed_easy', background_dir=clips) as env:
        env.reset(0)
        clip, frame, _ = env.view(env.config).distractors['fixed'].overrides().sky.image[0, 0]
    assert clip < 4 and frame == 0


PLAIN_TASK = """
from dm_control import mujoco
from dm_control.rl import control
from dm_control.suite import base

MODEL = '''<mujoco>
  <asset><material name="paint" rgba=".9 .1 .1 1"/></asset>
  <worldbody>
    <light pos="0 -1 3"/><camera pos="0 -2 .5" xyaxes="1 0 0 0 0 1"/>
    <geom type="plane" size="2 2 .1"/>
    <body pos="0 0 .5">
      <joint name="slide" type="slide" axis="1 0 0"/>
      <geom pos="-.4 0 0" size=".3" rgba=".1 .1 .9 1"/><geom pos=".4 0 0" size=".3" material="paint"/>
    </body>
  </worldbody>
  <actuator><motor joint="slide" ctrlrange="-1 1"/></actuator>
</mujoco>'''

class Task(base.Task):
    def get_observation(self, physics): return {'position': physics.position()}
    def get_reward(self, physics): return 0

def make(random):
    return control.Environment(mujoco.Physics.from_xml_string(MODEL), Task(random), time_limit=0.1)
"""


def test_a_users_model_needs_no_materials_or_skybox(outside_modules):
    (outside_modules / 'plain_task.py').write_text(PLAIN_TASK)

    def first(distractor):
        with open_env('dmc:plain_task:make', distractor=distractor) as env:
            return env.reset(0).observation

    clean, colored = first('none'), first('color=0.1')
    np.testing.assert_array_equal(colored['segmentation'], clean['segmentation'])
    for label in (1, 2, 3):  # The floor, the ball with an `rgba` and the ball with a material.
        geom = inside(clean['segmentation'][None] == label)[0]
        assert 0 < np.abs(colored['pixels'][geom].astype(int) - clean['pixels'][geom]).max() < 0.15 * 255
    assert set(np.unique(first('video_hard')['segmentation'])) == {0, 2, 3}
    assert not np.array_equal(first('fixed_easy')['segmentation'], clean['segmentation'])
    with pytest.raises(datagen.UsageError, match="material 'self', which this model lacks"):
        first('color_easy')


def test_a_count_chooses_the_first_clips(clips):
    with open_env(CARTPOLE, distractor='background=2', background_dir=clips) as env:
        background = env.view(env.config).distractors['background']
        assert {(env.reset(seed), background.clip)[1] for seed in range(12)} == {0, 1}
