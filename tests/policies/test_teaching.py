import numpy as np
import pytest

from pixelroll.datagen import make_env
from pixelroll.datagen.distractors.backgrounds import procedural
from pixelroll.datagen.envs.registry import resolve_config, stack_frames
from pixelroll.datagen.envs.resampling import open_resampling_env
from pixelroll.policies.experience.collector import Collector
from pixelroll.policies.experience.distillation import DistillationSource
from pixelroll.policies.settings.experience import DistillationSourceSettings
from pixelroll.policies.training.run import Run
from pixelroll.policies.training.teacher import Teacher

from .toys import Counter, Sage

NAME, OPTIONS = 'pixels-dm-cartpole-swingup-distractor', {'image_size': 32, 'frame_stack': 1}


def episode(env, seed):
    observations = [env.reset(seed).observation, *(env.step([0]).observation for _ in range(9))]
    return (np.array([each[key] for each in observations], float) for key in ('pixels', 'state'))


def test_distractors_are_redrawn_on_the_period_and_change_nothing_else(monkeypatch):
    _, states = episode(make_env(NAME, **OPTIONS), 5)
    scenes, scene = set(), procedural._small_scene
    monkeypatch.setattr(procedural, '_small_scene', lambda index, side: scenes.add(index) or scene(index, side))
    env = open_resampling_env(resolve_config(NAME, **OPTIONS), period=4)
    (frames, same_states), (other, _), (again, _) = (episode(env, seed) for seed in (5, 6, 5))
    assert (np.flatnonzero(np.abs(np.diff(frames, axis=0)).mean((1, 2, 3)) > 5) + 1).tolist() == [4, 8]
    assert (same_states == states).all() and (again == frames).all() and (other != frames).any()
    assert len(scenes) == 2 and min(scenes) >= procedural.CLIPS


class Student:
    def act(self, observation):
        return {'action': np.full((len(observation), 1), -7, np.float32)}


def distilled(steps, half_life):
    collector = Collector([stack_frames(Counter(pixels=True, length=10, frame_stack=3))], seed=0)
    numbers = {'num_envs': 1, 'clean_envs': 0, 'batch_size': 1, 'updates_per_step': 1, 'warmup_steps': 0}
    source = DistillationSource(
        collector, DistillationSourceSettings(**numbers, redraw_every=4, teacher_half_life=half_life), 0, Sage()
    )
    actions = []
    collector.listeners.append(lambda ended: actions.extend(ended.actions))
    for _ in range(steps):
        list(source.advance(Student()))
    return source, np.reshape(actions, (-1, 10)) != -7


def test_stacks_of_two_looks_are_the_teachers_to_play_and_are_never_trained_on():
    source, by_teacher = distilled(20, half_life=1)
    assert np.flatnonzero(by_teacher[1]).tolist() == [4, 5, 8, 9]
    batch = source.sample(500, np.random.default_rng(0))
    assert set(batch['observation']['state'][:, 0] % 10) == {0, 1, 2, 3, 6, 7}
    np.testing.assert_allclose(batch['teacher_mean'], np.arctanh(0.5) * batch['observation']['state'], rtol=1e-6)


def test_the_teacher_hands_over_to_the_student():
    by_teacher = distilled(240, half_life=60)[1][:, [0, 1, 2, 3, 6, 7]]
    assert by_teacher.reshape(2, -1).mean(1) == pytest.approx([0.55, 0.14], abs=0.12)


def test_an_episode_is_left_after_episode_steps():
    collector = Collector([Counter(pixels=True, length=10)], seed=0)
    numbers = {'num_envs': 1, 'clean_envs': 0, 'batch_size': 1, 'updates_per_step': 1}
    source = DistillationSource(collector, DistillationSourceSettings(**numbers, episode_steps=3), 0, Sage())
    for _ in range(6):
        list(source.advance(Student()))
    assert set(source.sample(200, np.random.default_rng(0))['observation']['state'][:, 0]) == {10, 11, 12, 20, 21, 22}


def test_in_a_game_the_teacher_labels_the_game_state_and_the_student_sees_only_frames():
    name = 'procgen-starpilot-200-0'
    teacher = Teacher.load('zoo:state', name)
    changes = {'num_envs': 1, 'episode_steps': 20, 'capacity': 2000}
    run = Run.resolve('distill', resolve_config(name, frame_stack=2), changes=changes, teacher=teacher)
    collector = Collector(list(run.open_envs()), 0, run.withheld)
    source = DistillationSource(collector, run.settings.source, 0, teacher.policy)
    episode = collector.running[0]
    for _ in range(20):
        list(source.advance(Student()))

    batch = source.replay.batch(np.arange(20))
    assert set(batch['observation']) == {'pixels'} and collector.spaces.seen == 'pixels'
    assert batch['last_action'].tolist() == [-1, *episode.actions[:-1]]
    with make_env(name, game_state=True, frame_stack=2) as env:
        observation = env.reset(episode.seed).observation
        for step, action in enumerate(episode.actions):
            np.testing.assert_array_equal(batch['observation']['pixels'][step], observation['pixels'])
            logits = teacher.policy.distribution(observation, None)[0].logits
            np.testing.assert_array_equal(batch['teacher_logits'][step], logits)
            observation = env.step(action).observation
