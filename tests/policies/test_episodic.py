"""Episodic control: the graph against value iteration, the memory against a plain search, and each loss by hand."""

import numpy as np
import pytest

from pixelroll.policies.experience.collector import Collector
from pixelroll.policies.experience.source import open_source
from pixelroll.policies.framework import tf
from pixelroll.policies.learners.episodic import embeddings
from pixelroll.policies.learners.episodic.graph import END, Graph
from pixelroll.policies.learners.episodic.keys import Encoded, Keys
from pixelroll.policies.learners.episodic.memory import EMPTY_KEY, Memory
from pixelroll.policies.settings.episodic import EMBEDDINGS, TERMS, EpisodicSettings
from pixelroll.policies.training import algorithms
from pixelroll.policies.training.loop import learn
from pixelroll.policies.training.meters import Meters

from .toys import Toy


def value_iteration(steps, states, actions, discount, optimism):
    counts, rewards = np.zeros((states, actions, states + 1)), np.zeros((states, actions))
    for state, action, reward, following in steps:
        counts[state, action, following] += 1
        rewards[state, action] += reward
    tries, q = counts.sum(2), np.zeros((states, actions))
    for _ in range(400):
        q = np.where(tries, (rewards + discount * counts @ np.append(q.max(1), 0)) / np.maximum(tries, 1), optimism)
    return q


@pytest.mark.parametrize('seed', range(20))
def test_sweeping_matches_value_iteration_also_after_forgetting(seed):
    rng = np.random.default_rng(seed)
    states, actions, optimism = int(rng.integers(2, 10)), int(rng.integers(1, 4)), float(seed % 2)
    steps = [
        (int(rng.integers(states)), int(rng.integers(actions)), rng.normal(), int(rng.integers(END, states)))
        for _ in range(rng.integers(1, 60))
    ]
    graph = Graph(states, actions, 0.9, optimism, threshold=5e-5)
    for step in steps:
        graph.add(*step)
        graph.sweep(2)
    graph.sweep(10**6)
    np.testing.assert_allclose(graph.q, value_iteration(steps, states, actions, 0.9, optimism), atol=5e-5 / (1 - 0.9))
    np.testing.assert_allclose(
        graph.q_without_optimism(), value_iteration(steps, states, actions, 0.9, 0), atol=5e-5 / (1 - 0.9)
    )
    graph.forget(0)
    graph.sweep(10**6)
    left = [step for step in steps if 0 not in (step[0], step[3])]
    assert set(map(tuple, np.argwhere(graph.tried))) == {step[:2] for step in left}
    np.testing.assert_allclose(graph.q, value_iteration(left, states, actions, 0.9, optimism), atol=5e-5 / (1 - 0.9))


def test_the_largest_change_is_swept_first():
    graph = Graph(4, 1, 0.5, 0.0, 5e-5)
    for step in [(0, 0, 0, 1), (2, 0, 0, 3), (1, 0, 1, END), (3, 0, 8, END)]:
        graph.add(*step)
    assert graph.sweep(1) == 1 and graph.q[:, 0].tolist() == [0, 1, 4, 8]


def memory_of(places, **settings):
    """Each place is a state that pays its own number and ends. They are visited in order."""
    memory = Memory((1,), 1, EpisodicSettings(key_size=1, capacity=20, **settings))
    for step, place in enumerate(places):
        memory.add(np.float32([[place], [0]]), np.zeros((2, 1)), 0, place, True, step)
    return memory


def test_q_is_a_matchs_own_or_else_the_neighbours_by_inverse_distance():
    memory = memory_of([1, 2, 4, 50, 2.00001], neighbors=3)
    assert len(memory.states) == 4
    between = (2 / 0.5 + 1 / 1.5 + 4 / 1.5) / (1 / 0.5 + 2 / 1.5)
    np.testing.assert_allclose(memory.q(np.float32([[4]] * 30 + [[2.5]]))[-2:, 0], [4, between], rtol=1e-3)


def test_a_state_that_was_only_arrived_in_takes_its_neighbours_q():
    memory = memory_of([5], neighbors=1)
    memory.add(np.float32([[90], [6]]), np.zeros((2, 1)), 0, 0, False, 1)
    assert len(memory.states) == 3 and memory.q(np.float32([[6]])).tolist() == [[5]]


def test_a_full_memory_drops_states_that_are_both_old_and_crowded():
    lonely, old, young = [100, 200, 300, 400], list(np.arange(5) / 10), list(50 + np.arange(10) / 10)
    memory = memory_of([*lonely, *old, *young, 999])
    gone = set(np.float32([*lonely, *old, *young])) - set(memory.keys[memory.states, 0])
    assert len(gone) == 2 and gone < set(np.float32(old))
    assert memory.q(np.float32([[999]]))[0, 0] == 999  # It took a place that was cleared.


def test_informed_keys_stay_those_of_states_with_a_tried_action():
    """They are updated in place, so check them against their definition after every kind of change."""
    rng = np.random.default_rng(0)
    settings = EpisodicSettings(key_size=1, capacity=20)
    memory = Memory((1,), 2, settings)
    lost_every_edge = 0
    for step in range(300):
        was_informed = memory.graph.tried.any(1)
        old_keys = memory.keys.copy()
        keys = rng.integers(60, size=(2, 1)).astype(np.float32)
        memory.add(keys, np.zeros((2, 1)), int(rng.integers(2)), 1.0, rng.random() < 0.1, step)
        lost_every_edge += (was_informed & ~memory.graph.tried.any(1) & (memory.keys == old_keys)[:, 0]).sum()
        if step % 50 == 20:
            memory.set_keys(memory.states, memory.keys[memory.states] + 1)
        if step % 50 == 40:
            saved, memory = memory.arrays(), Memory((1,), 2, settings)
            memory.restore(saved)
        expected = np.where(memory.graph.tried.any(1, keepdims=True), memory.keys, EMPTY_KEY)
        np.testing.assert_array_equal(memory.informed_keys, expected)
    assert lost_every_edge  # Some states outlived all their successors, which is the case that is easiest to miss.


def controlled(steps, toy=Toy, **changes):
    small = {'num_envs': 4, 'hidden': (8,), 'key_size': 4, 'capacity': 20, 'batch_size': 11, 'warmup_steps': 8}
    algorithm = algorithms.find('episodic')
    settings = algorithm.presets['cpu'].changed(small | {'train_every': 4, 'discount': 0.5} | changes)
    collector = Collector([toy(pixels=True, discrete=True) for _ in range(4)], seed=0)
    learner = algorithm.learner_class()(collector.spaces, settings.network, settings.learner, seed=0)
    source, meters = open_source(collector, settings.source, seed=0), Meters()
    while source.steps < steps:
        learn(source, learner, meters)
    learner.publish()
    return learner, meters.take()


CUES = np.array([Toy(pixels=True).observation(cue)['pixels'] for cue in (-1, 1)])


def test_it_follows_the_cue_and_finds_its_states_again_under_new_keys():
    first, rekeyed = (controlled(120, rekey_every=period)[0] for period in (1000, 40))
    assert np.abs(first.memory.keys[:2] - rekeyed.memory.keys[:2]).max() > 1e-3
    for learner in (first, rekeyed):
        assert len(learner.memory.states) == 2
        # Wrong actions cost 1 and 4, and the right ones after them nothing.
        np.testing.assert_allclose(learner.actor(CUES).logits * 1e-3, [[0, -1, -4], [-4, -1, 0]], atol=1e-3)
    between = np.full_like(CUES[:1], 90)
    q = rekeyed.memory.q(rekeyed.actor.encoder(between).key.numpy())
    np.testing.assert_allclose(rekeyed.actor(between).logits * 1e-3, q, atol=1e-4)
    given = rekeyed.act(np.repeat(CUES[:1], 300, 0))
    np.testing.assert_allclose(np.exp(given['log_prob']), np.where(given['action'], 0.05 / 3, 1 - 0.1 / 3), rtol=1e-4)


class Speckled(Toy):
    """No frame comes twice, so each state has neighbours; and what was tried pays more than optimism promises."""

    def _advance(self, action):
        observation, reward, discount, last = super()._advance(action)
        return observation, reward + 6, discount, last

    def _next(self):
        seen = super()._next()
        return seen | {'pixels': seen['pixels'] + self._rng.integers(0, 25, seen['pixels'].shape, np.uint8)}


@pytest.mark.parametrize('embedding', ['attention', 'vae'])
def test_a_closed_mask_hides_the_frame_from_the_key(embedding):
    student = controlled(0, embedding=embedding)[0].student
    assert np.ptp(student(CUES).key, 0).max() > 1e-3
    student.gate.bias.assign(student.gate.bias - 50)
    assert np.ptp(student(CUES).key, 0).max() < 1e-9


def test_the_exported_policy_has_no_optimism():
    learner, _ = controlled(4, Speckled, optimism=100)
    assert learner.memory.graph.q.max() == 100 and 0 < learner.actor.q.numpy().max() < 12


def test_every_option_trains_the_keys_differently():
    assert (tuple(embeddings.EMBEDDINGS), tuple(embeddings.TERMS)) == (EMBEDDINGS, TERMS)
    options = [{'embedding': name} for name in EMBEDDINGS] + [{f'{term}_weight': 1} for term in TERMS]
    options += [{'positive': 'augmentation'}, {'positive': 'both'}]
    options += [{'embedding': 'infonce', 'negatives': 1}, {'embedding': 'vae', 'beta': 0}]
    tf.config.run_functions_eagerly(True)  # For so few steps, tracing would be most of the time.
    try:
        learners = (controlled(20, Speckled, epsilon=1, learning_rate=0.01, **each)[0] for each in options)
        keys = [learner.student(CUES).key.numpy() for learner in learners]
    finally:
        tf.config.run_functions_eagerly(False)
    for index, own in enumerate(keys):
        assert all(np.abs(own - other).max() > 1e-4 for other in keys[:index]), options[index]


def test_each_loss_by_hand():
    settings = EpisodicSettings(key_size=2, discount=0.5, embedding='vae', beta=2)
    heads = embeddings.Heads(np.random.default_rng(0), 8, 2, settings)
    for variable in heads.variables:
        variable.assign(0 * variable)
    heads.value.kernel.assign([[10], [0]])
    # The keys are 0.5 apart and at a right angle; each next key is 0.1 and 0.2 from its own.
    key, next_key = tf.constant([[0.3, 0], [0, 0.4]]), tf.constant([[0.3, 0.1], [0, 0.6]])
    sample = embeddings.Sample(
        np.zeros((2, 8, 8, 3), np.uint8), Encoded(key, tf.fill((2, 4), 0.5), key, 0 * key), [next_key], next_key,
        tf.constant([[1.0, 0], [1, 0]]), tf.constant([0.0, 1]), tf.ones(2), tf.constant([1.0, 3]), 1 - tf.eye(2),
        tf.random.Generator.from_seed(0),
    )  # fmt: skip
    contrast, value = (0.01 + 0.04) / 2 + (1 - 0.5) ** 2, ((3 - 1) ** 2 + (0 - 3) ** 2) / 2
    expected = {
        'contrastive': contrast,
        'infonce': np.mean([-np.log(np.exp(-own) / (np.exp(-own) + np.exp(-0.25))) for own in (0.01, 0.04)]),
        'attention': contrast + value + 0.01 * 0.5,
        'vae': 8 * 8 * 3 * 0.5**2 + 2 * (0.09 + 0.16) / 2 / 2 + value,
        'bisimulation': (0.5 - (1 + 0.5 * np.hypot(0.3, 0.5))) ** 2,
        'value': value,
        'transition': (0.01 + 0.04) / 2,
        'neighbor': (3 - 1) ** 2,
        'causality': np.exp(-0.25),
        'product': (3 - 1) * (1 + 0),
    }
    losses = {name: each.loss for name, each in embeddings.EMBEDDINGS.items()} | embeddings.TERMS
    assert {name: float(loss(heads, sample, settings)) for name, loss in losses.items()} == pytest.approx(
        expected, 1e-4
    )
    assert float(embeddings.causality(heads, sample._replace(action=tf.eye(2)), settings)) == 0


@pytest.mark.parametrize('preset', ['cpu', 'paper'])
def test_a_change_in_any_corner_of_a_frame_makes_another_state(preset):
    settings = algorithms.find('episodic').presets[preset]
    frames = np.full((5, 64, 64, 3), 100, np.uint8)
    frames[[1, 2, 3, 4], [0, 0, -1, -1], [0, -1, 0, -1]] = 255
    keys = Keys(np.random.default_rng(0), frames.shape[1:], settings.network, 32)(frames).key.numpy()
    assert np.linalg.norm(keys[1:] - keys[0], axis=1).min() > settings.learner.match_distance
