"""Each tool's files are written here as that tool writes them, from episodes whose numbers tell their own place."""

import gzip
import hashlib
import json
import os
import pickle

import h5py
import numpy as np
import pytest

from pixelroll import datasets
from tests import support
from tests.support import NUMPY, ok, refused

SAMPLES = support.ROOT.parent / 'shared' / 'samples'
LENGTHS = (3, 1, 4)  # The second terminates.


def frames(index, side=5):
    """[T+1, side, side, 3]: red tells the episode, green the step and blue the column."""
    rows = np.zeros((LENGTHS[index] + 1, side, side, 3), np.uint8)
    rows[..., 0], rows[..., 1], rows[..., 2] = 50 * index + 2, 40 * np.arange(len(rows))[:, None, None], np.arange(side)
    return rows


def actions(index):
    return np.float32([[index + 1, step / 4] for step in range(LENGTHS[index])])


def rewards(index):
    return np.float32(10 * index + 1 + np.arange(LENGTHS[index]))


def discounts(index):
    return np.float32([1] * (LENGTHS[index] - 1) + [index != 1])


def led(index):
    """Row t's action and reward led to observation t."""
    columns = {'action': actions(index), 'reward': rewards(index), 'discount': discounts(index)}
    return {name: np.concatenate([np.full_like(each[:1], name == 'discount'), each]) for name, each in columns.items()}


def write_dreamer(folder, discount='discount'):
    for index in range(3):
        rows = {discount if name == 'discount' else name: each.astype(np.float16) for name, each in led(index).items()}
        steps = np.arange(LENGTHS[index] + 1, dtype=np.float16)
        rows |= {'image': frames(index), 'velocity': np.stack([steps, -steps], 1), 'height': steps + 7}
        np.savez_compressed(folder / f'20200101T00000{index}-{"ab" * 16}-{len(steps)}.npz', **rows)


def write_exorl(folder):
    for index in range(3):
        rows = {name: each.reshape(len(each), -1) for name, each in led(index).items()}
        stacks = np.concatenate([frames(index)[[0, *range(LENGTHS[index])]], frames(index)], 3).transpose(0, 3, 1, 2)
        physics = np.full((len(stacks), 2), 0.1)
        np.savez(folder / f'episode_{index + 9}_{LENGTHS[index]}.npz', observation=stacks, physics=physics, **rows)


def write_vd4rl(folder):
    """In two shards, which part inside the first episode."""
    columns = {name: np.concatenate([led(index)[name] for index in range(3)]) for name in led(0)}
    columns['observation'] = np.concatenate([frames(index) for index in range(3)]).transpose(0, 3, 1, 2)
    columns['step_type'] = [kind for length in LENGTHS for kind in (0, *[1] * (length - 1), 2)]
    for number, part in ((9, slice(2)), (10, slice(2, None))):
        with h5py.File(folder / f'shard_{number}.hdf5', 'w') as file:
            file.update({name: each[part] for name, each in columns.items()})


def flat(part):
    return np.concatenate([part(index) for index in range(3)])


def write_softlearning(folder):
    pool = {
        'observations': {'pixels': flat(lambda index: frames(index)[:-1])},
        'next_observations': {'pixels': flat(lambda index: frames(index)[1:])},
        'actions': flat(actions),
        'rewards': flat(rewards)[:, None],
        'terminals': flat(discounts)[:, None] == 0,
        'episode_index_forwards': np.uint64(flat(lambda index: range(LENGTHS[index])))[:, None],
        'episode_index_backwards': np.uint64(flat(lambda index: range(LENGTHS[index])[::-1]))[:, None],
    }
    for number, protocol, part in ((9, 2, slice(6)), (10, 5, slice(6, None))):
        cut = {k: {'pixels': v['pixels'][part]} if isinstance(v, dict) else v[part] for k, v in pool.items()}
        (folder / f'checkpoint_{number}').mkdir()
        (folder / f'checkpoint_{number}/replay_pool.pkl').write_bytes(gzip.compress(pickle.dumps(cut, protocol)))
        (folder / f'checkpoint_{number}/checkpoint.pkl').write_bytes(pickle.dumps(print))


def write_make_dataset(folder):
    parts = [flat(lambda index: frames(index)[:-1]), flat(actions), flat(rewards)[:, None]]
    parts += [flat(lambda index: frames(index)[1:]), flat(discounts)[:, None]]
    parts = [np.concatenate([each, np.zeros_like(each[:2])]) for each in parts]
    for shard in range(2):
        data = pickle.dumps(tuple(each[5 * shard : 5 * shard + 5] for each in parts))
        (folder / f'pixels-dm-cheetah-run__100__10__{shard}.npy').write_bytes(data)


def write_rlds(folder):
    import tensorflow_datasets as tfds

    def episode(index):
        last = np.arange(LENGTHS[index] + 1) == LENGTHS[index]
        steps = {'observation': {'image': frames(index), 'instruction': ['go'] * len(last)}, 'is_first': last[::-1]}
        steps |= {'is_last': last, 'is_terminal': last & (index == 1)}
        steps |= {name: np.concatenate([each[1:], each[:1] * 0]) for name, each in led(index).items()}
        return {'steps': steps}

    step = {'observation': {'image': tfds.features.Image(shape=(5, 5, 3)), 'instruction': tfds.features.Text()}}
    step |= {'action': tfds.features.Tensor(shape=(2,), dtype=np.float32), 'reward': np.float32, 'discount': np.float32}
    step |= dict.fromkeys(('is_first', 'is_last', 'is_terminal'), np.bool_)
    features = tfds.features.FeaturesDict({'steps': tfds.features.Dataset(step)})
    splits = {'train': [(index, episode(index)) for index in range(3)], 'val': [(0, episode(2))]}
    tfds.dataset_builders.store_as_tfds_dataset(
        'theirs', '1.0.0', features, splits, data_dir=folder, disable_shuffling=True
    )


def write_tf_agents(folder, boundaries=True, jpeg=False):
    from pixelroll.policies.framework import agents, tf

    trajectory, rows = agents('trajectories.trajectory').Trajectory, []
    for index, length in enumerate(LENGTHS):
        types = np.int32([0, *[1] * (length - 1), 2, 0])
        after = {name: np.roll(each, -1, 0) for name, each in led(index).items()}
        for t in range(length + boundaries):
            following = (types[t + 1], after['reward'][t], after['discount'][t])
            rows.append(trajectory(types[t], frames(index)[t], after['action'][t], np.int32(70 + index), *following))
    spec = tf.nest.map_structure(lambda each: tf.TensorSpec(each.shape, each.dtype), rows[0])
    name = 'theirs.tfrecord' if boundaries else 'procgen-maze-200-0__25000000__8.tfrecord.shard-0-of-1'
    observer = agents('utils.example_encoding_dataset').TFRecordObserver
    writer = observer(str(folder / name), spec, py_mode=True, compress_image=jpeg)
    for row in rows:
        writer(row)
    writer.close()


def write_minari(folder):
    import gymnasium
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    spaces = gymnasium.spaces.Box(0, 255, (32, 32, 3), np.uint8), gymnasium.spaces.Box(-9, 9, (2,))
    storage = MinariStorage.new(folder / 'data', *spaces)
    for index in range(3):
        ended = discounts(index) == 0
        cut = (np.arange(LENGTHS[index]) == LENGTHS[index] - 1) & ~ended
        fields = (frames(index, 32), actions(index), rewards(index), ended, cut)
        storage.update_episodes([EpisodeBuffer(None, index + 5, None, *fields)])


@pytest.fixture
def source(tmp_path):
    (folder := tmp_path / 'their files').mkdir()
    (folder / 'README.txt').write_text('Not data.')
    (folder / '._copy.npz').write_text('What macOS leaves beside each file.')
    return folder


def imported(source, *flags, save_dir=None):
    save_dir, before = save_dir or source.parent, support.tree(source)
    out = ok(
        'import', source, f'--save_dir={save_dir}', '--name=d', NUMPY, '--n_step_returns=2', '--discount=0.5', *flags
    )
    assert support.tree(source) == before
    assert 'Nothing was replayed' in ok('verify', save_dir / 'd')
    return datasets.load(save_dir / 'd'), out


def assert_content(dataset, side=5, within=0, final=True):
    assert len(dataset) == 3
    for index, episode in enumerate(dataset):
        expected = frames(index, side)
        expected[-1] = expected[-1 if final else -2]
        np.testing.assert_allclose(episode.observation['pixels'].astype(int), expected, atol=within)
        assert episode.observation['pixels'].dtype == np.uint8 and episode.log_prob is None
        assert episode.metadata['final_observation_valid'] == final and episode.metadata['episode_id'] == index
        for name, part in (('action', actions), ('reward', rewards), ('discount', discounts)):
            np.testing.assert_array_equal(getattr(episode, name), part(index), strict=True)
    assert dataset[0].n_step_return.tolist() == [1 + 0.5 * 2, 2 + 0.5 * 3, 3]


@pytest.mark.parametrize(
    ('write', 'format', 'said'),
    [
        (write_dreamer, 'dreamer', 'joins velocity, height'),
        (lambda folder: write_dreamer(folder, 'pcont'), 'dreamer', 'no log_prob, physics, seed, policy'),
        (write_exorl, 'exorl', 'stacked 2 frames'),
        (write_vd4rl, 'vd4rl', 'no log_prob'),
        (write_softlearning, 'softlearning', 'no log_prob'),
        (write_make_dataset, 'make_dataset', 'never written, was left out (2 times)'),
        (write_rlds, 'rlds', 'instruction was left out'),
        (write_tf_agents, 'tf_agents', 'no log_prob'),
    ],
)
def test_each_format_is_detected_and_aligned(source, write, format, said):
    write(source)
    dataset, out = imported(source)
    assert_content(dataset)
    assert f'in the format {format}' in out and said in out and dataset.manifest['origin']['format'] == format
    if format == 'dreamer':
        assert dataset[1].observation['state'].tolist() == [[0, 0, 7], [1, -1, 8]]
    if format == 'exorl':
        assert dataset[1].physics.tolist() == [[0.1, 0.1]] * 2
    if format == 'rlds':
        assert datasets.load(source.parent / 'd', 'test')[0].reward.tolist() == [21, 22, 23, 24]


def test_the_scripts_records_have_jpegs_levels_and_no_final_observation(source):
    write_tf_agents(source, boundaries=False, jpeg=True)
    dataset, out = imported(source)
    assert_content(dataset, within=4, final=False)
    assert [episode.metadata['level_seed'] for episode in dataset] == [70, 71, 72]
    assert 'JPEG' in out and 'rewards are not those of the environment' in out and 'missing' in out
    assert len(dataset.indexed_transitions()) == 2 + 1 + 3


def test_tf_agents_keeps_log_probabilities_and_a_final_state_of_0(source):
    from pixelroll.policies.framework import agents, tf

    trajectory = agents('trajectories.trajectory').Trajectory
    rows = []
    for t, (kind, following) in enumerate([(0, 1), (1, 2), (2, 0)]):
        seen = {'cell': np.int32(2 - t)}
        info = {'log_probability': np.float32(-t - 1)}
        after = (np.int32(following), np.float32(t < 2), np.float32(t != 1))
        rows.append(trajectory(np.int32(kind), seen, np.int32(1), info, *after))
    spec = tf.nest.map_structure(lambda each: tf.TensorSpec(each.shape, each.dtype), rows[0])
    observer = agents('utils.example_encoding_dataset').TFRecordObserver
    writer = observer(str(source / 'theirs.tfrecord'), spec, py_mode=True)
    for row in rows:
        writer(row)
    writer.close()
    (episode,), _ = imported(source)
    assert episode.log_prob.tolist() == [-1, -2]
    assert episode.observation['state'].tolist() == [[2], [1], [0]] and episode.terminated


def test_tf_agents_keeps_an_unrewarded_last_step_if_another_file_shows_that_they_are_real(source):
    from pixelroll.policies.framework import agents, tf

    trajectory = agents('trajectories.trajectory').Trajectory
    observer = agents('utils.example_encoding_dataset').TFRecordObserver
    for last_reward in (0, 1):
        rows = [
            trajectory(
                np.int32(kind), np.float32([1, kind]), np.int32(1), (), np.int32(2 - kind), reward, np.float32(1)
            )
            for kind, reward in ((0, np.float32(3)), (2, np.float32(last_reward)))
        ]
        spec = tf.nest.map_structure(lambda each: tf.TensorSpec(each.shape, each.dtype), rows[0])
        writer = observer(str(source / f'{last_reward}.tfrecord'), spec, py_mode=True)
        for row in rows:
            writer(row)
        writer.close()
    assert [episode.reward.tolist() for episode in imported(source)[0]] == [[3, 0], [3, 1]]


def test_what_minari_writes(source):
    write_minari(source)
    dataset, out = imported(source)
    assert_content(dataset, side=32, within=4)
    assert 'JPEG' in out and [episode.metadata['seed'] for episode in dataset] == [5, 6, 7]


@pytest.mark.parametrize('convert', [np.uint8, np.float32, lambda rows: np.float32(rows) / 255])
def test_gen_dgrl_never_brings_the_next_levels_frame(source, convert):
    rows = np.random.default_rng(0).integers(0, 256, (1001, 3, 64, 64), np.uint8)
    for index, steps in enumerate((2, 1000) if convert is np.uint8 else (2,)):
        columns = {'actions': np.full((steps, 1), 4), 'rewards': np.ones((steps, 1), np.float32)}
        columns |= {'observations': convert(rows[: steps + 1]), 'dones': np.arange(steps)[:, None] == steps - 1}
        np.savez(source / f'20230101T000000_{index}_{steps}_17_-2.00.npz', **columns)
    dataset, _ = imported(source, '--env_name=procgen-coinrun-200-0')
    assert np.array_equal(dataset[0].observation['pixels'], rows[[0, 1, 1]].transpose(0, 2, 3, 1))
    assert dataset[0].metadata == {'episode_id': 0, 'final_observation_valid': False, 'level_seed': 17}
    assert dataset[0].action.tolist() == [4, 4]
    assert [episode.terminated for episode in dataset] == [True, False][: len(dataset)]  # 1000 is the time limit.


class Trap:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_a_pickle_runs_nothing(source):
    marker = source.parent / 'made'
    pointers = Trap(np.ndarray, ((1,), np.dtype(object), bytes(8)))
    for payload, said in ((Trap(os.mkdir, (str(marker),)), 'posix.mkdir'), ((pointers,) * 5, 'Cannot import')):
        (source / 'x.npy').write_bytes(pickle.dumps(payload))
        assert said in refused('import', source, f'--save_dir={source.parent}', '--name=d')
    assert not marker.exists()


def tear(path, keep=0.6):
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])


def last(folder, pattern):
    return max(path for path in folder.rglob(pattern) if not path.name.startswith('.'))


def edit_npz(path, **changes):
    rows = dict(np.load(path))
    np.savez(path, **{name: each for name, each in (rows | {k: f(rows[k]) for k, f in changes.items()}).items()})


@pytest.mark.parametrize(
    ('write', 'pattern', 'spoil', 'said'),
    [
        (write_dreamer, '*.npz', tear, 'zip'),
        (write_dreamer, '*.npz', lambda path: np.savez(path, weights=[1]), 'no layout'),
        (write_dreamer, '*.npz', lambda path: edit_npz(path, action=lambda each: each + 1), 'ambiguous'),
        (write_dreamer, '*.npz', lambda path: edit_npz(path, reward=lambda each: each[1:]), 'differ in length'),
        (write_dreamer, '*.npz', lambda path: edit_npz(path, reward=lambda each: each * np.nan), 'not finite'),
        (
            write_dreamer,
            '*.npz',
            lambda path: edit_npz(path, discount=lambda each: each * 0),
            'before its episode ends',
        ),
        (write_dreamer, '*.npz', lambda path: edit_npz(path, image=lambda each: each[:, 1:]), 'type and shape'),
        (write_dreamer, '*.npz', lambda path: write_vd4rl(path.parent), ''),
        (write_vd4rl, '*.hdf5', tear, 'truncated'),
        (write_softlearning, 'replay_pool.pkl', tear, 'ended'),
        (write_make_dataset, '*.npy', tear, 'truncated'),
        (write_tf_agents, '*.tfrecord', tear, 'cut short'),
        (
            write_tf_agents,
            '*.tfrecord',
            lambda path: path.with_suffix('.tfrecord.spec').unlink(),
            'no theirs.tfrecord.spec',
        ),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(source, write, pattern, spoil, said):
    write(source)
    spoil(path := last(source, pattern))
    line = refused('import', source, f'--save_dir={source.parent}/data', '--name=d')
    assert (path.name in line and said in line) if said else '--source_format' in line
    assert not (source.parent / 'data').exists()


def test_a_second_import_mends_the_first_and_replaces_nothing_else(source):
    write_dreamer(source)
    imported(source)
    whole = support.tree(source.parent / 'd')
    support.flip_byte(support.shard_paths(source.parent / 'd')[0])
    imported(source)
    assert support.tree(source.parent / 'd') == whole
    last(source, '*.npz').unlink()
    assert '--overwrite' in refused('import', source, f'--save_dir={source.parent}', '--name=d', NUMPY)
    assert support.tree(source.parent / 'd') == whole
    assert len(imported(source, '--overwrite')[0]) == 2


def test_the_scripts_runs_are_kept_apart_and_an_environment_must_fit(source):
    write_make_dataset(source)
    flags = (f'--save_dir={source.parent}', '--name=d', NUMPY)
    assert 'correct --env_name' in refused('import', source, *flags, '--env_name=dm-finger-spin')
    assert 'perhaps 250' in refused('import', source, *flags, '--env_name=dm-cheetah-run', '--action_repeat=500')
    last(source, '*.npy').rename(source / 'pixels-dm-walker-walk__100__10__0.npy')
    assert 'several datasets' in refused('import', source, *flags)


def test_dreamers_extra_columns_are_not_observations_and_its_actions_keep_their_width(source, tmp_path):
    action = np.eye(5, dtype=np.float32)[[0, 1, 0, 2]] * [[0], [1], [1], [1]]
    np.savez(source / 'a.npz', **led(0) | {'action': action, 'image': frames(0), 'logprob': [0.0, -1, -2, -3]})
    np.savez(source / 'stats.npz', mean=[1])
    (episode,) = imported(source, '--source_format=dreamer')[0]
    assert list(episode.observation) == ['pixels'] and episode.log_prob.tolist() == [-1, -2, -3]
    ok('export', tmp_path / 'd', tmp_path / 'out', '--format=dreamer')
    np.testing.assert_array_equal(np.load(last(tmp_path / 'out', '*.npz'))['action'], action)


def test_separate_folders_are_merged_only_when_each_is_given(source):
    for name in ('train_episodes', 'eval_episodes'):
        (source / name).mkdir()
        write_dreamer(source / name)
    flags = (f'--save_dir={source.parent}', '--name=d', NUMPY)
    assert 'several datasets' in refused('import', source, *flags)
    assert 'takes actions of float32[6]' in refused(
        'import', source / 'eval_episodes', *flags, '--env_name=dm-walker-run'
    )
    assert '6 episodes' in ok('import', *source.glob('*_episodes'), *flags)


@pytest.mark.skipif(not SAMPLES.exists(), reason='the files that other projects wrote are not here')
def test_files_that_other_projects_wrote(tmp_path):
    door, maze, minari = (
        imported(SAMPLES / name, save_dir=tmp_path / name)[0]
        for name in ('tf_agents_door', 'tf_agents_antmaze', 'minari')
    )
    assert (len(door), door.num_steps, door[0].action.shape) == (11, 1700, (200, 28))
    assert (maze.num_steps, sum(each.reward.sum() for each in maze), sum(each.terminated for each in maze)) == (
        18,
        11,
        11,
    )
    expected = json.loads((SAMPLES / 'minari/expected.json').read_text())
    assert [hashlib.sha256(each.observation['pixels']).hexdigest() for each in minari] == expected['frames_sha256']
    assert [each.reward.sum() for each in minari] == expected['returns']
