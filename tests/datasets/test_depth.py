"""Depth maps in TFRecords: compressed today, and uncompressed in a dataset that the first release imported."""

import dataclasses
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds

from pixelroll import datasets
from pixelroll.datasets.formats import rlds_items
from pixelroll.datasets.metadata.schema import Column
from tests.datasets import synthetic
from tests.support import ROOT, ok

OLD = ROOT / 'tests/datasets/fixtures/version_1_depth/depth'
DEPTH = np.arange(24, dtype=np.float32).reshape(3, 2, 4) / 8  # What OLD was imported from.


def assert_every_reader_gives_the_depth(path):
    dataset = datasets.load(path)
    np.testing.assert_array_equal(dataset[0].observation['depth'], DEPTH)
    np.testing.assert_array_equal(dataset.indexed_transitions()[1]['next_observation']['depth'], DEPTH[2])
    (episode,) = tfds.load(path.name, data_dir=path.parent, split='train')
    np.testing.assert_array_equal([step['observation']['depth'] for step in episode['steps']], DEPTH)


def test_version_1s_depth_is_read_after_an_upgrade_and_after_a_merge(tmp_path):
    path = shutil.copytree(OLD, tmp_path / 'depth')
    assert_every_reader_gives_the_depth(path)
    ok('package', path)
    assert_every_reader_gives_the_depth(path)
    assert not datasets.merge(path, name='merged', save_dir=tmp_path).manifest['schema']['raw_depth']
    assert_every_reader_gives_the_depth(tmp_path / 'merged')


def test_a_flat_depth_map_takes_little_room():
    depth = np.ones((3, 84, 84), np.float32)
    episode = dataclasses.replace(synthetic.episode(0, 2, bare=True), observation={'depth': depth})
    assert len(synthetic.shard_bytes(('tfrecord', 'png'), [episode])) < depth.nbytes / 20


@pytest.mark.parametrize('width', [3, 5])
def test_a_depth_map_of_another_size_is_refused(width):
    item = rlds_items.encode(DEPTH, 'zlib')[0]
    with pytest.raises(ValueError):
        rlds_items.decode(item, 'zlib', Column('float32', (2, width)))
