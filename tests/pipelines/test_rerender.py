import dataclasses
import shlex

import numpy as np
import pytest

from pixelroll import datasets
from pixelroll.datagen.core import returns
from tests import support
from tests.support import CARTPOLE, NUMPY, STARPILOT, ok, refused

pytestmark = pytest.mark.usefixtures('without_beam')


def generated(folder, env_name, *flags):
    size = ('--policy=random', '--num_episodes=2', '--action_repeat=50', NUMPY)
    ok('generate', f'--env_name={env_name}', *size, *flags, f'--save_dir={folder}', '--name=source')
    return folder / 'source'


def rerendered(source, folder, *flags, name='d'):
    ok('rerender', source, f'--save_dir={folder}', f'--name={name}', *flags)
    return datasets.load(folder / name)


def test_unchanged_settings_give_the_same_shards(made, tmp_path, monkeypatch):
    monkeypatch.undo()  # Through Beam and real workers.
    source = made(*CARTPOLE, NUMPY)
    origin = rerendered(source, tmp_path).manifest['origin']
    assert [path.read_bytes() for path in support.shard_paths(tmp_path / 'd')] == [
        path.read_bytes() for path in support.shard_paths(source)
    ]
    assert origin['plan'] == datasets.load(source).manifest['plan'] and origin['name'] == 'd'


@pytest.mark.parametrize('flag', ['--distractor=none', '--nodynamic', '--image_size=24', '--camera_id=1'])
def test_other_settings_change_only_pixels_and_equal_a_fresh_build(made, tmp_path, flag):
    source = datasets.load(made(*CARTPOLE, NUMPY))
    result = rerendered(made(*CARTPOLE, NUMPY), tmp_path, flag)
    for new, old in zip(result, source, strict=True):
        assert not np.array_equal(new.observation['pixels'], old.observation['pixels'])
        pictures = {key: old.observation[key] for key in ('pixels', 'segmentation')}
        support.assert_same_episode(dataclasses.replace(new, observation=new.observation | pictures), old)
    still = ['--nodynamic'] if 'none' in flag else []
    ok('generate', *CARTPOLE, NUMPY, flag, *still, '--num_episodes=1', f'--save_dir={tmp_path}', '--name=fresh')
    support.assert_same_episode(result[0], datasets.load(tmp_path / 'fresh')[0])


def test_a_state_only_dataset_gets_pixels_in_both_splits(tmp_path):
    state = generated(tmp_path / 'state', 'dm-reacher-easy', '--test_episodes=1')  # Its target is not in the state.
    view = ('--distractor=easy', '--image_size=32')
    pixels = generated(tmp_path / 'pixels', 'pixels-dm-reacher-easy', '--test_episodes=1', *view)
    rerendered(state, tmp_path, *view)
    for split in ('train', 'test'):
        support.assert_same_episodes(datasets.load(tmp_path / 'd', split), datasets.load(pixels, split))
    assert '3 replayed' in ok('verify', tmp_path / 'd')


@pytest.mark.parametrize(
    ('domain', 'old', 'new'), [('walker', 'walk', 'run'), ('cartpole', 'swingup', 'balance_sparse')]
)
def test_relabelled_rewards_are_dm_controls(tmp_path, domain, old, new):
    source = generated(tmp_path, f'dm-{domain}-{old}')
    result = rerendered(source, tmp_path, f'--task={new}', '--n_step_returns=3', '--discount=0.5', '--keep_starts')
    assert result.manifest['env']['env_name'] == f'dm-{domain}-{new}'
    for episode, before in zip(result, datasets.load(source), strict=True):
        env = support.plain_control(domain, new, episode.metadata['seed'])
        env.reset()
        with env.physics.reset_context():
            env.physics.set_state(before.physics[0])
        expected = np.float32([sum(env.step(action).reward for _ in range(50)) for action in before.action])
        np.testing.assert_array_equal(episode.reward, expected)
        np.testing.assert_array_equal(episode.n_step_return, returns.n_step(expected, before.discount, 3, 0.5)[0])
        np.testing.assert_array_equal(episode.physics, before.physics)
        assert not np.array_equal(episode.reward, before.reward) and 'pixels' not in episode.observation
    rerendered(tmp_path / 'd', tmp_path, name='drawn')
    assert '2 replayed' in ok('verify', tmp_path / 'drawn')


@pytest.mark.parametrize(
    ('env_name', 'flag', 'said'),
    [
        ('dm-point_mass-easy', '--task=hard', 'states diverge'),
        ('dm-cartpole-swingup', '--task=two_poles', 'other bodies'),
        ('dm-cartpole-swingup', '--task=walker-run', 'one of balance'),
        ('dm-cartpole-swingup', '--name=source', 'over the source'),
        ('dm-cartpole-swingup', '--dynamic', 'without distractors'),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, env_name, flag, said):
    source = generated(tmp_path, env_name)
    before = support.tree(tmp_path)
    assert said in refused('rerender', source, f'--save_dir={tmp_path}', '--name=d', '--overwrite', flag)
    assert support.tree(tmp_path) == before


def test_procgen_is_refused(made, tmp_path):
    assert 'Control Suite' in refused('rerender', made(*STARPILOT, NUMPY), f'--save_dir={tmp_path}', '--name=d')


def test_it_shares_resumes_and_rebuilds_from_its_card(made, tmp_path):
    source, flags = made(*CARTPOLE, NUMPY), ('--distractor=easy', '--nomasks', '--name=d')
    assert 'still lacks 2' in ok(
        'rerender', source, *flags, f'--save_dir={tmp_path}', '--worker_id=1', '--total_workers=2'
    )
    assert 'same `rerender` command' in refused('verify', tmp_path / 'd')
    assert 'distractor easy -> hard' in refused('rerender', source, *flags[1:], f'--save_dir={tmp_path}')
    stamp = (kept := support.shard_paths(tmp_path / 'd')[0]).stat().st_mtime_ns
    ok('rerender', source, *flags, f'--save_dir={tmp_path}')
    assert kept.stat().st_mtime_ns == stamp
    whole = support.tree(tmp_path / 'd')
    command = shlex.split(ok('show', tmp_path / 'd').partition('To rebuild it: pixelroll ')[2].partition('\n')[0])
    ok(*(source if word == 'SOURCE' else word for word in command), f'--save_dir={tmp_path}/again')
    assert support.tree(tmp_path / 'again/d') == whole


@pytest.mark.parametrize(
    ('domain', 'old', 'new'),
    [
        ('cartpole', 'swingup', 'swingup_sparse'),
        ('reacher', 'easy', 'hard'),  # The target's size and place are in the model, not in the state.
        ('finger', 'turn_easy', 'turn_hard'),
        ('fish', 'upright', 'swim'),  # Only swim has a target.
    ],
)
def test_a_relabelled_episode_and_make_env_both_start_as_the_new_task_does(tmp_path, domain, old, new):
    result = rerendered(generated(tmp_path, f'dm-{domain}-{old}'), tmp_path, f'--task={new}')
    for episode in result:
        plain = support.plain_control(domain, new, episode.metadata['seed'])
        expected = np.concatenate(list(plain.reset().observation.values()), axis=None, dtype=np.float32)
        np.testing.assert_array_equal(episode.observation['state'][0], expected)
        np.testing.assert_array_equal(result.make_env().reset(episode.metadata['seed']).observation['state'], expected)


def test_episodes_that_the_new_task_would_not_start_are_relabelled_only_on_request(tmp_path):
    source = generated(tmp_path, 'dm-cartpole-swingup')
    assert 'would not start where' in refused(
        'rerender', source, f'--save_dir={tmp_path}', '--name=d', '--task=balance'
    )
    assert not (tmp_path / 'd').exists()
    result = rerendered(source, tmp_path, '--task=balance', '--keep_starts')
    env, episode = result.make_env(), result[0]
    cosine = 1  # The pole's cosine is the state's second number: 1 upright, and -1 hanging.
    assert env.reset(episode.metadata['seed']).observation['state'][cosine] > 0.99
    stored = env.restart(episode.metadata['seed'], episode.physics[0]).observation['state']
    assert stored[cosine] < -0.99 and np.array_equal(stored, episode.observation['state'][0])
