"""Datasets of format version 1 keep their colours, and their TFRecord shards are upgraded without loss.

The first release made `version_1_distracted` with FLAGS: `colors` in full, and `unfinished` as worker 0 of 2.
"""

import dataclasses
import itertools
import json
import pathlib
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds

from pixelroll import datasets
from pixelroll.datasets.storage import store as stores
from tests import support
from tests.support import assert_same_episodes, ok, refused, shard_paths, tree

pytestmark = pytest.mark.usefixtures('without_beam')
FIXTURES = pathlib.Path(__file__).parent / 'fixtures'
COLORS, UNFINISHED = (FIXTURES / 'version_1_distracted' / name for name in ('colors', 'unfinished'))
FLAGS = (
    '--env_name=pixels-dm-cartpole-swingup', '--distractor=hard', '--dynamic', '--policy=random', '--action_repeat=250',
    '--image_size=24', '--n_step_returns=2', '--num_episodes=3', '--episodes_per_shard=1',
)  # fmt: skip


def copy(path, folder):
    return shutil.copytree(path, folder / path.name)


def generate(path, *flags):
    ok('generate', *FLAGS, f'--save_dir={path.parent}', f'--name={path.name}', *flags)


def last_discounts(path):
    """Each episode's, as plain TFDS reads them."""
    episodes = tfds.load(path.name, data_dir=path.parent, split='train')
    last_steps = [list(tfds.as_numpy(each['steps']))[-1] for each in episodes]
    return [(float(step['discount']), float(step['n_step_discount'])) for step in last_steps]


def said_by_verify(path):
    result = support.run('verify', path, '--replay=all')
    assert result.status == 0, result.err
    return result.out + result.err


def frames(path):
    return np.array([episode.observation['pixels'] for episode in datasets.load(path)])


def shard_bytes(path):
    return [shard.read_bytes() for shard in shard_paths(path)]


def test_old_colours_verify_rerender_and_make_env_as_they_were_made(tmp_path):
    assert '3 replayed' in said_by_verify(COLORS)
    dataset = datasets.load(COLORS)
    with dataset.make_env(frame_stack=1) as env:
        np.testing.assert_array_equal(
            env.reset(dataset[1].metadata['seed']).observation['pixels'], frames(COLORS)[1, 0]
        )
    ok('rerender', COLORS, '--masks', '--name=again', f'--save_dir={tmp_path}')
    np.testing.assert_array_equal(frames(tmp_path / 'again'), frames(COLORS))


def test_a_new_dataset_has_the_new_colours_and_the_old_ones_can_be_rebuilt(tmp_path, made):
    assert (frames(made(*FLAGS)) != frames(COLORS))[:, 0].any(axis=(1, 2, 3)).all()
    assert_same_episodes(datasets.load(made(*FLAGS, '--distractor_version=1')), datasets.load(COLORS))
    path = copy(COLORS, tmp_path)
    generate(path, '--overwrite')
    assert shard_bytes(path) == shard_bytes(made(*FLAGS))


def test_a_dataset_of_version_2_opens_and_verifies():
    path = FIXTURES / 'version_2' / 'colors'
    assert datasets.load(path).manifest['env']['distractor_version'] == 2
    assert '3 replayed' in said_by_verify(path) and 'pixelroll package' not in said_by_verify(path)
    assert last_discounts(path) == [(1, 1)] * 3


@pytest.mark.parametrize(
    ('name', 'last'), [('control_tfrecord', (1, 1)), ('control_numpy', (1, 1)), ('procgen_tfrecord', (0, 0))]
)
def test_package_upgrades_the_last_step_and_nothing_else(tmp_path, name, last):
    old = FIXTURES / 'version_1' / name
    path = copy(old, tmp_path)
    assert set(last_discounts(path)) == {(0, 0)} and '`pixelroll package` upgrades' in said_by_verify(path)
    ok('package', path)
    assert set(last_discounts(path)) == {last} and 'pixelroll package' not in said_by_verify(path)
    assert_same_episodes(datasets.load(path), datasets.load(old))
    # Offline runs and re-rendered datasets know their source by this digest.
    assert stores.find(path).manifest.content_digest == stores.find(old).manifest.content_digest
    upgraded = tree(path)
    ok('package', path)
    assert tree(path) == upgraded


def test_an_upgrade_that_dies_before_any_write_loses_nothing_and_mixes_nothing(tmp_path, monkeypatch):
    whole = copy(COLORS, tmp_path / 'whole')
    ok('package', whole)
    folder_type = type(stores.find(COLORS).folder)
    publish = folder_type.publish
    for survived in itertools.count():
        path, writes = copy(COLORS, tmp_path / str(survived)), itertools.count()

        def dying(self, name, write, writes=writes, survived=survived):
            if next(writes) == survived:
                raise RuntimeError('killed')
            return publish(self, name, write)

        with monkeypatch.context() as patch:
            patch.setattr(folder_type, 'publish', dying)
            try:
                ok('package', path)
                break
            except RuntimeError:
                pass
        assert_same_episodes(datasets.load(path), datasets.load(COLORS))
        assert not (path / '1.0.0/dataset_info.json').exists()
        ok('package', path)
        assert tree(path) == tree(whole)
    assert survived == 2 + 3 + 2 + 3  # The manifest twice, three shards, the index, the recipe and TFDS's three files.


def test_a_damaged_shard_is_not_given_a_new_checksum(tmp_path):
    path = copy(COLORS, tmp_path)
    support.flip_byte(shard_paths(path)[1])
    before = tree(path)
    assert 'checksum' in refused('package', path) and tree(path) == before


@pytest.mark.parametrize('action', ['resume', 'extend', 'repair', 'repeat'])
def test_generate_goes_on_with_the_old_colours_and_leaves_only_new_records(tmp_path, made, monkeypatch, action):
    size = f'--num_episodes={4 if action == "extend" else 3}'
    fresh = made(*FLAGS, '--distractor_version=1', *[size] * (action == 'extend'))
    path, written, write = copy(UNFINISHED if action == 'resume' else COLORS, tmp_path), [], stores.Store.write_shard
    if action == 'repair':
        support.flip_byte(shard_paths(path)[2])

    def write_shard(self, shard_id, *arguments, **options):
        written.append(shard_id[1])
        return write(self, shard_id, *arguments, **options)

    monkeypatch.setattr(stores.Store, 'write_shard', write_shard)
    generate(path, size)
    assert written == {'resume': [1], 'extend': [3], 'repair': [2], 'repeat': []}[action]
    assert shard_bytes(path) == shard_bytes(fresh)
    assert set(last_discounts(path)) == {(1, 1)} and 'pixelroll package' not in said_by_verify(path)


def test_a_checkpoints_shard_list_follows_an_upgrade(tmp_path):
    from pixelroll.datasets.storage import upgrade

    path = copy(COLORS, tmp_path)
    stored = json.loads(support.manifest_path(path).read_text())['shards']
    listed = [stores.Shard(**fields) for fields in stored]
    ok('package', path)
    store = stores.find(path)
    assert not any(map(store.is_intact, listed))
    assert all(map(store.is_intact, upgrade.current_entries(store.folder, listed)))
    other = dataclasses.replace(listed[0], sha256='0' * 64)
    assert upgrade.current_entries(store.folder, [other]) == [other]
