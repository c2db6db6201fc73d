import dataclasses
import json
import math
import pathlib
import subprocess
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds

from pixelroll import datasets, policies
from pixelroll.datagen import DataError, UsageError
from pixelroll.datasets.store import Store
from pixelroll.datasets.tfds import builders
from pixelroll.pipelines import catalog
from pixelroll.policies import zoo
from tests import support
from tests.support import ok

pytestmark = pytest.mark.usefixtures('without_beam')


def small(name, **changes):
    """A catalogue entry's builder config, with fewer steps."""
    entry = dataclasses.replace(catalog.find(name), **{'test_episodes': 1} | changes)
    return {'name': entry.builder, 'builder_kwargs': {'config': builders.Config(name='small', entry=entry)}}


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
            assert entry.band[0] < np.mean([measured[task, name] for name, _ in entry.policies]) < entry.band[1]
    assert listed['pixelroll_dmc/walker_walk_expert_hard']['band'] == [pytest.approx(0.8 * 924), None]


def test_the_first_load_generates_and_the_levels_differ_only_in_pixels(tmp_path):
    loaded = {}
    for level in ('none', 'hard'):
        config = small(f'pixelroll_dmc/cartpole_swingup_expert_{level}', steps=250)
        splits, info = tfds.load(**config, data_dir=tmp_path / level, with_info=True)
        loaded[level] = next(iter(splits['test']))['steps'].batch(200).get_single_element()
        assert info.splits['train'].num_examples == 2 and 'Distracting' in info.citation and info.version == '1.0.0'
    for name in ('action', 'reward', 'physics'):
        np.testing.assert_array_equal(loaded['none'][name], loaded['hard'][name])
    assert np.mean(loaded['none']['observation']['pixels'] != loaded['hard']['observation']['pixels']) > 0.5
    folder = tmp_path / 'hard/pixelroll_dmc/small'
    assert [path.name for path in folder.iterdir()] == ['1.0.0'] and '3 replayed' in ok('verify', folder)


def test_an_interrupted_load_resumes(tmp_path, monkeypatch):
    config, written, write = small('pixelroll_procgen/starpilot_random', steps=5100), [], Store.write_shard

    def write_shard(self, place, episodes):
        written.append(place)
        if len(written) == 2:
            raise KeyboardInterrupt
        return write(self, place, episodes)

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
        ({'band': (30, math.inf)}, DataError, 'outside its band'),
        ({'policies': (('zoo:best', 'ffff'),)}, UsageError, 'ffff'),
    ],
)
def test_a_tier_that_is_not_what_its_name_says_fails_to_build(tmp_path, changes, error, said):
    with pytest.raises(error, match=said):
        tfds.load(**small('pixelroll_procgen/starpilot_best', steps=100, **changes), data_dir=tmp_path)
    assert not (tmp_path / 'pixelroll_procgen/small/1.0.0').exists()


def test_tfds_build_makes_it_and_connects_to_nothing(tmp_path, guard):
    command = [pathlib.Path(sys.executable).with_name('tfds'), 'build', 'pixelroll_procgen/starpilot_best']
    command += ['--imports=pixelroll.datasets.tfds', f'--data_dir={tmp_path}', '--max_examples_per_split=2']
    done = subprocess.run(command, env=support.CHILD_ENV | guard, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert len(list(tfds.load('pixelroll_procgen/starpilot_best', data_dir=tmp_path, split='train'))) == 2
