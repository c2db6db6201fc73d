"""One update of our SAC and PPO, beside TF-Agents' own losses for the same networks and batch."""

import types

import numpy as np
import pytest

from pixelroll.datagen import make_env
from pixelroll.policies.framework import agents, tf
from pixelroll.policies.settings.spaces import Spaces
from pixelroll.policies.training import algorithms

from .toys import Toy

BATCH = 32


@pytest.fixture(scope='module')
def tfp():
    agents('policies')
    import tensorflow_probability

    return tensorflow_probability


def shaken_learner(name, spaces, rng):
    """Fresh networks give much the same output everywhere, and the target critic equals the critic."""
    algorithm = algorithms.find(name)
    preset = algorithm.presets['paper'].changed({'hidden': (8,)})
    learner = algorithm.learner_class()(spaces, preset.network, preset.learner, seed=0)
    for variable in learner.trainable_variables:
        variable.assign_add(rng.normal(0, 0.2, variable.shape).astype(np.float32))
    return learner


def network(function, input_spec):
    class Wrapped(agents('networks.network').Network):
        def __init__(self):
            super().__init__(input_spec)

        def call(self, observation, step_type=None, network_state=(), training=False):
            return function(observation), network_state

    return Wrapped()


def time_steps(observation, reward=None, discount=None):
    ones = np.ones(BATCH, np.float32)
    columns = np.ones(BATCH, np.int32), ones if reward is None else reward, ones if discount is None else discount
    return agents('trajectories.time_step').TimeStep(*map(tf.constant, (*columns, observation)))


def test_sac(tfp, monkeypatch):
    rng = np.random.default_rng(0)
    with make_env('dm-reacher-easy') as env:
        learner = shaken_learner('sac', Spaces.of(env), rng)
    state, following = rng.normal(size=(2, BATCH, 6)).astype(np.float32)
    action, noise = rng.uniform(-1, 1, (2, BATCH, 2)).astype(np.float32)
    reward, discount = rng.normal(size=BATCH).astype(np.float32), (rng.random(BATCH) < 0.7).astype(np.float32)
    monkeypatch.setattr(
        tfp.distributions.Normal, '_sample_n', lambda self, n, seed: (self.loc + self.scale * noise)[None]
    )
    learner.generator = types.SimpleNamespace(normal=lambda shape: noise)

    def squashed(observation):
        normal = tfp.distributions.Normal(*learner.actor(observation))
        return tfp.distributions.TransformedDistribution(tfp.distributions.Independent(normal, 1), tfp.bijectors.Tanh())

    state_spec, action_spec = tf.TensorSpec((6,)), agents('specs').BoundedTensorSpec((2,), tf.float32, -1, 1)
    critics = [
        network(lambda pair, twin=twin, index=index: twin(*pair)[index], (state_spec, action_spec))
        for twin in (learner.critic, learner.target_critic)
        for index in (0, 1)
    ]
    agent = agents('agents').SacAgent(
        agents('trajectories.time_step').time_step_spec(state_spec), action_spec, critics[0],
        network(squashed, state_spec), None, None, None, critic_network_2=critics[1], target_critic_network=critics[2],
        target_critic_network_2=critics[3], initial_log_alpha=float(learner.log_alpha), target_entropy=-2,
    )  # fmt: skip
    now, then = time_steps(state), time_steps(following, reward, discount)
    critic_loss = agent.critic_loss(now, action, then, tf.math.squared_difference, gamma=0.9)
    actor_loss, alpha_slope = agent.actor_loss(now), agent.alpha_loss(now) / learner.log_alpha

    batch = {'observation': {'state': state}, 'next_observation': {'state': following}, 'action': action}
    logged = learner.update(batch | {'n_step_return': reward, 'n_step_discount': 0.9 * discount})
    assert float(logged['critic_loss']) == pytest.approx(float(critic_loss), rel=1e-4)
    assert float(logged['actor_loss']) == pytest.approx(float(actor_loss), rel=1e-4)
    assert float(logged['entropy']) + 2 == pytest.approx(float(alpha_slope), rel=1e-4)


def test_ppo(tfp):
    rng = np.random.default_rng(0)
    learner = shaken_learner('ppo', Spaces.of(Toy(discrete=True)), rng)
    state, draw = rng.normal(size=(BATCH, 1)).astype(np.float32), rng.integers(3, size=BATCH, dtype=np.int32)
    old_log_prob = np.log(rng.uniform(0.2, 0.5, BATCH)).astype(np.float32)
    advantage, old_value, target = rng.normal(1, 2, (3, BATCH)).astype(np.float32)

    state_spec = tf.TensorSpec((1,))
    agent = agents('agents').PPOClipAgent(
        agents('trajectories.time_step').time_step_spec(state_spec),
        agents('specs').BoundedTensorSpec((), tf.int32, 0, 2),
        actor_net=network(lambda seen: tfp.distributions.Categorical(learner.actor(seen).logits), state_spec),
        value_net=network(lambda seen: learner._heads(seen)[1], state_spec),
        importance_ratio_clipping=0.2, value_clipping=0.2, entropy_regularization=1.0, value_pred_loss_coef=0.5,
        normalize_observations=False,
    )  # fmt: skip
    normalized = agents('agents.ppo.ppo_agent')._normalize_advantages(advantage, axes=(0,))
    theirs = agent.get_loss(
        time_steps(state),
        tf.constant(draw),
        old_log_prob,
        target,
        normalized,
        None,
        tf.ones(BATCH),
        None,
        False,
        old_value,
    ).extra

    batch = {'observation': state, 'draw': draw, 'log_prob': old_log_prob, 'advantage': advantage}
    logged = learner.update(batch | {'value': old_value, 'value_target': target})
    assert 0.2 < theirs.clip_fraction < 0.9
    assert float(logged['policy_loss']) == pytest.approx(float(theirs.policy_gradient_loss), rel=1e-4)
    assert float(logged['value_loss']) == pytest.approx(float(theirs.value_estimation_loss), rel=1e-4)
    assert float(logged['entropy']) == pytest.approx(-float(theirs.entropy_regularization_loss), rel=1e-4)
