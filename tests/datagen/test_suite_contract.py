"""What every suite must do. Add a new suite's name to NAMES."""

import dataclasses
import json

import numpy as np
import pytest
from dm_env import specs

from pixelroll import datagen
from pixelroll.datagen.envs import registry
from pixelroll.datagen.envs.stored import rerender_config
from pixelroll.datagen.rollouts.following import Agreement, Follower
from pixelroll.datasets.metadata import typed_json
from pixelroll.datasets.metadata.schema import Schema
from tests.datagen.outside import DOT, GUESS
from tests.support import assert_same_episode, play

# Each name has the options that keep its episodes short.
NAMES = {'pixels-dm-cartpole-swingup': {'action_repeat': 150}, 'procgen-starpilot-5-10': {}, DOT: {}, GUESS: {}}
NAMES['gym:CartPole-v1'] = {'action_repeat': 4}
pytestmark = pytest.mark.usefixtures('outside_modules')


@pytest.fixture(params=NAMES)
def config(request, outside_modules):
    return registry.resolve_config(request.param, **NAMES[request.param])


def episodes(config, count=6):
    return [play(episode_id=index, **config.options()) for index in range(count)]


def test_every_built_in_suite_is_checked():
    assert {registry.find_suite(name) for name in NAMES} >= set(registry.BUILT_IN_SUITES)


def test_the_task_info_and_the_fingerprint_are_plain_data(config):
    stored = json.loads(json.dumps(dataclasses.asdict(config.task)))
    assert typed_json.decode(datagen.TaskInfo, stored, 'task') == config.task
    fingerprint = registry.fingerprint(config)
    assert fingerprint and all(isinstance(value, str) and value for value in fingerprint.values())
    assert fingerprint == registry.fingerprint(config)


def test_the_environment_is_as_described(config):
    task = config.task
    with registry.open_unstacked(config) as env:
        assert isinstance(env.action_spec(), specs.DiscreteArray) == task.discrete
        assert isinstance(env, datagen.PhysicsEnv) == task.has_physics
        assert hasattr(getattr(env, 'physics', None), 'named') == task.uses_mujoco
        schema = Schema.of_env(env)
        parts = env.state_parts().values()
    for episode in episodes(config):
        schema.flatten(episode)
        assert len(episode) == config.max_steps or (episode.terminated and len(episode) < config.max_steps)
        assert episode.truncated or not task.fixed_length
        assert episode.metadata['final_observation_valid'] == (episode.truncated or task.terminal_frame_valid)
        assert task.levels is None or episode.metadata['level_seed'] in task.levels
        assert [index for part in parts for index in part] == list(
            range(len(episode.observation.get('state', [[]])[0]))
        )


def test_an_episode_depends_on_its_seed_and_actions_alone(config):
    stored = episodes(config, 3)
    with registry.open_unstacked(config) as env:
        for episode in reversed(stored):
            frames = [env.reset(episode.metadata['seed']).observation['pixels']]
            frames += [env.step(action).observation['pixels'] for action in episode.action]
            np.testing.assert_array_equal(frames, episode.observation['pixels'])
    assert len({episode.observation['pixels'].tobytes() for episode in stored}) == 3
    assert any(np.diff(episode.observation['pixels'], axis=0).any() for episode in stored)


def test_a_stored_episode_replays_exactly_and_a_changed_reward_does_not(config):
    (episode,) = episodes(config, 1)
    for shift, expected in ((0, Agreement.EQUAL), (1, Agreement.DIFFERENT)):
        with registry.open_unstacked(config) as env:
            follower = Follower(env, dataclasses.replace(episode, reward=episode.reward + shift), exact=True)
            assert follower.start() is Agreement.EQUAL
            for _ in episode.action:
                assert follower.step() is Agreement.EQUAL
                assert set(follower.compare_observation().values()) == {Agreement.EQUAL}
                assert follower.compare_outcome() == {'reward': expected, 'discount': Agreement.EQUAL}
            assert follower.time_step.last()


def test_a_task_with_physics_renders_a_stored_state_and_any_other_refuses(config):
    if not config.task.has_physics:
        assert config.without_frames() == config
        with pytest.raises(datagen.UsageError, match='cannot be re-rendered'):
            rerender_config(config)
        return
    (episode,) = episodes(config, 1)
    with registry.open_unstacked(config) as env:
        shown = env.restart(episode.metadata['seed'], episode.physics[-1]).observation
    np.testing.assert_array_equal(shown['pixels'], episode.observation['pixels'][-1])
    (states_only,) = episodes(config.without_frames(), 1)
    assert_same_episode(states_only, dataclasses.replace(episode, observation={'state': episode.observation['state']}))
    for task in config.task.related_tasks:
        assert rerender_config(config, task=task).task.key == f'{config.task.domain}-{task}'


@pytest.mark.parametrize(
    'option', [{'image_size': 24}, {'action_repeat': 5}, {'masks': True}, {'obs_type': 'state'}, {'camera_id': 1}]
)
def test_an_option_changes_the_episodes_or_is_refused(config, option):
    (usual,) = episodes(config, 1)
    try:
        changed = play(**config.options() | option)
    except datagen.UsageError as error:
        assert f'`{next(iter(option))}' in str(error)
    else:
        with pytest.raises(AssertionError):
            assert_same_episode(changed, usual)
