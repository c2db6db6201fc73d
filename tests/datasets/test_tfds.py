"""The real TFDS reads what we write."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

from pixelroll import datasets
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


def test_splits_slices_and_shuffling_work(made):
    path = made(*STARPILOT, TFRECORD)
    assert ids(load(path, split=None)['train']) == ids(load(path, shuffle_files=True)) == list(range(7))
    assert ids(load(path, 'train[1:6]')) == [1, 2, 3, 4, 5]
    assert ids(load(path, 'train[:2]+train[-1:]')) == [0, 1, 6]
    assert [ids(part) for part in load(path, tfds.even_splits('train', 2))] == [[0, 1, 2, 3], [4, 5, 6]]
    assert load(path, with_info=True)[1].splits['train'].num_examples == 7


def test_package_turns_numpy_shards_into_the_bytes_of_a_tfrecord_run(made, copied):
    path = copied(*CARTPOLE, NUMPY)
    originals = {name: digest for name, digest in tree(path).items() if name.endswith('.npz')}
    ok('package', path)
    direct = {name: digest for name, digest in tree(made(*CARTPOLE, TFRECORD)).items() if 'manifest' not in name}
    assert (originals | direct).items() <= tree(path).items()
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
