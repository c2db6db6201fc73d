"""The faults of the script that `generate` replaces. tests/pipelines/test_generate.py has its workers' overwriting."""

import numpy as np
import pytest

from tests.support import assert_same_episode, plain_control, play


@pytest.fixture(scope='module')
def cartpole():
    return play('dm-cartpole-balance', n=3, gamma=0.5, action_repeat=1)


@pytest.fixture(scope='module')
def won_maze():
    return next(each for index in range(20) if (each := play('procgen-maze-200-0', index, n=3, gamma=0.5)).terminated)


def test_rewards_are_not_discounted_by_their_position(cartpole):
    first, second, third = cartpole.reward[900:903]
    assert first > 0 and cartpole.n_step_return[900] == pytest.approx(first + second / 2 + third / 4)


def test_the_last_reward_is_kept(cartpole, won_maze):
    plain = plain_control('cartpole', 'balance', cartpole.metadata['seed'])
    plain.reset()
    last = [plain.step(action) for action in cartpole.action][-1]
    assert last.last() and cartpole.reward[-1] == cartpole.n_step_return[-1] == np.float32(last.reward) > 0
    assert won_maze.reward[-1] > 0


def test_a_time_limit_is_not_a_termination(cartpole):
    assert cartpole.truncated and not cartpole.terminated and (cartpole.discount == 1).all()
    assert cartpole.n_step_discount[-3:].tolist() == [0.125, 0.25, 0.5]


def test_procgen_gets_n_step_returns(won_maze):
    assert won_maze.n_step_return[-4:].tolist() == [0, 2.5, 5, 10]
    assert won_maze.n_step_discount[-4:].tolist() == [0.125, 0, 0, 0]


def test_procgen_rewards_are_not_normalised(won_maze):
    assert won_maze.reward.tolist() == [0] * (len(won_maze) - 1) + [10]


@pytest.mark.parametrize('name', ['dm-reacher-easy', 'procgen-starpilot-0-0'])
def test_environments_are_seeded(name):
    one, again, other = play(name, 0), play(name, 0), play(name, 1)
    assert_same_episode(one, again)
    assert all(not np.array_equal(one.observation[key][0], other.observation[key][0]) for key in one.observation)
