import copy
import dataclasses
from unittest import mock

import numpy as np
import pytest

from pixelroll import datasets
from pixelroll.datagen.core import returns
from pixelroll.datagen.envs.procgen.suite import PROCGEN_GAMES
from pixelroll.datasets.metadata import provenance
from pixelroll.datasets.storage import lifecycle
from pixelroll.datasets.storage import store as stores
from tests import support
from tests.support import CARTPOLE, FORMATS, NUMPY, STARPILOT, TFRECORD, ok, refused

support.plain_control('cartpole', 'swingup', 0)
from dm_control import suite  # noqa: E402 (only once OpenGL has been kept out)

LEFT = ('--env_name=procgen-starpilot-200-0', '--policy=factories:left', '--num_episodes=4', '--episodes_per_shard=2')


def forge(path, change, machine=None):
    """Rewrites shard 1 with its second episode changed, and makes every checksum match."""
    episodes = copy.deepcopy(datasets.load(path)[2:4])
    episodes[1] = change(episodes[1]) or episodes[1]
    store = stores.find(path)
    with mock.patch.object(provenance, 'machine', return_value=machine or provenance.machine()):
        store.write_shard(('train', 1), episodes)
    lifecycle.finish(store)


def nudge(field, step, amount=1):
    def change(episode):
        array = episode.observation[field] if field in episode.observation else getattr(episode, field)
        array[step : step + 1].reshape(-1)[0] += amount

    return change


def richer(episode):
    episode.reward[7] += 1
    episode.n_step_return[:] = returns.n_step(episode.reward, episode.discount, 3, 0.99)[0]


@pytest.mark.parametrize(('domain', 'task'), suite.BENCHMARKING)
def test_every_benchmark_task_replays(made, without_beam, domain, task):
    flags = (
        f'--env_name=pixels-dm-{domain}-{task}',
        '--policy=random',
        '--num_episodes=1',
        '--action_repeat=25',
        NUMPY,
    )
    for more in ((), ('--distractor=hard', '--dynamic')):
        assert ok('verify', made(*flags, *more), '--replay=all').endswith('1 episodes checked, 1 replayed.\n')


@pytest.mark.parametrize('game', PROCGEN_GAMES)
def test_every_procgen_game_replays_from_its_stored_actions(made, without_beam, game):
    path = made(f'--env_name=procgen-{game}-0-0', '--policy=factories:left', '--epsilon=0.8', '--num_episodes=3', NUMPY)
    assert '3 episodes checked, 3 replayed' in ok('verify', path, '--replay=all')


def test_a_zoo_policys_actions_are_sampled_again(made):
    path = made('--env_name=pixels-dm-cartpole-swingup', '--distractor=easy', '--num_episodes=1', NUMPY)
    assert ok('verify', path).endswith('1 replayed.\n')


@pytest.mark.parametrize('format', FORMATS)
@pytest.mark.parametrize('damage', ['flipped', 'truncated', 'missing', 'swapped'])
def test_a_damaged_shard_is_named(copied, format, damage):
    path = copied(*CARTPOLE, format)
    first, second, _ = support.shard_paths(path)
    data = first.read_bytes()
    if damage == 'flipped':
        support.flip_byte(first)
    elif damage == 'truncated':
        first.write_bytes(data[:-1])
    elif damage == 'missing':
        first.unlink()
    else:
        first.write_bytes(second.read_bytes())
        second.write_bytes(data)
    assert first.name in refused('verify', path, '--replay=0')


def test_swapped_shards_are_found_when_the_manifest_was_swapped_too(copied):
    path = copied(*CARTPOLE, NUMPY)
    first, second, _ = support.shard_paths(path)
    for source, target in ((first, path / 'spare'), (second, first), (path / 'spare', second)):
        source.rename(target)
    with support.edited_manifest(path) as fields:
        fields['shards'][:2] = [fields['shards'][1] | {'index': 0}, fields['shards'][0] | {'index': 1}]
    assert 'episode_id is 2 where the plan has 0' in refused('verify', path, '--replay=0')


@pytest.mark.parametrize(
    ('format', 'change', 'replay', 'message'),
    [
        (TFRECORD, nudge('action', 7, 1e-3), 'all', "step 7: action differs from the policy's"),
        (NUMPY, nudge('action', 24, 1e-3), 'all', "step 24: action differs from the policy's"),
        (NUMPY, nudge('pixels', 9), 'all', 'step 9: observation/pixels differs'),
        (NUMPY, nudge('physics', 25, 1e-9), 'all', 'step 25: physics differs'),
        (NUMPY, nudge('log_prob', 2), 'all', 'step 2: log_prob differs'),
        (NUMPY, richer, 'all', 'step 7: reward differs'),
        (NUMPY, nudge('state', 4, np.nan), '0', 'step 4: observation/state is not finite'),
        (NUMPY, nudge('n_step_return', 5), '0', 'step 5: n_step_return does not follow'),
        (NUMPY, nudge('n_step_discount', 24), '0', 'step 24: n_step_discount does not follow'),
        (NUMPY, nudge('discount', 3, -1), '0', 'step 3: discount must be 1'),
        (TFRECORD, nudge('discount', 24, -1), '0', 'it is marked terminated'),
        (NUMPY, lambda e: dataclasses.replace(e, metadata=e.metadata | {'seed': 1}), '0', 'seed is 1'),
    ],
)
def test_a_forged_episode_is_named_with_its_step(copied, format, change, replay, message):
    forge(path := copied(*CARTPOLE, format), change)
    assert f'{support.shard_paths(path)[1]}, episode 3, {message}' in refused('verify', path, f'--replay={replay}')


def test_without_the_policy_a_changed_action_shows_in_the_simulator(copied):
    path = copied('--env_name=dm-cartpole-swingup', '--policy=factories:push', *LEFT[2:], NUMPY)
    forge(path, nudge('action', 7, -0.01))
    assert 'episode 3, step 7: reward differs' in refused('verify', path, '--replay=all')


def test_a_procgen_action_that_changes_nothing_shows_only_against_the_policy(copied):
    path = copied('--env_name=procgen-maze-200-0', *LEFT[1:], NUMPY)
    step = int(np.flatnonzero(datasets.load(path)[3].action == 9)[0])  # In maze, 9 and 10 both do nothing.
    forge(path, nudge('action', step))
    assert 'give it as --policy' in ok('verify', path, '--replay=all')
    assert f'step {step}: action differs' in refused('verify', path, '--replay=all', '--policy=factories:left')
    assert 'did not make this dataset' in refused('verify', path, '--policy=random')


def test_another_machines_last_bits_are_allowed_but_not_a_changed_action(copied):
    forge(path := copied(*CARTPOLE, NUMPY), nudge('physics', 3, 1e-12), machine='another')
    assert 'another CPU type' in ok('verify', path, '--replay=all')
    forge(path, nudge('action', 7, 0.01), machine='another')
    assert 'episode 3, step 7' in refused('verify', path, '--replay=all')


def test_tfds_metadata_that_contradicts_the_manifest_is_found(copied):
    info = copied(*STARPILOT, TFRECORD) / '1.0.0' / 'dataset_info.json'
    info.write_text(info.read_text().replace('"2"', '"1"', 1))
    assert 'contradicts the manifest' in refused('verify', info.parent)


def test_on_another_machine_a_frozen_picture_or_an_erased_label_is_no_last_bit(copied):
    def freeze(episode):
        episode.observation['pixels'][1:] = episode.observation['pixels'][0]

    def erase(episode):
        labels = episode.observation['segmentation']
        labels[labels == labels.max()] -= 1

    flags = ('--env_name=pixels-dm-point_mass-easy', '--policy=random', '--action_repeat=100', '--masks', *LEFT[2:])
    path = copied(*flags, NUMPY)
    original = datasets.load(path)[3]
    for change, field in ((freeze, 'pixels'), (erase, 'segmentation')):
        forge(path, lambda _: copy.deepcopy(original))
        forge(path, change, machine='another')
        assert f'observation/{field} differs' in refused('verify', path, '--replay=all')


def test_a_difference_under_another_simulator_blames_the_version(copied):
    forge(path := copied(*CARTPOLE, NUMPY), nudge('physics', 3))
    with support.edited_manifest(path) as fields:
        fields['provenance']['simulators']['mujoco'] = '4.1.0'
    line = refused('verify', path, '--replay=all')
    assert "'mujoco': '4.1.0'" in line and 'Move that shard' not in line


@pytest.mark.parametrize(
    'change', [{'image_size': 64}, {'masks': False}, {'env_name': 'pixels-dm-reacher-easy-distractor'}]
)
def test_an_env_that_does_not_fit_the_stored_columns_is_found(copied, change):
    with support.edited_manifest(path := copied(*CARTPOLE, NUMPY)) as fields:
        fields['env'].update(change)
    assert 'stored' in refused('verify', path)


def test_repairing_a_numpy_shard_drops_the_tfrecord_copies_of_the_bad_one(made, copied, without_beam):
    forge(path := copied(*CARTPOLE, NUMPY), nudge('pixels', 9))
    ok('package', path)
    (path / '1.0.0/d-train-00001.npz').unlink()
    ok('generate', *CARTPOLE, NUMPY, f'--save_dir={path.parent}', '--name=d')
    assert support.tree(path) == support.tree(made(*CARTPOLE, NUMPY))


def test_package_refuses_a_damaged_shard(copied):
    support.flip_byte(support.shard_paths(path := copied(*STARPILOT, TFRECORD))[1])
    assert 'does not match its checksum' in refused('package', path)


def test_an_action_beyond_its_bounds_is_found_though_the_simulator_clips_it(copied):
    path = copied('--env_name=dm-cartpole-swingup', '--policy=factories:push', *LEFT[2:], NUMPY)
    forge(path, nudge('action', 7, 5))
    assert 'step 7: the action is not one that the environment takes' in refused('verify', path, '--replay=all')


def test_another_machine_may_round_a_background_but_not_repaint_a_pixel(copied):
    forge(path := copied(*CARTPOLE, NUMPY), nudge('pixels', 9), machine='another')
    assert 'last bits' in ok('verify', path, '--replay=all')
    forge(path, nudge('pixels', 9, 10), machine='another')
    assert 'step 9: observation/pixels differs' in refused('verify', path, '--replay=all')


@pytest.mark.parametrize(('change', 'column'), [(richer, 'reward'), (nudge('state', 4), 'observation/state')])
def test_rerender_refuses_to_copy_a_forged_value(copied, tmp_path, without_beam, change, column):
    forge(path := copied(*CARTPOLE, NUMPY), change)
    line = refused('rerender', path, '--distractor=none', f'--save_dir={tmp_path}', '--name=again')
    assert 'episode 3 of d at step' in line and f"{column} differs from the simulator's" in line


@pytest.mark.parametrize(('task', 'noted'), [('balance', True), ('swingup_sparse', False)])
def test_it_says_when_relabelled_episodes_start_elsewhere(made, tmp_path, without_beam, task, noted):
    ok('rerender', made(*CARTPOLE, NUMPY), f'--task={task}', '--keep_starts', f'--save_dir={tmp_path}', '--name=d')
    note = f'3 of the replayed episodes start where cartpole-{task} would not'
    assert (note in ok('verify', tmp_path / 'd')) == noted
