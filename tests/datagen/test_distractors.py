import math
import types

import numpy as np
import pytest

from pixelroll import datagen
from pixelroll.datagen.core import seeds
from pixelroll.datagen.core.policy import RandomPolicy
from pixelroll.datagen.distractors.background import BackgroundDistractor
from pixelroll.datagen.distractors.backgrounds import library
from pixelroll.datagen.distractors.camera import CameraDistractor
from pixelroll.datagen.distractors.color import ColorDistractor
from pixelroll.datagen.envs.control.suite import CONTROL_TASKS
from pixelroll.datagen.envs.registry import open_unstacked, resolve_config
from pixelroll.datagen.rollouts import rollout
from pixelroll.datasets.metadata.schema import columns_of
from tests.support import assert_same_episode, plain_control, play

DOMAINS = [(domain, names[0]) for domain, names in CONTROL_TASKS.items() if domain != 'dog']


def started(domain, task):
    env = plain_control(domain, task, 0)
    env.reset()
    return env


def reset(distractor, physics=None, seed=0, camera_id=0):
    distractor.reset(physics, datagen.Camera(camera_id, 84, 84), np.random.default_rng(seed))
    return distractor


def materials(rgba, count):
    """Returns a stand-in for a physics with `count` materials of one colour."""
    return types.SimpleNamespace(model=types.SimpleNamespace(mat_rgba=np.tile(rgba, (count, 1))))


def pose(distractor):
    position, matrix = distractor.overrides().camera_pose
    return np.array(position), np.reshape(matrix, (3, 3))


@pytest.mark.parametrize('dynamic', [False, True])
@pytest.mark.parametrize('difficulty', ['easy', 'medium', 'hard'])
def test_distractors_change_the_pixels_and_nothing_else(difficulty, dynamic):
    clean = columns_of(play('pixels-dm-reacher-easy', action_repeat=20))
    distracted = columns_of(play('pixels-dm-reacher-easy', action_repeat=20, distractor=difficulty, dynamic=dynamic))
    assert (clean.pop('observation/pixels') != distracted.pop('observation/pixels')).mean() > 0.5
    np.testing.assert_equal(clean, distracted)


@pytest.mark.parametrize('kept', ['camera', 'color', 'background'])
def test_each_distractor_alone_changes_the_pixels_and_nothing_else(kept, monkeypatch):
    def cheetah(**options):
        return columns_of(play('pixels-dm-cheetah-run', action_repeat=100, **options))

    def disable(name):
        kinds = {'camera': CameraDistractor, 'color': ColorDistractor, 'background': BackgroundDistractor}
        monkeypatch.setattr(kinds[name], 'overrides', lambda self: datagen.Overrides())

    for name in {'camera', 'color', 'background'} - {kept}:
        disable(name)
    clean, distracted = cheetah(), cheetah(distractor='hard', dynamic=True)
    disable(kept)
    np.testing.assert_equal(cheetah(distractor='hard', dynamic=True), clean)  # So the change is that distractor's.
    assert (clean.pop('observation/pixels') != distracted.pop('observation/pixels')).mean() > 0.1
    np.testing.assert_equal(clean, distracted)


@pytest.mark.parametrize('dynamic', [False, True])
def test_only_dynamic_distractors_move_within_an_episode(dynamic):
    env = datagen.make_env('pixels-dm-point_mass-easy', distractor='hard', dynamic=dynamic, frame_stack=1)
    first = env.reset().observation['pixels']
    assert np.array_equal(first, env.step([0, 0]).observation['pixels']) != dynamic  # The mass stays at rest.


def test_dynamic_distractors_advance_by_simulator_steps():
    short, long = (
        datagen.make_env('pixels-dm-cartpole-swingup-distractor', dynamic=True, frame_stack=1, action_repeat=repeat)
        for repeat in (2, 8)
    )
    short.reset()
    long.reset()
    frames = [short.step([1]).observation['pixels'] for _ in range(4)]
    np.testing.assert_array_equal(frames[-1], long.step([1]).observation['pixels'])


def test_an_episode_is_the_same_alone_as_in_any_order():
    name, options = 'pixels-dm-finger-turn_easy-distractor', {'dynamic': True, 'action_repeat': 50, 'masks': True}
    with open_unstacked(resolve_config(name, **options)) as env:
        actor = rollout.Actor(env, RandomPolicy(), 'random')
        for index in (2, 0, 1):
            assert_same_episode(actor.play(42, seeds.Purpose.TRAIN_SPLIT, index), play(name, index, **options))


@pytest.mark.parametrize(('domain', 'task'), DOMAINS)
def test_every_camera_stays_a_rotation_and_tends_to_its_own_pose(domain, task):
    env = started(domain, task)
    physics, upper = env.physics, domain != 'reacher'
    cameras = range(physics.model.ncam)
    faint, hard = (
        [reset(CameraDistractor(scale, upper), physics, camera_id=camera) for camera in cameras]
        for scale in (1e-6, 0.3)
    )
    for _ in range(10):
        env.step(env.action_spec().maximum)
    for camera in cameras:
        position, matrix = pose(faint[camera])
        np.testing.assert_allclose(position, physics.data.cam_xpos[camera], atol=1e-3)
        np.testing.assert_allclose(matrix.ravel(), physics.data.cam_xmat[camera], atol=2e-3)
        hard[camera].advance(50)
        _, matrix = pose(hard[camera])
        np.testing.assert_allclose(matrix @ matrix.T, np.eye(3), atol=1e-9)
        assert np.linalg.det(matrix) > 0


@pytest.mark.parametrize('scale', [0.1, 0.3])
def test_the_camera_fills_its_published_ranges_and_keeps_its_aim(scale):
    physics, swing = started('cartpole', 'swingup').physics, math.pi / 2 * scale
    home = np.array([0, -4, 1])
    target = home + np.array([0, math.dist(home, physics.data.subtree_com[1]), 0])
    found = []
    for seed in range(400):
        position, matrix = pose(reset(CameraDistractor(scale, True), physics, seed))
        radius = np.linalg.norm(position)
        roll = math.atan2(matrix[2, 0], matrix[2, 1])
        found.append((radius / 17**0.5, math.atan2(position[1], position[0]), math.acos(position[2] / radius), roll))
        np.testing.assert_allclose(-matrix[:, 2], (target - position) / math.dist(target, position), atol=1e-9)
    polar = math.atan2(4, 1)
    low = np.array([1 - 0.5 * scale, -math.pi / 2 - swing, polar - swing, -swing])
    high = np.array([1 + 1.5 * scale, -math.pi / 2 + swing, min(polar + swing, math.pi / 2), swing])
    share = (np.array(found) - low) / (high - low)
    assert (share.min(axis=0) >= 0).all() and (share.min(axis=0) < 0.03).all()
    assert (share.max(axis=0) <= 1).all() and (share.max(axis=0) > 0.97).all()


@pytest.mark.parametrize(('domain', 'task'), [('cartpole', 'swingup'), ('reacher', 'easy')])
def test_a_dynamic_camera_never_jumps_even_over_the_pole(domain, task):
    physics = started(domain, task).physics
    radius = np.linalg.norm(physics.data.cam_xpos[0])
    distractor = reset(CameraDistractor(0.3, domain != 'reacher'), physics)
    positions, matrices = zip(*(distractor.advance(1) or pose(distractor) for _ in range(3000)), strict=True)
    speeds = np.linalg.norm(np.diff(positions, axis=0), axis=1) / (0.4 * 0.3 * radius / 4)
    assert 0.99 < speeds.max() < 1.15  # Clipping to a curved wall can add a little.
    assert np.abs(np.diff(matrices, axis=0)).max() < 0.1
    assert np.ptp(np.linalg.norm(positions, axis=1)) == pytest.approx(2 * 0.3 * radius)


def test_colours_are_uniform_in_the_clipped_range():
    """Distracting Control samples from [0.75, 1] for 0.95 and from [0, 0.2] for 0, so no mass sits on a bound."""
    rgb = reset(ColorDistractor(0.2), materials([0.5, 0.95, 0.0, 0.7], 20_000)).overrides().colors[:, :3]
    shares = np.linspace(0, 1, 11)[:, None]
    expected = np.array([0.3, 0.75, 0]) + shares * [0.4, 0.25, 0.2]
    np.testing.assert_allclose(np.quantile(rgb, shares[:, 0], axis=0), expected, atol=5e-3)
    assert rgb.min() > 0 and rgb.max() < 1


def test_colours_stay_in_range_and_step_by_the_published_std():
    distractor = reset(ColorDistractor(0.2), materials([0.5, 0.95, 0.0, 0.7], 3000))
    before = distractor.overrides().colors
    distractor.advance(1)
    assert (distractor.overrides().colors - before)[:, 0].std() == pytest.approx(0.03 * 0.2, rel=0.05)
    distractor.advance(200)
    for rgba in (before, distractor.overrides().colors):
        np.testing.assert_allclose(rgba.min(axis=0), [0.3, 0.75, 0, 0.7], atol=2e-3)
        np.testing.assert_allclose(rgba.max(axis=0), [0.7, 1, 0.2, 0.7], atol=2e-3)


def test_a_clip_plays_a_frame_a_step_and_turns_round_at_its_ends():
    backgrounds, openings = library.Backgrounds('videos', [range(4)]), set()
    for seed in range(60):
        distractor = reset(BackgroundDistractor(backgrounds), seed=seed)
        frames = ''.join(str(distractor.advance(1) or distractor.frame) for _ in range(12))
        assert frames in '012321' * 3
        openings.add(frames[:2])
    assert len(openings) == 6


@pytest.mark.parametrize(
    ('name', 'alpha'), [('reacher-easy', 0), ('cartpole-swingup', 0.3), ('walker-walk', 1), ('hopper-hop', 1)]
)
def test_the_ground_is_drawn_with_its_published_alpha(name, alpha, monkeypatch):
    env, seen, render = datagen.make_env(f'pixels-dm-{name}-distractor'), [], datagen.Raycaster.render
    colors = env.physics.named.model.mat_rgba
    monkeypatch.setattr(datagen.Raycaster, 'render', lambda *given: seen.append(colors['grid', 'a']) or render(*given))
    env.reset()
    assert seen == [pytest.approx(alpha)] and colors['grid', 'a'] == 1
