"""Wide frames, extra cameras, depth and a test split's own distractor, from `generate` to every reader."""

import dataclasses
import json
import shlex

import numpy as np
import pytest

from pixelroll import datagen, datasets, pipelines, policies
from pixelroll.datagen.envs import registry
from pixelroll.datagen.rollouts.following import Agreement, Follower
from tests.datagen.conftest import outside_modules  # noqa: F401
from tests.datagen.outside import STRIPES
from tests.support import NUMPY, ROOT, assert_same_episodes, ok, play, refused, shard_bytes
from tests.test_docs import blocks, run_commands

WALKER = 'pixels-dm-walker-walk'
BASE = (
    f'--env_name={WALKER}', '--policy=random', '--action_repeat=250', '--num_episodes=2', '--image_size=40x24',
    '--distractor=hard', '--dynamic',
)  # fmt: skip
VIEWS = ('--extra_cameras=1,side', '--depth')
SPLITS = (
    '--policy=random', '--action_repeat=250', '--image_size=24', '--num_episodes=1', '--test_episodes=1', '--masks',
)  # fmt: skip
pytestmark = pytest.mark.usefixtures('without_beam')


def pixels(path, split='train', key='pixels'):
    return np.array([episode.observation[key] for episode in datasets.load(path, split)])


@pytest.mark.parametrize('distractor', ['none', 'hard', 'fixed_medium', 'color_hard', 'video_hard'])
def test_an_extra_camera_equals_that_camera_alone(distractor):
    options = {'action_repeat': 250, 'image_size': '40x24', 'distractor': distractor, 'dynamic': distractor == 'hard'}
    both = play(WALKER, extra_cameras='back', depth=True, masks=True, **options).observation
    np.testing.assert_array_equal(both['pixels'], play(WALKER, **options).observation['pixels'])
    np.testing.assert_array_equal(both['pixels_back'], play(WALKER, camera_id=1, **options).observation['pixels'])
    assert not np.array_equal(both['pixels'], both['pixels_back'])


def test_an_unknown_camera_is_refused_with_the_known_ones(tmp_path):
    for camera in ('top', '2', '-1'):
        error = refused('generate', *BASE, f'--extra_cameras={camera}', f'--save_dir={tmp_path}')
        assert f"--extra_cameras lists '{camera}', but the cameras of walker-walk are 0 (side), 1 (back)" in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize('policy', ['zoo:state', 'zoo:best'])
def test_a_zoo_policy_plays_the_same_whatever_cameras_are_stored(policy):
    name = 'pixels-dm-cartpole-swingup'
    loaded = policies.load(policy, name)
    plain = play(name, policy=loaded, distractor='easy')
    viewed = play(name, policy=loaded, distractor='easy', image_size='40x24', extra_cameras=1, depth=True)
    np.testing.assert_array_equal(viewed.action, plain.action)
    assert plain.reward.sum() > 300


def test_the_environment_stacks_every_camera_and_fits_its_specs(made):
    with datasets.load(made(*BASE, *VIEWS)).make_env() as env:
        first = env.reset().observation
        second = env.step(env.action_spec().generate_value()).observation
        assert second.keys() == env.observation_spec().keys() == {'pixels', 'pixels_1', 'pixels_side', 'depth', 'state'}
        for key, spec in env.observation_spec().items():
            spec.validate(second[key])
    assert (second['pixels_1'].shape, second['depth'].shape) == ((24, 40, 9), (24, 40))
    np.testing.assert_array_equal(second['pixels_1'][..., 3:6], first['pixels_1'][..., 6:])


def test_both_formats_hold_the_rollout_and_verify(made):
    episode = datasets.load(made(*BASE, *VIEWS))[0]
    options = {'action_repeat': 250, 'image_size': '40x24', 'distractor': 'hard', 'dynamic': True}
    np.testing.assert_equal(
        episode.observation, play(WALKER, extra_cameras='1,side', depth=True, **options).observation
    )
    assert (episode.observation['depth'].shape, episode.observation['depth'].dtype) == ((5, 24, 40), np.float32)
    assert_same_episodes(datasets.load(made(*BASE, *VIEWS)), datasets.load(made(*BASE, *VIEWS, NUMPY)))
    result = pipelines.verify(made(*BASE, *VIEWS), replay='all')
    assert (result.num_replayed, result.notes) == (2, ())


@pytest.mark.parametrize(
    ('key', 'change', 'agreement'),
    [
        ('depth', lambda depth: np.nextafter(depth, np.float32(0)), Agreement.ROUNDED),
        ('depth', lambda depth: depth + np.float32(0.01), Agreement.DIFFERENT),
        ('pixels_1', lambda frames: frames[:, ::-1], Agreement.DIFFERENT),
    ],
)
def test_a_replay_on_another_machine_checks_every_view(made, key, change, agreement):
    data = datasets.load(made(*BASE, *VIEWS))
    episode = data[0]
    changed = dataclasses.replace(episode, observation=episode.observation | {key: change(episode.observation[key])})
    with data.make_env(frame_stack=1) as env:
        follower = Follower(env, changed, exact=False)
        follower.start()
        assert follower.compare_observation()[f'observation/{key}'] is agreement


def test_a_stored_dataset_gains_and_loses_views_with_no_new_rollout(made, tmp_path):
    plain, viewed = made(*BASE), made(*BASE, *VIEWS)
    for name, source, flags, wanted in (
        ('gained', plain, VIEWS, viewed),
        ('lost', viewed, ('--extra_cameras=', '--nodepth'), plain),
    ):
        ok('rerender', source, *flags, '--name=d', f'--save_dir={tmp_path / name}')
        assert shard_bytes(tmp_path / name / 'd') == shard_bytes(wanted)
        ok('rerender', source, f'--recipe={tmp_path / name / "d"}', f'--save_dir={tmp_path / name / "again"}')
        assert shard_bytes(tmp_path / name / 'again' / 'd') == shard_bytes(wanted)
    ok('rerender', viewed, '--obs_type=state', '--name=states', f'--save_dir={tmp_path}')
    assert datasets.load(tmp_path / 'states')[0].observation.keys() == {'state'}


def test_the_card_shows_every_view_and_its_command_rebuilds_the_dataset(made, tmp_path):
    summary = pipelines.show(made(*BASE, *VIEWS), card=tmp_path / 'card.html')
    assert all(f'alt="{key} episode"' in summary.html for key in ('pixels_1', 'pixels_side', 'depth'))
    ok(*shlex.split(summary.rebuild_command)[1:], f'--save_dir={tmp_path}')
    assert shard_bytes(tmp_path / 'd') == shard_bytes(made(*BASE, *VIEWS))
    respelled = ('--distractor=background,colour,camera', '--extra_cameras=side,01', '--image_size=40X24')
    ok('generate', *BASE, '--depth', *respelled, '--name=d', f'--save_dir={tmp_path}')  # It finds its own dataset.
    assert 'depth True' in refused('generate', *BASE, VIEWS[0], '--name=d', f'--save_dir={tmp_path}')


@pytest.mark.parametrize('flags', [(), (NUMPY,)])
def test_sampling_stacks_each_camera_and_not_the_depth(made, flags):
    data = datasets.load(made(*BASE, *VIEWS, *flags))
    batch = next(data.transitions(6, frame_stack=2, keys=['pixels_1', 'depth']))
    for row, (episode_id, step) in enumerate(zip(batch['episode_id'], batch['step'], strict=True)):
        stored = data[int(episode_id)].observation
        stack = np.concatenate(stored['pixels_1'][[max(step - 1, 0), step]], axis=-1)
        np.testing.assert_array_equal(batch['observation']['pixels_1'][row], stack)
        np.testing.assert_array_equal(batch['next_observation']['depth'][row], stored['depth'][step + 1])


def test_tfds_gives_every_view(made):
    import tensorflow_datasets as tfds

    path = made(*BASE, *VIEWS)
    stored = datasets.load(path)[0].observation
    episodes = tfds.load('d', data_dir=path.parent, split='train', try_gcs=False)
    steps = next(iter(episodes))['steps'].batch(5).get_single_element()
    np.testing.assert_equal({key: each.numpy() for key, each in steps['observation'].items()}, dict(stored))
    seen = next(datasets.tfds_transitions(episodes, frame_stack=2).as_numpy_iterator())['next_observation']
    np.testing.assert_array_equal(seen['pixels_1'], np.concatenate(stored['pixels_1'][:2], axis=-1))
    np.testing.assert_array_equal(seen['depth'], stored['depth'][1])


@pytest.mark.parametrize('format', ['dreamer', 'minari', 'vd4rl', 'parquet'])
def test_every_view_survives_an_export_and_an_import(made, tmp_path, format):
    path = made(*BASE, *VIEWS)
    ok('export', path, tmp_path / 'out-v0', f'--format={format}')
    ok('import', tmp_path / 'out-v0', '--name=back', f'--save_dir={tmp_path}')
    for key in ('pixels', 'pixels_1', 'pixels_side', 'depth'):
        np.testing.assert_array_equal(pixels(tmp_path / 'back', key=key), pixels(path, key=key))


def test_a_learner_trains_and_is_scored_on_wide_frames(made, tmp_path):
    settings = {'batch_size': 2}
    result = pipelines.benchmark(
        datasets=made(*BASE, *VIEWS), algorithms='iql', seeds=1, num_updates=1, eval_episodes=1, settings=settings,
        save_dir=tmp_path,
    )  # fmt: skip
    assert not result.failed_runs and result.runs[0]['scores'].keys() == {'train', 'clean', 'unseen'}


def test_each_split_has_its_own_distractor(made, tmp_path):
    path = made(*SPLITS, '--test_distractor=hard', '--dynamic')
    np.testing.assert_array_equal(pixels(path), pixels(made(*SPLITS)))
    np.testing.assert_array_equal(pixels(path, 'test'), pixels(made(*SPLITS, '--distractor=hard', '--dynamic'), 'test'))
    assert pipelines.verify(path, replay='all').notes == ()
    for split in ('train', 'test'):
        data = datasets.load(path, split)
        with data.make_env(frame_stack=1) as env:
            first = env.reset(data[0].metadata['seed']).observation['pixels']
        np.testing.assert_array_equal(first, data[0].observation['pixels'][0])
    with datasets.load(path, 'test').make_env(distractor='none') as env:
        assert env.config.distractor == 'none'
    ok('generate', f'--recipe={path}', f'--save_dir={tmp_path}')
    assert shard_bytes(tmp_path / 'd') == shard_bytes(path)


def test_rerender_adds_and_removes_a_test_distractor(made, tmp_path):
    clean, mixed = made(*SPLITS), made(*SPLITS, '--test_distractor=hard', '--dynamic')
    for name, source, flags, wanted in (
        ('added', clean, ('--test_distractor=hard', '--dynamic'), mixed),
        ('removed', mixed, ('--test_distractor=none',), clean),
    ):
        ok('rerender', source, *flags, '--name=d', f'--save_dir={tmp_path / name}')
        assert shard_bytes(tmp_path / name / 'd') == shard_bytes(wanted)
        ok('rerender', source, f'--recipe={tmp_path / name / "d"}', f'--save_dir={tmp_path / name / "again"}')
        assert shard_bytes(tmp_path / name / 'again' / 'd') == shard_bytes(wanted)
    assert 'no test split' in refused('rerender', made(*BASE), '--test_distractor=easy', '--name=x')
    assert 'without a test split' in refused('generate', *BASE, '--test_distractor=easy')


@pytest.fixture
def stills(tmp_path):
    """Four photographs, each of one shade of red."""
    from PIL import Image

    (tmp_path / 'stills').mkdir()
    for shade in range(4):
        Image.new('RGB', (8, 8), (shade, 0, 0)).save(tmp_path / 'stills' / f'{shade}.png')
    return tmp_path / 'stills'


@pytest.mark.parametrize('train', ['none', 'video_easy'])
def test_a_test_distractor_shows_the_folders_held_out_clips(stills, tmp_path, train):
    flags = (f'--distractor={train}', '--test_distractor=video_hard', f'--background_dir={stills}')
    ok('generate', *SPLITS, *flags, '--action_repeat=1000', '--test_episodes=3', '--name=d', f'--save_dir={tmp_path}')
    assert set(pixels(tmp_path / 'd', 'test')[:, 0, 0, 0, 0]) == {3}
    assert pipelines.verify(tmp_path / 'd', replay=2, background_dir=stills).notes == ()
    (stills / '3.png').write_bytes((stills / '2.png').read_bytes())
    with pytest.raises(datagen.UsageError, match='does not hold the backgrounds'):
        datasets.load(tmp_path / 'd', 'test').make_env(background_dir=stills)


def test_clips_that_training_episodes_show_never_become_held_out_ones(stills, tmp_path):
    flags = (
        '--policy=random',
        '--action_repeat=1000',
        '--image_size=16',
        '--num_episodes=6',
        '--distractor=video_hard',
    )
    flags += (f'--background_dir={stills}', f'--save_dir={tmp_path}')
    ok('generate', *flags, '--name=all')
    ok('generate', *flags, '--name=split', '--test_episodes=1', '--seed=1')
    assert 3 in pixels(tmp_path / 'all')[:, 0, 0, 0, 0]  # The clip that a test split holds out.
    assert 'held out for a test split' in refused('generate', *flags, '--name=all', '--test_episodes=1')
    with pytest.raises(datagen.UsageError, match='held out for a test split'):
        datasets.merge([tmp_path / 'all', tmp_path / 'split'], name='both', save_dir=tmp_path)
    for distractor in (None, 'hard'):
        with pytest.raises(datagen.UsageError, match='made without a test split'):
            datasets.load(tmp_path / 'all').make_env(split='test', distractor=distractor, background_dir=stills)
    with datasets.load(tmp_path / 'split').make_env(split='test', background_dir=stills) as env:
        assert env.reset(0).observation['pixels'][0, 0, 0] == 3


def test_a_users_test_distractor_runs_only_when_it_is_named_again(outside_modules, tmp_path):  # noqa: F811
    ok('generate', *SPLITS, f'--test_distractor={STRIPES}', '--name=d', f'--save_dir={tmp_path}')
    path = tmp_path / 'd'
    assert f'test_distractor={STRIPES!r}' in ' '.join(pipelines.verify(path, replay='all').notes)
    assert pipelines.verify(path, replay='all', test_distractor=STRIPES).notes == ()
    datasets.load(path).make_env().close()
    with pytest.raises(datagen.UsageError, match='never runs the code'):
        datasets.load(path, 'test').make_env()
    datasets.load(path, 'test').make_env(distractor=STRIPES).close()
    assert f'--test_distractor={STRIPES}' in refused('rerender', path, '--name=again', f'--save_dir={tmp_path}')
    assert 'never imports code' in refused('generate', f'--recipe={path}', f'--save_dir={tmp_path / "again"}')


def redness(observation):
    """A policy whose return depends on what it sees."""
    return [np.sin(observation['pixels'][..., 0].mean())]


def test_the_benchmark_scores_under_each_eval_distractor(made, stills, tmp_path):
    def scores(*distractors, **options):
        result = pipelines.benchmark(
            datasets=made(*SPLITS), policy=redness, seeds=1, eval_episodes=1, eval_distractor=list(distractors),
            save_dir=tmp_path / 'runs', **options,
        )  # fmt: skip
        assert all(name in repr(result) for name in result.runs[0]['scores'])
        return {name: each['mean_return'] for name, each in result.runs[0]['scores'].items()}

    def evaluated(distractor, **options):
        env = {'env_name': 'pixels-dm-cartpole-swingup', 'action_repeat': 250, 'image_size': 24}
        result = pipelines.evaluate(policy=redness, distractor=distractor, num_episodes=1, seed=1000, **env, **options)
        return pytest.approx(result.mean_return)

    standard = scores()
    colors = scores('colour-hard', 'camera=0.2,color')
    assert colors == standard | {name: evaluated(name) for name in ('color_hard', 'camera=0.2,color=0.3')}
    assert scores('video_hard') == standard | {'video_hard': evaluated('video_hard', split='test')}
    from_folder = scores('video_hard', background_dir=stills)
    assert from_folder['video_hard'] == evaluated('video_hard', background_dir=stills)
    assert len({*colors.values(), from_folder['video_hard']}) == 5  # `train` and `clean` are one.
    (stored,) = (tmp_path / 'runs').glob('cells/*/*/*/result.json')
    assert json.loads(stored.read_text())['scores'].keys() == colors.keys() | from_folder.keys()
    with pytest.raises(datagen.UsageError, match='does nothing here'):
        scores('easy', obs_type='state')


@pytest.mark.parametrize(
    ('distractor', 'unseen'),
    [('fixed_medium', 'medium'), ('video_easy', 'video_easy'), ('color_hard', None), ('camera', None)],
)
def test_the_unseen_condition_needs_backgrounds_to_hold_out(distractor, unseen):
    from pixelroll.pipelines.benchmarking import protocol

    found = protocol.conditions(registry.resolve_config(WALKER, distractor=distractor)).get('unseen')
    assert found == (unseen and registry.resolve_config(WALKER, distractor=unseen, split='test'))


@pytest.mark.parametrize('page', ['docs/cameras.md', 'docs/distractors.md'])
def test_the_how_to_pages_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run_commands(page)
    names = {}
    for block in blocks(page, 'python'):
        if block.startswith('# checkers.py'):
            (tmp_path / 'checkers.py').write_text(block)
        else:
            exec(block, names)


def test_the_contact_sheet_shows_what_the_modes_look_like_now(tmp_path):
    import runpy

    from PIL import Image

    runpy.run_path(str(ROOT / 'examples' / 'distractor_modes.py'))['main'](tmp_path / 'sheet.jpg')
    ours, stored = (
        np.array(Image.open(path), int) for path in (tmp_path / 'sheet.jpg', ROOT / 'docs/distractor_modes.jpg')
    )
    assert np.abs(ours - stored).mean() < 1
