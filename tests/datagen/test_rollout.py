import numpy as np
import pytest
from factories import Simple

from pixelroll import datagen
from pixelroll.datagen.core.policy import PolicySpec, Uniform
from pixelroll.datagen.rollouts import matching
from tests.support import assert_same_episode, play

NAME, OPTIONS = 'pixels-dm-cartpole-swingup', {'action_repeat': 100}
DISTRACTED = {'distractor': 'hard', 'dynamic': True}


def watched(**options):
    """Returns the episode, and what a policy trained on 84x84 stacks of 2 from camera 0 saw of it."""
    seen = []
    policy = Simple(
        'watcher', act=lambda observation: seen.append(observation['pixels']) or Uniform(),
        observation='pixels', frame_stack=2, image_size=84, camera_id=0,
    )  # fmt: skip
    return play(NAME, policy=policy, **OPTIONS, **options), np.array(seen)


def test_the_policy_acts_on_the_stored_frames():
    episode, seen = watched(**DISTRACTED)
    frames = episode.observation['pixels'][:-1]
    np.testing.assert_array_equal(seen[..., 3:], frames)
    np.testing.assert_array_equal(seen[..., :3], np.concatenate([frames[:1], frames[:-1]]))


@pytest.mark.parametrize('options', [{'image_size': 32}, {'camera_id': 1}, {'obs_type': 'state'}, {'masks': True}])
def test_another_stored_view_leaves_the_policys_alone(options):
    np.testing.assert_array_equal(watched(**DISTRACTED, **options)[1], watched(**DISTRACTED)[1])


def test_a_clean_view_hides_the_distractors_that_are_stored():
    episode, seen = watched(clean_view=True, **DISTRACTED)
    np.testing.assert_array_equal(seen, watched()[1])
    np.testing.assert_array_equal(episode.observation['pixels'], watched(**DISTRACTED)[0].observation['pixels'])


@pytest.mark.parametrize(('name', 'options'), [(NAME, OPTIONS | {'frame_stack': 1}), ('procgen-starpilot-0-0', {})])
def test_a_policy_that_edits_its_input_changes_nothing_stored(name, options):
    def scribble(observation):
        for array in observation.values():
            array[:] = 0
        return Uniform()

    assert_same_episode(
        play(name, policy=Simple('', act=scribble, observation='pixels'), **options), play(name, **options)
    )


@pytest.mark.parametrize(('spec', 'shape'), [({'observation': 'pixels'}, (84, 84, 12)), ({}, None)])
def test_a_policy_gets_the_environments_stack_and_only_if_it_asks_for_frames(spec, shape):
    seen = []
    play(NAME, policy=Simple('', act=lambda each: seen.append(each) or Uniform(), **spec), frame_stack=4, **OPTIONS)
    assert {getattr(each.get('pixels'), 'shape', None) for each in seen} == {shape}


def test_a_policy_may_give_plain_numbers_and_its_mistakes_are_named():
    def played(act):
        return play('dm-cartpole-swingup', policy=Simple('', act=act), **OPTIONS)

    assert played(lambda _: datagen.SquashedNormal([2], 0.01)).action.min() > 0.9
    with pytest.raises(datagen.UsageError, match='std below 0'):
        played(lambda _: datagen.SquashedNormal([0], -2.3))
    with pytest.raises(datagen.UsageError, match=r"KeyError: 'pixels' .*test_rollout.py"):
        played(lambda observation: observation['pixels'])
    with pytest.raises(datagen.UsageError, match='one of pixels, state'):
        PolicySpec(observation='pixel')


def test_a_policys_settings_are_the_defaults():
    spec = PolicySpec('sac', 'pixels', 'cartpole-swingup', action_repeat=4, image_size=64, camera_id=1, frame_stack=2)
    config = matching.config_for(NAME, {'mine': spec})
    assert (config.action_repeat, config.image_size, config.camera_id, config.frame_stack) == (4, 64, 1, 2)
    with pytest.raises(datagen.UsageError, match='mine was trained with `action_repeat=4`'):
        matching.config_for(NAME, {'mine': spec}, action_repeat=8)
    with pytest.raises(datagen.UsageError, match='trained on cartpole-swingup, not pendulum-swingup'):
        matching.config_for('dm-pendulum-swingup', {'mine': spec})


@pytest.mark.parametrize('spec', [{'action_size': 2}, {'discrete': True}, {'observation': 'state', 'state_size': 8}])
def test_a_policy_of_the_wrong_shape_is_refused(spec):
    with pytest.raises(datagen.UsageError, match='choose another'):
        play('dm-cartpole-swingup', policy=Simple('wrong', **spec))
