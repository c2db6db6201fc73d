import pytest

from pixelroll import datasets
from pixelroll.datagen import DataError
from pixelroll.datagen.rendering.raycast.version import VERSION
from pixelroll.datasets.storage import store as stores
from pixelroll.datasets.storage import temporary_files
from pixelroll.pipelines.operations.episode_collector import CollectedEpisodes
from pixelroll.pipelines.runtime.shard_job import ShardJob
from pixelroll.policies.inference import loading
from tests import support
from tests.support import CARTPOLE, FORMATS, NUMPY, STARPILOT, TFRECORD, ok, refused, tree

MIXTURE = (
    '--env_name=procgen-starpilot-200-0', '--policy=random', '--policy=factories:left', '--policy_weights=1,2',
    '--episodes_per_shard=2',
)  # fmt: skip


def command(save_dir, *flags):
    return 'generate', *flags, f'--save_dir={save_dir}', '--name=d'


def inodes(dataset):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in (dataset / '1.0.0').iterdir()}


@pytest.mark.parametrize('format', FORMATS)
def test_a_rerun_keeps_the_good_shards_and_redoes_the_rest(made, copied, format):
    dataset = copied(*STARPILOT, format)
    untouched = inodes(dataset)
    ok(*command(dataset.parent, *STARPILOT, format))
    assert inodes(dataset) == untouched

    kept, flipped, cut, missing = support.shard_paths(dataset)
    support.flip_byte(flipped)
    cut.write_bytes(cut.read_bytes()[:100])
    missing.unlink()
    (dataset / '1.0.0/.work').mkdir()
    (dataset / '1.0.0/.work/0123456789abcdef.tmp').write_text('abandoned')
    (dataset / f'1.0.0/.work/{missing.name}.json').write_text('{"recipe": ')
    ok(*command(dataset.parent, *STARPILOT, format))
    assert tree(dataset) == tree(made(*STARPILOT, format))
    assert inodes(dataset)[kept.name] == untouched[kept.name]


def test_a_living_writers_file_is_not_taken_for_abandoned(tmp_path):
    (elsewhere := tmp_path / f'{0:016}.tmp').touch()  # Another host's, whose lock may not show here.
    with temporary_files.staged(tmp_path) as (_, path):
        temporary_files.clear_abandoned(tmp_path)
        assert path.exists() and elsewhere.exists()
    assert not path.exists()


@pytest.mark.parametrize(
    ('flags', 'sizes'),
    [
        ((*MIXTURE, '--epsilon=0.5', '--epsilon_episodes=6', TFRECORD), ('--num_episodes=3', '--num_episodes=8')),
        ((*MIXTURE, NUMPY), ('--max_timesteps=450', '--max_timesteps=451', '--max_timesteps=1000')),
        ((*CARTPOLE, NUMPY), ('--num_episodes=2', '--num_episodes=3', '--num_episodes=5')),
    ],
    ids=['episodes', 'steps', 'distractors'],
)
def test_a_grown_dataset_equals_a_fresh_one(made, tmp_path, without_beam, flags, sizes):
    ok(*command(tmp_path, *flags, sizes[0]))
    first = support.shard_paths(tmp_path / 'd')[0].name
    untouched = inodes(tmp_path / 'd')[first]
    for size in sizes[1:]:
        ok(*command(tmp_path, *flags, size))
    assert tree(tmp_path / 'd') == tree(made(*flags, sizes[-1]))
    assert inodes(tmp_path / 'd')[first] == untouched


def test_an_unfinished_or_packaged_dataset_grows_too(made, tmp_path, without_beam):
    ok(*command(tmp_path, *STARPILOT, NUMPY, '--num_episodes=1'))
    ok('package', tmp_path / 'd')
    ok(*command(tmp_path, *STARPILOT, NUMPY, '--num_episodes=5', '--worker_id=2', '--total_workers=3'))
    ok(*command(tmp_path, *STARPILOT, NUMPY))
    assert tree(tmp_path / 'd') == tree(made(*STARPILOT, NUMPY))


@pytest.mark.parametrize('game', ['miner', 'dodgeball'])
def test_shard_size_changes_no_episode(made, without_beam, game):
    flags = (f'--env_name=procgen-{game}-200-0', '--policy=random', '--num_episodes=8', NUMPY)
    support.assert_same_episodes(*(datasets.load(made(*flags, f'--episodes_per_shard={size}')) for size in (1, 5)))


@pytest.mark.parametrize(
    ('change', 'shown'),
    [
        ('--seed=1', 'seed 42 -> 1'),
        ('--discount=0.9', 'discount 0.99 -> 0.9'),
        ('--format=numpy', 'format tfrecord -> numpy'),
        ('--distractor=easy', 'distractor hard -> easy'),
        ('--episodes_per_shard=3', 'episodes_per_shard 2 -> 3'),
        ('--policy=factories:push', 'policy random (random) -> random (random) + factories:push (push)'),
        ('--num_episodes=4', 'cannot shrink'),
    ],
)
def test_any_other_change_is_refused_with_the_difference(made, copied, change, shown):
    dataset = copied(*CARTPOLE, TFRECORD)
    line = refused(*command(dataset.parent, *CARTPOLE, change))
    assert shown in line and '--overwrite' in line
    assert tree(dataset) == tree(made(*CARTPOLE, TFRECORD))


def test_a_run_does_not_resume_across_ray_caster_versions_and_verify_skips_the_frames(copied):
    with support.edited_manifest(dataset := copied(*CARTPOLE, NUMPY)) as fields:
        fields['provenance']['raycaster_version'] = 0
    assert f'ray caster version 0 -> {VERSION}' in refused(*command(dataset.parent, *CARTPOLE, NUMPY))
    assert 'Frames were not checked: another version' in ok('verify', dataset)


def test_only_overwrite_replaces_what_is_there(made, copied, tmp_path, without_beam):
    dataset = copied(*CARTPOLE, TFRECORD)
    support.manifest_path(dataset).unlink()
    before = tree(dataset)
    assert 'holds files but no manifest' in refused(*command(tmp_path, *STARPILOT, NUMPY))
    assert tree(dataset) == before
    ok(*command(tmp_path, *STARPILOT, NUMPY, '--overwrite'))
    assert tree(dataset) == tree(made(*STARPILOT, NUMPY))


@pytest.mark.parametrize('change', [('--seed=1', '--overwrite'), ('--num_episodes=8',)], ids=['replaced', 'grown'])
def test_a_job_that_outlives_its_dataset_writes_nothing_into_the_next(made, tmp_path, without_beam, change):
    ok(*command(tmp_path, *STARPILOT, NUMPY))
    store = stores.find(tmp_path / 'd')
    write = ShardJob(store, CollectedEpisodes(store.manifest.env, (loading.resolve('random'),))).open()
    ok(*command(tmp_path, *STARPILOT, NUMPY, *change))
    with pytest.raises(DataError, match='during this run'):
        write(('train', 3), lambda done: None)
    (tmp_path / 'd/1.0.0/.work').rmdir()
    assert tree(tmp_path / 'd') == tree(made(*STARPILOT, NUMPY, change[0]))


def test_resuming_with_other_libraries_says_so(copied, without_beam):
    with support.edited_manifest(dataset := copied(*STARPILOT, NUMPY)) as fields:
        fields['provenance']['libraries']['zstandard'] = '0.1'
    result = support.run(*command(dataset.parent, *STARPILOT, NUMPY, '--num_episodes=8'))
    assert result.status == 0 and 'other library versions' in result.err and '7 episodes to 8 episodes' in result.err


def test_workers_that_start_together_or_share_an_id_do_no_harm(made, tmp_path):
    flags = (*command(tmp_path, *STARPILOT, TFRECORD), '--total_workers=2', '--num_workers=1')
    results = [support.finish(each) for each in [support.start(*flags, f'--worker_id={at}') for at in (0, 1, 0)]]
    assert [result.status for result in results] == [0, 0, 0], results
    assert tree(tmp_path / 'd') == tree(made(*STARPILOT, TFRECORD))
