import numpy as np
import pytest

from pixelroll import datagen
from pixelroll.datagen.envs import registry
from pixelroll.datagen.envs.control import fallback
from pixelroll.datagen.envs.control.suite import CONTROL_STEPS, CONTROL_TASKS
from tests.support import plain_control, play

ALL_TASKS = [(domain, task) for domain, names in CONTROL_TASKS.items() for task in names]


def flat(observation):
    return np.concatenate([np.ravel(value) for value in observation.values()]).astype(np.float32)


def test_the_table_has_every_task_but_lqr():
    plain_control('cartpole', 'swingup', 0)
    from dm_control import suite

    assert set(ALL_TASKS) == {pair for pair in suite.ALL_TASKS if pair[0] != 'lqr'}
    with pytest.raises(datagen.UsageError, match='no time limit'):
        datagen.make_env('dm-lqr-lqr_2_1')


@pytest.mark.parametrize(('domain', 'task'), ALL_TASKS)
def test_a_used_env_plays_as_a_fresh_plain_one(domain, task, monkeypatch):
    ours, plain = datagen.make_env(f'dm-{domain}-{task}', action_repeat=2), plain_control(domain, task, seed=7)
    if task == 'escape':
        monkeypatch.setattr(type(plain.physics), 'contexts', None)
    assert plain._step_limit == CONTROL_STEPS
    spec = ours.action_spec()
    actions = np.random.default_rng(0).uniform(spec.minimum, spec.maximum, (6, *spec.shape)).astype(np.float32)
    ours.reset(3)
    ours.step(actions[-1])

    np.testing.assert_array_equal(ours.reset(7).observation['state'], flat(plain.reset().observation))
    for action in actions:
        found, expected = ours.step(action), [plain.step(action) for _ in range(2)]
        assert found.reward == expected[0].reward + expected[1].reward
        np.testing.assert_array_equal(found.observation['state'], flat(expected[1].observation))
        np.testing.assert_array_equal(ours.physics_state(), plain.physics.get_state())


@pytest.mark.parametrize(
    ('domain', 'task', 'repeat'), [('cartpole', 'swingup', 8), ('reacher', 'easy', 7), ('walker', 'walk', 2)]
)
def test_a_whole_episode_equals_plain_dm_control(domain, task, repeat):
    episode = play(f'dm-{domain}-{task}', action_repeat=repeat)
    plain = plain_control(domain, task, episode.metadata['seed'])
    time_step = plain.reset()
    states, physics, rewards = [flat(time_step.observation)], [plain.physics.get_state()], []
    for action in episode.action:
        rewards.append(0.0)
        for _ in range(repeat):
            if not time_step.last():  # 7 does not divide 1000, so the last step is short.
                time_step = plain.step(action)
                rewards[-1] += time_step.reward
        states.append(flat(time_step.observation))
        physics.append(plain.physics.get_state())
    assert time_step.last()
    np.testing.assert_array_equal(episode.reward, np.float32(rewards))
    np.testing.assert_array_equal(episode.observation['state'], states)
    np.testing.assert_array_equal(episode.physics, physics)


def test_frame_t_shows_state_t():
    episode = play('pixels-dm-cartpole-swingup')
    physics = plain_control('cartpole', 'swingup', 0).physics
    renderer = datagen.Raycaster(physics)
    for step in (0, 1, 60, 125):
        with physics.reset_context():
            physics.set_state(episode.physics[step])
        np.testing.assert_array_equal(episode.observation['pixels'][step], renderer.render())


def test_there_is_one_render_for_each_agent_step(monkeypatch):
    calls, render = [], datagen.Raycaster.render
    monkeypatch.setattr(datagen.Raycaster, 'render', lambda *arguments: calls.append(1) or render(*arguments))
    assert len(play('pixels-dm-cartpole-swingup-distractor', dynamic=True)) + 1 == len(calls) == 126


def test_dog_goes_to_opengl_with_one_notice_and_only_for_frames(caplog):
    fallback.announce.cache_clear()
    assert registry.resolve_config('dm-dog-stand').renderer == 'raycast'  # As stored datasets of states have it.
    assert registry.resolve_config('pixels-dm-dog-stand', renderer='gl').renderer == 'gl'
    assert not caplog.messages
    assert [registry.resolve_config('pixels-dm-dog-stand').renderer for _ in range(2)] == ['gl', 'gl']
    (notice,) = caplog.messages
    assert notice.startswith('dog-stand has a skin, which the ray caster cannot render')


def test_each_episode_of_escape_is_ray_cast_on_its_own_terrain():
    env = datagen.make_env('pixels-dm-quadruped-escape', frame_stack=1, image_size=32, camera_id=0)
    assert env.config.renderer == 'raycast'
    first, second = (env.reset(seed).observation['pixels'] for seed in (1, 2))
    assert (first != second).any(axis=2).mean() > 0.1
    np.testing.assert_array_equal(second, datagen.Raycaster(env.physics, 32).render())


@pytest.mark.parametrize('action', [[0, 0], [np.nan], 'left'])
def test_a_bad_action_is_refused(action):
    env = datagen.make_env('dm-cartpole-swingup')
    env.reset()
    with pytest.raises(ValueError):
        env.step(action)
