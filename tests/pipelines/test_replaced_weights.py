"""A dataset that the first release made with a `zoo:state` whose weights have since been replaced."""

import shutil

import numpy as np
import pytest

from pixelroll import datasets, policies
from tests import support
from tests.support import ok, refused

pytestmark = pytest.mark.usefixtures('without_beam')
ENV = 'pixels-dm-cartpole-swingup'


@pytest.fixture
def old(tmp_path):
    stored = support.ROOT / 'tests/datasets/fixtures/version_1_old_weights/replaced_weights'
    path = shutil.copytree(stored, tmp_path / stored.name)
    (made_with,) = datasets.load(path).manifest['plan']['policies']
    assert made_with['label'] == 'zoo:state' and made_with['digest'] != policies.load('zoo:state', ENV).digest
    return path


def test_it_verifies_and_rerenders(old):
    said = ok('verify', old)
    assert '1 replayed' in said and 'not checked against the policy zoo:state' in said
    ok('rerender', old, '--image_size=24', '--name=larger', f'--save_dir={old.parent}')
    before, after = (datasets.load(path)[0] for path in (old, old.parent / 'larger'))
    assert after.observation['pixels'].shape == (126, 24, 24, 3)
    np.testing.assert_array_equal(after.action, before.action)


def test_extending_it_is_refused_naming_the_release_and_nothing_changes(old):
    before = support.tree(old)
    flags = (f'--env_name={ENV}', '--policy=zoo:state', '--image_size=16', '--format=numpy', '--num_episodes=2')
    message = refused('generate', *flags, f'--name={old.name}', f'--save_dir={old.parent}')
    assert "the zoo's weights have changed since pixelroll 0.1.0" in message
    assert support.tree(old) == before
