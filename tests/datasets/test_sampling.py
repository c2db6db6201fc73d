"""Holds every sampler to a reference that walks one episode with plain loops."""

import collections
import concurrent.futures
import itertools
import multiprocessing
import operator
import pathlib
import pickle
import tempfile
import threading

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from pixelroll import datasets
from pixelroll.datagen import DataError, UsageError
from tests import support
from tests.datasets import synthetic

# Ids 0 to 5 have every pairing of a terminated or truncated end with a valid or missing final observation.
LENGTHS = [1, 1, 19, 1, 35, 1, 2, 17, 3, 16]
EPISODES = [synthetic.episode(*pair) for pair in enumerate(LENGTHS)]


def naive(episode, stack, n, gamma):
    valid = episode.metadata['final_observation_valid']
    usable = len(episode) if episode.terminated or valid else len(episode) - 1

    def observation(t):
        seen = {key: rows[t] for key, rows in episode.observation.items()}
        frames = [seen['pixels']]
        while len(frames) < stack:
            t = max(t - 1, 0)
            frames.insert(0, episode.observation['pixels'][t])
        return seen | {'pixels': np.concatenate(frames, 2)}

    for t in range(usable):
        total, weight, end = 0.0, 1.0, t
        while end < usable and end - t < n:
            total += weight * float(episode.reward[end])
            weight *= gamma * float(episode.discount[end])
            end += 1
        yield {
            'observation': observation(t),
            'next_observation': observation(end),
            'next_observation_valid': np.bool_(valid or end < len(episode)),
            'action': episode.action[t],
            'n_step_return': np.float32(total),
            'n_step_discount': np.float32(weight),
            'episode_id': np.int64(episode.metadata['episode_id']),
            'step': np.int64(t),
        }


def reference(episodes, stack=1, n=2, gamma=0.9):
    rows = (row for episode in episodes for row in naive(episode, stack, n, gamma))
    return {(int(row['episode_id']), int(row['step'])): row for row in rows}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if isinstance(value, dict):
            assert_same(found[name], value)
        elif name.startswith('n_step'):
            assert found[name].dtype == np.float32 and np.allclose(found[name], value, rtol=1e-6, atol=1e-7), name
        else:
            assert found[name].dtype == value.dtype and np.array_equal(found[name], value), name


def at(batch, index):
    return {name: at(each, index) if isinstance(each, dict) else each[index] for name, each in batch.items()}


def shard_ids(batch):
    return list(zip(batch['episode_id'].tolist(), batch['step'].tolist(), strict=True))


@pytest.fixture(scope='module')
def dataset(tmp_path_factory):
    return datasets.load(synthetic.stored(tmp_path_factory.mktemp('numpy'), EPISODES))


shapes = st.fixed_dictionaries(
    {
        'frame_stack': st.integers(1, 4),
        'n_step': st.integers(1, 5) | st.just(40),
        'discount': st.sampled_from([0, 0.5, 1]),
    }
)
lengths = st.lists(st.just(1) | st.integers(1, 36), min_size=1, max_size=5)


@settings(max_examples=60, suppress_health_check=['function_scoped_fixture'])
@given(
    lengths,
    st.integers(0, 5),
    st.sampled_from(synthetic.KINDS),
    st.booleans(),
    shapes,
    st.sampled_from([0, 500, 10**6]),
)
def test_every_form_equals_the_reference(lengths, first_id, kind, bare, shape, memory):
    episodes = [synthetic.episode(*pair, bare) for pair in enumerate(lengths, first_id)]
    expected = reference(episodes, shape['frame_stack'], shape['n_step'], shape['discount'])
    with tempfile.TemporaryDirectory() as folder:
        dataset = datasets.load(synthetic.stored(folder, episodes, kind))
        if not expected:
            with pytest.raises(UsageError, match='no transitions'):
                dataset.transitions()
            return
        indexed = dataset.indexed_transitions(**shape, memory=memory)
        for found, wanted in zip(indexed.__getitems__(range(len(indexed))), expected.values(), strict=True):
            assert_same(found, wanted)
        batch = next(dataset.transitions(9, **shape, memory=memory, threads=0))
        for index, shard_id in enumerate(shard_ids(batch)):
            assert_same(at(batch, index), expected[shard_id])
        batch = next(dataset.sequences(3, 6, **shape, balance=bare, memory=memory, threads=0))
    mask, reward, discount = (batch.pop(name) for name in ('mask', 'reward', 'discount'))
    for row, column in np.ndindex(3, 6):
        shard_id = batch['episode_id'][row, 0], batch['step'][row, 0] + column
        assert mask[row, column] == (shard_id in expected) and (mask[row].all() or batch['step'][row, 0] == 0)
        if mask[row, column]:
            assert_same(at(batch, (row, column)), expected[shard_id])
            episode = episodes[shard_id[0] - first_id]
            assert (reward[row, column], discount[row, column]) == (
                episode.reward[shard_id[1]],
                episode.discount[shard_id[1]],
            )
    assert not any(each[~mask].any() for each in (batch['action'], *batch['next_observation'].values()))


def test_transitions_are_all_reachable_and_equally_likely(dataset):
    counts = collections.Counter(shard_ids(next(dataset.transitions(30_000, keys=[]))))
    assert counts.keys() == reference(EPISODES).keys() and len(counts) == sum(LENGTHS) - 2
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 0.01


@pytest.mark.parametrize('balance', [False, True])
def test_sequences_reach_every_transition_and_balance_favours_ends(dataset, balance):
    batch = next(dataset.sequences(20_000, 10, keys=[], balance=balance))
    assert set(shard_ids(at(batch, batch['mask']))) == reference(EPISODES).keys()
    ends = batch['step'][batch['episode_id'][:, 0] == 4, -1] == 34
    assert ends.mean() == pytest.approx(10 / 35 if balance else 1 / 26, rel=0.15)  # 35 steps have 26 windows.


def test_the_defaults_give_the_stored_returns(dataset):
    batch = next(dataset.select(final_observation_valid=True).transitions(50, return_to_go=True))
    for index, (episode_id, step) in enumerate(shard_ids(batch)):
        episode = EPISODES[episode_id]
        for name in ('n_step_return', 'n_step_discount'):
            assert batch[name][index] == getattr(episode, name)[step]
        to_go = sum(0.9**k * reward for k, reward in enumerate(episode.reward[step:]))
        assert batch['return_to_go'][index] == pytest.approx(to_go, abs=1e-5)


def test_batches_follow_from_the_seed_alone(dataset):
    def drawn(batches, count=4):
        return [shard_ids(batch) for batch in itertools.islice(batches, count)]

    plain = drawn(dataset.transitions(8, seed=3, threads=0))
    assert plain == drawn(dataset.transitions(8, seed=3, threads=3, memory=0)) != drawn(dataset.transitions(8, seed=4))
    assert plain[0] != plain[1]
    started = dataset.transitions(8, seed=3)
    next(started)
    assert drawn(pickle.loads(pickle.dumps(started)), 3) == plain[1:]
    assert drawn(started.skip(1), 2) == plain[2:]


def test_threads_end_with_their_iterator(dataset):
    before = set(threading.enumerate())
    batches = dataset.transitions(8)
    next(batches)
    ours = set(threading.enumerate()) - before
    del batches
    assert ours and support.wait_for(lambda: not any(thread.is_alive() for thread in ours), 10)


def test_selections_compose_and_are_sampled_alone(dataset):
    chosen = dataset.select(episode_id=range(2, 9)).select(lambda metadata: metadata['episode_id'] % 2 == 0)
    support.assert_same_episodes(chosen, EPISODES[2:9:2])
    assert chosen.num_steps == 19 + 35 + 2 + 3 and chosen[-1].metadata['episode_id'] == 8
    assert set(shard_ids(next(chosen.transitions(2000)))) == reference(EPISODES[2:9:2]).keys()
    assert [len(dataset.select(policy=value)) for value in ('modèle', 'mod', ['', 'modèle'])] == [1, 0, 2]
    assert len(dataset.select(episode_id=iter([1, 0]))) == len(dataset.select(episode_id=lambda each: each < 2)) == 2
    with pytest.raises(UsageError, match='one of episode_id'):
        dataset.select(level=3)


@pytest.mark.parametrize('method', ['fork', 'spawn'])
def test_the_map_style_form_works_in_other_processes(dataset, method):
    indexed = dataset.indexed_transitions(memory=0)
    expected = list(reference(EPISODES).values())
    assert_same(indexed[-1], expected[-1])
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        for index, found in enumerate(pool.map(operator.getitem, [indexed] * 6, range(6))):
            assert_same(found, expected[index])
    with pytest.raises(IndexError):
        indexed[len(indexed)]


def test_both_tf_data_forms_give_the_same_transitions(tmp_path):
    import tensorflow_datasets as tfds

    dataset = datasets.load(synthetic.stored(tmp_path, EPISODES, synthetic.KINDS[0]))
    expected = reference(EPISODES, 3, 4, 0.8)
    episodes = tfds.load('d', data_dir=tmp_path, split='train')
    found = list(datasets.tfds_transitions(episodes, frame_stack=3, n_step=4, discount=0.8).as_numpy_iterator())
    assert sorted((each['episode_id'], each['step']) for each in found) == list(expected)
    for each in found:
        assert_same(each, expected[each['episode_id'], each['step']])
    batches = dataset.transitions(5, 3, seed=1)
    for through_tf, plain in zip(batches.as_tf_dataset().take(3).as_numpy_iterator(), batches, strict=False):
        assert_same(through_tf, plain)


@pytest.mark.parametrize('kind', synthetic.KINDS)
def test_a_damaged_shard_is_never_sampled(tmp_path, kind):
    path = synthetic.stored(tmp_path, EPISODES, kind)
    batches = datasets.load(path).transitions(200, memory=0)
    support.flip_byte(shard := support.shard_paths(path)[2])
    with pytest.raises(DataError, match='checksum'):
        next(datasets.load(path).transitions(2000))
    pathlib.Path(shard).unlink()
    with pytest.raises(DataError, match='is missing'):
        next(batches)


@pytest.mark.parametrize(
    'options',
    [{'batch_size': 0}, {'n_step': 0}, {'discount': 2}, {'frame_stack': 0}, {'keys': ['image']}, {'keys': 'pixels'}],
)
def test_nonsense_is_refused_at_once(dataset, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        dataset.transitions(**options)


def test_lambda_returns_by_hand():
    reward, discount, value = [1, 2], [0.5, 0.5], [9, 10, 20]
    assert datasets.lambda_returns(reward, discount, value, 0).tolist() == [1 + 0.5 * 10, 2 + 0.5 * 20]
    assert datasets.lambda_returns(reward, discount, value, 1).tolist() == [1 + 0.5 * 12, 12]
    assert datasets.lambda_returns([reward], [[0.5, 0]], [value], 0.25).tolist() == [[1 + 0.5 * (7.5 + 0.25 * 2), 2]]
    with pytest.raises(UsageError, match=r'T\+1'):
        datasets.lambda_returns(reward, discount, value[1:], 1)


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=40), st.sampled_from([0, 0.7, 1]))
def test_returns_to_go_are_discounted_sums(reward, gamma):
    expected = [sum(gamma**k * each for k, each in enumerate(reward[t:])) for t in range(len(reward))]
    assert datasets.returns_to_go(reward, gamma) == pytest.approx(expected, abs=1e-5)
