import collections

import numpy as np
import pytest

from pixelroll.datagen import UsageError
from pixelroll.datagen.core import seeds
from pixelroll.datagen.envs.registry import stack_frames
from pixelroll.policies.experience.advantages import RewardScaler, generalized_advantages
from pixelroll.policies.experience.collector import Collector
from pixelroll.policies.experience.off_policy import ReplaySource
from pixelroll.policies.experience.on_policy import RolloutSource
from pixelroll.policies.experience.replay import ReplayBuffer
from pixelroll.policies.framework import agents
from pixelroll.policies.settings.experience import ReplaySettings, RolloutSettings

from .toys import Counter, Toy


class Reader:
    """A learner whose value is the count that it sees."""

    def act(self, observation):
        return {'action': np.zeros((len(observation), 1), np.float32), 'value': observation[:, 0]}


def fill(collector, episodes):
    while episodes:
        (episode,) = collector.step(collector.observe().reshape(1, -1)[:, -1:].astype(np.float32) / 100)
        episodes -= episode.ended


def replay_feed(env, **settings):
    collector = Collector([env], seed=0)
    return ReplaySource(
        collector, ReplaySettings(num_envs=1, batch_size=1, updates_per_step=1, **settings), 0
    ), collector


def counting_replay(episodes, capacity=100, terminates=False):
    """Episodes of 4 steps, with 3 frames to a stack, n = 2 and gamma = 0.5. Each action is its count over 100."""
    env = stack_frames(Counter(pixels=True, length=4, terminates=terminates, frame_stack=3))
    source, collector = replay_feed(env, capacity=capacity, n_step=2, discount=0.5)
    fill(collector, episodes)
    return source, collector


def transitions(source):
    """Every distinct transition, by its count: (stack, next stack, return, weight of the bootstrap)."""
    batch, found = source.sample(500, np.random.default_rng(0)), {}
    for row, count in enumerate(batch['observation']['state'][:, 0]):
        stacks = [batch[key]['pixels'][row, 5, 7, ::3].tolist() for key in ('observation', 'next_observation')]
        assert batch['action'][row, 0] == pytest.approx(count / 100)
        assert batch['next_observation']['state'][row, 0] == stacks[1][-1]
        found[int(count)] = (*stacks, batch['n_step_return'][row], batch['n_step_discount'][row])
    return found


@pytest.mark.parametrize('terminates', [False, True])
def test_replay_stays_within_an_episode_and_bootstraps_only_at_a_time_limit(terminates):
    found = transitions(counting_replay(3, terminates=terminates)[0])
    assert sorted(found) == [10, 11, 12, 13, 20, 21, 22, 23, 30, 31, 32, 33]
    assert [found[count] for count in (20, 21, 22, 23)] == [
        ([20, 20, 20], [20, 21, 22], 20 + 21 / 2, 0.25),
        ([20, 20, 21], [21, 22, 23], 21 + 22 / 2, 0.25),
        ([20, 21, 22], [22, 23, 24], 22 + 23 / 2, 0 if terminates else 0.25),
        ([21, 22, 23], [22, 23, 24], 23, 0 if terminates else 0.5),
    ]


def test_a_full_replay_drops_its_oldest_episodes_whole():
    roomy = transitions(counting_replay(5)[0])
    assert transitions(counting_replay(5, capacity=13)[0]) == {count: roomy[count] for count in roomy if count >= 40}


def test_replay_keeps_every_pixel_in_place():
    collector = Collector([stack_frames(Toy(pixels=True, length=2, frame_stack=2))], seed=0)
    (episode,) = [collector.step(np.zeros((1, 1))) for _ in range(2)][-1]
    frames = np.random.default_rng(0).integers(256, size=(3, 16, 16, 3), dtype=np.uint8)
    for observation, frame in zip(episode.observations, frames, strict=True):
        observation['pixels'] = np.concatenate([frame * 0, frame], -1)
    replay = ReplayBuffer(collector.spaces, 10, frame_stack=2, fields={})
    replay.add(episode, {})
    stack = replay.observe(np.array([2]))['pixels'][0]
    np.testing.assert_array_equal(stack, np.concatenate(frames[1:], -1))


def test_replay_samples_uniformly():
    batch = counting_replay(2)[0].sample(8000, np.random.default_rng(0))
    counts = collections.Counter(batch['observation']['state'][:, 0])
    assert len(counts) == 8 and all(900 < each < 1100 for each in counts.values())


def test_sequences_are_masked_before_their_episode_starts():
    batch = counting_replay(5, capacity=13)[0].replay.sequences(200, 3, np.random.default_rng(0))
    counts = batch['observation']['state'][..., 0]
    windows = [[0, first, first + 1] for first in (40, 50)]
    windows += [[first, first + 1, first + 2] for first in (40, 41, 42, 50, 51, 52)]
    assert np.unique(counts, axis=0).tolist() == sorted(windows)
    np.testing.assert_array_equal(batch['mask'], counts > 0)
    np.testing.assert_array_equal(batch['observation']['pixels'][:, :, 3, 4, -1], counts)
    np.testing.assert_allclose(batch['action'][:, :2, 0], counts[:, :2] / 100)


def test_replay_saves_only_new_rows_and_the_last_two_saves_restore(tmp_path):
    source, collector = counting_replay(0, capacity=13)
    saves = []
    for _ in range(5):
        fill(collector, 1)
        saves.append((source.replay.save(tmp_path), transitions(source)))
    assert sorted(path.name for path in tmp_path.iterdir()) == ['10-15.npz', '15-20.npz', '20-25.npz']
    for state, expected in saves[-2:]:
        restored = counting_replay(0, capacity=13)[0]
        restored.replay.restore(state, tmp_path)
        assert transitions(restored) == expected
    (tmp_path / '20-25.npz').write_bytes((tmp_path / '20-25.npz').read_bytes()[:-100])
    with pytest.raises(UsageError, match='missing or damaged'):
        source.replay.restore(saves[-1][0], tmp_path)


def test_updates_start_after_the_warm_up_and_keep_their_rate():
    settings = ReplaySettings(num_envs=2, batch_size=3, updates_per_step=0.75, n_step=1, warmup_steps=12)
    source = ReplaySource(Collector([Toy(), Toy()], seed=0), settings, seed=0)
    assert [len(list(source.advance(Reader()))) for _ in range(10)] == [0] * 6 + [1, 2, 1, 2]


def test_training_episodes_have_seeds_of_their_own(monkeypatch):
    started, start = [], Toy._start
    monkeypatch.setattr(Toy, '_start', lambda self, seed: started.append(seed) or start(self, seed))
    collector = Collector([Toy(length=1), Toy(length=1)], seed=7)
    for _ in range(3):
        collector.step(np.zeros((2, 1)))
    assert len(set(started)) == 8
    assert {seed // seeds.MAX_EPISODES for seed in started} == {seeds.Purpose.LEARNING}


def test_advantages_agree_with_tf_agents():
    rng = np.random.default_rng(0)
    reward, value, last = rng.normal(size=(30, 4)), rng.normal(size=(31, 4)), rng.random((30, 4)) < 0.2
    discount = 0.9 * ~last
    expected = agents('utils.value_ops').generalized_advantage_estimation(value[:-1], value[-1], discount, reward, 0.8)
    np.testing.assert_allclose(generalized_advantages(reward, discount, value[:-1], value[1:], last, 0.8), expected)


@pytest.mark.parametrize('terminates', [False, True])
def test_rollouts_bootstrap_from_the_last_observation_only_at_a_time_limit(terminates):
    settings = RolloutSettings(1, 3, minibatches=1, epochs=1, discount=0.5, gae_lambda=0.5, normalize_rewards=False)
    source = RolloutSource(Collector([Counter(length=2, terminates=terminates)], seed=0), settings, seed=0)
    (batch,) = source.advance(Reader())
    # Rewards equal values here, so each error is half the next count. The rollout is 10, 11, an end at 12, and 20.
    end = 0 if terminates else 12 / 2
    expected = {10: 11 / 2 + 0.25 * end, 11: end, 20: 21 / 2}
    assert dict(zip(batch['observation'][:, 0], batch['advantage'], strict=True)) == expected
    np.testing.assert_array_equal(batch['value_target'], batch['advantage'] + batch['value'])


def test_each_epoch_serves_every_step_once():
    settings = RolloutSettings(1, 6, minibatches=3, epochs=2)
    batches = list(RolloutSource(Collector([Counter(length=8)], seed=0), settings, seed=0).advance(Reader()))
    first, second = np.concatenate([batch['observation'][:, 0] for batch in batches]).reshape(2, 6).tolist()
    assert sorted(first) == sorted(second) == [10, 11, 12, 13, 14, 15] and first != second


def test_rewards_are_scaled_by_the_spread_of_their_discounted_sums():
    reward, last = np.array([[4.0], [2.0], [1.0]]), np.array([[False], [True], [False]])
    np.testing.assert_allclose(RewardScaler(1, gamma=0.5)(reward, last), reward / np.std([4, 2 + 2, 1]), rtol=1e-6)
