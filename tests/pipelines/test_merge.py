"""Merges of generated datasets: they verify, re-render and load in TFDS as their sources do."""

import dataclasses
import shutil

import numpy as np
import pytest

from pixelroll import datasets, pipelines
from pixelroll.datagen import DataError, UsageError
from pixelroll.datasets.storage import store as stores
from pixelroll.datasets.storage.appender import Appender
from tests.datasets.test_merge import as_merged, origins
from tests.support import NUMPY, ROOT, STARPILOT, TFRECORD, assert_same_episodes, edited_manifest, ok, refused
from tests.test_docs import blocks, run_commands

SMALL = ('--env_name=pixels-dm-cartpole-swingup', '--image_size=16', '--episodes_per_shard=2')
RANDOM = (*SMALL, '--policy=random', '--num_episodes=2', '--test_episodes=1', '--seed=1', TFRECORD)
EXPERT = (*SMALL, '--policy=zoo:state', '--num_episodes=4', '--epsilon=0.4', '--epsilon_episodes=3', NUMPY)
VERSION_1 = ROOT / 'tests/datasets/fixtures/version_1'


@pytest.fixture(scope='module')
def sources(made):
    """A random dataset, and the better half of an expert one, which has the same ids and another seed and format."""
    expert = datasets.load(made(*EXPERT, name='expert'))
    return made(*RANDOM, name='random'), expert.select(min_return=float(np.median(expert.returns)))


@pytest.fixture(scope='module')
def merged(sources, tmp_path_factory):
    return datasets.merge(sources, name='both', save_dir=tmp_path_factory.mktemp('merged'))


def test_it_has_exactly_the_expected_episodes(sources, merged):
    experts = list(datasets.load(sources[1].path))
    better = sorted(sorted(experts, key=lambda each: each.reward.sum())[2:], key=experts.index)
    assert better != experts[:2]  # So the ids differ from the positions.
    assert_same_episodes(merged, as_merged(('random', datasets.load(sources[0])), ('expert', better)))
    assert origins(datasets.load(merged.path, 'test')) == [('random', 0)]


def test_it_verifies_against_the_simulator_and_each_sources_policy(merged):
    result = pipelines.verify(merged, replay='all')
    assert (result.num_episodes, result.num_replayed, result.notes) == (5, 5, ())
    assert 'No episode from expert was among those replayed' in ok('verify', merged.path, '--replay=1')


def test_it_loads_in_tfds(merged):
    import tensorflow_datasets as tfds

    found = list(tfds.as_numpy(tfds.load('both', data_dir=merged.path.removesuffix('/both'), split='train')))
    assert [(each['source_dataset'].decode(), each['source_episode_id']) for each in found] == origins(merged)
    np.testing.assert_array_equal(
        [step['observation']['pixels'] for step in found[-1]['steps']], merged[-1].observation['pixels']
    )


def test_it_re_renders_as_its_sources_do_and_the_result_merges_and_verifies(sources, merged, tmp_path, without_beam):
    options = {'save_dir': tmp_path, 'image_size': 24, 'format': 'numpy'}
    larger = datasets.load(pipelines.rerender(merged, name='larger', **options))
    alone = datasets.load(pipelines.rerender(sources[0], name='alone', **options))
    assert origins(larger) == origins(merged)
    assert_same_episodes(larger[:2], as_merged(('random', alone)))
    assert pipelines.verify(larger, replay='all').notes == ()

    again = datasets.merge([larger.select(source_dataset='expert'), alone, larger], name='again', save_dir=tmp_path)
    assert [name for name, _ in origins(again)] == ['expert', 'expert', 'alone', 'alone']
    result = pipelines.verify(again, replay='all')
    assert (result.num_replayed, result.notes) == (4, ())


@pytest.mark.parametrize(
    ('change', 'said'),
    [
        ({'source_episode_id': 0}, 'episode 3, seed is'),
        ({'source_dataset': 'random'}, 'episode 3, seed is'),
        ({'source_dataset': 'nobody'}, "comes from 'nobody'"),
    ],
)
def test_verify_notices_an_episode_that_is_not_from_where_it_says(merged, tmp_path, change, said):
    episodes = list(merged)
    episodes[3] = dataclasses.replace(episodes[3], metadata=episodes[3].metadata | change)
    with pytest.raises(DataError, match=said):
        pipelines.verify(rewritten(merged, episodes, tmp_path), replay=0)


def test_verify_notices_a_second_copy_of_an_episode(merged, tmp_path):
    episodes = list(merged)
    episodes[3] = dataclasses.replace(episodes[2], metadata=episodes[2].metadata | {'episode_id': 3})
    with pytest.raises(DataError, match='episode 3, it is a second copy of episode'):
        pipelines.verify(rewritten(merged, episodes, tmp_path), replay=0)


def rewritten(merged, train, tmp_path):
    """Returns a copy of the merge that has other training episodes under valid checksums."""
    store = stores.find(shutil.copytree(merged.path, tmp_path / 'both'))
    appender = Appender(store.folder, dataclasses.replace(store.manifest, format='numpy', compression='zstd'))
    appender.append(train)
    appender.append(datasets.load(merged.path, 'test'), 'test')
    return appender.finish().path


def test_verify_checks_actions_with_each_sources_own_exploration(merged, tmp_path):
    with edited_manifest(path := shutil.copytree(merged.path, tmp_path / 'both')) as fields:
        fields['origin']['sources'][1]['plan']['epsilon_episodes'] = 300
    assert "differs from the policy's" in refused('verify', path, '--replay=all')


def test_episodes_keep_the_machine_that_simulated_them(sources, tmp_path):
    with edited_manifest(path := shutil.copytree(sources[1].path, tmp_path / 'expert')) as fields:
        here = fields['shards'][0]['machine']
        fields['shards'][1]['machine'] = 'elsewhere'
    shards = datasets.merge(path, name='m', save_dir=tmp_path).manifest['shards']
    assert [(shard['episodes'], shard['machine']) for shard in shards] == [(2, here), (2, 'elsewhere')]


@pytest.mark.parametrize(
    ('edit', 'said'),
    [
        (lambda fields: fields['env'].update(env_name='pixels-dm-cartpole-balance'), '-balance). `pixelroll rerender`'),
        (lambda fields: fields['env'].update(env_name='pixels-dm-walker-run'), 'walker-run). Keep them as separate'),
        (lambda fields: fields['env'].update(action_repeat=4), 'action_repeat (8 and 4). Keep them as separate'),
        (lambda fields: fields['env'].update(distractor='easy'), 'distractor (none and easy)'),
        (lambda fields: fields['env'].update(renderer='gl'), 'renderer (raycast and gl)'),
        (lambda fields: fields['provenance'].update(raycaster_version=0), 'ray caster version ('),
        (lambda fields: fields['provenance']['simulators'].update(mujoco='2.0'), 'and 2.0)'),
    ],
)
def test_another_environment_or_software_is_refused_by_its_field(sources, tmp_path, edit, said):
    with edited_manifest(other := shutil.copytree(sources[1].path, tmp_path / 'other')) as fields:
        edit(fields)
    assert said in refused('merge', sources[0], other, '--name=m', f'--save_dir={tmp_path}')


def test_the_policys_frame_stack_and_the_spelling_of_the_name_may_differ(sources, tmp_path):
    with edited_manifest(other := shutil.copytree(sources[1].path, tmp_path / 'other')) as fields:
        fields['env'].update(frame_stack=1, env_name='dm-cartpole-swingup')
    assert pipelines.merge([other, sources[0]], name='m', save_dir=tmp_path).num_episodes == 7


def test_written_episodes_merge_with_generated_ones_but_are_not_replayed(sources, tmp_path):
    mine = datasets.write(sources[1], name='mine', save_dir=tmp_path, format='numpy')
    mixed = datasets.merge([mine, datasets.load(sources[0])], name='m', save_dir=tmp_path)
    result = pipelines.verify(mixed, replay='all')
    assert result.num_replayed == 2 and result.notes[0].startswith('The episodes from mine were not replayed')
    with pytest.raises(UsageError, match='cannot be re-rendered'):
        pipelines.rerender(mixed, name='r', save_dir=tmp_path, image_size=24)


def test_an_extended_procgen_dataset_adds_only_its_new_episodes(made, tmp_path):
    short = made(*STARPILOT[:2], '--num_episodes=2', NUMPY, name='short')
    merged = datasets.merge([short, made(*STARPILOT, NUMPY)], name='m', save_dir=tmp_path, max_episodes=7)
    assert origins(merged) == [('short', 0), ('short', 1), *(('d', index) for index in range(2, 7))]
    assert pipelines.verify(merged).notes == ()


@pytest.mark.parametrize('name', ['control_tfrecord', 'control_plain', 'procgen_tfrecord'])
def test_datasets_of_format_version_1_merge_and_verify(tmp_path, name):
    old = datasets.load(VERSION_1 / name)
    merged = datasets.merge(old, name='m', save_dir=tmp_path)
    assert_same_episodes(merged, as_merged((name, old)))
    assert merged.manifest['env'] == old.manifest['env']
    assert {shard['format_version'] for shard in merged.manifest['shards']} == {2}
    assert pipelines.verify(merged, replay='all').num_replayed == len(old)


def test_the_two_versions_of_the_distractors_are_not_mixed(tmp_path):
    old = VERSION_1.with_name('version_1_distracted') / 'colors'
    new = datasets.merge(old, name='new', save_dir=tmp_path, format='numpy')
    with edited_manifest(new.path) as fields:
        fields['env']['distractor_version'] = 2
    assert 'distractor_version (1 and 2)' in refused('merge', old, new.path, '--name=m', f'--save_dir={tmp_path}')


def test_the_manuals_examples_run(tmp_path, monkeypatch, without_beam):
    monkeypatch.chdir(tmp_path)
    run_commands('docs/merge.md')
    exec(*blocks('docs/merge.md', 'python'), {})
    assert [len(datasets.load(f'data/{name}')) for name in ('both', 'good')] == [8, 3]


def test_gymnasium_datasets_merge_travel_as_parquet_and_verify(made, tmp_path):
    flags = ('--env_name=gym:CartPole-v1', '--obs_type=state', '--policy=random', '--num_episodes=2', NUMPY)
    first, second = (datasets.load(made(*flags, f'--seed={seed}')) for seed in (1, 2))
    merged = datasets.merge([first, second], name='m', save_dir=tmp_path)
    restored = pipelines.import_dataset(
        pipelines.export(merged, tmp_path / 'hub', format='parquet'), name='restored', save_dir=tmp_path
    )
    assert_same_episodes(datasets.load(restored), as_merged(('d', first), ('d_2', second)))
    result = pipelines.verify(restored, replay='all')
    assert (result.num_replayed, result.notes) == (4, ())
