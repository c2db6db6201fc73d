"""`datasets.merge` on episodes of noise. tests/pipelines/test_merge.py replays merges in the simulator."""

import dataclasses
import logging
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from pixelroll import datasets, pipelines
from pixelroll.datagen import DataError, UsageError
from pixelroll.datasets.formats import png
from pixelroll.datasets.storage.store import Store
from tests.datasets.synthetic import KINDS, episode, stored
from tests.support import assert_same_episodes, flip_byte, ok, refused, shard_bytes, shard_paths, tree

TFRECORD, ZSTD, RAW = KINDS


def noise(first, count, steps=3, **options):
    """Episodes with the ids 0, 1, 2 and so on. Another `first` gives other content."""
    made = [episode(first + index, steps + index % 3, **options) for index in range(count)]
    return [with_metadata(each, episode_id=index) for index, each in enumerate(made)]


def with_metadata(each, **changes):
    return dataclasses.replace(each, metadata={**each.metadata, **changes})


def as_merged(*picks):
    """Returns the expected episodes of a merge, from pairs of a source's name and its episodes."""
    pairs = [(name, each) for name, episodes in picks for each in episodes]
    return [
        with_metadata(each, episode_id=index, source_dataset=name, source_episode_id=each.metadata['episode_id'])
        for index, (name, each) in enumerate(pairs)
    ]


def origins(dataset):
    return [(each.metadata['source_dataset'], each.metadata['source_episode_id']) for each in dataset]


@pytest.mark.parametrize('kind', KINDS, ids=str)
def test_any_formats_merge_into_any_with_exactly_their_episodes(tmp_path, kind):
    contents = {name: noise(10 * index, 3, steps=17) for index, name in enumerate('abc')}
    paths = [stored(tmp_path, contents[name], each, name=name) for name, each in zip('abc', KINDS, strict=True)]
    merged = datasets.merge(paths, name='m', save_dir=tmp_path, format=kind[0], compression=kind[1])
    assert_same_episodes(merged, as_merged(*contents.items()))
    assert origins(merged.select(source_dataset='b')) == [('b', 0), ('b', 1), ('b', 2)]
    assert '9 episodes checked' in ok('verify', merged.path)


@pytest.mark.parametrize('kind', [TFRECORD, ZSTD], ids=str)
def test_frames_are_copied_and_neither_decoded_nor_encoded(tmp_path, monkeypatch, kind):
    first, second = noise(0, 3, steps=17), noise(10, 3)
    paths = [stored(tmp_path, first, kind, name='a'), stored(tmp_path, second, kind, name='b')]
    with monkeypatch.context() as patch:
        for name in ('encode', 'decode'):
            patch.setattr(png, name, lambda *_: pytest.fail('a PNG was encoded or decoded'))
        patch.setattr(
            'pixelroll.datasets.formats.encoded.EncodedFrames.__array__', lambda *_, **__: pytest.fail('decoded')
        )
        merged = datasets.merge(paths, name='m', save_dir=tmp_path, episodes_per_shard=2)
    reference = stored(tmp_path / 'encoded', as_merged(('a', first), ('b', second)), kind, name='m')
    assert shard_bytes(merged.path) == shard_bytes(reference)


def test_filters_combine_and_apply_to_both_splits(tmp_path):
    train, test = noise(0, 12), noise(20, 8)
    path = stored(tmp_path, train, name='a', test=test)
    datasets.merge(
        path, name='m', save_dir=tmp_path, min_return=-2, max_return=1.5, where=lambda each: each['episode_id'] != 4
    )
    for split, episodes in (('train', train), ('test', test)):
        kept = [each for each in episodes if -2 <= each.reward.sum() <= 1.5 and each.metadata['episode_id'] != 4]
        assert len(kept) < len(episodes) - 1
        assert_same_episodes(datasets.load(tmp_path / 'm', split), as_merged(('a', kept)))


def test_a_source_or_a_test_split_that_is_filtered_out_is_named(tmp_path, caplog):
    a = stored(tmp_path, noise(0, 3), name='a', test=noise(10, 1))
    b = stored(tmp_path, noise(20, 1), name='b')
    with caplog.at_level(logging.WARNING, 'pixelroll'):
        datasets.merge([a, b], name='m', save_dir=tmp_path, where=lambda each: each['episode_id'] > 0)
    assert caplog.messages == [
        'The merge takes no episode from the train split of b.',
        'The merge takes no episode from the test split of a.',
    ]


def test_a_limit_keeps_each_sources_share(tmp_path):
    paths = [stored(tmp_path, noise(0, 9), name='a'), stored(tmp_path, noise(10, 3), name='b')]
    out = ok('merge', *paths, '--name=m', f'--save_dir={tmp_path}', '--max_episodes=5')
    assert origins(datasets.load(tmp_path / 'm')) == [('a', 0), ('a', 1), ('a', 2), ('a', 3), ('b', 0)]  # 3.75, 1.25
    assert 'a gave 4 of 9 training episodes.\nb gave 1 of 3 training episodes.' in out


def test_a_loaded_split_gives_only_itself_and_stays_in_that_split(tmp_path):
    a = stored(tmp_path, noise(0, 2), name='a', test=noise(10, 2))
    b = stored(tmp_path, noise(20, 2), name='b', test=noise(30, 2))
    result = pipelines.merge(
        [datasets.load(b, 'test').select(episode_id=1), datasets.load(a)], name='m', save_dir=tmp_path
    )
    assert origins(datasets.load(result)) == [('a', 0), ('a', 1)]
    assert origins(datasets.load(result, 'test')) == [('b', 1)]
    with pytest.raises(UsageError, match='no training episodes'):
        datasets.merge(datasets.load(b, 'test'), name='other', save_dir=tmp_path)


def test_a_merge_of_merges_names_the_first_sources_and_keeps_namesakes_apart(tmp_path):
    one, two, three = (stored(tmp_path / str(first), noise(first, 2), name='a') for first in (0, 10, 20))
    left = datasets.merge([one, two], name='left', save_dir=tmp_path)
    right = datasets.merge([three, two], name='right', save_dir=tmp_path)
    merged = datasets.merge([left.select(episode_id=[0, 1, 2]), right], name='m', save_dir=tmp_path)
    expected = as_merged(('a', noise(0, 2)), ('a_2', noise(10, 1)), ('a_3', noise(20, 2)), ('a_2', noise(10, 2)[1:]))
    assert_same_episodes(merged, expected)
    assert [source['name'] for source in merged.manifest['origin']['sources']] == ['a', 'a_2', 'a_3']


def test_an_episode_that_several_sources_hold_is_stored_once(tmp_path, caplog):
    short = datasets.load(stored(tmp_path, noise(0, 3), name='short'))
    extended = stored(tmp_path, noise(0, 4), TFRECORD, name='extended')
    sources = [short.select(episode_id=[0, 1]), short.select(episode_id=[1, 2]), extended]
    with caplog.at_level(logging.WARNING, 'pixelroll'):
        merged = datasets.merge(sources, name='m', save_dir=tmp_path)
    assert origins(merged) == [('short', 0), ('short', 1), ('short', 2), ('extended', 3)]
    assert '4 episodes repeat those of an earlier dataset' in caplog.text


def test_equal_actions_do_not_make_a_duplicate_and_a_sources_own_repeats_stay(tmp_path):
    (first,) = noise(0, 1, bare=True)
    other_frames = dataclasses.replace(first, observation={'pixels': first.observation['pixels'] ^ 1})
    paths = [
        stored(tmp_path, [first, with_metadata(first, episode_id=1)], name='a'),
        stored(tmp_path, [other_frames], name='b'),
    ]
    assert origins(datasets.merge(paths, name='m', save_dir=tmp_path)) == [('a', 0), ('a', 1), ('b', 0)]


def test_a_test_episode_that_another_source_trains_on_is_refused(tmp_path):
    a = stored(tmp_path, noise(0, 2), name='a', test=noise(10, 2))
    b = stored(tmp_path, noise(11, 1, steps=4), name='b')
    with pytest.raises(UsageError, match='Episode 1 of the test split of a is also in the training split of b'):
        datasets.merge([a, b], name='m', save_dir=tmp_path)


def test_other_n_step_settings_are_refused_or_computed_again(tmp_path):
    a = stored(tmp_path, noise(0, 1), name='a')  # With n=2 and gamma=0.9.
    b = datasets.write(noise(10, 1), name='b', save_dir=tmp_path, format='numpy', n_step_returns=3, discount=0.5)
    with pytest.raises(UsageError, match=r'(?=.*n_step_returns \(2 and 3\))(?=.*discount \(0.9 and 0.5\))'):
        datasets.merge([a, b], name='m', save_dir=tmp_path)
    with pytest.raises(UsageError, match=r'discount \(0.9 and 0.5\)'):
        datasets.merge([a, b], name='m', save_dir=tmp_path, n_step_returns=2)
    for each in datasets.merge([a, b], name='m', save_dir=tmp_path, n_step_returns=2, discount=0.5):
        assert each.n_step_return[0] == pytest.approx(each.reward[0] + 0.5 * each.reward[1])
        assert each.n_step_discount[0] == 0.25


@pytest.mark.parametrize(
    ('change', 'said'),
    [
        (lambda each: dataclasses.replace(each, log_prob=None), 'log_prob (float32[] and none)'),
        (lambda each: dataclasses.replace(each, action=each.action[:, :1]), 'action (float32[2] and float32[1])'),
        (lambda each: with_metadata(each, player='me'), "metadata['player'] (none and str)"),
    ],
)
def test_other_fields_are_refused_by_name(tmp_path, change, said):
    paths = [stored(tmp_path, noise(0, 1), name='a'), stored(tmp_path, [change(*noise(10, 1))], name='b')]
    assert said in refused('merge', *paths, '--name=m', f'--save_dir={tmp_path}')
    assert not (tmp_path / 'm').exists()


def test_small_seeds_merge_with_seeds_of_any_size(tmp_path):
    options = {'save_dir': tmp_path, 'format': 'numpy'}
    small = datasets.write([with_metadata(*noise(0, 1), seed=7)], name='a', **options)
    large = datasets.write([with_metadata(*noise(1, 1), seed=2**100)], name='b', **options)
    assert [each.metadata['seed'] for each in datasets.merge([small, large], name='m', **options)] == [7, 2**100]


@pytest.mark.parametrize(
    ('flags', 'said'),
    [
        (['--name=m', '--min_return=1000'], 'None of the 2 training episodes passes the filters. Their returns are'),
        (['--name=m', '--max_episodes=0'], '--max_episodes'),
        (['--name=a', '--overwrite'], 'would write over the source'),
        (['--name=b'], 'was not made by `merge`'),
        ([], 'Give --name'),
    ],
)
def test_a_bad_request_changes_nothing(tmp_path, flags, said):
    source = stored(tmp_path, noise(0, 2), name='a')
    stored(tmp_path, noise(10, 1), name='b')
    before = tree(tmp_path)
    assert said in refused('merge', source, f'--save_dir={tmp_path}', *flags)
    assert tree(tmp_path) == before


def test_a_damaged_source_is_not_copied(tmp_path):
    source = stored(tmp_path, noise(0, 4, steps=30), name='a')
    flip_byte(shard_paths(source)[1])
    with pytest.raises(DataError, match='a-train-00001'):
        datasets.merge(source, name='m', save_dir=tmp_path)
    with pytest.raises(DataError, match='unfinished'):
        datasets.load(tmp_path / 'm')


KILLED = """
import os, signal, sys
from pixelroll import datasets
from pixelroll.datasets.storage.store import Store

write_shard = Store.write_shard

def dying(episodes):
    yield next(iter(episodes))
    os.kill(os.getpid(), signal.SIGKILL)

Store.write_shard = lambda self, shard_id, episodes, **options: write_shard(
    self, shard_id, dying(episodes) if shard_id == ('train', 2) else episodes, **options
)
datasets.merge(sys.argv[2:], name='m', save_dir=sys.argv[1], episodes_per_shard=2)
"""


def test_a_killed_merge_resumes_and_writes_only_what_is_missing_or_damaged(tmp_path, monkeypatch):
    paths = [stored(tmp_path, noise(0, 3), name='a', test=noise(20, 1)), stored(tmp_path, noise(10, 5), name='b')]
    options = {'name': 'm', 'episodes_per_shard': 2}
    datasets.merge(paths, save_dir=tmp_path / 'whole', **options)
    assert subprocess.run([sys.executable, '-P', '-c', KILLED, tmp_path / 'cut', *paths]).returncode == -signal.SIGKILL
    with pytest.raises(DataError, match='2 of 5 shards are written, with 4 episodes; run the same `merge`'):
        datasets.load(tmp_path / 'cut/m')
    with pytest.raises(UsageError, match='made with other settings'):
        datasets.merge(paths[::-1], save_dir=tmp_path / 'cut', **options)

    flip_byte(shard_paths(tmp_path / 'cut/m')[0])
    written = []
    write_shard = Store.write_shard
    monkeypatch.setattr(Store, 'write_shard', lambda *args, **kw: written.append(args[1]) or write_shard(*args, **kw))
    datasets.merge(paths, save_dir=tmp_path / 'cut', **options)
    assert written == [('train', 0), ('train', 2), ('train', 3), ('test', 0)]
    assert tree(tmp_path / 'cut') == tree(tmp_path / 'whole')


def test_a_merge_is_replaced_only_with_overwrite_and_outlives_its_sources(tmp_path):
    source = stored(tmp_path, noise(0, 4), name='a')
    datasets.merge(source, name='m', save_dir=tmp_path, max_episodes=3)
    with pytest.raises(UsageError, match='overwrite=True'):
        datasets.merge(source, name='m', save_dir=tmp_path, max_episodes=2)
    merged = datasets.merge(source, name='m', save_dir=tmp_path, max_episodes=2, overwrite=True)
    shutil.rmtree(source)
    assert_same_episodes(merged, as_merged(('a', noise(0, 2))))
    np.testing.assert_allclose(merged.returns, [each.reward.sum() for each in noise(0, 2)], rtol=1e-6)
