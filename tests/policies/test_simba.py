"""What is particular to simba. test_learning.py and test_conformance.py cover what every learner owes."""

import numpy as np
import pytest
import scipy.stats
from dm_env import specs

from pixelroll.policies.framework import tf
from pixelroll.policies.learners.backprop.gaussian import SquashedSample
from pixelroll.policies.learners.simba import Simba
from pixelroll.policies.settings.spaces import Spaces
from pixelroll.policies.training import algorithms
from pixelroll.policies.zoo.add_expert import choose
from tests.support import refused


def learner(**changes):
    preset = algorithms.find('simba').presets['cpu'].changed({'hidden': '8', 'critic_hidden': '8'} | changes)
    spaces = Spaces({'state': specs.Array((3,), np.float32)}, specs.BoundedArray((2,), np.float32, -1, 1))
    return Simba(spaces, preset.network, preset.learner, seed=0)


def test_a_sample_and_its_gradient_equal_those_of_the_exported_actors_distribution():
    actor = learner().actor
    actor.head = tf.identity
    rng = np.random.default_rng(0)
    output, noise, weights = (rng.standard_normal((6, size), np.float32) for size in (4, 2, 2))
    with tf.GradientTape() as tape:
        tape.watch(watched := tf.constant(output))
        policy = actor.distribution(watched)
        drawn = policy.mean + policy.std * noise
        loss = tf.reduce_sum(weights * policy.action(drawn)) + 0.3 * tf.reduce_sum(policy.log_prob(drawn))
    sample = SquashedSample(output, noise)
    np.testing.assert_allclose(sample.action, policy.action(drawn), atol=1e-5)
    np.testing.assert_allclose(sample.log_prob, policy.log_prob(drawn), atol=1e-4)
    np.testing.assert_allclose(sample.output_gradient(weights, 0.3), tape.gradient(loss, watched), atol=1e-4)


def test_the_exported_actor_is_the_one_that_learned():
    simba = learner(actor_tau=1.0, learning_rate=0.05, noise_correlation=0.0)
    rng = np.random.default_rng(0)

    def column(*shape):
        return rng.uniform(0, 9, (3, 10, *shape)).astype(np.float32)

    states = {name: {'state': column(3)} for name in ('observation', 'next_observation')}
    simba.update(states | {'action': column(2) / 9, 'n_step_return': column(), 'n_step_discount': column() / 9})
    simba.publish()
    acted = simba.act(state := column(3)[0])
    np.testing.assert_allclose(simba.actor(state).action_log_prob(acted['action']), acted['log_prob'], atol=1e-2)


def test_exploration_noise_is_correlated_and_its_log_prob_is_that_of_the_draw():
    simba = learner(noise_correlation=0.8)
    simba.online.weights[:] = 0  # A mean of 0 and a std of 1, so that an action is tanh(noise).
    first, second = (simba.act(np.zeros((4000, 3), np.float32)) for _ in range(2))
    before, after = (np.arctanh(each['action'].astype(np.float64)) for each in (first, second))
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] == pytest.approx(0.8, abs=0.02)
    assert after.std() == pytest.approx(1, abs=0.03)
    density = scipy.stats.norm.logpdf(after, 0.8 * before, 0.6) - np.log(1 - np.tanh(after) ** 2)
    np.testing.assert_allclose(second['log_prob'], density.sum(1), atol=1e-2)


def test_simba_refuses_pixels(tmp_path):
    message = refused('train', '--algo_name=simba', '--env_name=pixels-dm-walker-run', f'--save_dir={tmp_path}')
    assert '--obs_type=state' in message and not any(tmp_path.iterdir())


def test_snapshots_are_the_checkpoints_nearest_their_share_of_the_way():
    returns = dict(enumerate([100, 150, 290, 380, 520, 640, 720, 850, 900, 880]))
    # From 100 to 900, the targets are 300, 500 and 700.
    assert choose(list(returns), returns.get, 100) == {'state': 8, 'state@75': 6, 'state@50': 4, 'state@25': 2}


def test_a_run_that_learns_in_one_jump_gives_no_snapshots():
    returns = dict(enumerate([0, 0, 0, 0, 990, 995, 1000]))
    with pytest.raises(ValueError, match='No checkpoint fits state@75'):
        choose(list(returns), returns.get, 0)
