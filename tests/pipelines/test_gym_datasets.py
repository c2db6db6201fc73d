"""Datasets of real Gymnasium environments, from `generate` to other libraries' loaders and to learners."""

import importlib
import pathlib
import re
import shutil
import sys

import gymnasium
import numpy as np
import pytest
from PIL import Image

from pixelroll import datagen, datasets, pipelines
from pixelroll.datagen.core import seeds
from tests.support import ROOT, ok, refused, shard_bytes

PAGE = (ROOT / 'docs' / 'own-environments.md').read_text()
BLOCKS = re.findall(r'(?:Save this as `([\w.]+)`:\n\n)?```(?:python|xml)\n(.*?)```', PAGE, re.DOTALL)
CORRIDOR = 'gym:corridor:Corridor-v0'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current directory holds the page's files and the tests' own environments, none of them imported yet."""
    for name, text in BLOCKS:
        if name:
            (tmp_path / name).write_text(text)
    shutil.copy(ROOT / 'tests' / 'datagen' / 'gym_examples.py', tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, 'path', list(sys.path))
    yield tmp_path
    for path in tmp_path.glob('*.py'):
        sys.modules.pop(path.stem, None)
    for env_id, spec in list(gymnasium.registry.items()):
        if re.search(r'\b(corridor|gym_examples|own_renderer)\b', str(spec.entry_point)):
            del gymnasium.registry[env_id]


def test_the_page_runs(without_beam):
    for command in re.findall(r'^pixelroll (\w+ (?:--|data/).*)', PAGE, re.MULTILINE):
        ok(*command.split())
    names = {}
    for name, code in BLOCKS:
        if not name:
            exec(code, names)
    assert {episode.terminated for episode in datasets.load('data/corridor')} == {False, True}
    assert datasets.load('data/grid')[0].metadata['text_mission'] == 'get to the green goal square'


def plain_loop(env_name, episode):
    """Returns what Gymnasium alone gives for an episode's seed and actions."""
    renders = env_name != CORRIDOR
    env = gymnasium.make(env_name.removeprefix('gym:'), **({'render_mode': 'rgb_array'} if renders else {}))
    rows = []
    step = (env.reset(seed=episode.metadata['seed'])[0], None, False, False)
    for action in [*episode.action, None]:
        observation = step[0]
        if renders:
            frame = np.asarray(Image.fromarray(env.render()).resize((32, 32), Image.Resampling.BOX))
        else:
            frame = np.uint8(255 * observation['image'].transpose(1, 2, 0))
        if 'MiniGrid' in env_name:
            observation = np.concatenate([np.eye(4)[observation['direction']], observation['image'].ravel()])
        rows.append((frame, np.float32(observation if renders else observation['position']), *step[1:4]))
        step = action is not None and env.step(action)
    env.close()
    frames, states, *others = map(np.array, zip(*rows, strict=True))
    return frames, states, *(column[1:].astype(np.float32) for column in others)


@pytest.mark.parametrize(
    'env_name', [CORRIDOR, 'gym:CartPole-v1', 'gym:Pendulum-v1', 'gym:minigrid:MiniGrid-Empty-Random-5x5-v0']
)
def test_any_workers_store_a_plain_loops_steps_for_tfds_and_minari(env_name, folder):
    import minari
    import tensorflow_datasets as tfds

    options = {'policy': 'random', 'num_episodes': 3, 'episodes_per_shard': 1, 'image_size': 32, 'name': 'd'}
    for workers in (1, 3):
        pipelines.generate(env_name=env_name, num_workers=workers, save_dir=f'by{workers}', **options)
    assert shard_bytes('by1/d') == shard_bytes('by3/d') and len(shard_bytes('by1/d')) == 3
    result = pipelines.verify('by3/d', env_name=env_name, replay='all')
    assert result.num_replayed == 3 and not result.notes

    pipelines.export('by3/d', 'd-v0', format='minari')
    in_minari = minari.MinariDataset(folder / 'd-v0' / 'data')
    in_tfds = sorted(tfds.load('d', data_dir='by3', split='train'), key=lambda each: int(each['episode_id']))
    for episode, record, exported in zip(datasets.load('by3/d'), in_tfds, in_minari, strict=True):
        frames, states, rewards, terminated, truncated = plain_loop(env_name, episode)
        # Pillow's box filter takes whole pixels, where ours weighs those on the edge of an area.
        assert np.abs(episode.observation['pixels'] - frames.astype(int)).mean() <= (0 if env_name == CORRIDOR else 1)
        np.testing.assert_array_equal(episode.observation['state'], states)
        np.testing.assert_array_equal(episode.reward, rewards)
        np.testing.assert_array_equal(episode.discount, 1 - terminated)
        assert np.flatnonzero(terminated + truncated).tolist() == [len(episode) - 1]

        steps = next(record['steps'].batch(len(episode) + 1).as_numpy_iterator())
        for key, array in episode.observation.items():
            np.testing.assert_array_equal(steps['observation'][key], array)
            np.testing.assert_array_equal(exported.observations[key], array)
        for actions in (steps['action'][:-1], exported.actions):
            np.testing.assert_array_equal(actions, episode.action)
        for ends in (steps['is_terminal'][1:], exported.terminations):
            np.testing.assert_array_equal(ends, terminated)
        np.testing.assert_array_equal(exported.truncations, truncated > terminated)
        assert all(map(in_minari.action_space.contains, exported.actions))


def test_a_worker_whose_environment_raises_gives_one_message_and_keeps_its_shards(monkeypatch):
    monkeypatch.setenv('BREAK_AT_SEED', str(seeds.episode_seed(42, seeds.Purpose.TRAIN_SPLIT, 2)))
    flags = ['--policy=random', '--num_episodes=3', '--episodes_per_shard=1', '--num_workers=1', '--name=d']
    message = refused('generate', '--env_name=gym:gym_examples:Fragile-v0', *flags)
    assert 'failed in `step`, at step 3' in message and 'the cable came loose' in message
    assert len(shard_bytes('data/d')) == 2


def test_learners_find_the_one_rewarded_combination_of_integers(without_beam):
    name = 'gym:gym_examples:Rewarding-v0'
    pipelines.generate(env_name=name, policy=lambda _: [2, -1], epsilon=0.5, num_episodes=20, name='d')
    cloned = pipelines.train(dataset='data/d', env_name=name, algo_name='bc', num_updates=150, save_dir='bc')
    assert pipelines.evaluate(env_name=name, policy=cloned, greedy=True, num_episodes=1).mean_return == 7
    online = pipelines.train(env_name=name, algo_name='ppo', max_timesteps=1, record=True, save_dir='ppo')
    for episode in datasets.load(online.recording):
        assert episode.reward.tolist() == [action == [2, -1] for action in episode.action.tolist()]
    assert pipelines.verify(online.recording, env_name=name).num_replayed


def test_sac_trains_on_the_first_of_two_wide_images_and_records_both(without_beam):
    name = 'gym:gym_examples:TwoCameras-v0'
    settings = {'warmup_steps': 16, 'batch_size': 4, 'capacity': 100}
    options = {'frame_stack': 2, 'max_timesteps': 24, 'eval_episodes': 1, 'record': True, 'save_dir': 'sac'}
    trained = pipelines.train(env_name=name, algo_name='sac', settings=settings, **options)
    pipelines.generate(env_name=name, policy=trained, num_episodes=1, name='d')
    for path in (trained.recording, 'data/d'):
        observation = datasets.load(path)[0].observation
        np.testing.assert_array_equal(observation['pixels'][1], np.roll(observation['pixels_wrist'][1], 2, axis=1))
        assert pipelines.verify(path, env_name=name).num_replayed


def test_the_benchmark_keeps_raw_returns_apart_from_scores(without_beam, folder):
    pipelines.generate(env_name='gym:Pendulum-v1', obs_type='state', policy='random', num_episodes=1, name='swing')
    pipelines.generate(env_name=CORRIDOR, policy='random', num_episodes=2, name='corridor')
    both = ['data/swing', 'data/corridor']
    result = pipelines.benchmark(datasets=both, env_name=CORRIDOR, policy='random', seeds=1, eval_episodes=2)
    swing, _ = (run['scores']['train'] for run in result.runs)
    assert swing['score'] == swing['mean_return'] < -100
    means = {key: each['interquartile_mean']['random']['value'] for key, each in result.report['aggregates'].items()}
    assert means.keys() == {'gym', 'gym_Pendulum-v1'} and means['gym_Pendulum-v1'] == swing['score']
    assert 'are not normalised' in (folder / 'runs' / 'benchmark' / 'report.md').read_text()


def test_mujoco_renders_in_a_child_of_a_process_that_holds_tensorflow(without_beam):
    importlib.import_module('tensorflow')
    name = 'gym:InvertedPendulum-v5'
    pipelines.generate(env_name=name, policy='random', num_episodes=2, image_size=48, name='d')
    frames = datasets.load('data/d')[0].observation['pixels']
    assert frames[0].std() > 5 and not np.array_equal(frames[0], frames[-1])
    assert 'libEGL' not in pathlib.Path('/proc/self/maps').read_text()
    result = pipelines.verify('data/d')
    assert result.num_replayed == 2 and not result.notes


OWN_RENDERER = """
import gymnasium, mujoco, numpy as np

class Ball(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(0, 255, (16, 16, 3), np.uint8)

    def __init__(self):
        parts = '<visual><quality shadowsize="0"/></visual><worldbody><geom size="1" rgba="1 0 0 1"/></worldbody>'
        model = mujoco.MjModel.from_xml_string(f'<mujoco>{parts}</mujoco>')
        self.data = mujoco.MjData(model)
        mujoco.mj_forward(model, self.data)
        self.renderer = mujoco.Renderer(model, 16, 16)

    def reset(self, *, seed=None, options=None):
        if seed == 99:
            raise KeyError('no such level')
        return self.step(0)[0], {}

    def step(self, action):
        self.renderer.update_scene(self.data)
        return self.renderer.render(), 0, True, False, {}

    def close(self):
        self.renderer.close()

gymnasium.register('Ball-v0', Ball)
"""


def test_an_environment_with_its_own_opengl_renderer_runs_in_a_child(folder):
    (folder / 'own_renderer.py').write_text(OWN_RENDERER)
    with datagen.make_env('gym:own_renderer:Ball-v0') as env:
        red, green, _ = env.reset().observation['pixels'][8, 8].astype(int)
        assert red > green + 50
        with pytest.raises(datagen.UsageError, match="failed in `reset` with KeyError: 'no such level'"):
            env.reset(99)
    assert 'libEGL' not in pathlib.Path('/proc/self/maps').read_text()
