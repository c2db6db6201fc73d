"""RLDS builders differ in what an episode's last step holds, and in where they put its flags."""

import numpy as np
import pytest

from pixelroll import datasets
from tests import support
from tests.datasets.importing import imported, refusal
from tests.support import CARTPOLE, STARPILOT, TFRECORD

FLAGS = ('is_first', 'is_last', 'is_terminal')


def steps(action, reward, discount=None, first=(0,), last=(-1,), terminal=(), seen=None):
    """One record. The flags are given as the rows where they are true, and observation t is [1, t]."""
    count = len(action)
    columns = {
        'observation': np.float32([[1, t] for t in range(count)]) if seen is None else seen,
        'action': np.float32(action)[:, None],
        'reward': np.float32(reward),
        'discount': np.float32([1] * count if discount is None else discount),
    }
    for name, rows in zip(FLAGS, (first, last, terminal), strict=True):
        columns[name] = np.isin(np.arange(count), [row % count for row in rows])
    return columns


def discrete(action, *others, **flags):
    return steps(action, *others, **flags) | {'action': np.int64(action)}


def write(folder, *records, splits=('train',)):
    import tensorflow_datasets as tfds

    (folder := folder / 'theirs').mkdir()
    step = {
        name: tfds.features.Tensor(shape=rows.shape[1:], dtype=rows.dtype.type) for name, rows in records[0].items()
    }
    identity = tfds.core.DatasetIdentity('theirs', tfds.core.Version('1.0.0'), str(folder), '')
    features = tfds.features.FeaturesDict({'steps': tfds.features.Dataset(step)})
    info = tfds.core.DatasetInfo(builder=identity, features=features)
    info.set_file_format('tfrecord')
    writer = tfds.core.SequentialWriter(info, 10)
    writer.initialize_splits(list(splits))
    writer.add_examples({split: [{'steps': record} for record in records] for split in splits})
    writer.close_all()
    return folder


def outline(dataset):
    """Each episode's rewards, whether it terminated, and whether its final observation is real."""
    return [(each.reward.tolist(), each.terminated, each.metadata['final_observation_valid']) for each in dataset]


CASES = {
    'a reward on the last step, and another episode that failed': (
        [steps([1, 2, 3], [0, 0, 1], terminal=[-1]), steps([1, 2], [0, 0], terminal=[-1])],
        [([0, 0, 1], True, False), ([0, 0], True, False)],
    ),
    'a real step at a timeout and padding at a termination': (
        [steps([1, 2], [4, 5]), steps([1, 2, 0], [6, 7, 0], [1, 0, 0], terminal=[-1])],
        [([4, 5], False, False), ([6, 7], True, True)],
    ),
    'cut off with padding, only reset, and cut off without padding': (
        [steps([1, 0], [4, 0], [1, 0], last=[]), steps([0], [0], [0], last=[]), steps([1, 2], [4, 0], last=[])],
        [([4], False, True), ([4, 0], False, False)],
    ),
    'padding of NaNs, or with an action that was never taken': (
        [steps([1, np.nan], [4, np.nan]), steps([1, 2], [4, 0]), steps([1, 0], [4, 0], [1, 0], last=[])],
        [([4], False, True)] * 3,
    ),
    'is_terminal on the last action': (
        [steps([1, 2, 0], [4, 5, 0], terminal=[1]), steps([1, 2, 0], [4, 5, 0], last=[1, 2], terminal=[1, 2])],
        [([4, 5], True, True)] * 2,
    ),
    'padded to one length': (
        [steps([1, 0, 0, 0], [4, 0, 0, 0], [0, 0, 0, 0], last=[1], terminal=[1])],
        [([4], True, True)],
    ),
    'two episodes in a record': (
        [steps([1, 0, 2, 0], [4, 0, 5, 0], first=[0, 2], last=[1, 3], terminal=[1])],
        [([4], True, True), ([5], False, True)],
    ),
    'a discount of 0 at a lost life': (
        [steps([1, 2, 3, 0], [4, 5, 6, 0], [0, 1, 1, 0])],
        [([4], True, True), ([5, 6], False, True)],
    ),
    'a discrete goal at 0': (
        [steps([1, 2, 0], [4, 5, 0], terminal=[-1], seen=np.int32([2, 1, 0]))],
        [([4, 5], True, True)],
    ),
    'zeros in place of a continuous final state': (
        [steps([1, 0], [4, 0], terminal=ends, seen=np.float32([[0.3, 0.7], [0, 0]])) for ends in ([-1], [])],
        [([4], True, False), ([4], False, False)],
    ),
    'real last steps, one of them with the discrete action 0 and no reward': (
        [discrete([1, last], [0, reward], terminal=[-1]) for last, reward in ((0, 0), (2, 1), (2, 0))],
        [([0, 0], True, False), ([0, 1], True, False), ([0, 0], True, False)],
    ),
    'real last steps, one of them with a continuous action of 0': (
        [steps([1, 0], [0, 0]), steps([1, 2], [0, 1])],
        [([0, 0], False, False), ([0, 1], False, False)],
    ),
    'real last steps in a builder that fills in neither is_last nor the discount': (
        [discrete([1, last], [3, 0], [0, 0], last=[]) for last in (0, 2)],
        [([3, 0], False, False)] * 2,
    ),
    'discrete padding in every episode': (
        [discrete([1, 0], [4, 0], terminal=ends) for ends in ([-1], [])],
        [([4], True, True), ([4], False, True)],
    ),
    'a real step at a timeout, and discrete padding after a flagged termination': (
        [discrete([1, 2], [4, 5]), discrete([1, 2, 0], [6, 7, 0], terminal=[1])],
        [([4, 5], False, False), ([6, 7], True, True)],
    ),
    'the discrete action 0 flagged as last, with its final observation': (
        [discrete([1, 0, 0], [4, 0, 0], last=[1, 2], terminal=[1, 2])],
        [([4, 0], True, True)],
    ),
    'next observations, and a last action 0 that moves nothing': (
        [discrete([1, last], [4, 0]) | {'next_observation': np.float32([[1, 1], [1, 1 + last]])} for last in (0, 1)],
        [([4, 0], False, True)] * 2,
    ),
    'next observations': (
        [steps([1, 2], [4, 0]) | {'next_observation': np.float32([[1, 1], [1, 2]])}],
        [([4, 0], False, True)],
    ),
}


@pytest.mark.parametrize('case', CASES)
def test_no_step_is_lost_and_none_is_invented(tmp_path, case):
    records, expected = CASES[case]
    assert outline(imported(write(tmp_path, *records))) == expected


def test_a_reward_after_a_termination_is_for_the_user_to_settle(tmp_path):
    source = write(tmp_path, steps([1, 2], [4, 9], [0, 1], terminal=[-1]))
    assert '--nokeep_last_step' in refusal(source)
    assert outline(imported(source, '--keep_last_step')) == [([4, 9], True, False)]
    assert outline(imported(source, '--nokeep_last_step')) == [([4], True, True)]
    assert '--nokeep_last_step' in support.ok('show', tmp_path / 'd').partition('To rebuild it')[2]


def test_blank_last_steps_at_only_one_kind_of_ending_are_for_the_user_to_settle(tmp_path):
    source = write(tmp_path, discrete([1, 2], [0, 1], terminal=[-1]), discrete([1, 0], [3, 0]))
    assert '--keep_last_step' in refusal(source)
    assert outline(imported(source, '--keep_last_step')) == [([0, 1], True, False), ([3, 0], False, False)]


def test_rewards_that_may_have_led_to_their_observations_are_for_the_user_to_settle(tmp_path):
    source = write(tmp_path, discrete([1, 2, 0], [0, 4, 5], [1, 1, 0], terminal=[-1]))
    assert '--alignment=dreamerv3' in refusal(source)
    dataset = imported(source, '--alignment=dreamerv3')
    assert outline(dataset) == [([4, 5], True, True)] and dataset[0].action.tolist() == [1, 2]
    assert outline(imported(source, '--alignment=rlds')) == [([0, 4, 5], True, False)]


def test_zeros_that_may_be_real_are_for_the_user_to_settle(tmp_path):
    source = write(tmp_path, steps([1, 0], [4, 0], terminal=[-1], seen=np.float32([[1, 0], [0, 0]])))
    assert '--zero_final=real' in refusal(source)
    assert imported(source, '--zero_final=real')[0].observation['state'].tolist() == [[1, 0], [0, 0]]
    assert outline(imported(source, '--zero_final=missing')) == [([4], True, False)]
    assert 'autoreset is for minari' in refusal(source, '--autoreset=none')


def test_splits_of_other_names_are_chosen_by_a_flag(tmp_path):
    source = write(tmp_path, steps([1, 0], [4, 0]), splits=('expert', 'random'))
    assert '--splits' in refusal(source)
    imported(source, '--splits=random,expert')
    assert outline(datasets.load(tmp_path / 'd', 'test')) == [([4], False, True)]


def test_a_shard_that_its_writer_never_listed_is_not_passed_over(tmp_path):
    source = write(tmp_path, steps([1, 0], [4, 0]))
    (source / 'theirs-train.tfrecord-00001').write_bytes((source / 'theirs-train.tfrecord-00000').read_bytes())
    assert 'theirs-train.tfrecord-00001' in refusal(source)


@pytest.mark.parametrize('last_discount', [0, 1])
def test_a_time_limit_is_whole_whatever_discount_its_padding_has(tmp_path, last_discount):
    source = write(tmp_path, steps([1, 2, 0], [4, 5, 0], [1, 1, last_discount]))
    assert outline(imported(source)) == [([4, 5], False, True)]


@pytest.mark.parametrize('recipe', [CARTPOLE, STARPILOT], ids=['cartpole', 'starpilot'])
def test_our_own_tfrecords_come_back_whole(made, tmp_path, recipe):
    original = datasets.load(made(*recipe, TFRECORD))
    n_step = f'--n_step_returns={original.manifest["n_step"]}'
    support.ok('import', made(*recipe, TFRECORD), f'--save_dir={tmp_path}', '--name=d', support.NUMPY, n_step)
    support.assert_same_episodes(datasets.load(tmp_path / 'd'), original)
