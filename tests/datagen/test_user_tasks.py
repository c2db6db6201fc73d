"""`dmc:MODULE:FACTORY`: a user's own dm_control task."""

import importlib
import pathlib
import shutil
import sys

import numpy as np
import pytest

from pixelroll import datagen, datasets
from pixelroll.datagen.envs import registry
from pixelroll.datagen.envs.control import fallback, loading
from tests.raycast.scenes import difference
from tests.support import finish, ok, refused, start

SMALL = ('--policy=random', '--image_size=32', '--num_episodes=3', '--episodes_per_shard=1', '--format=numpy')


def name(factory):
    return f'dmc:dmc_tasks:{factory}'


def plain(factory, seed):
    env = getattr(importlib.import_module('dmc_tasks'), factory)(random=seed)
    if factory in ('rebuilt', 'one_step_late'):
        env.add_extra_hook('after_compile', lambda physics, random_state: loading.hide_gl_contexts(physics))
    return env


def flat(observation):
    return np.concatenate([np.ravel(value) for value in observation.values()]).astype(np.float32)


@pytest.mark.parametrize('repeat', [1, 3])
@pytest.mark.parametrize(
    ('factory', 'push', 'last_discount'),
    [('slider', 0.1, 1), ('slider', 2, 0), ('cut_short', 2, 1), ('rebuilt', 0.1, 1), ('one_step_late', 0.1, 1)],
)
def test_a_used_env_plays_as_a_new_one_from_the_factory(factory, push, last_discount, repeat):
    repeat = min(repeat, registry.describe(name(factory)).simulator_steps)
    ours = datagen.make_env(name(factory), action_repeat=repeat, frame_stack=1, image_size=32)
    ours.reset(3)
    ours.step([1])
    theirs = plain(factory, 7)
    found, expected, steps = ours.reset(7), theirs.reset(), 0
    while True:
        np.testing.assert_array_equal(found.observation['state'], flat(expected.observation))
        np.testing.assert_array_equal(ours.physics_state(), theirs.physics.get_state())
        np.testing.assert_array_equal(found.observation['pixels'], datagen.Raycaster(theirs.physics, 32).render())
        assert found.last() == expected.last()
        if found.last():
            break
        found, reward = ours.step([push]), 0
        for _ in range(repeat):
            if not expected.last():
                expected = theirs.step(np.float32([push]))
                reward += expected.reward
                steps += 1
        assert found.reward == reward
    assert found.discount == expected.discount == last_discount
    assert (steps == ours.config.task.simulator_steps) == (push < 1)


def test_the_specs_are_the_tasks():
    env = datagen.make_env(name('slider'), obs_type='state')
    assert (env.action_spec().minimum, env.action_spec().maximum) == (-1, 2)
    assert env.state_parts() == {'position': range(1), 'noisy': range(1, 3)}
    assert env.config.task.key == 'dmc_tasks.slider'


@pytest.mark.parametrize('factory', ['slider', 'rebuilt'])
def test_an_episode_can_start_from_any_state(factory):
    env = datagen.make_env(name(factory), obs_type='state')
    observation = env.restart(1, np.array([0.25, 0.0])).observation['state']
    assert observation[0 if factory == 'slider' else 1] == 0.25


@pytest.mark.parametrize('factory', ['slider', 'rebuilt'], ids=['without a skybox', 'recompiled'])
@pytest.mark.parametrize('distractor', ['background', 'color=0.3', 'camera=0.3'])
def test_distractors_change_the_frames_of_every_episode_and_nothing_else(factory, distractor):
    options = {'frame_stack': 1, 'image_size': 32, 'masks': True}
    clean = datagen.make_env(name(factory), **options)
    distracted = datagen.make_env(name(factory), distractor=distractor, **options)
    for seed in 1, 2:
        expected, found = clean.reset(seed).observation, distracted.reset(seed).observation
        changed = (found['pixels'] != expected['pixels']).any(axis=2)
        np.testing.assert_array_equal(found['state'], expected['state'])
        assert (found['segmentation'] == expected['segmentation']).all() == (distractor != 'camera=0.3')
        assert changed[expected['segmentation'] == 0].mean() > 0.9 if distractor == 'background' else changed.any()


@pytest.mark.parametrize('factory', ['slider', 'rebuilt'])
def test_a_dataset_verifies_and_rerenders_once_the_caller_names_the_task(factory, made, without_beam, tmp_path):
    env_name = f'--env_name={name(factory)}'
    path = made(env_name, *SMALL)
    assert '0 replayed' in ok('verify', path)
    report = ok('verify', path, env_name)
    assert '3 replayed' in report and 'not checked' not in report
    assert env_name in refused('rerender', path, '--camera_id=1', '--name=again', f'--save_dir={tmp_path}')

    view = ('--camera_id=1', '--distractor=color=0.2', '--depth', '--extra_cameras=front')
    ok('rerender', path, env_name, *view, '--name=again', f'--save_dir={tmp_path}')
    pairs = list(zip(datasets.load(tmp_path / 'again'), datasets.load(made(env_name, *SMALL, *view)), strict=True))
    assert len(pairs) == 3
    for found, expected in pairs:
        assert found.observation.keys() == {'pixels', 'pixels_front', 'depth', 'state'}
        np.testing.assert_equal(found.observation, expected.observation)


def test_opening_a_dataset_imports_nothing(made, monkeypatch):
    path = made(f'--env_name={name("slider")}', *SMALL)
    monkeypatch.delitem(sys.modules, 'dmc_tasks')
    assert len(list(datasets.load(path))) == 3
    assert 'dmc_tasks' not in sys.modules


def test_workers_find_the_module_in_the_current_directory_and_write_the_same_episodes(made, tmp_path, monkeypatch):
    shutil.copy(pathlib.Path(__file__).parents[1] / 'importable' / 'dmc_tasks.py', tmp_path)
    expected = datasets.load(made(f'--env_name={name("rebuilt")}', *SMALL))
    monkeypatch.chdir(tmp_path)
    flags = (f'--env_name={name("rebuilt")}', *SMALL, '--num_workers=2', '--save_dir=.', '--name=d')
    result = finish(start('generate', *flags, env={'PYTHONPATH': ''}))
    assert result.status == 0, result.err
    for found, episode in zip(datasets.load(tmp_path / 'd'), expected, strict=True):
        np.testing.assert_equal(found.observation, episode.observation)


def test_a_skin_goes_to_opengl_with_a_notice(caplog):
    fallback.announce.cache_clear()
    with datagen.make_env(name('skinned'), frame_stack=1, image_size=32) as env:
        assert env.config.renderer == 'gl'
        assert ['has a skin' in message for message in caplog.messages] == [True]
        for seed in 1, 2:
            pixels = env.reset(seed).observation['pixels']
            is_skin = pixels[..., 1] > 2 * pixels[..., 0].astype(int) + 20
            bare = datagen.make_env(name('slider'), frame_stack=1, image_size=32).reset(seed).observation['pixels']
            assert is_skin.any()
            assert difference(pixels, bare)[20:].mean() < 2  # Below the skin, it is this episode's scene.


def test_the_fingerprint_follows_the_models_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = importlib.import_module('dmc_tasks')._SLIDER
    prints = []
    for text in model, f'{model}<!-- -->', model.replace('0 0 .4', '0 0 .41'), model.replace('"20"', '"21"'):
        pathlib.Path('model.xml').write_text(text)
        prints.append(registry.fingerprint(registry.resolve_config(name('edited')))['model'])
    assert prints[0] == prints[1] and len(set(prints)) == 3


def test_a_model_without_a_camera_gives_states():
    assert datagen.make_env(name('blind'), obs_type='state').reset().observation.keys() == {'state'}


@pytest.mark.parametrize(
    ('env_name', 'message'),
    [
        ('dmc:walker', 'is named dmc:MODULE:FACTORY'),
        ('dmc:no_such_module:make', 'Cannot import no_such_module:make'),
        (name('missing'), 'dmc_tasks has no missing'),
        (name('not_a_function'), 'must be a function that takes'),
        (name('no_argument'), 'must be a function that takes'),
        (name('only_a_task'), 'must return a control.Environment or a composer.Environment'),
        (name('bad_model'), "mesh 'missing' not found"),
        (name('endless'), 'no time limit'),
        (name('endless_composer'), 'no time limit'),
        (name('blind'), 'has no camera'),
        (name('unbounded'), 'a ctrlrange'),
        (name('unseeded'), 'two different episodes for one seed'),
        (name('no_reward'), 'must be one finite number; got None'),
        (name('half_discount'), 'gave the discount 0.5'),
        (name('nested'), "observation 'arm'"),
        (name('rendering'), 'calls physics.render'),
        (name('raising'), 'failed with ZeroDivisionError'),
    ],
)
def test_a_mistake_gets_one_line(env_name, message, without_beam, tmp_path):
    assert message in refused('generate', f'--env_name={env_name}', *SMALL, f'--save_dir={tmp_path}', '--name=d')


def test_episodes_may_differ_in_geoms_but_not_with_masks_and_never_in_joints():
    datagen.make_env(name('more_geoms')).reset(1)
    with pytest.raises(datagen.UsageError, match='leave out `masks`'):
        datagen.make_env(name('more_geoms'), masks=True).reset(1)
    with pytest.raises(datagen.UsageError, match='other numbers of joints with the seed 1'):
        datagen.make_env(name('more_joints')).reset(1)
