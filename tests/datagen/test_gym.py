"""Gymnasium environments as a suite: their spaces, their episodes' ends, their seeds, and the rule for their code."""

import importlib
import json
import math
import pathlib
import shutil
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from pixelroll import datagen, datasets, pipelines
from pixelroll.datagen.core import seeds
from pixelroll.datagen.core.exploration import Exploration
from pixelroll.datagen.envs import registry
from pixelroll.datagen.envs.gym import child
from pixelroll.datagen.envs.gym.registration import Registration
from pixelroll.datagen.rollouts.actions import make_sampler
from pixelroll.datasets.reading.spec import action_spec
from pixelroll.policies.experience.collector import Collector
from pixelroll.policies.settings.spaces import Spaces
from tests.support import edited_manifest, manifest_path, ok, play, refused, shard_bytes

MODULE = 'gym_examples'


def named(name):
    return f'gym:{MODULE}:{name}-v0'


def forget():
    sys.modules.pop(MODULE, None)
    for env_id in gymnasium.registry.keys() - OWN_IDS:
        if env_id == 'Case-v0' or MODULE in str(gymnasium.registry[env_id].entry_point):
            del gymnasium.registry[env_id]


OWN_IDS = set(gymnasium.registry)


@pytest.fixture(autouse=True)
def folder(outside_modules, without_beam):
    """The current directory holds the module of examples, which is not yet imported."""
    shutil.copy(pathlib.Path(__file__).with_name(f'{MODULE}.py'), outside_modules)
    yield outside_modules
    forget()


@pytest.fixture
def examples():
    registry.describe(named('Walk'))
    return importlib.import_module(MODULE)


def register(entry_point, **kwargs):
    gymnasium.register('Case-v0', entry_point, max_episode_steps=7, kwargs=kwargs)
    return named('Case')


def generate(env_name, name='d', num_episodes=3, **options):
    pipelines.generate(env_name=env_name, policy='random', num_episodes=num_episodes, name=name, **options)
    return datasets.load(f'data/{name}')


def test_a_reused_buffer_is_copied_at_each_step():
    episode = play(named('Walk'))
    start = gymnasium.make('Walk-v0').reset(seed=episode.metadata['seed'])[0][0]
    expected = np.stack([start + np.cumsum([0, *episode.action]), np.arange(8)], axis=1)
    np.testing.assert_array_equal(episode.observation['state'], expected.astype(np.float32), strict=True)
    assert list(episode.observation) == ['state']


@pytest.mark.parametrize(
    ('name', 'repeat', 'rewards', 'terminated'),
    [
        ('Walk', 1, [1, 2, 3, 4, 5, 6, 7], False),
        ('Walk', 3, [1 + 2 + 3, 4 + 5 + 6, 7], False),
        ('Terminates', 3, [1 + 2 + 3, 4 + 5], True),
        ('Truncates', 3, [1 + 2 + 3, 4 + 5], False),
        ('Both', 4, [1 + 2 + 3 + 4, 5 + 6 + 7], True),
        ('Endless', 6000, [sum(range(6001)), sum(range(6001, 10_001))], False),
    ],
)
def test_episodes_end_as_the_environment_says_and_verify_and_rebuild(name, repeat, rewards, terminated):
    (episode,) = generate(named(name), num_episodes=1, action_repeat=repeat)
    assert episode.reward.tolist() == np.float32(rewards).tolist()
    assert episode.discount.tolist() == [1] * (len(rewards) - 1) + [not terminated]
    result = pipelines.verify('data/d', env_name=named(name))
    assert result.num_replayed == 1 and not result.notes
    pipelines.generate(recipe='data/d', env_name=named(name), save_dir='again')
    assert shard_bytes('again/d') == shard_bytes('data/d')


@pytest.mark.parametrize(
    ('space', 'encode'),
    [
        (spaces.Box(0, 255, (20, 24, 3), np.uint8), lambda image: image),
        (spaces.Box(0, 255, (3, 20, 24), np.uint8), lambda image: image.transpose(2, 0, 1)),
        (spaces.Box(0, 1, (3, 20, 24), np.float64), lambda image: image.transpose(2, 0, 1) / 255),
        (spaces.Box(0, 255, (20, 24, 3), np.float64), lambda image: image.astype(float)),
        (spaces.Box(-1, 1, (20, 24, 3), np.float32), lambda image: np.float32(image / 127.5 - 1)),
        (spaces.Box(0, 255, (20, 24, 3), np.int64), lambda image: image.astype(int)),
    ],
)
def test_an_image_is_stored_as_the_same_bytes_however_it_comes(examples, space, encode):
    buffer = np.zeros(space.shape, space.dtype)

    def observe(step):
        buffer[:] = encode(examples.picture(step))
        return buffer

    episode = play(register(examples.Observing, space=space, observe=observe))
    expected = np.array([examples.picture(step) for step in range(8)])
    np.testing.assert_array_equal(episode.observation['pixels'], expected, strict=True)
    assert list(episode.observation) == ['pixels']


def test_a_depth_map_is_kept_unrounded_and_does_not_displace_the_colour_image(examples):
    space = spaces.Dict(depth=spaces.Box(0, 1, (16, 16, 1)), wrist=spaces.Box(0, 255, (20, 24, 3), np.uint8))
    depth = np.linspace(0.999, 1, 256, dtype=np.float32).reshape(16, 16, 1)  # All of these round to 255.
    name = register(examples.Observing, space=space, observe=lambda step: {'depth': depth, 'wrist': examples.LEVELS})
    observation = play(name).observation
    np.testing.assert_array_equal(observation['pixels'][0], examples.LEVELS)
    np.testing.assert_array_equal(observation['state'][0], depth.ravel())
    assert observation['pixels_depth'].min() == 255


def test_a_depth_map_that_is_too_large_to_keep_is_refused(examples):
    name = register(examples.Observing, space=spaces.Box(0, 1, (200, 200)), observe=lambda step: np.zeros((200, 200)))
    with pytest.raises(datagen.UsageError, match='give it as uint8'):
        datagen.make_env(name)


def test_a_reward_may_be_an_array_of_one_number(examples):
    class Paying(examples.Walk):
        def __init__(self, reward):
            super().__init__()
            self.step = lambda action: (self.buffer, reward, True, False, {})

    assert play(register(Paying, reward=np.array([2.5]))).reward.tolist() == [2.5]
    del gymnasium.registry['Case-v0']
    with pytest.raises(datagen.UsageError, match=r'must be one number; got \[1, 2\]'):
        play(register(Paying, reward=np.array([1, 2])))


def test_a_rendering_is_copied_and_resized_by_area(examples):
    expected = np.array([examples.picture(step) for step in range(8)])
    np.testing.assert_array_equal(play(named('Painted'), image_size='24x20').observation['pixels'], expected)
    full = play(named('Painted'), image_size='48x40').observation['pixels']
    np.testing.assert_array_equal(full[:, ::2, ::2], expected)
    assert play(named('Painted')).observation['pixels'].shape == (8, 84, 84, 3)
    assert list(play(named('Painted'), obs_type='state').observation) == ['state']


@pytest.mark.parametrize('format', ['tfrecord', 'numpy'])
def test_a_dict_is_sorted_into_frames_state_and_text(examples, format):
    space = spaces.Dict(
        depth=spaces.Box(0, 255, (16, 16), np.uint8),
        door=spaces.Discrete(3, start=1),
        goal=spaces.Text(20, charset='go left'),
        image=spaces.Box(0, 255, (20, 24, 3), np.uint8),
        rest=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 255, (2, 2, 3), np.uint8)]),
    )

    def observe(step):
        image = examples.picture(step)
        rest = (np.array([1, step % 3]), image[:2, :2])
        return {'depth': image[:16, :16, 0], 'door': 1 + step % 3, 'goal': 'go left', 'image': image, 'rest': rest}

    name = register(examples.Observing, space=space, observe=observe)
    (episode,) = generate(name, num_episodes=1, format=format)
    image = examples.picture(4)
    np.testing.assert_array_equal(episode.observation['pixels'][4], image)
    np.testing.assert_array_equal(episode.observation['pixels_depth'][4], image[:16, :16, [0, 0, 0]])
    assert episode.observation['state'][4].tolist() == [0, 1, 0, *[0, 1], *[0, 1, 0], *image[:2, :2].ravel()]
    assert episode.metadata['text_goal'] == 'go left'
    assert not pipelines.verify('data/d', env_name=name).notes
    with datagen.make_env(name, frame_stack=2) as env:
        assert env.state_parts() == {'door': range(3), 'rest_0': range(3, 8), 'rest_1': range(8, 20)}
        for key, array in env.reset().observation.items():
            env.observation_spec()[key].validate(array)


@pytest.mark.parametrize(
    ('space', 'flat', 'count'),
    [
        (spaces.Discrete(3, start=-1), lambda action: action, 3),
        (spaces.MultiDiscrete([[2], [3]], start=[[5], [-1]]), np.ravel, 6),
        (spaces.MultiDiscrete([10] * 12), np.ravel, 10**12),
        (spaces.MultiBinary(2), np.ravel, 4),
        (spaces.Box(-2, 2, (2,), np.int64), np.ravel, 25),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.MultiBinary(2)), lambda each: [each['a'], *each['b']], 8),
        (spaces.Box(np.array([0, 0.1]), np.array([0.1, 30.1]), dtype=np.float64), np.ravel, 0.1 * 30),
        (spaces.Tuple([spaces.Box(0, 2, ()), spaces.Box(1, 4, (1, 1))]), lambda each: [each[0], *each[1][0]], 2 * 3),
    ],
)
def test_stored_actions_are_those_that_the_environment_received(examples, space, flat, count):
    name = register(examples.Acting, space=space)
    config = registry.resolve_config(name)
    examples.Acting.received.clear()
    (episode,) = generate(name, num_episodes=1, action_repeat=2)
    received = [flat(action) for action in examples.Acting.received]
    np.testing.assert_array_equal(received, episode.action.repeat(2, axis=0)[:7])
    np.testing.assert_allclose(episode.log_prob, -math.log(count), rtol=1e-6)
    assert len(np.unique(episode.action)) > 1
    assert not pipelines.verify('data/d', env_name=name).notes
    with registry.open_unstacked(config) as env:
        assert action_spec(config) == env.action_spec()


def test_the_ends_of_float64_bounds_stay_inside_them(examples):
    space = spaces.Box(-0.1, 0.1, (2,), np.float64)  # As float32, 0.1 is larger.
    name = register(examples.Acting, space=space)
    pipelines.evaluate(env_name=name, policy=lambda _: datagen.ClippedNormal([-9, 9], 0), num_episodes=1)
    np.testing.assert_allclose(examples.Acting.received[-1], [-0.1, 0.1], rtol=1e-6)


def test_logits_learners_and_fixed_actions_agree_on_several_integers():
    with datagen.make_env(named('Rewarding')) as env:
        spec = env.action_spec()
        learner = Spaces.of(env)
        collector = Collector([env], seed=0)
        assert [collector.step(np.array([index]))[0].rewards[-1] for index in range(6)] == [0, 0, 0, 0, 1, 0]
    in_order = [[0, -1], [0, 0], [1, -1], [1, 0], [2, -1], [2, 0]]
    assert learner.action_size == 6
    assert learner.normalize(np.array([in_order])).tolist() == [[0, 1, 2, 3, 4, 5]]

    rng = np.random.default_rng(0)
    sampler = make_sampler(spec, Exploration(epsilon=0.6))
    for distribution in (datagen.Deterministic([2, -1]), datagen.Categorical([0, 0, 0, 0, 99, 0])):
        actions, log_probs = zip(*(sampler.sample(distribution, rng) for _ in range(2000)), strict=True)
        indices = [in_order.index(action.tolist()) for action in actions]
        chances = np.array([0.1, 0.1, 0.1, 0.1, 0.1 + 0.4, 0.1])
        np.testing.assert_allclose(np.bincount(indices) / 2000, chances, atol=0.03)
        np.testing.assert_allclose(np.exp(log_probs), chances[indices])
    with pytest.raises(datagen.UsageError, match=r'integers from \[0, -1\] to \[2, 0\]'):
        sampler.sample(datagen.Deterministic([2, 1]), rng)


@pytest.mark.parametrize('name', ['Unseeded', 'LateNoise', 'SeedsItself', 'NoisyPainted', 'Declared'])
def test_an_environment_that_ignores_its_seed_is_found_out(name, caplog, folder):
    dataset = generate(named(name))
    assert 'cannot be rebuilt' in caplog.text
    assert json.loads(manifest_path('data/d').read_text())['env']['task']['reproducible'] is False
    assert not list(folder.rglob('recipe.toml'))
    assert len({episode.observation['state'][0, 0] for episode in dataset}) == 3
    result = pipelines.verify('data/d', env_name=named(name))
    assert result.num_replayed == 0 and 'cannot be rebuilt' in result.notes[0]


def test_the_card_of_such_a_dataset_says_so(folder):
    generate(named('Unseeded'))
    ok('show', 'data/d', '--card=card.html')
    card = (folder / 'card.html').read_text()
    assert 'cannot be rebuilt' in card and '--env_name' not in card


def test_a_resumed_run_does_not_replay_actions_in_such_an_environment():
    with datagen.make_env(named('Unseeded')) as env:
        collector = Collector([env], seed=0)
        collector.step(np.array([1]))
        collector.restore(collector.save())
        assert collector.steps == 1 and collector.running[0].actions == []


def test_nothing_survives_from_one_episode_to_the_next(caplog):
    dataset = generate(named('Remembers'))
    assert [int(episode.observation['state'][0, 0]) for episode in dataset] == [100, 100, 100]
    assert 'past `reset`' in caplog.text
    assert pipelines.verify('data/d', env_name=named('Remembers')).num_replayed == 3


def test_a_well_behaved_environment_gets_no_warning(caplog):
    generate(named('Painted'), image_size=16)
    assert not [record for record in caplog.records if record.levelname == 'WARNING']


def test_an_environment_without_opengl_needs_no_child_process_once_mujoco_is_loaded(monkeypatch):
    importlib.import_module('pixelroll.datagen.rendering.mujoco_import')
    monkeypatch.setattr(child.ChildSession, '__init__', lambda *_: pytest.fail('It started a child process.'))
    assert len(play(named('Painted'), image_size=16).reward) == 7


def test_opengl_is_found_in_a_module_that_the_environment_imports(folder):
    importlib.import_module('pixelroll.datagen.rendering.mujoco_import')
    (folder / 'simulator.py').write_text('import mujoco')
    (folder / 'robot.py').write_text(f'import simulator, {MODULE}')
    assert Registration('gym:robot:Walk-v0').imports_opengl()


def test_a_dataset_never_imports_its_module(folder):
    generate(named('Rewarding'))
    forget()
    assert datasets.load('data/d')[0].action.shape == (7, 2)
    ok('export', 'data/d', 'd-v0', '--format=minari')
    assert 'If you trust it' in ok('verify', 'data/d')
    assert 'never imports code' in refused('generate', '--recipe=data/d', '--save_dir=again')
    with pytest.raises(datagen.UsageError, match='trust it'):
        datasets.load('data/d').make_env()
    assert MODULE not in sys.modules


def test_a_bare_id_runs_only_gymnasiums_own_code(examples):
    generate('gym:CartPole-v1', obs_type='state')
    assert pipelines.verify('data/d').num_replayed == 3
    with edited_manifest('data/d') as fields:
        fields['env']['env_name'] = 'gym:Walk-v0'  # Registered in this process, as a plugin's would be.
    with pytest.raises(datagen.UsageError, match='as gym:MODULE:Walk-v0'):
        datasets.load('data/d').make_env()


@pytest.mark.parametrize('edited', [MODULE, 'strides'])
def test_an_edited_module_does_not_extend_its_dataset(folder, edited):
    (folder / 'strides.py').write_text('STRIDE = 1\n')
    with open(f'{MODULE}.py', 'a') as file:
        file.write('from strides import STRIDE\nWalk.move = lambda self, action: STRIDE * action\n')
    generate(named('Walk'))
    forget()
    del sys.modules['strides']
    with open(f'{edited}.py', 'a') as file:
        file.write('STRIDE = -1\n')
    with pytest.raises(datagen.UsageError, match=f'{MODULE} source'):
        generate(named('Walk'), num_episodes=4)


@pytest.mark.filterwarnings('ignore:.*Overriding environment')
def test_a_name_never_runs_another_modules_environment_of_the_same_id(folder):
    (folder / 'shorter.py').write_text(
        f"import gymnasium\ngymnasium.register('Walk-v0', '{MODULE}:Walk', max_episode_steps=2)"
    )
    assert len(play(named('Walk')).reward) == 7
    assert len(play('gym:shorter:Walk-v0').reward) == 2
    with pytest.raises(datagen.UsageError, match='shorter has registered another environment as Walk-v0'):
        datagen.make_env(named('Walk'))


@pytest.mark.parametrize(
    ('flags', 'message'),
    [
        (['gym:CartPol-v1'], "no environment 'CartPol-v1'. The nearest are CartPole-v1"),
        (['gym:'], 'is named gym:ID or gym:MODULE:ID'),
        (['gym:os:sys:CartPole-v1'], 'is named gym:ID or gym:MODULE:ID'),
        (['gym:nowhere:Walk-v0'], 'Cannot import gym:nowhere:Walk-v0 (No module named'),
        ([named('Wlak')], f'Importing {MODULE} must call'),
        ([named('Walk'), '--obs_type=pixels'], 'no image observation and no render mode'),
        ([named('Walk'), '--distractor=easy'], 'does not apply to Gymnasium tasks'),
    ],
)
def test_a_wrong_name_or_option_gets_one_message(flags, message, folder):
    assert message in refused('generate', f'--env_name={flags[0]}', *flags[1:], '--policy=random')
    assert not (folder / 'data').exists()


RGB = (16, 16, 3)


@pytest.mark.parametrize(
    ('space', 'observe', 'message'),
    [
        (spaces.Box(-np.inf, 1, (2,)), None, 'the action, a Box of shape (2,), is unbounded'),
        (spaces.Box(0, np.finfo(np.float32).max, (2,)), None, 'is unbounded'),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1)), None, 'partly discrete and partly continuous'),
        (spaces.Dict(say=spaces.Text(3)), None, "the action 'say', a Text, is not supported"),
        (spaces.Sequence(spaces.Discrete(2)), lambda step: (0,), 'the observation, a Sequence, is not supported'),
        (spaces.Box(0, 255, (4, 84, 84), np.uint8), lambda step: 0, 'stack them with --frame_stack'),
        (spaces.Box(-np.inf, np.inf, RGB), lambda step: np.zeros(RGB), 'do not tell black and white'),
        (spaces.Box(0, 1, RGB), lambda step: np.full(RGB, 200.0), 'where its space says 0 to 1'),
        (spaces.Box(0, 255, RGB), lambda step: np.full(RGB, 0.5), 'where its space says 0 to 255'),
        (spaces.Box(0, 1, (3,)), lambda step: np.zeros(1), 'came as float64 of shape (1,)'),
        (spaces.Discrete(3), lambda step: 2 - step, 'is -1, which is outside its space'),
        (spaces.Tuple([spaces.Discrete(2), spaces.Text(3)]), lambda step: (0, str(step)), 'changed within an episode'),
    ],
)
def test_an_unsupported_space_gets_one_message(examples, space, observe, message):
    if observe:
        name = register(examples.Observing, space=space, observe=observe)
    else:
        name = register(examples.Acting, space=space)
    assert message in refused('generate', f'--env_name={name}', '--policy=random', '--num_episodes=1')


def test_an_environment_that_raises_midway_keeps_the_finished_shards(monkeypatch):
    command = ['generate', f'--env_name={named("Fragile")}', '--policy=random', '--num_episodes=3', '--name=d']
    command.append('--episodes_per_shard=1')
    seed = seeds.episode_seed(42, seeds.Purpose.TRAIN_SPLIT, 2)
    monkeypatch.setenv('BREAK_AT_SEED', str(seed))
    message = refused(*command)
    assert f'at step 3 of the episode with seed {seed}, with RuntimeError: the cable came loose' in message
    kept = shard_bytes('data/d')
    assert len(kept) == 2
    monkeypatch.delenv('BREAK_AT_SEED')
    ok(*command)
    assert kept.items() < shard_bytes('data/d').items()
