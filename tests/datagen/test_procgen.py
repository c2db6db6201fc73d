import numpy as np
import pytest
from procgen import ProcgenGym3Env

from pixelroll import datagen
from pixelroll.datagen.core import seeds
from pixelroll.datagen.core.policy import RandomPolicy
from pixelroll.datagen.envs.procgen.suite import PROCGEN_GAMES
from pixelroll.datagen.envs.registry import describe, open_unstacked, resolve_config
from pixelroll.datagen.rollouts import rollout
from tests.support import assert_same_episode, play


def plain(game, level, mode='easy', used=True):
    env = ProcgenGym3Env(1, game, num_levels=1, start_level=level, distribution_mode=mode, num_threads=0)
    for action in (4, -1) if used else ():
        env.act(np.array([action]))
    return env


def step(env, action):
    env.act(np.array([action]))
    reward, observation, first = env.observe()
    return reward[0], observation['rgb'][0], first[0]


@pytest.mark.parametrize(
    ('game', 'mode'),
    [(game, 'easy') for game in PROCGEN_GAMES] + [('coinrun', 'hard'), ('leaper', 'extreme'), ('maze', 'memory')],
)
def test_frames_and_rewards_equal_plain_procgen(game, mode):
    episode = play(f'procgen-{game}-200-100', distribution_mode=mode)
    assert 100 <= episode.metadata['level_seed'] < 300
    env = plain(game, episode.metadata['level_seed'], mode)
    frames = [env.observe()[1]['rgb'][0]]
    rewards, later, ends = zip(*(step(env, action) for action in episode.action), strict=True)
    frames += later
    assert list(ends) == [False] * (len(episode) - 1) + [episode.terminated]
    assert episode.metadata['final_observation_valid'] == episode.truncated
    if episode.terminated:
        frames[-1] = frames[-2]
        assert episode.metadata['level_complete'] == env.get_info()[0]['prev_level_complete']
    np.testing.assert_array_equal(episode.reward, rewards)
    np.testing.assert_array_equal(episode.observation['pixels'], frames)


def test_miner_has_no_false_win_on_the_first_step():
    reward, _, ended = step(plain('miner', 5, used=False), 5)
    assert (reward, ended) == (10, True)  # The fault is real, so the rest of this test can fail.
    for level in range(60):
        env = datagen.make_env(f'procgen-miner-1-{level}')
        for action in (1, 3, 5, 7):
            env.reset()
            assert env.step(action).reward < 10


@pytest.mark.parametrize(('game', 'level', 'limit'), [('maze', 0, 500), ('leaper', 0, 500), ('heist', 0, 1000)])
def test_truncation_comes_one_step_before_the_games_own_limit(game, level, limit):
    theirs, ours = plain(game, level), datagen.make_env(f'procgen-{game}-1-{level}')
    assert [step(theirs, 4)[2] for _ in range(limit)].index(True) == limit - 1
    ours.reset()
    time_steps = [ours.step(4) for _ in range(limit - 1)]
    assert [each.last() for each in time_steps].index(True) == limit - 2
    assert time_steps[-1].discount == 1 and ours.episode_metadata()['final_observation_valid']


@pytest.mark.parametrize('game', PROCGEN_GAMES)
def test_the_table_of_time_limits_matches_each_games_saved_state(game):
    # After the level's generator, a saved game holds ..., action, timeout, current_level_seed, prev_level_seed, ...
    level = 123_456_789
    state = plain(game, level).get_state()[0]
    at = state.index(np.int32([level, level]).tobytes())
    assert np.frombuffer(state[at - 4 : at], np.int32)[0] - 1 == describe(f'procgen-{game}-0-0').simulator_steps


def test_a_won_level_is_marked_complete():
    episodes = [play('procgen-maze-200-0', index) for index in range(12)]
    assert {(each.metadata['level_complete'], each.reward.sum()) for each in episodes} == {(True, 10), (False, 0)}


@pytest.mark.parametrize('name', ['procgen-miner-200-0', 'procgen-dodgeball-200-0'])
def test_an_episode_is_the_same_alone_as_in_any_order(name):
    with open_unstacked(resolve_config(name)) as env:
        actor = rollout.Actor(env, RandomPolicy(), 'random')
        for index in np.random.default_rng(0).permutation(10).tolist():
            assert_same_episode(actor.play(42, seeds.Purpose.TRAIN_SPLIT, index), play(name, index))


@pytest.mark.parametrize('action', [-1, 15, 1.5])
def test_an_action_out_of_range_is_refused(action):
    env = datagen.make_env('procgen-maze-0-0')
    env.reset()
    with pytest.raises(datagen.UsageError, match='from 0 to 14'):
        env.step(action)
