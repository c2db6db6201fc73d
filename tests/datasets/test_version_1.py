"""Datasets of format version 1 open whole, for good. `expected.json` describes the episodes before they were stored."""

import hashlib
import json
import pathlib

import numpy as np
import pytest
import tensorflow_datasets as tfds

from pixelroll import datasets
from pixelroll.datasets.metadata.schema import columns_of
from tests.support import manifest_path, ok

FIXTURES = pathlib.Path(__file__).parent / 'fixtures' / 'version_1'
EXPECTED = json.loads((FIXTURES / 'expected.json').read_text())


def fingerprint(array):
    return [array.dtype.name, list(array.shape), hashlib.sha256(np.ascontiguousarray(array)).hexdigest()[:16]]


@pytest.mark.parametrize(
    'name', ['control_tfrecord', 'control_numpy', 'control_plain', 'procgen_tfrecord', 'procgen_numpy']
)
def test_it_opens_whole_and_verifies(name):
    dataset = datasets.load(FIXTURES / name)
    assert json.loads(manifest_path(FIXTURES / name).read_text())['format_version'] == 1
    found = [
        {'metadata': each.metadata, 'arrays': {key: fingerprint(array) for key, array in columns_of(each).items()}}
        for each in dataset
    ]
    assert found == EXPECTED[name.partition('_')[0]]
    assert f'{len(found)} replayed' in ok('verify', FIXTURES / name, '--replay=all')


@pytest.mark.parametrize('name', ['control_tfrecord', 'control_numpy', 'procgen_tfrecord'])
def test_tfds_opens_it(name):
    episodes = sorted(tfds.load(name, data_dir=FIXTURES, split='train'), key=lambda each: int(each['episode_id']))
    frames = [each['steps'].batch(100).get_single_element()['observation']['pixels'].numpy() for each in episodes]
    expected = [each['arrays']['observation/pixels'] for each in EXPECTED[name.partition('_')[0]]]
    assert list(map(fingerprint, frames)) == expected
