import dataclasses
import pickle

import numpy as np
import pytest

from pixelroll import datasets
from pixelroll.datagen import DataError, UsageError
from pixelroll.datasets.metadata.manifest import Manifest
from pixelroll.datasets.storage import tfds_metadata
from pixelroll.datasets.storage.folder import open_folder
from pixelroll.datasets.storage.store import Store
from tests import support
from tests.datasets import synthetic
from tests.support import CARTPOLE, FORMATS, NUMPY, STARPILOT, TFRECORD


@pytest.mark.parametrize('format', FORMATS)
def test_it_is_a_sequence_in_id_order(made, format):
    dataset = datasets.load(made(*STARPILOT, format))
    assert [each.metadata['episode_id'] for each in dataset] == list(range(7)) == list(range(len(dataset)))
    assert [dataset[at].metadata['episode_id'] for at in (5, 0, -1, np.int64(2))] == [5, 0, 6, 2]
    assert [each.metadata['episode_id'] for each in dataset[1::3]] == [1, 4]
    assert dataset.num_steps == sum(map(len, dataset))
    support.assert_same_episode(pickle.loads(pickle.dumps(dataset))[3], support.play('procgen-starpilot-200-0', 3))
    with pytest.raises(IndexError):
        dataset[7]


def test_any_spelling_of_the_path_will_do(made, monkeypatch):
    path = made(*STARPILOT, NUMPY)
    monkeypatch.chdir(path.parent)
    for spelling in ('d', './d/', 'd/1.0.0', 'd/1.0.0/manifest.json', f'file://{path}'):
        assert len(datasets.load(spelling)) == 7
    with pytest.raises(UsageError, match='no dataset at'):
        datasets.load(path.parent)
    with pytest.raises(UsageError, match="no split 'test'; it has train"):
        datasets.load(path, split='test')


def test_make_env_plays_a_stored_episode_again(made):
    dataset = datasets.load(made(*CARTPOLE, TFRECORD))
    episode, env = dataset[3], dataset.make_env()
    env.reset(episode.metadata['seed'])
    last = [env.step(action) for action in episode.action][-1]
    assert last.last()
    np.testing.assert_array_equal(last.observation['pixels'], np.dstack(episode.observation['pixels'][-3:]))
    assert dataset.make_env(distractor='none').config.distractor == 'none'


@pytest.mark.parametrize('format', FORMATS)
def test_a_damaged_shard_is_refused_and_the_others_still_read(copied, format):
    path = copied(*STARPILOT, format)
    damaged = support.shard_paths(path)[1]
    support.flip_byte(damaged)
    dataset = datasets.load(path)
    assert dataset[0].metadata['episode_id'] == 0
    assert dataset[4].metadata['episode_id'] == 4
    for read in (lambda: (dataset[2], dataset[3]), lambda: list(dataset)):
        with pytest.raises(DataError, match=f'{damaged.name} does not match its checksum'):
            read()
    damaged.write_bytes(damaged.read_bytes()[:-1])
    with pytest.raises(DataError, match=f'{damaged.name} has .* bytes'):
        datasets.load(path)
    damaged.unlink()
    with pytest.raises(DataError, match=f'{damaged.name} is missing'):
        datasets.load(path)
    assert len(datasets.load(path, partial=True)) == 5


@pytest.mark.parametrize('kind', synthetic.KINDS[:2])
def test_the_format_holds_data_with_no_recipe_and_with_two_splits(tmp_path, kind):
    episodes = [synthetic.episode(index, 4, bare=True) for index in range(3)]
    store = Store(open_folder(tmp_path / 'd/1.0.0'), Manifest('d', *kind, 2, 0.9, synthetic.schema_of(episodes[0])))
    store.save(store.manifest)
    shards = (store.write_shard(('train', 0), episodes[:2]), store.write_shard(('test', 0), episodes[2:]))
    store = store.save(dataclasses.replace(store.manifest, shards=shards, complete=True))
    if kind[0] == 'tfrecord':
        tfds_metadata.write(store)

    support.assert_same_episodes(datasets.load(tmp_path / 'd', split='test'), episodes[2:])
    assert 'Nothing was replayed' in support.ok('verify', tmp_path / 'd')
    with pytest.raises(UsageError, match='records no environment'):
        datasets.load(tmp_path / 'd').make_env()
