"""What holds of every environment."""

import numpy as np
import pytest
from absl.testing import absltest
from dm_env import test_utils

from pixelroll import datagen
from pixelroll.datagen.core import seeds


class TestControl(test_utils.EnvironmentTestMixin, absltest.TestCase):
    def make_object_under_test(self):
        return datagen.make_env('pixels-dm-cartpole-swingup-distractor', action_repeat=100, masks=True, dynamic=True)


class TestProcgen(test_utils.EnvironmentTestMixin, absltest.TestCase):
    def make_object_under_test(self):
        return datagen.make_env('procgen-starpilot-200-0', frame_stack=2)

    def make_action_sequence(self):
        return [4] * 400


@pytest.mark.parametrize(('name', 'action'), [('pixels-dm-cartpole-swingup', [1]), ('procgen-starpilot-0-0', 5)])
def test_stacks_are_oldest_first_and_begin_with_the_first_frame(name, action):
    single, stacked = (datagen.make_env(name, frame_stack=depth) for depth in (1, 3))
    for _ in range(2):  # Nothing of one episode may reach the next.
        frames = [single.reset().observation['pixels']] * 3
        np.testing.assert_array_equal(stacked.reset().observation['pixels'], np.dstack(frames))
        for _ in range(4):
            frames = [*frames[1:], single.step(action).observation['pixels']]
            np.testing.assert_array_equal(stacked.step(action).observation['pixels'], np.dstack(frames))
        assert not np.array_equal(frames[0], frames[2])


@pytest.mark.parametrize('name', ['pixels-dm-reacher-easy-distractor', 'procgen-coinrun-0-0'])
def test_episodes_follow_from_the_seed(name):
    def starts(seed):
        env = datagen.make_env(name, seed=seed)
        return [env.reset().observation['pixels'].tobytes() for _ in range(3)]

    assert starts(1) == starts(1)
    assert len({*starts(1), *starts(2)}) == 6


def test_reset_takes_a_numpy_seed_and_later_episodes_follow_from_it():
    used, fresh = datagen.make_env('dm-reacher-easy', seed=1), datagen.make_env('dm-reacher-easy', seed=2)
    used.reset()
    used.reset()
    for seed in (np.int64(2), None, None):
        np.testing.assert_array_equal(used.reset(seed).observation['state'], fresh.reset().observation['state'])


def test_no_two_episodes_or_purposes_share_a_seed():
    found = [seeds.episode_seed(42, purpose, index) for purpose in seeds.Purpose for index in range(2000)]
    assert len(set(found)) == len(found) and max(found) < 2**32


@pytest.mark.parametrize(
    ('name', 'options', 'message'),
    [
        ('pixels-dm-walker-wlak', {}, 'nearest are pixels-dm-walker-walk'),
        ('procgen-starpilot', {}, 'nearest are procgen-starpilot-200-0'),
        ('procgen-maze-10-2147483640', {}, 'past the last Procgen level'),
        ('procgen-maze-0-0', {'image_size': 84}, 'does not apply to Procgen'),
        ('procgen-coinrun-0-0', {'distribution_mode': 'memory'}, 'no memory mode'),
        ('pixels-dm-walker-walk', {'dynamic': True}, 'no effect without distractors'),
        ('pixels-dm-walker-walk', {'camera_id': 2}, 'from 0 to 1'),
        ('pixels-dm-walker-walk', {'imagesize': 64}, 'nearest are image_size'),
        ('dm-walker-walk', {'masks': True}, "`obs_type='pixels'`"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(datagen.UsageError, match=message):
        datagen.make_env(name, **options)
