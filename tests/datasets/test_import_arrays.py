"""Formats that are plain arrays: DreamerV3's chunks, `.npz` episodes, D4RL, V-D4RL and make_dataset.py's pickles."""

import pickle

import h5py
import numpy as np
import pytest

from tests import support
from tests.datasets.importing import imported, refusal

ACTIONS = [[0, 2, 3, 1], [2, 2, 1, 3, 1], [3, 1]]


@pytest.fixture
def source(tmp_path):
    (tmp_path / 'theirs').mkdir()
    return tmp_path / 'theirs'


def frames(shades):
    return np.uint8(shades)[:, None, None, None] * np.ones((4, 4, 3), np.uint8)


def stream(shade=10):
    """DreamerV3's rows for three episodes. Action a earns 10a + 1, and the second episode terminates."""
    rows = [
        (shade + 10 * index + t, [*actions, 0][t], t and 10 * actions[t - 1] + 1, t == 0, t == len(actions), index)
        for index, actions in enumerate(ACTIONS)
        for t in range(len(actions) + 1)
    ]
    shades, action, reward, first, last, index = map(np.array, zip(*rows, strict=True))
    columns = {'image': frames(shades), 'action': action, 'reward': np.float32(reward)}
    columns |= {'is_first': first, 'is_last': last, 'is_terminal': last & (index == 1)}
    return columns | {'stepid': np.ones((len(rows), 20), np.uint8), 'dyn/deter': np.ones((len(rows), 8), np.float16)}


def write_chunks(folder, columns, size, first_id=1):
    """Their ids count down and their times are equal, so only the successors give their order."""
    paths = []
    for number, start in enumerate(range(0, len(columns['reward']), size)):
        chunk = {key: column[start : start + size] for key, column in columns.items()}
        ident = 100 * first_id - number
        paths.append(folder / f'20240101T000000F000000-{ident:022}-{ident - 1:022}-{len(chunk["reward"])}.npz')
        np.savez(paths[-1], **chunk)
    return paths


def shades_of(dataset):
    return [episode.observation['pixels'][:, 0, 0, 0].tolist() for episode in dataset]


@pytest.mark.parametrize('size', [1, 4, 5, 8, 100])
def test_chunks_of_two_environments_are_joined_wherever_they_were_cut(source, size):
    write_chunks(source, stream(10), size)
    write_chunks(source, stream(110), size, first_id=2)
    dataset = imported(source)
    assert [each.action.tolist() for each in dataset] == ACTIONS * 2
    assert [each.reward.tolist() for each in dataset] == [[10 * a + 1 for a in actions] for actions in ACTIONS] * 2
    assert [each.terminated for each in dataset] == [False, True, False] * 2
    assert [shades[0] for shades in shades_of(dataset)] == [10, 20, 30, 110, 120, 130]
    assert list(dataset[0].observation) == ['pixels']


def test_no_step_spans_a_missing_chunk(source):
    write_chunks(source, stream(), 2)[1].unlink()
    assert sorted(shades_of(imported(source))) == [[10, 11], [20, 21, 22, 23, 24, 25], [30, 31, 32]]


def test_early_chunks_are_saved_twice_with_their_unwritten_rows_and_one_hot_actions(source):
    columns = stream()
    columns['action'] = np.eye(4, dtype=np.float32)[columns['action']] * ~columns['is_last'][:, None]
    for rows in (3, 11):
        np.savez(source / f'20230101T000000F000000-{1:022}-{0:022}-{rows}.npz', **columns)
    assert [each.action.tolist() for each in imported(source)] == ACTIONS[:2]


def test_a_renamed_chunk_is_not_read_as_a_dreamer_episode(source):
    np.savez(source / 'episode.npz', **{key: column[:5] for key, column in stream().items()})
    assert '--alignment=dreamerv3' in refusal(source)
    assert imported(source, '--alignment=dreamerv3')[0].action.tolist() == ACTIONS[0]


def write_episode(folder, **columns):
    rows = {'image': frames([10, 11, 12]), 'action': [0, 2, 5], 'reward': [0.0, 1, 2]}
    np.savez(folder / 'episode.npz', **rows | columns)


@pytest.mark.parametrize(
    ('columns', 'terminated'),
    [
        ({'done': [False, False, True], 'discount': [0.0, 1, 1]}, False),
        ({'done': [False, False, True], 'discount': [0.0, 1, 0]}, True),
        ({'terminated': [False, False, True], 'truncated': [False] * 3}, True),
        ({'done': [0, 0, 1], 'timeout': [0, 0, 1], 'discount': [1.0, 1, 0]}, False),
        ({'discount': [0.0, 1, 0], 'ainventory_health': [0, 9, 0], 'achievement_wake_up': [0, 0, 1]}, True),
    ],
)
def test_the_marks_of_an_end_are_read_and_are_no_observations(source, columns, terminated):
    write_episode(source, **columns)
    (episode,) = imported(source)
    assert list(episode.observation) == ['pixels'] and episode.terminated == terminated


def test_done_alone_is_for_the_user_to_settle(source):
    write_episode(source, done=[False, False, True])
    assert '--episode_end=terminated' in refusal(source)
    assert imported(source, '--episode_end=terminated')[0].terminated
    assert imported(source, '--episode_end=truncated')[0].truncated


def test_a_first_reward_is_not_dropped_as_a_dummy(source):
    write_episode(source, reward=[7.0, 1, 2], discount=[1.0, 1, 0])
    assert '--alignment=rlds' in refusal(source)
    (episode,) = imported(source, '--alignment=rlds')
    assert (episode.action.tolist(), episode.reward.tolist(), episode.terminated) == ([0, 2, 5], [7, 1, 2], True)
    assert shades_of([episode]) == [[10, 11, 12, 12]] and not episode.metadata['final_observation_valid']


def test_an_observation_that_cannot_be_stored_names_its_flag(source):
    write_episode(source, clock=[2**40, 2**40 + 1, 2**40 + 2])
    assert '--skip_observations=clock' in refusal(source)
    assert list(imported(source, '--skip_observations=clock')[0].observation) == ['pixels']
    assert 'choose from image, clock' in refusal(source, '--skip_observations=time')


def test_small_frames_named_observation_keep_their_channels_last(source):
    seen = np.random.default_rng(0).integers(0, 256, (3, 12, 12, 3), np.uint8)
    np.savez(source / 'episode.npz', observation=seen, action=[0, 2, 5], reward=[0.0, 1, 2])
    np.testing.assert_array_equal(imported(source)[0].observation['pixels'], seen)


def test_an_action_repeat_that_the_length_contradicts_is_not_assumed(source):
    rows = {'image': np.zeros((64, 16, 16, 3), np.uint8), 'action': np.zeros((64, 1)), 'reward': np.zeros(64)}
    np.savez(source / 'episode.npz', **rows, discount=np.arange(64) < 63)
    assert '--action_repeat=16' in refusal(source, '--env_name=dm-cartpole-swingup')
    assert imported(source, '--env_name=dm-cartpole-swingup', '--action_repeat=16')[0].truncated


def test_procgens_time_limit_is_no_termination(source):
    for steps in (500, 1000):
        columns = {'actions': np.ones(steps), 'rewards': np.ones(steps), 'dones': np.arange(steps) == steps - 1}
        seen = np.zeros((steps + 1, 3, 4, 4), np.uint8)
        np.savez(source / f'20230101T000000_0_{steps}_17_1.00.npz', observations=seen, **columns)
    assert [(len(episode), episode.terminated) for episode in imported(source)] == [(500, True), (1000, False)]


def test_make_dataset_loses_no_black_frame_and_ends_no_control_episode(source):
    seen = frames([1, 0, 0, *range(3, 126)])
    parts = (seen[:-1], np.ones((125, 1)), np.ones(125), seen[1:], np.arange(125) < 124)
    (source / 'pixels-dm-cartpole-swingup__100__125__0.npy').write_bytes(pickle.dumps(parts))
    assert [(len(episode), episode.terminated) for episode in imported(source)] == [(125, False)]


def test_no_step_spans_a_missing_vd4rl_shard(source):
    for number, shades, types in ((0, [10, 11], [0, 1]), (2, [50, 51], [1, 2])):
        with h5py.File(source / f'shard_{number}_reward_5.hdf5', 'w') as file:
            file.update(observation=frames(shades).transpose(0, 3, 1, 2), step_type=types)
            file.update(action=np.ones((2, 2)), reward=np.ones(2), discount=np.ones(2))
    assert shades_of(imported(source)) == [[10, 11], [50, 51]]


@pytest.mark.parametrize('shown_by', ['timeouts', 'next_observations', 'flag'])
def test_d4rl_episodes_end_at_terminals_and_at_time_limits(source, shown_by):
    seen = np.float32([[10], [11], [20], [21], [22], [30]])
    optional = {'timeouts': [0, 0, 0, 0, 1, 0], 'next_observations': seen + 1}
    with h5py.File(source / 'maze.hdf5', 'w') as file:
        file.update(observations=seen, actions=-seen, rewards=np.arange(6.0), terminals=[0, 1, 0, 0, 0, 0])
        file.update({key: column for key, column in optional.items() if key == shown_by})
    assert shown_by != 'flag' or '--time_limit' in refusal(source)
    dataset = imported(source, *['--time_limit=3'] * (shown_by == 'flag'))
    assert [(each.reward.tolist(), each.terminated) for each in dataset] == [
        ([0, 1], True),
        ([2, 3, 4], False),
        ([5], False),
    ]
    whole = shown_by == 'next_observations'
    assert dataset[0].observation['state'].tolist() == [[10], [11], [12 if whole else 11]]
    assert dataset[0].metadata['final_observation_valid'] == whole


def test_an_older_importers_result_is_not_taken_for_this_ones(source):
    write_episode(source)
    imported(source)
    with support.edited_manifest(source.parent / 'd') as manifest:
        manifest['origin'].pop('importer_version', None)
    assert '--overwrite' in refusal(source)
