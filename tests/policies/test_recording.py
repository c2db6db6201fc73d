"""`train --record`, held to the simulator by `verify`, and to the policies that acted."""

import shutil

import numpy as np
import pytest
import scipy.stats

from pixelroll import datasets, policies
from pixelroll.datagen import DataError
from pixelroll.policies.training import export
from tests.support import flip_byte, ok, refused, shard_paths, tree

# Episodes are 10 steps long. The learning rate is 0, so that a checkpoint is the policy that acted throughout.
SAC = (
    'train', '--algo_name=sac', '--env_name=dm-quadruped-walk', '--action_repeat=100', '--set=hidden=8',
    '--set=num_envs=2', '--set=warmup_steps=20', '--set=learning_rate=0', '--set=batch_size=2',
    '--set=standardize_state=false', '--record',
    '--format=numpy', '--eval_episodes=0', '--checkpoint_every=26',
)  # fmt: skip


@pytest.fixture(scope='module')
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp('run')
    assert str(folder / 'recording') in ok(*SAC, '--max_timesteps=52', f'--save_dir={folder}')
    return folder


def test_every_step_is_kept_with_its_log_prob(recorded):
    dataset, policy = datasets.load(recorded / 'recording'), policies.load(recorded)
    assert [len(episode) for episode in dataset] == [10, 10, 10, 10, 6, 6]
    assert 'replayed' in ok('verify', recorded / 'recording', '--replay=all')

    bounds = dataset.make_env().action_spec()
    center, half = (bounds.maximum + bounds.minimum) / 2, (bounds.maximum - bounds.minimum) / 2
    np.testing.assert_allclose(dataset[0].log_prob, -np.log(2 * half).sum(), rtol=1e-5)
    episode = dataset[4]  # It was under way at a checkpoint.
    for state, action, log_prob in zip(episode.observation['state'], episode.action, episode.log_prob, strict=False):
        given, unit = policy.distribution({'state': state}, None)[0], (action - center) / half
        density = scipy.stats.norm.logpdf(np.arctanh(unit), given.mean, given.std) - np.log(half * (1 - unit**2))
        assert log_prob == pytest.approx(density.sum(), abs=0.01)


def test_a_run_that_is_extended_and_killed_records_the_same(recorded, tmp_path, monkeypatch):
    ok(*SAC, '--max_timesteps=26', f'--save_dir={tmp_path}')
    short = tree(tmp_path / 'recording')
    assert datasets.load(tmp_path / 'recording').num_steps == 26

    def disk_full(*_):
        raise OSError('No space left on device')

    with monkeypatch.context() as patch:
        patch.setattr(export.SavedModelWriter, 'write', disk_full)
        assert 'No space' in refused(*SAC, '--max_timesteps=52', f'--save_dir={tmp_path}')
    with pytest.raises(DataError, match='same `train` command'):
        datasets.load(tmp_path / 'recording')
    assert len(datasets.load(tmp_path / 'recording', partial=True)) == 2
    ok(*SAC, '--max_timesteps=26', f'--save_dir={tmp_path}')
    assert tree(tmp_path / 'recording') == short
    ok(*SAC, '--max_timesteps=52', f'--save_dir={tmp_path}')
    assert tree(tmp_path / 'recording') == tree(recorded / 'recording')


def test_a_damaged_recording_stops_a_resume(recorded, tmp_path):
    folder = shutil.copytree(recorded, tmp_path / 'run')
    flip_byte(shard := shard_paths(folder / 'recording')[0])
    before = tree(folder)
    assert f'{shard} is missing or damaged' in refused(*SAC, '--max_timesteps=60', f'--save_dir={folder}')
    assert tree(folder) == before


def test_procgen_frames_replay_and_open_in_tfds(tmp_path):
    import tensorflow_datasets as tfds

    sizes = ('--set=num_envs=2', '--set=rollout_length=150', '--set=minibatches=2', '--set=hidden=8')
    flags = ('--algo_name=ppo', '--env_name=procgen-starpilot-200-0', '--max_timesteps=300', '--eval_episodes=0')
    ok('train', *flags, *sizes, '--record', f'--save_dir={tmp_path}')
    ok('verify', tmp_path / 'recording', '--replay=all')
    episodes = list(tfds.load('recording', data_dir=tmp_path, split='train'))
    assert sum(len(episode['steps']) - 1 for episode in episodes) == 300
    assert {bool(episode['terminated']) for episode in episodes} == {True, False}
    np.testing.assert_allclose(datasets.load(tmp_path / 'recording')[0].log_prob, -np.log(15), atol=0.1)
