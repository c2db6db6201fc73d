"""Dreamer and Plan2Explore, on problems with known answers."""

import importlib

import numpy as np
import pytest
import scipy.stats

from pixelroll.datagen.core import seeds
from pixelroll.datagen.core.exploration import Exploration
from pixelroll.datagen.core.policy import PolicySpec, SquashedNormal
from pixelroll.datagen.envs.registry import open_unstacked, resolve_config, stack_frames
from pixelroll.datagen.rollouts import rollout
from pixelroll.policies.experience.collector import Collector
from pixelroll.policies.experience.source import open_source
from pixelroll.policies.framework import tf
from pixelroll.policies.learners.world.curiosity import disagreement, jensen_renyi
from pixelroll.policies.learners.world.dynamics import Gaussian
from pixelroll.policies.learners.world.imagination import lambda_returns
from pixelroll.policies.learners.world.planner import Planner
from pixelroll.policies.settings.spaces import Spaces
from pixelroll.policies.training import algorithms
from pixelroll.policies.training.loop import learn
from pixelroll.policies.training.meters import Meters

from .toys import SMALL_WORLD, Counter, Toy, first_step

PACE = {'num_envs': 10, 'warmup_steps': 200, 'updates_per_step': 0.5, 'capacity': 2000}


def settings_of(name, **changes):
    preset = algorithms.find(name).presets['cpu']
    small = {name: value for name, value in (SMALL_WORLD | PACE).items() if name in preset.flat()}
    return preset.changed(small | changes)


def learner_of(name, spaces, **changes):
    settings = settings_of(name, **changes)
    return algorithms.find(name).learner_class()(spaces, settings.network, settings.learner, seed=0)


def trained(make_env, steps=1000, **changes):
    collector = Collector([make_env() for _ in range(10)], seed=0)
    source = open_source(collector, settings_of('dreamer', **changes).source, seed=0)
    learner, meters = learner_of('dreamer', collector.spaces, **changes), Meters()
    while source.steps < steps:
        if source.steps < 0.9 * steps:
            meters.take()
        batch = learn(source, learner, meters)
    return learner, meters.take(), batch


class Paid(Toy):
    """A source divides rewards by the action repeat, which a toy has only to set its length."""

    def _advance(self, action):
        observation, reward, discount, last = super()._advance(action)
        return observation, reward * self.config.action_repeat, discount, last


class Hidden(Paid):
    """Keeps its first cue for the whole episode, and shows it only once."""

    def _next(self):
        return self.observation(0) if self._step else super()._next()


def test_lambda_returns_blend_the_n_step_returns():
    reward, discount, value = (np.float32(each)[:, None] for each in ([1, 2, 4], [0.5, 0.5, 0.25], [8, 16, 32]))
    assert lambda_returns(reward, discount, value, 0).numpy().ravel().tolist() == [1 + 4, 2 + 8, 4 + 8]
    assert lambda_returns(reward, discount, value, 1).numpy().ravel().tolist() == [1 + 0.5 * 8, 2 + 0.5 * 12, 12]
    assert lambda_returns(reward, discount, value, 0.5).numpy()[1, 0] == 2 + 0.5 * (16 + 12) / 2


def test_the_divergence_is_tensorflow_probabilitys():
    normal = importlib.import_module('tensorflow_probability').distributions.Normal
    one, other = (Gaussian.of(each) for each in np.random.default_rng(0).standard_normal((2, 3, 8), np.float32))
    expected = normal(*one).kl_divergence(normal(*other)).numpy().sum(-1)
    np.testing.assert_allclose(one.divergence(other), expected, rtol=1e-5)


def test_the_utilities_against_a_hand_computation_and_an_integral():
    assert disagreement(np.float32([[[0, 5]], [[2, 5]]])).numpy().tolist() == [(1 + 0) / 2]
    mean, std, line = np.float32([0, 1, 3]), np.float32([1, 0.5, 2]), np.linspace(-20, 20, 4001)
    densities = scipy.stats.norm(mean[:, None], std[:, None]).pdf(line)
    mixed, own = (-np.log(0.01 * np.square(each).sum(-1)) for each in (densities.mean(0), densities))
    given = jensen_renyi(Gaussian(mean[:, None, None], std[:, None, None]))
    np.testing.assert_allclose(given, mixed - own.mean(), rtol=1e-4)


def test_a_window_holds_what_led_to_each_observation_and_memory_ends_with_the_episode():
    class Tally:
        actor = type('Actor', (), {'memory_size': 1})

        def act(self, observation, memory, last_action, step):
            assert memory[0, 0] == observation[0, 0, 0, -1] % 10
            assert last_action[0, 0] == pytest.approx((observation[0, 0, 0, -1] - 1) / 100 if memory[0, 0] else 0)
            return {'action': observation[:, 0, 0, -1:] / np.float32(100), 'log_prob': [0], 'memory': memory + 1}

    collector = Collector([stack_frames(Counter(pixels=True, length=2, terminates=True, frame_stack=3))], seed=0)
    source = open_source(collector, settings_of('dreamer', num_envs=1, warmup_steps=0, length=4).source, seed=0)
    for _ in range(3):
        list(source.advance(Tally()))
    batch = source.sample(50, np.random.default_rng(0))
    row = np.argmax(batch['mask'].sum(1))
    assert batch['observation']['pixels'][row, :, 0, 0].tolist() == [[count] * 3 for count in (0, 10, 11, 12)]
    np.testing.assert_allclose(batch['last_action'][row, :, 0], [0, 0, 0.10, 0.11])
    np.testing.assert_allclose(batch['reward'][row] * 500, [0, 0, 10, 11])
    assert batch['discount'][row].tolist() == [0, 1, 1, 0] and batch['mask'][row].tolist() == [0, 1, 1, 1]


def test_a_policy_with_a_state_is_told_the_action_that_was_really_taken():
    class Listener:
        spec, digest, heard = PolicySpec(), 'listener', []

        def initial_state(self):
            return 0

        def distribution(self, observation, state):
            self.heard.append(observation.get('last_action'))
            return SquashedNormal(np.zeros(1), 0.1), state

    with open_unstacked(resolve_config('dm-cartpole-swingup', action_repeat=200)) as env:
        episode = rollout.Actor(env, Listener(), 'x').play(0, seeds.Purpose.EVALUATION, 0, Exploration(epsilon=0.5))
    assert Listener.heard[0] is None
    np.testing.assert_array_equal(Listener.heard[1:], episode.action[:-1])


def test_dreamer_acts_on_a_cue_that_it_must_remember():
    learner, _, _ = trained(lambda: Hidden(length=2), discount=0.5)
    first, memory = first_step(learner.actor, np.float32([[-1], [1]]))
    second, _ = learner.actor(np.zeros((2, 1), np.float32), memory, np.zeros((2, 1), np.float32))
    np.testing.assert_allclose(np.tanh([first.mean[:, 0], second.mean[:, 0]]), [[-0.5, 0.5]] * 2, atol=0.2)


@pytest.mark.parametrize('reinforce', [True, False])
def test_dreamer_learns_discrete_actions_from_pixels_and_draws_what_it_saw(reinforce):
    changes = {'discount': 0.5, 'observation_weight': 0.1, 'reinforce': reinforce}
    learner, _, batch = trained(lambda: Paid(pixels=True, discrete=True), **changes)
    frames = np.array([Toy(pixels=True).observation(cue)['pixels'] for cue in (-1, 1)])
    chances = tf.nn.softmax(first_step(learner.actor, frames)[0].logits).numpy()
    assert chances[0, 0] > 0.8 and chances[1, 2] > 0.8
    truth, drawn, _ = np.split(learner.pictures(batch)['predictions'].astype(int), 3, axis=1)
    assert np.abs(truth - drawn).mean() < 25  # The mean frame is off by 100.


@pytest.mark.parametrize(('continuation', 'least', 'most'), [(30, 0.75, 1.25), (0, 1.75, np.inf)])
def test_only_the_continuation_head_ends_a_value_at_a_termination(continuation, least, most):
    toy = {'length': 1, 'terminates': True, 'constant_reward': 1.0}
    learner, _, _ = trained(lambda: Paid(**toy), steps=600, length=2, discount=0.5, continuation_weight=continuation)
    _, memory = first_step(learner.actor, np.float32([[-1], [1]]))
    assert all(least < value < most for value in 10 * learner.behaviors['task'].value(memory[:, :-1]))


def explored(updates=250, pay=1.0, **changes):
    """Learns from one-step episodes in which actions below 0 are all that is ever tried.

    They move the state in a way that can be learned, but below -0.6 with noise. The task pays most for -0.4.
    """
    learner = learner_of('plan2explore', Spaces.of(Toy()), length=2, horizon=1, discount=0, **changes)
    rng, zeros = np.random.default_rng(0), np.zeros(32)
    for _ in range(updates):
        action = rng.uniform(-1, 0, 32)
        state = action + (action < -0.6) * rng.normal(0, 0.5, 32)
        columns = {'state': state, 'last_action': action, 'reward': -pay * np.abs(action + 0.4)}
        state, action, reward = (np.float32([zeros, each]).T for each in columns.values())
        real = np.ones((32, 2), bool)
        batch = {'observation': {'state': state[..., None]}, 'last_action': action[..., None], 'reward': reward}
        learner.update(batch | {'discount': np.float32(real), 'mask': real, 'valid': real})
    return learner


def favourite(agent):
    return float(np.tanh(first_step(agent, np.zeros((1, 1), np.float32))[0].mean[0, 0]))


def collected(learner, step):
    inputs = (np.zeros((500, size), np.float32) for size in (1, learner.actor.memory_size, 1))
    return {name: value.numpy().ravel() for name, value in learner.act(*inputs, step).items()}


def test_disagreement_seeks_the_untried_until_the_task_takes_over():
    learner = explored(adapt_after=100)
    assert favourite(learner.other_actors['explorer']) > 0.5
    assert favourite(learner.actor) == pytest.approx(-0.4, abs=0.15)  # Zero-shot.
    assert np.median(collected(learner, 99)['action']) > 0.4 and np.median(collected(learner, 100)['action']) < 0


def test_prediction_error_seeks_the_noise():
    curiosity = (learner := explored(curiosity='prediction_error')).curiosity
    _, memory = first_step(learner.actor, np.zeros((2, 1), np.float32))
    noisy, plain = curiosity(memory[:, :-1], np.float32([[-0.8], [-0.3]])).numpy()
    assert noisy > 1.5 * plain > 0 and favourite(learner.other_actors['explorer']) < -0.6


def test_the_planner_finds_both_goals_with_no_actor():
    learner = explored(curiosity='max', planner='cem')
    assert not learner.behaviors and favourite(learner.other_actors['explorer']) > 0.5
    assert favourite(learner.actor) == pytest.approx(-0.4, abs=0.15)


def test_a_combined_reward_draws_the_explorer_to_the_task():
    explorer = explored(task_weight=1, curiosity_weight=0.001).other_actors['explorer']
    assert favourite(explorer) == pytest.approx(-0.4, abs=0.15)


def test_the_explorer_owes_nothing_to_the_reward():
    one, other = (explored(updates=3, pay=pay) for pay in (1, -1000))
    assert favourite(one.other_actors['explorer']) == favourite(other.other_actors['explorer'])
    assert favourite(one.actor) != favourite(other.actor)


def test_random_collection_is_uniform_and_noise_widens_the_gaussian():
    given = collected(explored(updates=0, curiosity='random'), 0)
    assert scipy.stats.kstest(given['action'], scipy.stats.uniform(-1, 2).cdf).pvalue > 1e-3
    np.testing.assert_allclose(given['log_prob'], np.log(0.5))
    given = collected(explored(updates=0, noise=0.75), 0)  # An untrained actor has a mean of 0 and a std of 1.
    inside = np.abs(given['action']) < 0.99
    action = given['action'][inside]
    density = scipy.stats.norm(0, 1.25).pdf(np.arctanh(action)) / (1 - action**2)
    np.testing.assert_allclose(given['log_prob'][inside], np.log(density), atol=0.05)


def windows(spaces, length, seed=0):
    rng, real = np.random.default_rng(seed), np.ones((4, length), bool)
    spec = spaces.observations[spaces.seen]
    shape = (4, length, *spec.shape[:2], 3) if spaces.seen == 'pixels' else (4, length, *spec.shape)
    return {
        'observation': {spaces.seen: rng.uniform(0, 255 if spaces.seen == 'pixels' else 1, shape).astype(spec.dtype)},
        'last_action': spaces.uniform_actions(4 * length, rng).reshape(4, length, *np.shape(spaces.no_action)),
        'reward': rng.random((4, length), np.float32), 'discount': np.float32(real), 'mask': real, 'valid': real.copy(),
    }  # fmt: skip


@pytest.fixture
def eager():
    tf.config.run_functions_eagerly(True)  # For so few steps, tracing would be most of the time.
    yield
    tf.config.run_functions_eagerly(False)


def test_every_setting_changes_what_is_learned(eager):
    spaces = Spaces.of(Toy(discrete=True))
    batch = windows(spaces, 3)
    batch['discount'][0, -1] = 0

    def explorer_and_actor(**changes):
        learner = learner_of('plan2explore', spaces, **{'free_nats': 0} | changes)
        for _ in range(2):
            learner.update(batch)
        agents = learner.other_actors['explorer'], learner.actor
        return np.array([first_step(agent, np.ones((1, 1), np.float32))[0].logits for agent in agents])

    usual = explorer_and_actor()
    assert (explorer_and_actor() == usual).all()
    options = {
        'curiosity': 'max',
        'ensemble': 2,
        'reinforce': False,
        'free_nats': 100,
        'prior_weight': 0,
        'rollouts': 2,
    }
    options |= {'observation_weight': 0, 'reward_weight': 0, 'continuation_weight': 1, 'return_lambda': 0, 'tau': 1}
    for name, value in (options | {'entropy_weight': 1, 'horizon': 1, 'max_gradient_norm': 1e-6}).items():
        assert (explorer_and_actor(**{name: value}) != usual).any(), name


def test_max_rewards_the_jensen_renyi_divergence():
    learner = explored(updates=0, curiosity='max')
    features, action = np.ones((1, learner.model.size), np.float32), np.ones((1, 1), np.float32)
    members = Gaussian.of(learner.curiosity.models(np.hstack([features, action])))
    assert learner.curiosity(features, action) == jensen_renyi(members) > 0


def test_the_planner_gives_up_a_reward_now_for_a_larger_one_later():
    class Echo:
        """The state is the last two actions."""

        size = 2

        def imagine(self, state, action):
            return tf.concat([action, state[:, :1]], 1)

    def first_action(**changes):
        def goal(before, action, after):
            return 3 * after[:, 1] - after[:, 0]

        settings = settings_of('plan2explore', planner='cem', **changes).learner
        return float(Planner(np.random.default_rng(0), Echo(), goal, 1, settings)(tf.zeros((1, 2))).mean[0, 0])

    assert first_action(horizon=1) < -1 and first_action(horizon=2, discount=0.1) < -1
    assert 0 < first_action(horizon=2, iterations=1) < first_action(horizon=2, iterations=3)
    assert first_action(horizon=2, candidates=20) != first_action(horizon=2)


def test_predictions_see_five_frames_and_then_only_actions():
    spaces = Spaces.of(Toy(pixels=True))
    learner, batch = learner_of('dreamer', spaces), windows(spaces, 7)
    for variable in learner.model.sense.trainable_variables:  # An untrained decoder draws next to nothing.
        variable.assign_add(np.random.default_rng(0).normal(0, 0.1, variable.shape).astype(np.float32))

    def drawn():
        return np.split(learner.pictures(batch)['predictions'], 3, axis=1)[1]

    for column, row, first_changed in [('pixels', 5, []), ('last_action', 6, [6]), ('pixels', 4, [4])]:
        before = drawn()
        (batch | batch['observation'])[column][:, row] = 1
        assert np.flatnonzero((drawn() != before).any((1, 2, 3)))[:1].tolist() == first_changed


def test_a_repeated_last_frame_is_not_seen_and_discrete_noise_is_in_the_log_prob(eager):
    spaces = Spaces.of(Toy(pixels=True, discrete=True))
    learner, batch, features = learner_of('dreamer', spaces, noise=0.3), windows(spaces, 3), []
    batch['valid'][:, -1] = False
    for shade in (0, 255):
        batch['observation']['pixels'][:, -1] = shade
        features.append(learner.model.losses(batch, tf.random.Generator.from_seed(0))[0].features)
    np.testing.assert_array_equal(*features)

    next(each for each in learner.behaviors['task'].actor.variables if each.shape == [3]).assign([50, 0, 0])
    frames, memory = np.repeat(batch['observation']['pixels'][:1, 0], 500, 0), np.zeros((500, 37), np.float32)
    given = learner.act(frames, memory, np.zeros(500, np.int32), 0)
    assert np.mean(given['action'] == 0) == pytest.approx(0.8, abs=0.06)
    np.testing.assert_allclose(np.exp(given['log_prob']), np.where(given['action'], 0.1, 0.8), rtol=1e-4)
