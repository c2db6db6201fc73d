"""Files that hold several episodes end to end: in Dreamer's alignment, or as a table of transitions."""

import h5py
import numpy as np
import pytest

from tests.datasets.importing import imported, refusal

ENDS = np.array([0, 0, 1, 0, 0, 1], bool)


@pytest.fixture
def save(tmp_path):
    def save(columns, suffix='npz'):
        path = tmp_path / f'theirs.{suffix}'
        if suffix == 'npz':
            np.savez(path, **columns)
        else:
            with h5py.File(path, 'w') as file:
                file.update(columns)
        return path

    return save


def vectors(values):
    return np.float32(values)[:, None]


def outline(dataset):
    """Each episode's real observations, actions and rewards, and whether it terminated."""
    assert all(list(each.observation) == ['state'] for each in dataset)
    return [
        (
            each.observation['state'][: len(each) + each.metadata['final_observation_valid']].reshape(-1).tolist(),
            each.action.tolist(),
            each.reward.tolist(),
            each.terminated,
        )
        for each in dataset
    ]


LEADING = {'observation': vectors([10, 11, 12, 50, 51, 52]), 'action': [0, 1, 2, 0, 3, 4], 'reward': [0, 5, 6, 0, 7, 8]}


def two_episodes(first_terminated, second_terminated):
    return [([10, 11, 12], [1, 2], [5, 6], first_terminated), ([50, 51, 52], [3, 4], [7, 8], second_terminated)]


@pytest.mark.parametrize(
    ('marks', 'terminated'),
    [
        ({'terminated': ENDS, 'truncated': [False] * 6}, (True, True)),
        ({'terminated': [0, 0, 0, 0, 0, 1], 'truncated': [0, 0, 1, 0, 0, 0]}, (False, True)),
        ({'done': ENDS[:, None], 'discount': [1, 1, 0, 1, 1, 1]}, (True, False)),
        ({'is_terminal': ENDS}, (True, True)),
        ({'step_type': [0, 1, 2, 0, 1, 2], 'discount': [1, 1, 1, 1, 1, 0]}, (False, True)),
        ({'episode_starts': [1, 0, 0, 1, 0, 0]}, (False, False)),
        ({'episode_id': [7, 7, 7, 9, 9, 9], 'return_to_go': [11, 6, 0, 15, 8, 0]}, (False, False)),
    ],
)
def test_an_npz_is_split_at_its_marks_and_they_are_no_observations(save, marks, terminated):
    assert outline(imported(save(LEADING | marks))) == two_episodes(*terminated)


def test_done_splits_an_npz_once_the_user_says_what_it_means(save):
    source = save(LEADING | {'done': ENDS})
    assert '--episode_end=terminated' in refusal(source)
    assert outline(imported(source, '--episode_end=terminated')) == two_episodes(True, True)


@pytest.mark.parametrize(
    ('autoreset', 'expected'),
    [
        ('next_step', two_episodes(True, True)),
        ('none', [([10, 11, 12], [1, 2], [5, 6], True), ([12, 50, 51, 52], [9, 3, 4], [0, 7, 8], True)]),
        ('same_step', [([10, 11], [1, 2], [5, 6], True), ([12, 50, 51], [9, 3, 4], [0, 7, 8], True)]),
    ],
)
def test_an_action_in_the_row_after_an_end_is_for_the_user_to_settle(save, autoreset, expected):
    source = save(LEADING | {'action': [0, 1, 2, 9, 3, 4], 'terminated': ENDS})
    assert '--alignment=dreamer' in refusal(source)
    assert f'--autoreset={autoreset}' in refusal(source, '--alignment=dreamer')
    assert outline(imported(source, '--alignment=dreamer', f'--autoreset={autoreset}')) == expected


def test_steps_that_follow_their_observations_are_split_too(save):
    source = save(LEADING | {'action': [1, 2, 3, 4, 5, 6], 'terminated': ENDS})
    assert outline(imported(source, '--alignment=rlds')) == [
        ([10, 11, 12], [1, 2, 3], [0, 5, 6], True),
        ([50, 51, 52], [4, 5, 6], [0, 7, 8], True),
    ]


@pytest.mark.parametrize('table', [False, True])
def test_the_padding_of_rlds_steps_does_not_become_a_transition(save, table):
    steps = {'action': [1, 2, 0, 3, 4, 0], 'reward': [5, 6, 0, 7, 8, 0], 'is_last': ENDS}
    steps |= {'is_terminal': [0, 0, 1, 0, 0, 0]} | ({'next_obs': vectors([11, 12, 0, 51, 52, 0])} if table else {})
    source = save(LEADING | steps)
    flags = [] if table else ['--alignment=rlds']
    assert '--nokeep_last_step' in refusal(source, *flags)
    assert outline(imported(source, *flags, '--nokeep_last_step')) == two_episodes(True, False)


SEEN = vectors([10, 11, 50, 51])
ACTION = np.array([0, 2, 3, 4])  # The first row looks like Dreamer's dummy.
REWARD = np.float32([0, 6, 7, 8])
TABLE = {'obs': SEEN, 'next_obs': SEEN + 1, 'action': ACTION, 'reward': REWARD}
EXPECTED = [([10, 11, 12], [0, 2], [0, 6], True), ([50, 51, 52], [3, 4], [7, 8], False)]


@pytest.mark.parametrize('suffix', ['npz', 'hdf5'])
@pytest.mark.parametrize(
    'names',
    [
        ('observation', 'next_observation', 'action', 'reward', 'terminated'),
        ('observation', 'next_obs', 'action', 'reward', 'terminal'),
        ('state', 'next_state', 'action', 'reward', 'is_terminal'),
        ('observations', 'next_observations', 'actions', 'rewards', 'terminations'),
        ('observations', 'next_obs', 'actions', 'rewards', 'terminals'),
        ('obs', 'obs2', 'act', 'rew', 'terminated'),
        ('position', 'next_position', 'action', 'reward', 'terminated'),
    ],
)
def test_a_next_observation_declares_the_alignment_and_is_not_observed(save, names, suffix):
    columns = dict(zip(names, (SEEN, SEEN + 1, ACTION, REWARD, [0, 1, 0, 0]), strict=True))
    assert outline(imported(save(columns, suffix))) == EXPECTED


@pytest.mark.parametrize(
    'marks',
    [
        {'done': [0, 1, 0, 1], 'timeout': [0, 0, 0, 1]},
        {'not_done': [1, 0, 1, 0], 'truncated': [0, 0, 0, 1]},
        {'discount': [1, 0, 1, 1]},
        {'masks': [1, 0, 1, 1], 'dones_float': [0.0, 1, 0, 1]},
    ],
)
def test_each_way_to_mark_the_end_of_a_transition(save, marks):
    assert outline(imported(save(TABLE | marks))) == EXPECTED


def test_the_transitions_of_imitation_have_pickled_infos_and_only_dones(save):
    columns = {'obs': SEEN[:3], 'next_obs': SEEN[:3] + 1, 'acts': ACTION[:3], 'rews': REWARD[:3], 'dones': [0, 1, 1]}
    source = save(columns | {'infos': np.array([{}] * 3)})
    assert '--episode_end=terminated' in refusal(source)
    assert outline(imported(source, '--episode_end=terminated', '--time_limit=2')) == [
        ([10, 11, 12], [0, 2], [0, 6], False),
        ([50, 51], [3], [7], True),
    ]


@pytest.mark.parametrize('suffix', ['npz', 'hdf5'])
@pytest.mark.parametrize('environments', [1, 2])
def test_a_stable_baselines_buffer_has_an_axis_of_environments_and_unwritten_rows(save, environments, suffix):
    columns = {'observations': SEEN, 'next_observations': SEEN + 1, 'actions': ACTION[:, None], 'rewards': REWARD}
    columns |= {'dones': np.float32([0, 1, 0, 1]), 'timeouts': np.float32([0, 0, 0, 1])}
    buffer = {key: np.stack([np.concatenate([rows, 0 * rows])] * environments, 1) for key, rows in columns.items()}
    assert outline(imported(save(buffer, suffix))) == EXPECTED * environments


@pytest.mark.parametrize('marks', [{'terminated': [0, 1, 0, 0]}, {'episode_starts': [1, 0, 1, 0]}])
def test_the_next_episodes_start_is_not_a_next_observation(save, marks):
    source = save(TABLE | {'next_obs': vectors([11, 50, 51, 52])} | marks)
    assert '--autoreset=same_step' in refusal(source)
    first = ([10, 11], [0, 2], [0, 6], 'terminated' in marks)
    assert outline(imported(source, '--autoreset=same_step')) == [first, EXPECTED[1]]


def test_an_environment_may_reset_itself_only_when_it_terminates(save):
    marks = {'terminated': [0, 1, 0, 0], 'truncated': [0, 0, 1, 0]}
    assert '--autoreset=same_step' in refusal(save(TABLE | {'next_obs': vectors([11, 50, 70, 52])} | marks))


def test_zeros_in_place_of_a_next_observation_are_not_a_final_one(save):
    seen = np.float32([[0.1, 0.2], [0.3, 0.4]])
    columns = {'obs': seen, 'next_obs': [seen[1], [0, 0]], 'action': [1, 2], 'reward': [3, 4], 'terminated': [0, 1]}
    (episode,) = imported(save(columns))
    assert episode.terminated and not episode.metadata['final_observation_valid']


def test_a_transition_that_only_resets_is_left_out(save):
    seen = vectors([10, 11, 12, 50, 51, 52])
    columns = {'obs': seen[:-1], 'next_obs': seen[1:], 'action': [0, 2, 9, 3, 4], 'reward': [0, 6, 0, 7, 8]}
    assert outline(imported(save(columns | {'terminated': [0, 1, 0, 0, 0]}), '--autoreset=next_step')) == EXPECTED


def test_a_next_observation_of_no_known_observation_is_refused(save):
    assert 'next_obs' in refusal(save({'position': SEEN, 'next_obs': SEEN + 1, 'action': ACTION, 'reward': REWARD}))


def test_an_observation_that_is_only_named_next_stays_one(save):
    (episode,) = imported(save({'piece': [1, 1, 1, 4], 'next_piece': [4, 4, 4, 2], 'action': ACTION, 'reward': REWARD}))
    assert episode.action.tolist() == [2, 3, 4] and episode.observation['next_piece'].tolist() == [4, 4, 4, 2]
