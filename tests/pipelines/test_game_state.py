"""Procgen's game state, from `generate` to every reader, and as a policy's input."""

import tomllib

import numpy as np
import pytest

from pixelroll import datagen, datasets, pipelines, policies
from pixelroll.datagen.core.game_state import ENTITIES_SHAPE, GRID_SHAPE, Column
from tests.support import assert_same_episodes, play, refused
from tests.test_docs import blocks

COINRUN = 'procgen-coinrun-200-0'
STARPILOT = 'procgen-starpilot-200-0'
pytestmark = pytest.mark.usefixtures('without_beam')


class Reader:
    """A policy whose every logit depends on the game state, velocities included."""

    spec = datagen.PolicySpec(observation='game_state')
    digest = 'reader'

    def initial_state(self):
        return None

    def distribution(self, observation, state):
        assert set(observation) == {'entities', 'grid'}
        total = observation['entities'].sum() + observation['grid'].sum()
        observation['entities'][:] = 0  # A policy may edit its input.
        return datagen.Categorical(np.sin(total * np.arange(1, 16))), None


def generate(folder, name='game', **options):
    options = {'env_name': STARPILOT, 'policy': Reader(), 'game_state': True, 'format': 'numpy'} | options
    return pipelines.generate(name=name, save_dir=folder, num_episodes=2, num_workers=1, **options).path


@pytest.mark.parametrize('name', [COINRUN, STARPILOT])
def test_the_game_state_changes_no_frame_reward_or_action(name):
    plain, stored = (play(name, policy=Reader(), game_state=each) for each in (False, True))
    assert set(plain.observation) == {'pixels'}
    assert stored.observation['entities'].shape == (len(plain) + 1, *ENTITIES_SHAPE)
    assert stored.observation['grid'].shape == (len(plain) + 1, *GRID_SHAPE)
    assert (stored.observation['entities'][:, 0, Column.KIND] == 1).all()
    np.testing.assert_array_equal(stored.log_prob, plain.log_prob)
    np.testing.assert_array_equal(stored.observation['pixels'], plain.observation['pixels'])
    np.testing.assert_array_equal(stored.reward, plain.reward)


def test_reading_the_game_state_leaves_the_game_alone():
    plain, stored = (play(STARPILOT, game_state=each) for each in (False, True))
    np.testing.assert_array_equal(stored.observation['pixels'], plain.observation['pixels'])
    np.testing.assert_array_equal(stored.reward, plain.reward)


def test_an_episode_owes_nothing_to_the_levels_before_and_after_it():
    with datagen.make_env(STARPILOT, game_state=True, frame_stack=2) as env:
        first = env.reset(3).observation
        steps = [env.step(7)]
        while not steps[-1].last():
            steps.append(env.step(7))
        assert steps[-1].discount == 0
        for key in ('entities', 'grid'):
            np.testing.assert_array_equal(steps[-1].observation[key], steps[-2].observation[key])
            np.testing.assert_array_equal(env.reset(3).observation[key], first[key])
            env.observation_spec()[key].validate(first[key])
        assert env.kinds.entities[int(first['entities'][0, Column.KIND])] == 'agent'


@pytest.mark.parametrize('stored', [False, True])
def test_a_dataset_verifies_and_rebuilds_with_or_without_it(tmp_path, stored):
    path = generate(tmp_path, game_state=stored)
    verified = pipelines.verify(path, policy=Reader())
    assert (verified.num_replayed, verified.notes) == (2, ())
    recipe = next(tmp_path.rglob('recipe.toml'))
    assert tomllib.loads(recipe.read_text()).get('game_state', False) == stored
    again = pipelines.generate(recipe=recipe, policy=Reader(), save_dir=tmp_path / 'again', num_workers=1).path
    assert_same_episodes(datasets.load(again), datasets.load(path))
    batch = next(iter(datasets.load(path).transitions(batch_size=4, frame_stack=2)))
    assert ('entities' in batch['observation']) == stored
    if stored:
        assert batch['next_observation']['entities'].shape == (4, *ENTITIES_SHAPE)
        assert batch['observation']['grid'].shape == (4, *GRID_SHAPE)


def test_tfds_and_the_exports_keep_it(tmp_path):
    import tensorflow_datasets as tfds

    path = generate(tmp_path, env_name='procgen-chaser-200-0', format='tfrecord')
    wanted = {len(each): each.observation for each in datasets.load(path)}

    def check(observation):
        for key in ('entities', 'grid'):
            original = wanted[len(observation[key]) - 1][key]
            np.testing.assert_array_equal(np.reshape(observation[key], original.shape), original)

    for episode in tfds.load('game', data_dir=tmp_path, split='train'):
        check(next(iter(episode['steps'].batch(10_000)))['observation'])
    for format in ('minari', 'parquet'):
        exported = pipelines.export(path, tmp_path / 'exports' / f'{format}-v0', format=format)
        imported = pipelines.import_dataset(exported, name=format, save_dir=tmp_path, format='numpy').path
        for episode in datasets.load(imported):
            check(episode.observation)


def test_ppo_learns_from_it_and_its_checkpoint_plays_anywhere(tmp_path):
    settings = {'num_envs': 2, 'rollout_length': 8, 'minibatches': 2}
    options = {'algo_name': 'ppo', 'env_name': COINRUN, 'game_state': True, 'settings': settings, 'eval_episodes': 0}
    checkpoint = pipelines.train(**options, max_timesteps=16, record=True, save_dir=tmp_path / 'run')
    assert 'grid' in datasets.load(checkpoint.recording)[0].observation
    policy = policies.load(checkpoint)
    assert policy.spec.observation == 'game_state'
    plain, stored = (play(COINRUN, policy=policy, game_state=each) for each in (False, True))
    np.testing.assert_array_equal(plain.log_prob, stored.log_prob)

    saved_model = policies.load(checkpoint.path / 'saved_model')
    for step in range(0, len(stored), 20):
        observation = {key: rows[step] for key, rows in stored.observation.items()}
        logits = [each.distribution(observation, None)[0].logits for each in (policy, saved_model)]
        np.testing.assert_allclose(*logits, atol=1e-5)
    with pytest.raises(datagen.UsageError, match='game_state=True'):
        policy.distribution({'pixels': stored.observation['pixels'][0]}, None)


def test_the_manuals_example_runs(capsys):
    exec(blocks('docs/game-state.md', 'python')[0], {})
    assert 'gem' in capsys.readouterr().out


def test_it_is_refused_where_it_means_nothing(tmp_path):
    save = f'--save_dir={tmp_path}'
    error = refused('generate', '--env_name=dm-cartpole-swingup', '--policy=random', '--game_state', save)
    assert 'does not apply to' in error
    train = ('train', f'--env_name={COINRUN}', '--game_state', save)
    assert 'cannot learn from the game state' in refused(*train, '--algo_name=dreamer')
    assert 'reads the game state and not pixels' in refused(*train, '--algo_name=ppo', '--frame_stack=2')
    with pytest.raises(datagen.UsageError, match="reads Procgen's game state"):
        play('dm-cartpole-swingup', policy=Reader())
