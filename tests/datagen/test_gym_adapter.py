"""Our environments as Gymnasium sees them."""

import json
import shutil
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from pixelroll import datagen, datasets
from pixelroll.datagen import UsageError
from pixelroll.datagen.core import seeds
from pixelroll.datagen.envs import registry
from tests.support import CARTPOLE, NUMPY, STARPILOT, plain_control
from tests.test_docs import blocks

MODULE = 'pixelroll.datagen.gym_envs'
SHORT = {'action_repeat': 250, 'image_size': 16}  # Four steps.


def play(env, seed, actions):
    """Returns the observations, and the reward, `terminated`, `truncated` and info of each step."""
    first, _ = env.reset(seed=seed)
    observations, *rest = zip(*map(env.step, actions), strict=True)
    return [first, *observations], *map(list, rest)


@pytest.mark.parametrize(
    ('env_name', 'options'),
    [
        ('pixels-dm-cartpole-swingup', {'distractor': 'easy', 'dynamic': True, 'masks': True, 'image_size': 32}),
        ('pixels-dm-cartpole-swingup', {'image_size': '48x32', 'extra_cameras': [1], 'depth': True}),
        ('dm-cartpole-swingup', {'keys': 'state'}),
        ('procgen-starpilot-200-0', {'frame_stack': 2}),
        ('procgen-coinrun-0-0', {'keys': 'pixels'}),
    ],
)
def test_gymnasiums_checker_passes(env_name, options):
    with datagen.make_gym_env(env_name, render_mode='rgb_array', **options) as env:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter('always')
            check_env(env)
        # A state has no bounds, as in Gymnasium's own MuJoCo tasks.
        complaints = [str(each.message) for each in caught if 'WARN' in str(each.message)]
        assert [each for each in complaints if 'infinity' not in each] == []


def test_a_control_task_equals_dm_controls_and_is_truncated():
    actions = np.random.default_rng(0).uniform(-1, 1, (4, 1)).astype(np.float32)
    env = datagen.make_gym_env('dm-cartpole-swingup', action_repeat=250, keys='state')
    states, rewards, terminated, truncated, _ = play(env, 7, actions)

    plain = plain_control('cartpole', 'swingup', seed=7)
    plain.reset()
    steps = [plain.step(action) for action in actions.repeat(250, axis=0)]
    np.testing.assert_allclose(rewards, np.reshape([step.reward for step in steps], (4, 250)).sum(1))
    np.testing.assert_array_equal(states[-1], np.concatenate(list(steps[-1].observation.values()), dtype=np.float32))
    assert terminated == [False] * 4 and truncated == [False, False, False, True]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(actions[0])


@pytest.mark.parametrize('flags', [CARTPOLE, STARPILOT], ids=['control', 'game'])
def test_a_datasets_environment_plays_its_episodes_again(made, flags):
    dataset = datasets.load(made(*flags, NUMPY))
    episode = dataset[3]
    with dataset.make_gym_env(frame_stack=1) as env:
        observations, rewards, terminated, truncated, infos = play(env, episode.metadata['seed'], episode.action)
    for key, stored in episode.observation.items():
        np.testing.assert_array_equal([each[key] for each in observations], stored)
    np.testing.assert_array_equal(np.float32(rewards), episode.reward)
    assert not any(terminated[:-1] + truncated[:-1])
    assert (terminated[-1], truncated[-1]) == ((False, True) if flags is CARTPOLE else (True, False))
    assert infos[-1].items() <= episode.metadata.items() and infos[0].keys() == infos[-1].keys() >= {'seed'}


def test_seeds_follow_gymnasiums_rules():
    def episode_seeds(first=None, **arguments):
        env = datagen.make_gym_env('procgen-maze-200-0', **arguments)
        return [env.reset(seed=seed)[1]['seed'] for seed in (first, None, None)]

    five = episode_seeds(5)
    assert five[0] == 5 and len(set(five)) == 3
    assert five == episode_seeds(seed=5) == episode_seeds(5, seed=6)
    assert [seed // seeds.MAX_EPISODES for seed in five[1:]] == [seeds.Purpose.EVALUATION] * 2
    assert not set(five) & set(episode_seeds(6))
    assert episode_seeds() != episode_seeds()
    assert episode_seeds(2**63) == episode_seeds(2**63) != episode_seeds(2**63 + 1)


@pytest.mark.parametrize('obs_type', ['pixels', 'state'])
def test_render_gives_the_newest_frame(obs_type):
    options = {'distractor': 'easy', 'dynamic': True, **SHORT}
    env = datagen.make_gym_env('pixels-dm-cartpole-swingup', obs_type=obs_type, render_mode='rgb_array', **options)
    single = datagen.make_env('pixels-dm-cartpole-swingup', frame_stack=1, **options)
    env.reset(seed=3)
    np.testing.assert_array_equal(env.render(), single.reset(3).observation['pixels'])
    env.step([1.0])
    np.testing.assert_array_equal(env.render(), single.step([1.0]).observation['pixels'])


def test_every_built_in_name_is_registered_and_gymnasium_can_collect_its_frames():
    env = gymnasium.make(f'{MODULE}:pixelroll/pixels-dm-cartpole-swingup-v0', render_mode='rgb_array_list', **SHORT)
    play(env, 0, np.zeros((4, 1), np.float32))
    assert np.shape(env.render()) == (5, 16, 16, 3)
    ours = [spec.kwargs['env_name'] for spec in gymnasium.registry.values() if spec.namespace == 'pixelroll']
    assert ours == registry.env_names()


def test_the_spec_makes_the_same_environment_from_json():
    env = datagen.make_gym_env(
        'pixels-dm-cartpole-swingup', 1, keys=['pixels'], distractor='easy', split='test', **SHORT
    )
    again = gymnasium.make(EnvSpec.from_json(env.spec.to_json()))
    assert again.unwrapped.dm_env.config == env.dm_env.config and again.observation_space == env.observation_space
    assert 'seed' not in json.loads(env.spec.to_json())['kwargs']  # Or a vector of them would play the same episodes.


@pytest.mark.parametrize('mode', ['sync', 'async'])
@pytest.mark.parametrize(
    ('env_name', 'options'), [('pixels-dm-cartpole-swingup', SHORT), ('procgen-starpilot-200-0', {})]
)
def test_a_vector_environment_equals_single_ones(mode, env_name, options):
    vector = gymnasium.make_vec(f'{MODULE}:pixelroll/{env_name}-v0', 2, mode, **options)
    vector.action_space.seed(0)
    singles = [datagen.make_gym_env(env_name, **options) for _ in range(2)]
    observations, _ = vector.reset(seed=10)
    expected = [(env.reset(seed=10 + index)[0], 0, False, False) for index, env in enumerate(singles)]
    assert not np.array_equal(*observations['pixels'])
    ends = 0
    while ends < 3:
        actions = vector.action_space.sample()
        observations, *outcomes, _ = vector.step(actions)
        for index, env in enumerate(singles):
            ended = any(expected[index][2:4])
            ends += ended
            expected[index] = (env.reset()[0], 0, False, False) if ended else env.step(actions[index])[:4]
            np.testing.assert_array_equal(observations['pixels'][index], expected[index][0]['pixels'])
            assert tuple(each[index] for each in outcomes) == expected[index][1:]
    vector.close()


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        ({'keys': 'pixel'}, "`keys` must be one of pixels; got 'pixel'"),
        ({'keys': []}, '`keys` must be a name or a list of names'),
        ({'render_mode': 'ansi'}, "`render_mode` must be 'rgb_array' or None"),
        ({'seed': -1}, '`seed` must be at least 0'),
        ({'frame_stak': 2}, 'The nearest are frame_stack'),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        datagen.make_gym_env('procgen-maze-200-0', **arguments)


def test_the_pages_examples_run(made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(made(*CARTPOLE, NUMPY), 'data/cartpole')
    monkeypatch.setenv('MINARI_DATASETS_PATH', 'minari')
    names = {}
    for block in blocks('docs/gymnasium.md', 'python'):
        exec(block, names)
