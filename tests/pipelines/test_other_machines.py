"""glibc has other `sin`, `cos` and `exp` for CPUs without FMA, so hiding FMA from it makes a second machine."""

import copy
import dataclasses
import json
import os
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from pixelroll import datasets
from pixelroll.datagen.core import returns
from pixelroll.datasets.metadata import provenance
from pixelroll.datasets.storage import lifecycle
from pixelroll.datasets.storage import store as stores
from tests import support
from tests.support import NUMPY, ok, refused

WITHOUT_FMA = {'GLIBC_TUNABLES': 'glibc.cpu.hwcaps=-AVX2,-FMA'}
SMALL = ('--policy=random', '--image_size=32')
RECIPES = {
    'walker': ('--env_name=pixels-dm-walker-walk', '--policy=zoo:best'),
    'cheetah': ('--env_name=pixels-dm-cheetah-run', '--policy=zoo:state', '--distractor=hard', '--dynamic', '--masks'),
    'finger': ('--env_name=pixels-dm-finger-spin', '--policy=zoo:state', '--image_size=32'),
    'starpilot': ('--env_name=procgen-starpilot-200-0', '--policy=zoo:best'),
    'quadruped': ('--env_name=pixels-dm-quadruped-walk', *SMALL, '--action_repeat=8'),
    'hopper': ('--env_name=pixels-dm-hopper-hop', *SMALL),
    'fish': ('--env_name=pixels-dm-fish-swim', *SMALL, '--action_repeat=8'),
    'reacher': ('--env_name=pixels-dm-reacher-easy', *SMALL),
    'humanoid': ('--env_name=pixels-dm-humanoid-walk', *SMALL, '--action_repeat=8'),
    'long_repeat': ('--env_name=pixels-dm-humanoid-walk', *SMALL, '--action_repeat=1000'),
}
MAIN = ('walker', 'cheetah', 'finger', 'starpilot')
CONTROL = [name for name in RECIPES if name != 'starpilot']
ONE = ('--num_episodes=1', '--episodes_per_shard=1', NUMPY)
_CHILD = """
import json, sys, pytest
from tests import conftest, support
conftest.write_here(pytest.MonkeyPatch())
print(json.dumps([vars(support.run(*command)) for command in json.loads(sys.argv[1])]))
"""

pytestmark = pytest.mark.usefixtures('without_beam')


def python(code, *arguments, env):
    command = [sys.executable, '-c', code, *arguments]
    return subprocess.run(command, env=os.environ | env, cwd=support.ROOT, stdout=subprocess.PIPE, check=True).stdout


def ok_there(*commands):
    """Runs commands under the other C library, and returns what each printed."""
    results = json.loads(python(_CHILD, json.dumps(commands, default=str), env=WITHOUT_FMA))
    assert all(result['status'] == 0 for result in results), results
    return [result['out'] for result in results]


@pytest.fixture(scope='module', autouse=True)
def second_machine():
    code = 'import math; print([math.sin(x) for x in range(20000)])'
    if python(code, env={}) == python(code, env=WITHOUT_FMA):
        pytest.skip('This C library computes the same without FMA.')


@pytest.fixture(scope='module')
def there(tmp_path_factory):
    """The folder of every recipe's dataset, made under the other C library."""
    folder = tmp_path_factory.mktemp('there')
    ok_there(*(('generate', *flags, *ONE, f'--save_dir={folder}', f'--name={name}') for name, flags in RECIPES.items()))
    return folder


def forged(source, folder, column, step, amount):
    """Returns a copy with one number changed. The n-step fields and the checksums are made to fit."""
    path = shutil.copytree(source, folder / column.replace('/', '_') / source.name)
    episode = copy.deepcopy(datasets.load(path)[0])
    array = episode.observation[column[12:]] if '/' in column else getattr(episode, column)
    row = array[step : step + 1].reshape(-1)
    row[0] += -amount if row[0] > 0 else amount
    if column == 'reward':
        episode.n_step_return[:] = returns.n_step(episode.reward, episode.discount, 1, 0.99)[0]
    store = stores.find(path)
    with mock.patch.object(provenance, 'machine', return_value=store.manifest.shards[0].machine):
        store.write_shard(('train', 0), [episode])
    lifecycle.finish(store)
    return path


def test_the_other_machine_really_plays_other_episodes_and_has_another_digest(there, made):
    ours, theirs = datasets.load(made(*RECIPES['walker'], *ONE)), datasets.load(there / 'walker')
    assert np.abs(ours[0].physics - theirs[0].physics).max() > 1
    assert ours.manifest['shards'][0]['machine'] != theirs.manifest['shards'][0]['machine']


@pytest.mark.parametrize('name', RECIPES)
def test_its_datasets_verify_here_with_nothing_left_out(there, name):
    said = ok('verify', there / name)
    assert '1 replayed' in said and 'not checked' not in said


@pytest.mark.parametrize('name', CONTROL)
def test_its_datasets_rerender_here_to_the_same_episodes_which_verify(there, tmp_path, name):
    ok('rerender', there / name, f'--save_dir={tmp_path}', '--name=d')
    support.assert_same_episodes(datasets.load(tmp_path / 'd'), datasets.load(there / name))
    assert '1 replayed' in ok('verify', tmp_path / 'd')  # Its shard names this machine, but its states are not ours.


def test_our_datasets_verify_and_rerender_there(made, tmp_path):
    sources = {name: made(*RECIPES[name], *ONE) for name in MAIN}
    rerenders = [('rerender', sources[name], f'--save_dir={tmp_path}', f'--name={name}') for name in MAIN[:3]]
    ok_there(*(('verify', path) for path in sources.values()), *rerenders)
    for name in MAIN[:3]:
        support.assert_same_episodes(datasets.load(tmp_path / name), datasets.load(sources[name]))


@pytest.mark.parametrize('name', MAIN)
def test_a_small_change_to_any_column_is_still_caught_at_its_step(there, tmp_path, name):
    columns = datasets.load(there / name).manifest['schema']['columns']
    amounts = {'physics': 1e-7, 'observation/state': 1e-4, 'reward': 1e-4, 'action': 1e-3, 'log_prob': 1e-2}
    for column, spec in columns.items():
        amount = amounts.get(column, 1e-3) if spec['dtype'].startswith('float') else 1
        assert f'step 20: {column} ' in refused('verify', forged(there / name, tmp_path, column, 20, amount))


@pytest.mark.parametrize('step', [0, 500])
def test_the_first_and_the_last_state_are_checked_too(there, tmp_path, step):
    assert 'physics differs' in refused('verify', path := forged(there / 'walker', tmp_path, 'physics', step, 1e-5))
    cause = "step 0, observation/state differs from the simulator's" if step == 0 else 'diverges'
    assert cause in refused('rerender', path, f'--save_dir={tmp_path}', '--name=d')


def test_a_rerendered_dataset_is_checked_against_its_sources_policy_and_seeds(there, tmp_path):
    ok('rerender', there / 'finger', f'--save_dir={tmp_path}', '--name=d', '--image_size=16')
    assert 'step 20: log_prob differs' in refused('verify', forged(tmp_path / 'd', tmp_path, 'log_prob', 20, 1e-2))
    store, episode = stores.find(tmp_path / 'd'), datasets.load(tmp_path / 'd')[0]
    store.write_shard(('train', 0), [dataclasses.replace(episode, metadata=episode.metadata | {'policy': 'other'})])
    lifecycle.finish(store)
    assert 'policy is other where the plan has zoo:state' in refused('verify', tmp_path / 'd', '--replay=0')


def test_relabelling_here_gives_the_rewards_that_it_gives_there(there, tmp_path):
    command = ('rerender', there / 'walker', '--task=run', '--obs_type=state', f'--save_dir={tmp_path}')
    ok(*command, '--name=ours')
    ok_there((*command, '--name=theirs'))
    ours, theirs = (datasets.load(tmp_path / name)[0] for name in ('ours', 'theirs'))
    np.testing.assert_allclose(ours.reward, theirs.reward, rtol=1e-6)
    np.testing.assert_array_equal(ours.physics, theirs.physics)


def test_a_dataset_begun_there_and_extended_here_verifies_on_both(there, tmp_path):
    path = shutil.copytree(there / 'hopper', tmp_path / 'hopper')
    result = support.run(
        'generate', *RECIPES['hopper'], *ONE, '--num_episodes=2', f'--save_dir={tmp_path}', '--name=hopper'
    )
    assert result.status == 0 and 'was begun on another' in result.err
    assert len({shard['machine'] for shard in datasets.load(path).manifest['shards']}) == 2
    for said in (ok('verify', path), *ok_there(('verify', path))):
        assert '2 replayed' in said and 'last bits' in said
