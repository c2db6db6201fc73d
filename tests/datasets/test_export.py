"""Exports are opened by the tools that they are for."""

import re
import subprocess

import h5py
import numpy as np
import pytest

from pixelroll import datasets
from tests import support
from tests.support import CARTPOLE, NUMPY, STARPILOT, ok, refused

equal = np.testing.assert_array_equal


@pytest.fixture(params=[CARTPOLE, STARPILOT], ids=['cartpole', 'starpilot'])
def path(request, made):
    return made(*request.param, NUMPY)


def assert_led_by(rows, frames, episode):
    equal(frames, episode.observation['pixels'], strict=True)
    equal(rows['reward'], [0, *episode.reward])
    equal(rows['discount'], [1, *episode.discount])
    assert not rows['action'][0].any()


def test_numpy_opens_dreamers_files(path, tmp_path):
    ok('export', path, tmp_path, '--format=dreamer')
    for file, episode in zip(sorted(tmp_path.iterdir()), datasets.load(path), strict=True):
        assert re.fullmatch(rf'\d{{8}}T\d{{6}}-[0-9a-f]{{32}}-{len(episode) + 1}\.npz', file.name)
        rows = np.load(file, allow_pickle=False)
        assert_led_by(rows, rows['image'], episode)
        equal(rows['action'][1:], episode.action if episode.action.ndim == 2 else np.eye(15)[episode.action])
        assert rows['is_terminal'].tolist() == [False] * len(episode) + [episode.terminated]


def test_h5py_opens_vd4rls_file(path, tmp_path):
    ok('export', path, tmp_path / 'x.hdf5', '--format=vd4rl')
    with h5py.File(tmp_path / 'x.hdf5') as file:
        columns = {name: file[name][:] for name in file}
    for episode in datasets.load(path):
        rows = {name: each[: len(episode) + 1] for name, each in columns.items()}
        columns = {name: each[len(episode) + 1 :] for name, each in columns.items()}
        assert_led_by(rows, np.moveaxis(rows['observation'], 1, 3), episode)
        equal(rows['action'][1:], episode.action)
        assert rows['step_type'].tolist() == [0, *[1] * (len(episode) - 1), 2]
    assert not len(columns['reward'])


def test_minari_loads_it(path, tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv('MINARI_DATASETS_PATH', str(tmp_path))
    ok('export', path, tmp_path, '--format=minari')
    theirs, ours = minari.load_dataset('d-v0'), datasets.load(path)
    assert theirs.total_steps == ours.num_steps and list(minari.list_local_datasets()) == ['d-v0']
    for found, episode in zip(theirs, ours, strict=True):
        seen = found.observations if len(episode.observation) > 1 else {'pixels': found.observations}
        np.testing.assert_equal(seen, episode.observation)
        equal(found.actions, episode.action)
        equal(found.rewards, episode.reward)
        equal(found.terminations, episode.discount == 0)
        assert found.truncations.sum() == found.truncations[-1] == episode.truncated
        assert theirs.action_space.contains(found.actions[0])


def test_tf_agents_loads_it(path, tmp_path):
    from pixelroll.policies.framework import agents

    ok('export', path, tmp_path, '--format=tf_agents')
    ours = datasets.load(path)
    name = f'{ours.manifest["env"]["env_name"]}__0__{ours.num_steps}.tfrecord.shard-0-of-1'
    load = agents('utils.example_encoding_dataset').load_tfrecord_dataset
    steps = load([str(tmp_path / name)], add_batch_dim=False, as_trajectories=True).batch(10**4).get_single_element()
    equal(steps.observation, np.concatenate([episode.observation['pixels'][:-1] for episode in ours]), strict=True)
    for field in ('action', 'reward', 'discount'):
        equal(getattr(steps, field), np.concatenate([getattr(episode, field) for episode in ours]), strict=True)
    equal(np.flatnonzero(steps.is_last()) + 1, np.cumsum([len(episode) for episode in ours]))
    assert np.sum(steps.is_first()) == len(ours)


@pytest.mark.parametrize('format', ['dreamer', 'vd4rl', 'minari', 'tf_agents'])
def test_a_round_trip(path, tmp_path, format):
    ok('export', path, tmp_path / 'out', f'--format={format}')
    original = datasets.load(path)
    ok(
        'import',
        tmp_path / 'out',
        f'--save_dir={tmp_path}',
        '--name=d',
        NUMPY,
        f'--n_step_returns={original.manifest["n_step"]}',
    )
    for back, episode in zip(datasets.load(tmp_path / 'd'), original, strict=True):
        for field in ('action', 'reward', 'discount', 'n_step_return', 'n_step_discount'):
            equal(getattr(back, field), getattr(episode, field), strict=True)
        if format == 'tf_agents':
            equal(back.observation['pixels'][:-1], episode.observation['pixels'][:-1])
            assert not back.metadata['final_observation_valid']
            assert back.metadata.get('level_seed') == episode.metadata.get('level_seed')
            continue
        for field in ('observation', 'physics', 'log_prob'):
            np.testing.assert_equal(getattr(back, field), getattr(episode, field))
        assert back.metadata.items() <= episode.metadata.items()
        assert format != 'minari' or back.metadata == episode.metadata


def test_nothing_is_replaced_and_nothing_is_left_of_a_failure(copied, tmp_path):
    path = copied(*STARPILOT, NUMPY)
    (tmp_path / 'taken').mkdir()
    (tmp_path / 'taken/notes.txt').write_text('mine')
    support.flip_byte(support.shard_paths(path)[-1])
    before = support.tree(tmp_path)
    assert 'exists already' in refused('export', path, tmp_path / 'taken', '--format=dreamer')
    assert 'checksum' in refused('export', path, tmp_path / 'new/out', '--format=minari')
    assert 'dreamer, vd4rl' in refused('export', path, tmp_path / 'out', '--format=csv')
    assert support.tree(tmp_path) == before


def test_minari_normalises_scores(path, tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv('MINARI_DATASETS_PATH', str(tmp_path))
    ok('export', path, tmp_path, '--format=minari')
    returns = [2.5, 64] if 'starpilot' in datasets.load(path).manifest['env']['env_name'] else [0, 1000]
    assert minari.get_normalized_score(minari.load_dataset('d-v0'), np.array(returns)).tolist() == [0, 1]


@pytest.mark.parametrize('format', ['dreamer', 'vd4rl', 'minari', 'tf_agents'])
def test_a_write_that_fails_gives_one_line_and_leaves_nothing(made, tmp_path, format):
    """A limit on the size of files makes writes fail as a full disk does, and needs no mount."""
    command = [*support.COMMAND, 'export', made(*STARPILOT, NUMPY), tmp_path / 'new/out', f'--format={format}']
    result = subprocess.run(['prlimit', '--fsize=30000', *command], capture_output=True, text=True, timeout=240)
    lines = [line for line in result.stderr.splitlines() if not line.startswith('exporting')]
    assert result.returncode == 1 and len(lines) == 1, result.stderr
    assert f'Cannot write {tmp_path}/new/out' in lines[0] and 'File too large' in lines[0]
    assert not list(tmp_path.iterdir())
