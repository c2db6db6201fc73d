"""The stored index: what it saves, that it follows every change to a dataset, and that it never misleads a reader."""

import collections
import contextlib
import dataclasses
import io
import logging
import pathlib
import re
import shutil

import numpy as np
import pytest
import scipy.stats

from pixelroll import datasets, pipelines
from pixelroll.datagen import DataError, Episode
from pixelroll.datagen.core import returns
from pixelroll.datasets import formats
from pixelroll.datasets.storage import index_file, lifecycle, shard_index
from pixelroll.datasets.storage import store as stores
from pixelroll.datasets.storage.shard_file import ShardFile
from tests import support
from tests.datasets import synthetic
from tests.datasets.test_sampling import EPISODES, assert_same, at, reference, shard_ids
from tests.support import FORMATS, STARPILOT, ok, tree

FIXTURES = pathlib.Path(__file__).parent / 'fixtures' / 'version_1'
COMPRESSED = synthetic.KINDS[:2]
RETURNS = [episode.reward.sum(dtype=np.float64) for episode in EPISODES]
EXPECTED = reference(EPISODES)


def index_path(dataset):
    return pathlib.Path(dataset) / '1.0.0' / 'index.bin'


def size_of(dataset):
    return sum(path.stat().st_size for path in support.shard_paths(dataset))


def bytes_read(action):
    """Returns the bytes that the kernel gave to all of this process's threads during `action`, and its result."""

    def so_far():
        return int(re.search(r'rchar: (\d+)', pathlib.Path('/proc/self/io').read_text())[1])

    before = so_far()
    result = action()
    return so_far() - before, result


def thousand_episodes(kind):
    """Yields 1,000 episodes of 100 to 300 steps, as in Procgen. Their frames are encoded once and reused."""
    rng = np.random.default_rng(0)
    sources = []
    for length in np.linspace(100, 300, 9).astype(int):
        reward = np.zeros(length, np.float32)
        discount = np.float32([1] * (length - 1) + [0])
        observation = {'pixels': rng.integers(0, 256, (length + 1, 16, 16, 3), np.uint8)}
        metadata = {'episode_id': 0, 'final_observation_valid': True, 'level_seed': 0, 'policy': 'random', 'seed': 0}
        fields = (reward, discount, *returns.n_step(reward, discount, 2, 0.9))
        sources.append(Episode(observation, rng.integers(0, 15, length, np.int32), *fields, metadata))
    file = io.BytesIO(synthetic.shard_bytes(kind, sources))
    rows = formats.FORMATS[kind[0]].index_rows(file, synthetic.schema_of(sources[0]))
    encoded = [rows.episode(file, position, encoded=True) for position in range(len(sources))]
    for episode_id in range(1000):
        source = encoded[rng.integers(len(encoded))]
        changed = {'episode_id': episode_id, 'level_seed': episode_id % 200, 'seed': int(rng.integers(2**32))}
        reward = rng.random(len(source), np.float32)
        yield dataclasses.replace(source, reward=reward, metadata=source.metadata | changed)


@pytest.fixture(scope='module', params=COMPRESSED, ids=lambda kind: kind[0])
def thousand(request, tmp_path_factory):
    episodes = list(thousand_episodes(request.param))
    folder = tmp_path_factory.mktemp('thousand')
    path = synthetic.stored(folder, episodes, request.param, per_shard=25)
    next(datasets.load(path).transitions(1))  # Imports the decoders, whose files would count as bytes read.
    yield path, episodes
    shutil.rmtree(folder)


def test_a_first_batch_reads_a_twentieth_of_the_bytes_and_the_returns_a_hundredth(thousand):
    path, episodes = thousand
    read, found = bytes_read(lambda: datasets.load(path).returns)
    assert found.tolist() == [episode.reward.sum(dtype=np.float64) for episode in episodes]
    assert 0 < read <= 0.01 * size_of(path)

    read, chosen = bytes_read(lambda: datasets.load(path).select(min_return=100, level_seed=range(50)))
    assert len(chosen) == sum(total >= 100 and position % 200 < 50 for position, total in enumerate(found))
    assert read <= 0.01 * size_of(path)

    def first_batch():
        batches = datasets.load(path).transitions(memory=2**30)
        batch = next(batches)
        batches._pool.shutdown()  # So that anything read ahead is counted too.
        return batch

    read, batch = bytes_read(first_batch)
    assert 256 * 16 * 16 * 3 < read <= 0.05 * size_of(path)
    for sample, (episode_id, step) in enumerate(shard_ids(batch)[:5]):
        frames = np.asarray(episodes[episode_id].observation['pixels'])
        np.testing.assert_array_equal(batch['observation']['pixels'][sample], frames[step])


def test_sampling_is_uniform_over_a_thousand_episodes_and_over_their_steps(thousand):
    path, episodes = thousand
    lengths = np.array([len(episode) for episode in episodes])
    batches = datasets.load(path).transitions(2000, keys=[], seed=1, threads=0)
    drawn = [next(batches) for _ in range(20)]  # The first comes from the shards, and the others through the cache.
    ids, steps = (np.concatenate([batch[name] for batch in drawn]) for name in ('episode_id', 'step'))
    rewards = np.concatenate([episode.reward for episode in episodes])
    numbers = (np.cumsum(lengths) - lengths)[ids] + steps
    last = steps == lengths[ids] - 1
    two_steps = rewards[numbers] + 0.9 * np.where(last, 0, rewards[np.minimum(numbers + 1, len(rewards) - 1)])
    np.testing.assert_allclose(np.concatenate([batch['n_step_return'] for batch in drawn]), two_steps, rtol=1e-6)

    by_episode = np.bincount(ids, minlength=1000)
    assert scipy.stats.chisquare(by_episode, len(ids) * lengths / lengths.sum()).pvalue > 0.01
    assert scipy.stats.chisquare(by_episode).pvalue < 1e-9  # The test can tell uniform episodes from uniform steps.
    reaching = (lengths[:, None] > np.arange(300)).sum(0)
    assert scipy.stats.chisquare(np.bincount(steps), len(ids) * reaching / lengths.sum()).pvalue > 0.01


def assert_reads_right(path):
    dataset = datasets.load(path)
    assert dataset.returns.tolist() == RETURNS
    support.assert_same_episodes(list(dataset), EPISODES)
    assert_batch_is_right(next(dataset.transitions(30, threads=0)))


def assert_batch_is_right(batch):
    for sample, key in enumerate(shard_ids(batch)):
        assert_same(at(batch, sample), EXPECTED[key])


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize('kind', COMPRESSED)
def test_an_index_that_is_damaged_anywhere_is_noticed_and_passed_over(tmp_path, caplog, kind):
    path = synthetic.stored(tmp_path, EPISODES, kind, per_shard=5)
    whole = index_path(path).read_bytes()
    assert_reads_right(path)
    assert not warnings_in(caplog)
    places = [*range(0, len(whole), len(whole) // 20), len(whole) - 8, len(whole) - 1]
    flipped = [whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :] for place in places]
    for damaged in (*flipped, b'', whole[:5], whole[:-1], whole[1:], whole + b'\0', whole * 2):
        index_path(path).write_bytes(damaged)
        caplog.clear()
        assert_reads_right(path)
        (warning,) = warnings_in(caplog)
        assert 'index.bin is stale or damaged' in warning
    with pytest.raises(DataError, match=r'index\.bin does not describe d-train'):
        index_file.verify(stores.find(path))
    pipelines.package(path=path, index_only=True)
    assert index_path(path).read_bytes() == whole


def with_other_rewards(episodes):
    return [dataclasses.replace(episode, reward=episode.reward + 1) for episode in episodes]


@pytest.mark.parametrize('kind', synthetic.KINDS)
def test_the_index_of_a_dataset_with_the_same_sizes_is_stale(tmp_path, caplog, kind):
    path = synthetic.stored(tmp_path / 'ours', EPISODES, kind)
    other = synthetic.stored(tmp_path / 'other', [*EPISODES[:4], *with_other_rewards(EPISODES[4:])], kind)
    assert size_of(other) == size_of(path)
    shutil.copy(index_path(other), index_path(path))
    assert_reads_right(path)
    assert len(warnings_in(caplog)) == 1


@pytest.mark.parametrize('kind', synthetic.KINDS)
@pytest.mark.parametrize('swapped', ['shard', 'shard and index', 'shard during a run'])
def test_a_shard_swapped_for_another_of_the_same_size_is_refused(tmp_path, kind, swapped):
    path = synthetic.stored(tmp_path / 'ours', EPISODES, kind)
    other = synthetic.stored(tmp_path / 'other', with_other_rewards(EPISODES), kind)
    ours, theirs = (support.shard_paths(each)[2] for each in (path, other))
    assert ours.stat().st_size == theirs.stat().st_size
    dataset = datasets.load(path)
    if swapped == 'shard during a run':
        list(dataset)  # Every block has now passed its check.
    ours.write_bytes(theirs.read_bytes())
    if swapped == 'shard and index':
        shutil.copy(index_path(other), index_path(path))
        dataset = datasets.load(path)
    for read in (lambda: dataset[4], lambda: next(dataset.transitions(100)), lambda: next(dataset.sequences(50, 5))):
        with pytest.raises(DataError, match=f'{ours.name} does not match its checksum'):
            read()


@pytest.mark.parametrize('kind', synthetic.KINDS)
def test_a_byte_flipped_anywhere_in_a_shard_gives_an_error_or_the_right_samples(tmp_path, kind):
    path = synthetic.stored(tmp_path, EPISODES[7:8], kind)
    (shard,) = support.shard_paths(path)
    whole = shard.read_bytes()
    outcomes = collections.Counter()
    for place in range(0, len(whole), len(whole) // 40):
        shard.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        outcomes['tried'] += 1
        with contextlib.suppress(DataError):
            assert_batch_is_right(next(datasets.load(path).transitions(1, seed=place, threads=0)))
            outcomes['sampled'] += 1
        with contextlib.suppress(DataError):
            support.assert_same_episodes(list(datasets.load(path)), EPISODES[7:8])
    assert 0 < outcomes['sampled'] < outcomes['tried']


def test_verify_finds_an_index_that_passes_its_checksums_and_is_wrong(tmp_path, monkeypatch):
    summarize = shard_index.Summary.of

    def wrong(file, rows):
        return dataclasses.replace(summarize(file, rows), returns=np.zeros(len(rows)))

    with monkeypatch.context() as patch:
        patch.setattr(shard_index.Summary, 'of', wrong)
        path = synthetic.stored(tmp_path, EPISODES)
    with pytest.raises(DataError, match='does not describe'):
        index_file.verify(stores.find(path))


@pytest.mark.parametrize('name', ['control_tfrecord', 'control_numpy', 'control_plain', 'procgen_numpy'])
def test_a_dataset_of_format_1_is_read_without_a_write_and_can_be_given_an_index(tmp_path, caplog, name):
    path = shutil.copytree(FIXTURES / name, tmp_path / name)
    before = tree(path)
    (path / '1.0.0').chmod(0o555)
    dataset = datasets.load(path)
    episodes = list(dataset)
    assert dataset.returns.tolist() == [episode.reward.sum(dtype=np.float64) for episode in episodes]
    batch = next(dataset.transitions(20))
    assert tree(path) == before and not warnings_in(caplog)
    assert 'no index' in index_file.verify(stores.find(path))[0]

    (path / '1.0.0').chmod(0o755)
    ok('package', path, '--index_only')
    after = tree(path)
    assert after.pop('1.0.0/index.bin') and after == before
    assert index_file.verify(stores.find(path)) == []
    support.assert_same_episodes(list(datasets.load(path)), episodes)
    assert_same(next(datasets.load(path).transitions(20)), batch)


def test_an_upgrade_renews_the_index(tmp_path):
    path = shutil.copytree(FIXTURES / 'control_tfrecord', tmp_path / 'control_tfrecord')
    ok('package', path, '--index_only')
    old = index_path(path).read_bytes()
    ok('package', path)
    assert index_path(path).read_bytes() != old and index_file.verify(stores.find(path)) == []


@pytest.mark.usefixtures('without_beam')
@pytest.mark.parametrize('format', FORMATS)
def test_the_index_has_the_same_bytes_however_the_dataset_came_about(tmp_path, monkeypatch, format):
    def generate(save_dir, *flags):
        ok('generate', *STARPILOT, format, '--name=d', f'--save_dir={tmp_path / save_dir}', *flags)
        return tmp_path / save_dir / 'd'

    with monkeypatch.context() as patch:
        patch.delattr(ShardFile, 'index')  # No way of finishing may read a shard again to index it.
        whole = generate('whole')
        for worker in (2, 0, 1):
            by_workers = generate('workers', f'--worker_id={worker}', '--total_workers=3')
        generate('extended', '--num_episodes=3')
        extended = generate('extended')
        generate('replaced', '--seed=1', '--num_episodes=1')
        replaced = generate('replaced', '--overwrite')
        repaired = shutil.copytree(whole, tmp_path / 'repaired/d')
        support.flip_byte(support.shard_paths(repaired)[1])
        generate('repaired')

    rebuilt = shutil.copytree(whole, tmp_path / 'rebuilt/d')
    index_path(rebuilt).unlink()
    lifecycle.finish(stores.find(rebuilt))
    assert index_file.verify(stores.find(whole)) == []
    for other in (by_workers, extended, replaced, repaired, rebuilt):
        assert tree(other) == tree(whole), other


@pytest.mark.usefixtures('without_beam')
def test_merging_importing_and_packaging_leave_a_right_index(copied, tmp_path):
    source = copied(*STARPILOT, support.NUMPY)
    totals = datasets.load(source).returns.tolist()
    ok('merge', source, '--max_episodes=3', '--name=merged', f'--save_dir={tmp_path}')
    ok('export', source, tmp_path / 'export', '--format=parquet')
    ok('import', tmp_path / 'export', '--name=imported', f'--save_dir={tmp_path}')
    ok('package', source)
    for name, count in (('merged', 3), ('imported', 7), ('d', 7)):
        assert index_file.verify(stores.find(tmp_path / name)) == []
        dataset = datasets.load(tmp_path / name)
        assert len(dataset) == count and dataset.returns.tolist() == [each.reward.sum() for each in dataset]
    assert dataset.returns.tolist() == totals


def test_an_unfinished_dataset_and_a_test_split_are_read_without_a_warning(tmp_path, caplog):
    path = synthetic.stored(tmp_path, EPISODES[:6], test=EPISODES[6:])
    assert datasets.load(path, 'test').returns.tolist() == RETURNS[6:]
    store = lifecycle.revise(stores.find(path), complete=False)
    store.write_shard(('train', 3), EPISODES[6:7])
    assert datasets.load(path, partial=True).returns.tolist() == RETURNS[:7]
    assert not warnings_in(caplog)
