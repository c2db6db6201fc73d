"""Values that a last bit decides: verify must accept either outcome at the threshold, and only there."""

import copy
import dataclasses

import numpy as np
import pytest
from dm_env import specs

from pixelroll import datasets
from pixelroll.datagen.core.policy import Categorical, RandomPolicy
from pixelroll.datagen.envs.registry import open_unstacked, resolve_config
from pixelroll.datagen.rollouts.action_check import ActionCheck
from pixelroll.datagen.rollouts.actions import Exploration
from pixelroll.datagen.rollouts.following import Agreement, Follower
from pixelroll.datasets.storage import lifecycle
from pixelroll.datasets.storage import store as stores
from tests import support

ZERO = np.zeros(1, np.float32)


def bisect(outcome, low, high):
    """Returns two neighbouring floats between which `outcome` changes."""
    first = outcome(low)
    assert not np.array_equal(first, outcome(high))
    while (middle := (low + high) / 2) not in (low, high):
        low, high = (middle, high) if np.array_equal(outcome(middle), first) else (low, middle)
    return low, high


@pytest.mark.parametrize(('distance', 'expected'), [(0, Agreement.ROUNDED), (1e-9, Agreement.DIFFERENT)])
def test_a_sparse_reward_may_flip_only_at_its_threshold(distance, expected):
    env = open_unstacked(resolve_config('dm-pendulum-swingup', action_repeat=1))

    def reward(angle):
        env.restart(0, np.array([angle, 0.0]))
        return env.step(ZERO).reward

    angle = bisect(reward, 0.0, 0.3)[0] - distance
    assert reward(angle) == 1
    episode = dataclasses.replace(support.play('dm-pendulum-swingup', action_repeat=1000), action=ZERO[None])
    episode.physics[:] = [[angle, 0.0], env.physics_state()]
    episode.reward[0] = 0
    follower = Follower(env, episode, exact=False)
    follower.start()
    assert follower.step() is Agreement.EQUAL
    assert follower.compare_outcome()['reward'] is expected


@pytest.mark.parametrize(('distance', 'expected'), [(0, Agreement.ROUNDED), (1e-6, Agreement.DIFFERENT)])
def test_a_label_may_flip_only_where_a_pixel_lies_on_an_edge(distance, expected):
    options = {'action_repeat': 1000, 'image_size': 32, 'masks': True}
    env = open_unstacked(resolve_config('pixels-dm-pendulum-swingup', **options))

    def labels(angle):
        return env.restart(0, np.array([angle, 0.0])).observation['segmentation']

    before, after = bisect(labels, 1.0, 1.3)
    episode = support.play('pixels-dm-pendulum-swingup', **options)
    episode.physics[0] = [before - distance, 0.0]
    episode.observation['segmentation'][0] = labels(after)
    follower = Follower(env, episode, exact=False)
    follower.start()
    assert follower.compare_observation()['observation/segmentation'] is expected


@pytest.mark.parametrize(('lead', 'expected'), [(1e-7, Agreement.ROUNDED), (1e-2, Agreement.DIFFERENT)])
def test_a_greedy_action_may_flip_only_between_tied_logits(lead, expected):
    class Actor:
        policy = RandomPolicy()

        def decide(self, *_):
            return Categorical(np.array([lead, 0.0])), None

    episode = support.play('dm-pendulum-swingup', action_repeat=1000)
    episode = dataclasses.replace(episode, action=np.int32([1]), log_prob=ZERO)
    check = ActionCheck(Actor(), specs.DiscreteArray(2), episode, 0, Exploration(greedy=True), exact=False)
    assert check.compare(0)['action'] is expected


def test_a_step_that_rounding_decides_is_reported_and_never_relabelled(made, tmp_path, without_beam):
    flags = ('--env_name=dm-acrobot-swingup', '--policy=factories:push', '--action_repeat=1000', '--num_episodes=1')
    output = (f'--save_dir={tmp_path}', '--keep_starts')
    support.ok('rerender', made(*flags, support.NUMPY), '--task=swingup_sparse', '--name=d', *output)
    dataset = datasets.load(path := tmp_path / 'd')
    env, episode = dataset.make_env(), copy.deepcopy(dataset[0])
    # Exactly upright, the acrobot stands for ever. The stored step is that of a machine on which it was a last bit off.
    episode.action[:] = episode.physics[0] = 0
    episode.observation['state'][0] = env.restart(0, np.full(4, 1e-16)).observation['state']
    fallen = env.step(ZERO)
    episode.observation['state'][1] = fallen.observation['state']
    episode.reward[0] = episode.n_step_return[0] = fallen.reward
    episode.physics[1] = env.physics_state()
    store = stores.find(path)
    store.write_shard(('train', 0), [episode])
    lifecycle.finish(store)

    assert 'of 1 steps were not checked' in support.ok('verify', path)
    assert 'last bit' in support.refused('rerender', path, '--task=swingup', '--name=again', *output)
