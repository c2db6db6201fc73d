"""A Minari export records its environment, and Minari opens it."""

import json
import sys

import gymnasium
import minari
import numpy as np
import pytest
from PIL import Image

from pixelroll import datasets, pipelines
from pixelroll.datagen import UsageError
from tests.datagen.conftest import outside_modules  # noqa: F401
from tests.datagen.outside import DOT, STRIPES
from tests.support import CARTPOLE, NUMPY, STARPILOT

SHORT = ('--policy=random', '--num_episodes=1', NUMPY)
CONTROL = ('--env_name=pixels-dm-cartpole-swingup', '--action_repeat=250', *SHORT)

DIALS = """
import gymnasium
import numpy as np
from gymnasium import spaces


class Dials(gymnasium.Env):
    def __init__(self, actions):
        self.action_space = actions
        image = spaces.Box(0, 255, (32, 32, 3), np.uint8)
        self.observation_space = spaces.Dict(image=image, top=image, noise=spaces.Box(0, 1, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), float(np.sum(action)), False, False, {}

    def observe(self):
        image, top = self.np_random.integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
        return {'image': image, 'top': top, 'noise': self.np_random.random(2, np.float32)}


for name, actions in (('Dials', spaces.MultiDiscrete([3, 4], start=[-1, 0])), ('Dial', spaces.Discrete(3, start=-1))):
    if f'{name}-v0' not in gymnasium.registry:
        gymnasium.register(f'{name}-v0', Dials, max_episode_steps=6, kwargs={'actions': actions})
"""


@pytest.fixture
def export(tmp_path):
    def run(path, name='d', split='train'):
        pipelines.export(path, tmp_path / f'{name}-v0', format='minari', split=split)
        return minari.MinariDataset(tmp_path / f'{name}-v0/data')

    return run


def assert_replays(exported, env):
    """The environment has the export's spaces, and gives its first episode again."""
    assert env.observation_space == exported.observation_space and env.action_space == exported.action_space
    episode = exported[0]
    (metadata,) = exported.storage.get_episode_metadata([0])
    first, _ = env.reset(seed=metadata['seed'])
    observations, rewards, terminated, truncated, _ = zip(*map(env.step, episode.actions), strict=True)
    if isinstance(first, dict):
        np.testing.assert_equal(
            {key: [each[key] for each in (first, *observations)] for key in first}, episode.observations
        )
    else:
        np.testing.assert_array_equal([first, *observations], episode.observations)
    np.testing.assert_allclose(rewards, episode.rewards, rtol=1e-6)
    assert (list(terminated), list(truncated)) == (episode.terminations.tolist(), episode.truncations.tolist())


@pytest.mark.parametrize(
    'flags',
    [
        (*CARTPOLE, NUMPY),
        (*STARPILOT, NUMPY),
        ('--env_name=dm-cartpole-swingup', '--action_repeat=250', *SHORT),
        (*CONTROL, '--image_size=48x32', '--extra_cameras=1', '--depth'),
        (*CONTROL, '--image_size=24x16', '--extra_cameras=1'),  # Minari does not take such small arrays for images.
        ('--env_name=gym:CartPole-v1', '--obs_type=state', *SHORT),
    ],
    ids=['control', 'game', 'state', 'cameras', 'small', 'gym'],
)
def test_the_recovered_environment_replays_the_export(made, export, flags):
    exported = export(made(*flags))
    assert exported.env_spec.entry_point == 'pixelroll.datagen:make_gym_env'
    assert_replays(exported, exported.recover_environment())


def test_cameras_and_depth_come_back_from_minari(made, export, tmp_path):
    path = made(*CONTROL, '--image_size=48x32', '--extra_cameras=1', '--depth')
    export(path)
    pipelines.import_dataset(tmp_path / 'd-v0', name='back', save_dir=tmp_path, format='numpy')
    stored = dict(datasets.load(path)[0].observation)
    assert stored.keys() == {'pixels', 'pixels_1', 'depth', 'state'}
    np.testing.assert_equal(dict(datasets.load(tmp_path / 'back')[0].observation), stored)


def test_a_test_split_has_its_own_environment(made, export):
    path = made(*CONTROL, '--image_size=32', '--test_episodes=1', '--test_distractor=hard')
    for split, distractor in (('train', 'none'), ('test', 'hard')):
        exported = export(path, split, split)
        assert exported.env_spec.kwargs['distractor'] == distractor
        assert_replays(exported, exported.recover_environment())


def test_exports_of_one_environment_combine(made, export, tmp_path, monkeypatch):
    monkeypatch.setenv('MINARI_DATASETS_PATH', str(tmp_path))
    flags = ('--env_name=dm-cartpole-swingup', '--action_repeat=250', *SHORT)
    parts = [export(made(*flags), 'one'), export(made(*flags, '--seed=5', name='other'), 'other')]
    both = minari.combine_datasets(parts, 'both-v0')
    assert both.total_episodes == 2 and isinstance(both.recover_environment(), gymnasium.Env)


@pytest.mark.usefixtures('outside_modules')
def test_a_users_code_runs_only_once_the_caller_names_it(made, export):
    mine = {'env_name': DOT, 'distractor': STRIPES}
    exported = export(made(*(f'--{option}={name}' for option, name in mine.items()), *SHORT))
    assert exported.env_spec.entry_point == 'pixelroll.datasets.exchange.minari_env:recover'
    del sys.modules['dot_suite'], sys.modules['stripes']
    with pytest.raises(UsageError, match=f"pass `env_name='{DOT}'` and `distractor='{STRIPES}'` to recover_env"):
        exported.recover_environment()
    with pytest.raises(UsageError, match='pass `distractor='):
        exported.recover_environment(env_name=DOT)
    assert not {'dot_suite', 'stripes'} & sys.modules.keys()
    assert_replays(exported, exported.recover_environment(**mine))


@pytest.mark.usefixtures('outside_modules')
@pytest.mark.parametrize(
    ('name', 'actions'),
    [
        ('Dials', gymnasium.spaces.MultiDiscrete([3, 4], start=[-1, 0])),
        ('Dial', gymnasium.spaces.Discrete(3, start=-1)),
    ],
)
def test_a_gymnasium_environment_keeps_its_actions_and_its_images(made, export, tmp_path, name, actions):
    (tmp_path / 'dials.py').write_text(DIALS)
    env_name = f'gym:dials:{name}-v0'
    exported = export(made(f'--env_name={env_name}', *SHORT))
    assert exported.action_space == actions and set(exported.observation_space) == {'pixels', 'pixels_top', 'state'}
    episode = exported[0]
    np.testing.assert_array_equal(episode.rewards, episode.actions.reshape(6, -1).sum(1))
    with pytest.raises(UsageError, match=f"pass `env_name='{env_name}'`"):
        exported.recover_environment()
    with exported.recover_environment(env_name=env_name) as env:
        assert_replays(exported, env)


def test_backgrounds_from_a_folder_are_asked_for(made, export, tmp_path):
    folder = tmp_path / 'photographs'
    folder.mkdir()
    for index in range(4):
        Image.new('RGB', (64, 64), (60 * index, 0, 255)).save(folder / f'{index}.png')
    exported = export(made(*CONTROL, '--image_size=32', '--distractor=easy', f'--background_dir={folder}'))
    assert 'photographs' not in exported.env_spec.to_json()
    with pytest.raises(UsageError, match='pass `background_dir` to recover_environment'):
        exported.recover_environment()
    assert_replays(exported, exported.recover_environment(background_dir=str(folder)))


def test_a_dataset_without_an_environment_has_no_spec(made, export, tmp_path):
    episodes = list(datasets.load(made(*STARPILOT, NUMPY))[:1])
    export(datasets.write(episodes, name='mine', save_dir=tmp_path, format='numpy').path)
    assert 'env_spec' not in json.loads((tmp_path / 'd-v0/data/metadata.json').read_text())
