import numpy as np
import pytest

from pixelroll.datagen import make_env
from pixelroll.datagen.envs.control import goals
from pixelroll.policies.experience.collector import Collector
from pixelroll.policies.experience.off_policy import ReplaySource
from pixelroll.policies.settings.experience import ReplaySettings
from tests.support import plain_control

REPEAT, STEPS = 100, 10


@pytest.mark.parametrize('task', ['easy', 'hard'])
def test_the_goal_form_is_the_simulator_with_its_target_moved(task):
    form, env, rng, rewards = (
        goals.GOAL_FORMS[f'reacher-{task}'],
        plain_control('reacher', task, 0),
        np.random.default_rng(0),
        [],
    )
    for _ in range(100):
        state = np.concatenate(list(env.reset().observation.values()))
        finger = env.physics.named.data.geom_xpos['finger', :2]
        np.testing.assert_allclose(form.achieved(state), finger, atol=1e-9)
        goal = finger + rng.normal(0, 0.03, 2)
        env.physics.named.model.geom_pos['target', :2] = goal
        env.physics.forward()
        moved = form.with_goal(state, goal)
        np.testing.assert_allclose(
            moved, np.concatenate(list(env.task.get_observation(env.physics).values())), atol=1e-9
        )
        rewards.append(env.task.get_reward(env.physics))
        assert form.reward(moved) == rewards[-1]
    assert 0.1 < np.mean(rewards) < 0.9


def relabelled(strategy, share=1.0):
    """Yields, for each transition, its episode and step, those of its new goal or None, and how it came out."""
    form, rng = goals.GOAL_FORMS['reacher-hard'], np.random.default_rng(0)
    collector, episodes = Collector([make_env('dm-reacher-hard', action_repeat=REPEAT)], seed=0), []
    collector.listeners.append(lambda episode: episodes.append(episode.unstacked()['state']))
    numbers = {'num_envs': 1, 'batch_size': 1, 'updates_per_step': 1, 'n_step': 3, 'discount': 0.5}
    feed = ReplaySource(collector, ReplaySettings(**numbers, hindsight=strategy, hindsight_share=share), seed=0)
    for _ in range(2 * STEPS):
        collector.step(rng.uniform(-0.3, 0.3, (1, 2)).astype(np.float32))
    states, batch = np.array(episodes), feed.sample(3000, rng)
    for state, following, total in zip(
        batch['observation']['state'], batch['next_observation']['state'], batch['n_step_return'], strict=True
    ):
        ((episode, step),) = np.argwhere((states[..., :2] == state[:2]).all(-1))
        goal = form.achieved(state) + state[2:4]
        near = np.argwhere(np.abs(form.achieved(states) - goal).max(-1) < 1e-6).tolist()
        window = [form.with_goal(each, goal) for each in states[episode, step + 1 : step + 4]]
        np.testing.assert_allclose(following, window[-1], atol=1e-6)
        assert total == sum(0.5**k * REPEAT * form.reward(each) for k, each in enumerate(window))
        yield (episode, step), tuple(near[0]) if near else None


@pytest.mark.parametrize(
    ('strategy', 'expected'),
    [
        ('final', {(1, STEPS)}),
        ('future', {(1, step) for step in range(8, STEPS + 1)}),
        ('episode', {(1, step) for step in range(1, STEPS + 1)}),
        ('random', {(episode, step) for episode in (0, 1) for step in range(1, STEPS + 1)}),
    ],
)
def test_goals_come_from_where_the_strategy_says_and_returns_follow_them(strategy, expected):
    assert {source for place, source in relabelled(strategy) if place == (1, 7)} == expected


def test_a_share_of_the_transitions_keeps_its_goal():
    assert np.mean([source is None for _, source in relabelled('final', share=0.8)]) == pytest.approx(0.2, abs=0.03)
