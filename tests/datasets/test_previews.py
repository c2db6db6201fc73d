"""A preview in a whole catalogue dataset's folder is never read as that dataset."""

import dataclasses
import pathlib
import shutil

import pytest

from pixelroll import datasets
from pixelroll.datagen.core.errors import DataError
from pixelroll.datasets.storage import previews
from pixelroll.datasets.storage import store as stores
from tests.support import ok, refused

FIXTURES = pathlib.Path(__file__).parent / 'fixtures'


def test_it_is_refused_until_it_is_moved_as_the_message_says(tmp_path):
    builder = shutil.copytree(FIXTURES / 'version_1_catalog/pixelroll_procgen', tmp_path / 'pixelroll_procgen')
    for path in (builder / 'small', builder / 'small/1.0.0'):
        with pytest.raises(DataError, match='only a preview') as caught:
            datasets.load(path)
    for command in ('verify', 'package', 'show'):
        assert 'only a preview' in refused(command, builder / 'small')
    assert f'move that folder to {builder}/small_preview_1/1.0.0 and give' in str(caught.value)
    (builder / 'small').rename(builder / 'small_preview_1')
    assert len(datasets.load(builder / 'small_preview_1')) == len(datasets.load(builder / 'whole')) == 1
    ok('verify', builder / 'small_preview_1', '--replay=0')


def test_a_control_suite_preview_is_told_by_its_size():
    stored = stores.find(FIXTURES / 'version_1/control_tfrecord').manifest
    whole = -(-100_000 // stored.env.max_steps)

    def check(episodes, location='/data/pixelroll_dmc/walker_walk_expert_none/1.0.0'):
        plan = dataclasses.replace(stored.plan, num_episodes=episodes, test_episodes=20)
        manifest = dataclasses.replace(stored, name='pixelroll_dmc', plan=plan, complete=False, shards=())
        previews.refuse_misplaced(location, manifest)

    check(whole)
    check(whole - 1, '/data/pixelroll_dmc/1.0.0')  # A user's own dataset of that name.
    with pytest.raises(DataError, match='only a preview'):
        check(whole - 1)
