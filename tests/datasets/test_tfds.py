"""The real TFDS reads what we write."""

import importlib
import json
import pathlib
import sys
import types

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from pixelroll import datasets
from tests.datasets import synthetic
from tests.support import CARTPOLE, NUMPY, STARPILOT, TFRECORD, assert_same_episodes, ok, shard_paths, tree


def load(path, split='train', **options):
    return tfds.load(path.name, data_dir=path.parent, split=split, **options)


def ids(episodes):
    return sorted(int(each['episode_id']) for each in episodes)


@pytest.mark.parametrize('flags', [CARTPOLE, STARPILOT], ids=['cartpole', 'starpilot'])
def test_tfds_reads_the_episodes_that_the_numpy_format_holds(made, flags):
    episodes = datasets.load(made(*flags, NUMPY))
    assert_same_episodes(datasets.load(made(*flags, TFRECORD)), episodes)
    records = sorted(load(made(*flags, TFRECORD)), key=lambda each: int(each['episode_id']))
    for record, episode in zip(records, episodes, strict=True):
        steps, last = tfds.as_numpy(record.pop('steps').batch(10_000).get_single_element()), len(episode)
        ends = {'terminated': episode.terminated, 'truncated': episode.truncated, 'policy': b'random'}
        assert tfds.as_numpy(record) == episode.metadata | ends
        for name, array in episode.observation.items():
            np.testing.assert_array_equal(steps['observation'][name].reshape(array.shape), array, strict=True)
        for name in ('action', 'reward', 'discount', 'log_prob', 'n_step_return', 'n_step_discount'):
            np.testing.assert_array_equal(steps[name][:last], getattr(episode, name), strict=True)
        np.testing.assert_array_equal(steps.get('physics'), episode.physics, strict=True)
        assert np.flatnonzero(steps['is_first']).tolist() == [0]
        assert np.flatnonzero(steps['is_last']).tolist() == [last]
        assert np.flatnonzero(steps['is_terminal']).tolist() == [last] * episode.terminated


def test_tfds_would_write_the_same_metadata(tmp_path):
    episodes = [synthetic.episode(index, 3) for index in range(4)]
    for episode in episodes:
        episode.observation['depth'] = np.ones((4, 6, 4), np.float32)
    folder = pathlib.Path(synthetic.stored(tmp_path, episodes[:3], synthetic.KINDS[0], test=episodes[3:]), '1.0.0')
    ours = {name: json.loads((folder / name).read_text()) for name in ('features.json', 'dataset_info.json')}

    def tensor(*shape, dtype=np.float32, encoding='none'):
        return tfds.features.Tensor(shape=shape, dtype=dtype, encoding=encoding)

    observation = {
        'pixels': tfds.features.Image(shape=(6, 4, 3), encoding_format='png'),
        'segmentation': tfds.features.Image(shape=(6, 4, 1), encoding_format='png'),
        'depth': tensor(6, 4, encoding='zlib'),
        'state': tensor(3),
    }
    steps = {'observation': observation, 'action': tensor(2), 'physics': tensor(5, dtype=np.float64, encoding='bytes')}
    steps |= dict.fromkeys(('reward', 'discount', 'n_step_return', 'n_step_discount', 'log_prob'), np.float32)
    steps |= dict.fromkeys(('is_first', 'is_last', 'is_terminal'), np.bool_)
    features = {'steps': tfds.features.Dataset(steps), 'policy': tfds.features.Text()}
    features |= dict.fromkeys(('terminated', 'truncated', 'final_observation_valid'), np.bool_)
    features |= dict.fromkeys(('episode_id', 'seed'), np.int64)
    tfds.features.FeaturesDict(features).save_config(tmp_path)
    assert json.loads((tmp_path / 'features.json').read_text()) == ours['features.json']

    info = tfds.builder_from_directory(folder).info
    info.write_to_directory(tmp_path)
    added = {'moduleName': 'tensorflow_datasets.core.read_only_builder', 'redistributionInfo': {}}  # By the reader.
    assert json.loads((tmp_path / 'dataset_info.json').read_text()) == ours['dataset_info.json'] | added
    records = tf.data.TFRecordDataset(info.splits['train'].filepaths)
    assert info.splits['train'].num_bytes == sum(len(record.numpy()) for record in records)
    assert info.splits['train'].shard_lengths == [2, 1] and info.splits['test'].shard_lengths == [1]


def test_splits_slices_and_shuffling_work(made):
    path = made(*STARPILOT, TFRECORD)
    assert ids(load(path, split=None)['train']) == ids(load(path, shuffle_files=True)) == list(range(7))
    assert ids(load(path, 'train[1:6]')) == [1, 2, 3, 4, 5]
    assert ids(load(path, 'train[:2]+train[-1:]')) == [0, 1, 6]
    assert [ids(part) for part in load(path, tfds.even_splits('train', 2))] == [[0, 1, 2, 3], [4, 5, 6]]
    assert load(path, with_info=True)[1].splits['train'].num_examples == 7


def test_package_turns_numpy_shards_into_the_bytes_of_a_tfrecord_run(made, copied):
    path = copied(*CARTPOLE, NUMPY)
    kept = ('.npz', 'recipe.toml', 'index.bin')  # The recipe and the index are still those of the numpy shards.
    originals = {name: digest for name, digest in tree(path).items() if name.endswith(kept)}
    ok('package', path)
    direct = {name: digest for name, digest in tree(made(*CARTPOLE, TFRECORD)).items() if 'manifest' not in name}
    assert (direct | originals).items() <= tree(path).items()
    assert ids(load(path)) == list(range(5))
    ok('verify', path)

    packaged = tree(path)
    next(shard for shard in shard_paths(path) if 'tfrecord' in shard.name).unlink()
    ok('package', path)
    assert tree(path) == packaged


def test_package_restores_the_metadata_of_tfrecord_shards(made, copied):
    path = copied(*STARPILOT, TFRECORD)
    (path / '1.0.0' / 'dataset_info.json').unlink()
    ok('package', path)
    assert tree(path) == tree(made(*STARPILOT, TFRECORD))


def test_info_metadata_says_how_the_dataset_was_made(made):
    metadata = load(made(*CARTPOLE, TFRECORD), with_info=True)[1].metadata
    assert metadata['env_name'] == 'pixels-dm-cartpole-swingup-distractor'
    assert (metadata['n_step'], metadata['discount'], metadata['num_steps']) == (3, 0.99, {'train': 5 * 25})
    assert (metadata['env']['action_repeat'], metadata['plan']['policies'][0]['label']) == (40, 'random')


@pytest.mark.parametrize(('flags', 'terminal'), [(CARTPOLE, False), (STARPILOT, True)], ids=['time limit', 'death'])
def test_the_last_step_bootstraps_unless_it_is_terminal(made, flags, terminal):
    for record in load(made(*flags, TFRECORD)):
        *_, before, last = tfds.as_numpy(record['steps'])
        assert (last['is_first'], last['is_last'], last['is_terminal']) == (False, True, terminal)
        assert before['discount'] == last['discount'] == last['n_step_discount'] == (0 if terminal else 1)
        assert not any(last[name].any() for name in ('action', 'reward', 'n_step_return', 'log_prob'))


@pytest.fixture
def rlds_to_reverb(monkeypatch):
    """TF-Agents' converter. The `rlds` package needs Reverb, so its field names and two transforms are stand-ins."""
    tf = importlib.import_module('tensorflow')
    pytest.importorskip('tf_agents')

    def concatenate(steps, padding):
        zeros = tf.nest.map_structure(lambda spec: tf.zeros(spec.shape, spec.dtype), steps.element_spec)
        return steps.concatenate(padding.map(lambda given: zeros | given))

    def batch(dataset, size, shift, drop_remainder):
        windows = dataset.window(size, shift, drop_remainder=drop_remainder)
        return windows.flat_map(lambda window: tf.data.Dataset.zip(window).batch(size))

    names = ('steps', 'observation', 'action', 'reward', 'discount', 'is_first', 'is_last', 'is_terminal')
    transformations = types.SimpleNamespace(concatenate=concatenate, batch=batch)
    stand_in = types.SimpleNamespace(transformations=transformations, **{name.upper(): name for name in names})
    monkeypatch.setitem(sys.modules, 'rlds', stand_in)
    return importlib.import_module('tf_agents.replay_buffers.rlds_to_reverb')


@pytest.mark.parametrize(('flags', 'terminal'), [(CARTPOLE, False), (STARPILOT, True)], ids=['time limit', 'death'])
def test_tf_agents_bootstraps_at_a_time_limit(made, rlds_to_reverb, flags, terminal):
    trajectories = rlds_to_reverb.convert_rlds_to_trajectories(load(made(*flags, TFRECORD), 'train[:1]'))
    *others, before, boundary = trajectories
    assert before.is_last() and boundary.is_boundary() and all(each.discount == 1 for each in others)
    assert before.discount == boundary.discount == (0 if terminal else 1)
