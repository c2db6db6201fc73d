"""What is particular to simba. test_learning.py and test_conformance.py cover what every learner owes."""

import dataclasses
import types

import numpy as np
import pytest
from dm_env import specs

from pixelroll.policies.framework import tf
from pixelroll.policies.learners.adam import Adam
from pixelroll.policies.learners.simba import Simba
from pixelroll.policies.settings.spaces import Spaces
from pixelroll.policies.training import algorithms
from pixelroll.policies.zoo.add_expert import choose
from tests.support import refused


def test_a_fused_call_equals_its_updates_made_one_by_one():
    preset = algorithms.find('simba').presets['cpu'].changed({'hidden': '8', 'critic_hidden': '8'})
    spaces = Spaces({'state': specs.Array((3,), np.float32)}, specs.BoundedArray((2,), np.float32, -1, 1))
    settings = dataclasses.replace(preset.learner, learning_rate=0.01)
    fused, plain, untrained = (Simba(spaces, preset.network, settings, seed=0) for _ in range(3))
    # XLA makes other normal samples from a seed than eager TensorFlow does.
    fused.generator = plain.generator = types.SimpleNamespace(normal=lambda shape: tf.fill(shape, 0.5))
    rng = np.random.default_rng(0)

    def column(*shape):
        return rng.uniform(0, 1, (3, 10, *shape)).astype(np.float32)

    batches = {
        'observation': {'state': column(3)},
        'next_observation': {'state': column(3)},
        'action': column(2),
        'n_step_return': column(),
        'n_step_discount': column(),
    }
    fused.update(batches)
    for index in range(3):
        plain._update(tf.nest.map_structure(lambda each, index=index: tf.constant(each[index]), batches))

    assert (int(fused.critic_optimizer.count), int(fused.actor_optimizer.count)) == (6, 3)
    for ours, theirs in zip(fused.critic.variables, plain.critic.variables, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert np.abs(fused.critic.head.kernel - untrained.critic.head.kernel).max() > 0.01


def test_weight_decay_shrinks_a_weight_that_has_no_gradient():
    weight = tf.Variable(2.0)
    Adam([weight], rate=0.1, weight_decay=0.5).apply([tf.constant(0.0)])
    np.testing.assert_allclose(weight, 2 * (1 - 0.1 * 0.5))


def test_simba_refuses_pixels(tmp_path):
    message = refused('train', '--algo_name=simba', '--env_name=pixels-dm-walker-run', f'--save_dir={tmp_path}')
    assert 'dm-walker-run' in message and not any(tmp_path.iterdir())


def test_snapshots_are_the_checkpoints_nearest_their_share_of_the_way():
    returns = dict(enumerate([100, 150, 290, 380, 520, 640, 720, 850, 900, 880]))
    # From 100 to 900, the targets are 300, 500 and 700.
    assert choose(list(returns), returns.get, 100) == {'state': 8, 'state@75': 6, 'state@50': 4, 'state@25': 2}


def test_a_run_that_learns_in_one_jump_gives_no_snapshots():
    returns = dict(enumerate([0, 0, 0, 0, 990, 995, 1000]))
    with pytest.raises(ValueError, match='No checkpoint fits state@75'):
        choose(list(returns), returns.get, 0)
