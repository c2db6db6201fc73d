"""`datasets.write`, and selecting episodes by their returns."""

import dataclasses
import weakref

import numpy as np
import pytest

from pixelroll import datasets
from pixelroll.datagen.core.errors import DataError, UsageError
from pixelroll.datasets import Episode, formats
from pixelroll.datasets.formats import npz_rows, png, tfrecord
from tests import support
from tests.datasets import synthetic
from tests.support import CARTPOLE, NUMPY, assert_same_episodes, ok, refused

each_format = pytest.mark.parametrize('format', formats.FORMATS)


def mine(rewards=(1, 2, 8), **changes):
    """An episode as a user would type it: lists, float64 and int64, and no n-step fields."""
    steps = len(rewards)
    fields = {
        'observation': {
            'pixels': np.full((steps + 1, 4, 6, 3), rewards[0] % 256, np.uint8),
            'state': np.ones((steps + 1, 2)),
        },
        'action': list(range(steps)),
        'reward': list(rewards),
        'discount': np.ones(steps),
        'n_step_return': None,
        'n_step_discount': None,
        'metadata': {'episode_id': 77, 'seed': np.int64(5)},
    }
    return Episode(**fields | changes)


@each_format
def test_ids_types_and_n_step_fields_are_set(tmp_path, format):
    episodes = [mine(), mine(discount=[1, 1, 0], n_step_return=np.zeros(3))]
    written = datasets.write(
        iter(episodes), name='d', save_dir=tmp_path, test=[mine([4])], format=format, n_step_returns=2, discount=0.5
    )
    truncated, terminated = datasets.load(tmp_path / 'd')
    assert truncated.n_step_return.tolist() == terminated.n_step_return.tolist() == [1 + 0.5 * 2, 2 + 0.5 * 8, 8]
    assert truncated.n_step_discount.tolist() == [0.25, 0.25, 0.5]
    assert terminated.n_step_discount.tolist() == [0.25, 0, 0]
    assert terminated.metadata == {'episode_id': 1, 'seed': 5, 'final_observation_valid': True}
    assert (truncated.action.dtype, truncated.observation['state'].dtype) == (np.int32, np.float32)
    assert [each.metadata['episode_id'] for each in datasets.load(tmp_path / 'd', 'test')] == [0]
    assert (written.path, written.manifest['n_step'], written.manifest['discount']) == (str(tmp_path / 'd'), 2, 0.5)
    assert episodes[0].metadata['episode_id'] == 77


@each_format
def test_it_verifies_shows_and_opens_in_tfds(tmp_path, format):
    import tensorflow_datasets as tfds

    episodes = [synthetic.episode(index, 3) for index in range(3)]
    options = {'format': format, 'n_step_returns': 2, 'discount': 0.9, 'episodes_per_shard': 2}
    written = datasets.write(episodes, name='d', save_dir=tmp_path, **options)
    assert_same_episodes(list(written), episodes)
    assert [shard['episodes'] for shard in written.manifest['shards']] == [2, 1]
    ok('verify', written.path)
    assert 'rebuild' not in ok('show', written.path)
    assert 'pixelroll.datasets.write' in (tmp_path / 'd/1.0.0/card.html').read_text()
    assert not (tmp_path / 'd/1.0.0/recipe.toml').exists()
    if not formats.FORMATS[format].tfds_readable:
        ok('package', written.path)
    loaded = tfds.load('d', data_dir=str(tmp_path), split='train', try_gcs=False)
    rewards = {int(each['episode_id']): [float(step['reward']) for step in each['steps']] for each in loaded}
    assert rewards == {index: [*episode.reward.tolist(), 0] for index, episode in enumerate(episodes)}


def test_the_same_episodes_give_the_same_files(tmp_path):
    for folder in 'ab':
        datasets.write([mine(), mine([3])], name='d', save_dir=tmp_path / folder, format='numpy')
    assert support.tree(tmp_path / 'a/d') == support.tree(tmp_path / 'b/d')


@each_format
def test_episodes_are_written_as_they_come(tmp_path, format):
    frames = []

    def episodes():
        for index in range(20):
            episode = mine([index] * 1000)
            frames.append(weakref.ref(episode.observation['pixels']))
            assert sum(each() is not None for each in frames) <= 5
            assert len(list(tmp_path.glob('d/1.0.0/d-train*'))) == index // 5  # A shard ends at 5,000 steps.
            yield episode

    written = datasets.write(episodes(), name='d', save_dir=tmp_path, format=format)
    assert written.returns.tolist() == [1000 * index for index in range(20)]


PIXELS = np.zeros((4, 4, 6, 3), np.uint8)


@pytest.mark.parametrize(
    ('bad', 'said'),
    [
        ({'reward': [1]}, 'it is a dict, not an Episode'),
        (mine(reward=[1, 2]), 'reward has the shape [2], but 3 actions need [3]'),
        (mine(reward=[1, np.nan, 2]), 'step 1: reward is not finite'),
        (mine(reward=[1, 2, 1e300]), 'step 2: reward is not finite'),
        (mine(reward=None), 'reward must be an array of numbers'),
        (mine(reward=[1, [2, 3], 4]), 'reward is not an array'),
        (mine(discount=[0.99] * 3), 'step 0: discount must be 1'),
        (mine(action=[]), 'action is empty'),
        (mine(action=[0, 1, 2**31]), 'action has integers that do not fit'),
        (mine(action=[0.5, 1, 2]), 'action must be [T] integers or [T, A] floats'),
        (mine(action=np.zeros((3, 2))), "action is float32 with rows of shape [2], but the first episode's is int32"),
        (mine(observation=PIXELS), 'observation must be a dict'),
        (mine(observation={'pixels': PIXELS}), 'observation/state is missing'),
        (mine(observation={'pixels': PIXELS[:3]}), 'observation/pixels has 3 rows, but 3 actions need 4'),
        (mine(observation={'pixels': PIXELS / 255}), 'observation/pixels must be [T+1, H, W, 3] uint8'),
        (mine(observation={'a/b': PIXELS}), "observation has the key 'a/b'"),
        (mine(log_prob=np.zeros(3)), "log_prob is float32 with rows of shape [], but the first episode's is missing"),
        (mine(metadata={}), "metadata['seed'] is missing"),
        (mine(metadata={'seed': 2**63}), "but the first episode's is an int of 64 bits"),
        (mine(metadata={'seed': 0.5}), "metadata['seed'] must be an int, a bool or a str; got float"),
        (mine(metadata={'seed': 'a\0'}), "metadata['seed'] has a NUL"),
        (mine(metadata={'terminated': True}), "metadata has the key 'terminated', which RLDS uses"),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
@pytest.mark.filterwarnings('error')
def test_a_bad_episode_is_named_with_its_field_and_nothing_is_left(tmp_path, bad, said):
    with pytest.raises(UsageError, match='Episode 1 of `episodes` cannot be stored') as caught:
        datasets.write([mine(), bad], name='d', save_dir=tmp_path, format='numpy')
    assert said in str(caught.value)
    assert not [path for path in tmp_path.rglob('*') if path.is_file()]


@pytest.mark.parametrize(
    ('arguments', 'said'),
    [
        ({'episodes': []}, '`episodes` is empty'),
        ({'episodes': mine()}, '`episodes` must be an iterable'),
        ({'test': [mine(metadata={})]}, 'Episode 0 of `test`'),
        ({'name': '../d'}, 'name'),
        ({'format': 'hdf5'}, '`format` must be one of tfrecord, numpy'),
        ({'compression': 'zstd'}, '`compression` must be one of png'),
        ({'episodes_per_shard': 0}, 'episodes_per_shard'),
        ({'env_name': 'dm-cartpole-swingup'}, r'takes actions of float\d+\[1\]'),
        ({'env_options': {'action_repeat': 2}}, 'needs `env_name`'),
    ],
)
def test_bad_arguments_are_named(tmp_path, arguments, said):
    with pytest.raises(UsageError, match=said):
        datasets.write(**{'episodes': [mine()], 'name': 'd', 'save_dir': tmp_path} | arguments)


def test_an_episode_too_large_for_a_record_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tfrecord, 'MAX_RECORD_BYTES', 50_000)
    with pytest.raises(UsageError, match=r"Episode 1 .* TFRecord holds at most 2; use `format='numpy'`"):
        datasets.write([mine(), mine([0] * 100)], name='d', save_dir=tmp_path)


def failing(error):
    yield from [mine([5]), mine([6]), mine([7])]
    raise error


@pytest.mark.parametrize('error', [FileNotFoundError('my own file'), KeyboardInterrupt()], ids=repr)
def test_an_existing_dataset_outlasts_a_refused_or_failed_write(tmp_path, error):
    where = {'name': 'd', 'save_dir': tmp_path, 'format': 'numpy', 'episodes_per_shard': 2}
    datasets.write([mine()], **where)
    before = support.tree(tmp_path / 'd')
    with pytest.raises(UsageError, match=r'already holds a dataset.*`overwrite=True`'):
        datasets.write([mine([3])], **where)
    with pytest.raises(type(error)) as caught:
        datasets.write(failing(error), overwrite=True, **where)
    assert caught.value is error and support.tree(tmp_path / 'd') == before


def test_a_failed_write_keeps_its_finished_shards_but_never_passes_for_whole(tmp_path):
    where = {'name': 'd', 'save_dir': tmp_path, 'format': 'numpy', 'episodes_per_shard': 2}
    with pytest.raises(RuntimeError) as caught:
        datasets.write(failing(RuntimeError()), **where)
    assert 'The first 2 episodes are kept' in caught.value.__notes__[0]
    assert 'unfinished' in refused('package', tmp_path / 'd')
    with pytest.raises(DataError, match='write it again with `overwrite=True`'):
        datasets.load(tmp_path / 'd')
    with pytest.raises(UsageError, match='already holds an unfinished dataset'):
        datasets.write([mine()], **where)
    kept = datasets.load(tmp_path / 'd', partial=True)
    assert datasets.write(kept, overwrite=True, **where).returns.tolist() == [5, 6]


def test_a_writer_whose_folder_was_taken_over_stops_and_leaves_the_other_whole(tmp_path):
    where = {'name': 'd', 'save_dir': tmp_path, 'format': 'numpy', 'episodes_per_shard': 1}

    def overtaken():
        yield mine([1])
        datasets.write([mine([2]), mine([3])], overwrite=True, **where)
        yield mine([4])

    with pytest.raises(DataError, match='replaced during this run'):
        datasets.write(overtaken(), **where)
    assert datasets.load(tmp_path / 'd').returns.tolist() == [2, 3]


def test_a_selection_replaces_its_own_dataset_and_keeps_its_settings(tmp_path):
    ok('generate', *CARTPOLE, NUMPY, '--n_step_returns=3', '--name=d', f'--save_dir={tmp_path}')
    assert (tmp_path / 'd/1.0.0/recipe.toml').exists()
    source = datasets.load(tmp_path / 'd')
    best = source.select(min_return=np.median(source.returns))
    expected = [
        dataclasses.replace(episode, metadata={**episode.metadata, 'episode_id': index})
        for index, episode in enumerate(best)
    ]
    written = datasets.write(best, name='d', save_dir=tmp_path, format='numpy', overwrite=True)
    assert_same_episodes(list(written), expected)
    assert len(written) == 3 and written.manifest['env'] == source.manifest['env']
    assert not (tmp_path / 'd/1.0.0/recipe.toml').exists()  # The old recipe would give other episodes.
    with written.make_env(frame_stack=1) as env:
        first = env.reset(expected[0].metadata['seed']).observation['pixels']
    np.testing.assert_array_equal(first, expected[0].observation['pixels'][0])
    ok('verify', written.path)
    assert 'was not made by `generate`' in refused('generate', *CARTPOLE, NUMPY, '--name=d', f'--save_dir={tmp_path}')


def test_a_named_environment_is_recorded_and_checked(tmp_path):
    where = {'save_dir': tmp_path, 'format': 'numpy', 'env_name': 'dm-cartpole-swingup'}
    episode = mine(observation={'state': np.zeros((4, 5))}, action=np.zeros((3, 1)))
    written = datasets.write([episode], name='d', env_options={'action_repeat': 4}, **where)
    assert written.manifest['env']['action_repeat'] == 4
    with pytest.raises(UsageError, match='it has 3 steps, but dm-cartpole-swingup stops after 2'):
        datasets.write([episode], name='e', env_options={'action_repeat': 500}, **where)


@each_format
def test_returns_follow_selections_and_decode_no_frame(tmp_path, monkeypatch, format):
    episodes = [mine(rewards) for rewards in ([1, 2], [-4], [10, 0.5, 0], [3], [7, 7])]
    datasets.write(episodes, name='d', save_dir=tmp_path, format=format, episodes_per_shard=2)
    monkeypatch.delattr(png, 'decode')
    monkeypatch.delattr(npz_rows._Chunks, '_decompress')
    whole = datasets.load(tmp_path / 'd')
    assert whole.select(episode_id=[1, 4]).returns.tolist() == [-4, 14]  # Before the whole split's are known.
    assert whole.returns.tolist() == [3, -4, 10.5, 3, 14]
    whole.returns[:] = 0  # The caller's own copy.
    assert whole.select(min_return=3, max_return=10.5).returns.tolist() == [3, 10.5, 3]
    assert whole.select(whole.returns > 4).returns.tolist() == [10.5, 14]
    for mistake in ({'episode_id': whole.returns > 4}, {'episode_id': '1'}, {'where': [True]}, {'where': [2, 4]}):
        with pytest.raises(UsageError):
            whole.select(**mistake)
    assert whole.select(max_return=0).returns.tolist() == [-4]
    assert whole.select(min_return=0).select(episode_id=range(3), min_return=4).returns.tolist() == [10.5]
    assert whole.select(min_return=99).select(max_return=100).returns.shape == (0,)
    assert whole.select(min_return=0).is_subset and not whole.select(min_return=-4).is_subset
    monkeypatch.undo()
    assert [each.metadata['episode_id'] for each in whole.select(min_return=4)] == [2, 4]
    for bounds in ({'min_return': '3'}, {'max_return': np.nan}, {'min_return': 2, 'max_return': 1}):
        with pytest.raises(UsageError, match='_return`'):
            whole.select(**bounds)
