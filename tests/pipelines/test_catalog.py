import dataclasses
import json
import math
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds

from pixelroll import datasets, policies
from pixelroll.datagen import DataError, UsageError
from pixelroll.datasets.storage.store import Store
from pixelroll.datasets.tfds import builders
from pixelroll.pipelines import catalog
from pixelroll.policies.inference import zoo
from tests import support
from tests.support import ok

pytestmark = pytest.mark.usefixtures('without_beam')
CARTPOLE, OLD = 'pixelroll_dmc/cartpole_swingup_random_none', 'pixelroll_procgen/starpilot_random'
VERSION_1 = support.ROOT / 'tests/datasets/fixtures/version_1_catalog'  # OLD as a preview, `small`, and whole.


def small(name, config='small', **changes):
    """A catalogue entry's builder config, with fewer steps."""
    entry = dataclasses.replace(catalog.find(name), **{'test_episodes': 1} | changes)
    return {'name': entry.builder, 'builder_kwargs': {'config': builders.Config(name=config, entry=entry)}}


def test_every_zoo_task_has_every_tier_and_pins_its_policies():
    measured = {(each['task'], f'zoo:{each["tier"]}'): each['mean_return'] for each in zoo.entries()}
    listed = {each['name']: each for each in json.loads(ok('list', 'datasets', '--json'))['datasets'] if 'name' in each}
    assert {'pixelroll_dmc/walker_walk_expert_hard', 'pixelroll_procgen/starpilot_medium_best'} <= listed.keys()
    names = {
        f'{cls.name}/{name}'
        for cls in (builders.PixelrollDmc, builders.PixelrollProcgen)
        for name in cls.builder_configs
    }
    assert names == listed.keys()
    for task in {task for task, tier in measured if tier == 'zoo:best'}:
        entries = [each for each in catalog.entries() if f'-{task}' in each.env_name]
        assert len(entries) == (16 if '-' in task else 4)
        for entry in entries[1:] if '-' not in task else entries[4::4]:
            assert all(
                policies.load(name, entry.env_name).digest.startswith(pin) and pin for name, pin in entry.policies
            )
            assert (
                entry.expected_return[0]
                < np.mean([measured[task, name] for name, _ in entry.policies])
                < entry.expected_return[1]
            )
    assert listed['pixelroll_dmc/walker_walk_expert_hard']['band'] == [pytest.approx(0.8 * 924), None]


def test_the_first_load_generates_and_the_levels_differ_only_in_pixels(tmp_path):
    loaded = {}
    for level in ('none', 'hard'):
        config = small(f'pixelroll_dmc/cartpole_swingup_expert_{level}', steps=250)
        splits, info = tfds.load(**config, data_dir=tmp_path / level, with_info=True)
        loaded[level] = next(iter(splits['test']))['steps'].batch(200).get_single_element()
        assert info.splits['train'].num_examples == 2 and 'Distracting' in info.citation and info.version == '2.0.0'
    for name in ('action', 'reward', 'physics'):
        np.testing.assert_array_equal(loaded['none'][name], loaded['hard'][name])
    assert np.mean(loaded['none']['observation']['pixels'] != loaded['hard']['observation']['pixels']) > 0.5
    folder = tmp_path / 'hard/pixelroll_dmc/small'
    assert [path.name for path in folder.iterdir()] == ['2.0.0'] and '3 replayed' in ok('verify', folder)


def test_an_interrupted_load_resumes(tmp_path, monkeypatch):
    config, written, write = small('pixelroll_procgen/starpilot_random', steps=5100), [], Store.write_shard

    def write_shard(self, shard_id, *arguments):
        written.append(shard_id)
        if len(written) == 2:
            raise KeyboardInterrupt
        return write(self, shard_id, *arguments)

    monkeypatch.setattr(Store, 'write_shard', write_shard)
    with pytest.raises(KeyboardInterrupt):
        tfds.load(**config, data_dir=tmp_path)
    for _ in range(2):
        episodes = tfds.load(**config, data_dir=tmp_path, split='train')
    assert written == [('train', 0), ('train', 1), ('train', 1), ('test', 0)]
    assert len(episodes) == len(datasets.load(tmp_path / 'pixelroll_procgen/small'))


@pytest.mark.parametrize(
    ('changes', 'error', 'said'),
    [
        ({'expected_return': (30, math.inf)}, DataError, 'outside its expected range'),
        ({'policies': (('zoo:best', 'ffff'),)}, UsageError, 'ffff'),
    ],
)
def test_a_tier_that_is_not_what_its_name_says_fails_to_build(tmp_path, changes, error, said):
    with pytest.raises(error, match=said):
        tfds.load(**small('pixelroll_procgen/starpilot_best', steps=100, **changes), data_dir=tmp_path)
    assert not (tmp_path / 'pixelroll_procgen/small/2.0.0').exists()


def test_tfds_build_makes_it_and_connects_to_nothing(tmp_path, guard):
    command = [pathlib.Path(sys.executable).with_name('tfds'), 'build', 'pixelroll_procgen/starpilot_best']
    command += ['--imports=pixelroll.datasets.tfds', f'--data_dir={tmp_path}', '--max_examples_per_split=2']
    done = subprocess.run(command, env=support.CHILD_ENV | guard, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert not tfds.builder('pixelroll_procgen/starpilot_best', data_dir=tmp_path).is_prepared()
    assert len(list(tfds.load('pixelroll_procgen/starpilot_best_preview_2', data_dir=tmp_path, split='train'))) == 2


def ids(episodes):
    return [int(each['episode_id']) for each in episodes]


def preview(episodes, **options):
    return {'download_config': tfds.download.DownloadConfig(max_examples_per_split=episodes, **options)}


def test_a_preview_never_answers_for_the_whole_dataset(tmp_path):
    config = small(CARTPOLE, steps=375) | {'data_dir': tmp_path, 'split': 'train'}
    assert ids(tfds.load(**config, download_and_prepare_kwargs=preview(1))) == [0]
    assert ids(tfds.load(**config, download_and_prepare_kwargs=preview(2))) == [0, 1]
    assert ids(tfds.load(**config, download_and_prepare_kwargs=preview(1))) == [0]
    with pytest.raises(AssertionError, match='could not find data'):
        tfds.load(**config, download=False)
    assert ids(tfds.load(**config)) == [0, 1, 2]

    builder = tfds.builder(config['name'], data_dir=tmp_path, **config['builder_kwargs'])
    builder.download_and_prepare(**preview(1, download_mode=tfds.GenerateMode.FORCE_REDOWNLOAD))
    assert ids(builder.as_dataset('train')) == [0] and builder.info.metadata['num_steps']['train'] == 125
    builder.download_and_prepare()
    assert ids(builder.as_dataset('train')) == [0, 1, 2] and builder.info.metadata['num_steps']['train'] == 375


def test_a_preview_copied_into_the_whole_datasets_folder_is_not_loaded(tmp_path):
    config = small(CARTPOLE, steps=250) | {'data_dir': tmp_path, 'split': 'train'}
    tfds.load(**config, download_and_prepare_kwargs=preview(1))
    shutil.copytree(tmp_path / 'pixelroll_dmc/small_preview_1', tmp_path / 'pixelroll_dmc/small')
    with pytest.raises(DataError, match='only a preview'):
        tfds.load(**config, download=False)
    assert ids(tfds.load(**config)) == [0, 1]


def test_a_preview_of_version_1_is_moved_to_its_own_name(tmp_path):
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True)
    config = small(OLD, steps=100, test_episodes=2) | {'data_dir': tmp_path, 'split': 'test'}
    assert len(ids(tfds.load(**config))) == 2
    assert [path.name for path in (tmp_path / 'pixelroll_procgen/small').iterdir()] == ['2.0.0']
    assert ids(tfds.load('pixelroll_procgen/small_preview_1', data_dir=tmp_path, split='test')) == [0]


def test_a_whole_build_of_version_1_still_opens_and_upgrades(tmp_path):
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True)
    config = small(OLD, 'whole', steps=1) | {'data_dir': tmp_path, 'split': 'train', 'with_info': True}
    assert tfds.load(**config)[1].version == '2.0.0'
    old = tmp_path / 'pixelroll_procgen/whole/1.0.0'
    for _ in range(2):
        episodes, info = tfds.load('pixelroll_procgen/whole:1.0.0', data_dir=tmp_path, split='train', with_info=True)
        assert ids(episodes) == [0] and info.full_name == 'pixelroll_procgen/whole/1.0.0'
        assert '2 replayed' in ok('verify', old)
        ok('package', old)
    assert info.metadata['env_name'] == 'procgen-starpilot-200-0'


def test_shuffle_files_shuffles_episodes_and_the_metadata_says_how_they_were_made(tmp_path):
    config = small(CARTPOLE, steps=125, test_episodes=5) | {'data_dir': tmp_path, 'split': 'test'}
    for _ in ('built', 'reused'):
        episodes, info = tfds.load(**config, with_info=True)
        assert ids(episodes) == [0, 1, 2, 3, 4]
        assert info.metadata['num_steps'] == {'train': 125, 'test': 625}
        assert (info.metadata['env']['action_repeat'], info.metadata['plan']['policies'][0]['label']) == (8, 'random')
    shuffled = tfds.load(**config, shuffle_files=True, read_config=tfds.ReadConfig(shuffle_seed=0))
    epochs = [ids(shuffled) for _ in range(3)]
    assert all(sorted(each) == [0, 1, 2, 3, 4] for each in epochs) and len(set(map(tuple, epochs))) > 1

    before = support.tree(tmp_path)
    ok('package', tmp_path / 'pixelroll_dmc/small')
    assert support.tree(tmp_path) == before
