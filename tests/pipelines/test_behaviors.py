"""Generated datasets hold what their policies did: who acted, on what, and how likely each action was."""

import numpy as np
import pytest
from factories import Simple

from pixelroll import datagen, policies
from pixelroll.datagen import Categorical, ClippedNormal, SquashedNormal
from tests import densities
from tests.densities import generated
from tests.policies.conftest import FORMAT_1
from tests.support import plain_control, refused

pytestmark = pytest.mark.usefixtures('without_beam')
CARTPOLE = ('--env_name=pixels-dm-cartpole-swingup', '--action_repeat=50', '--image_size=16')
QUADRUPED = ('--env_name=dm-quadruped-walk', '--action_repeat=20')
STD = np.linspace(0.2, 0.5, 12)


def leaning(state):
    return 0.5 * np.sin(state[..., :12] * 3)


def squashing():
    return Simple('squashing', act=lambda seen: SquashedNormal(leaning(seen['state']), STD), observation='state')


def clipping():
    return Simple('clipping', act=lambda seen: ClippedNormal(leaning(seen['state']), STD), observation='state')


def following():
    return Simple('following', act=lambda seen: ClippedNormal(seen['state'][2:3], 0), observation='state')


def brightness(stack):
    return stack.mean() / 255


def watching(frame_stack=2):
    def act(seen):
        return ClippedNormal([brightness(seen['pixels'])], 0)

    return Simple(f'watching {frame_stack}', act=act, observation='pixels', frame_stack=frame_stack)


def watching_longer():
    return watching(4)


def glancing():
    return Simple('glancing', act=lambda seen: Categorical(seen['pixels'][50, 10:25, 0] / 40), observation='pixels')


def sampling():
    rng = np.random.default_rng()
    return Simple('sampling', act=lambda seen: ClippedNormal(rng.random(1), 0))


def hasty():
    return Simple('hasty', action_repeat=4)


def slow():
    return Simple('slow', action_repeat=5)


def policy(factory):
    return f'--policy={__name__}:{factory.__name__}'


@pytest.fixture(scope='module')
def bounds():
    spec = plain_control('quadruped', 'walk', 0).action_spec()
    assert set(spec.minimum) == {-1, -0.8} and set(spec.maximum) == {1, 1.1, 0.8}
    return spec.minimum.astype(np.float32), spec.maximum.astype(np.float32)


def test_log_prob_holds_the_bounds_the_noise_and_each_episodes_epsilon(tmp_path, bounds):
    schedule = ('--epsilon=0.9', '--epsilon_final=0.1', '--epsilon_episodes=2')
    episodes = generated(tmp_path, *QUADRUPED, policy(squashing), '--action_noise=0.3', *schedule, episodes=4)
    for episode, epsilon in zip(episodes, (0.9, 0.5, 0.1, 0.1), strict=True):
        own = densities.squashed(leaning(episode.observation['state'][:-1]), np.hypot(STD, 0.3), *bounds)
        expected = densities.with_epsilon(own, episode.action, epsilon, *bounds)
        np.testing.assert_allclose(episode.log_prob, expected, atol=2e-3)


def test_a_clipped_action_has_no_log_prob_and_the_others_have_theirs(tmp_path, bounds):
    (episode,) = generated(tmp_path, *QUADRUPED, policy(clipping), '--action_noise=0.2', '--epsilon=0.2')
    center, half = (bounds[1] + bounds[0]) / 2, (bounds[1] - bounds[0]) / 2
    own = densities.plain(center + half * leaning(episode.observation['state'][:-1]), half * np.hypot(STD, 0.2))
    densities.assert_clipped(episode, own, *bounds, epsilon=0.2)


def test_discrete_log_prob_holds_each_episodes_epsilon(tmp_path):
    flags = ('--env_name=procgen-starpilot-200-0', policy(glancing), '--epsilon=0.6', '--epsilon_episodes=2')
    for episode, epsilon in zip(generated(tmp_path, *flags, episodes=3), (0.6, 0.3, 0), strict=True):
        logits = episode.observation['pixels'][:-1, 50, 10:25, 0] / 40
        np.testing.assert_allclose(episode.log_prob, densities.discrete(logits, episode.action, epsilon), atol=1e-5)


def test_a_checkpoint_and_random_actions_mix_and_each_has_its_own_log_prob(tmp_path):
    run = FORMAT_1 / 'run'
    mixture = ('--policy=random', f'--policy={run}@50', '--policy_weights=1,2', '--epsilon=0.25')
    episodes = generated(tmp_path, '--env_name=pixels-dm-cartpole-swingup', *mixture, episodes=3)
    trained = policies.load(run)
    label = f'sac-50-{trained.digest[:8]}'
    assert sorted(each.metadata['policy'] for each in episodes) == ['random', label, label]
    for episode in episodes:
        expected = np.log(0.5)
        if episode.metadata['policy'] == label:
            stacks = (np.concatenate(stack, axis=2) for stack in densities.stacks(episode, 3))
            normals = [trained.distribution({'pixels': stack}, None)[0] for stack in stacks]
            own = densities.squashed([each.mean for each in normals], [each.std for each in normals], -1, 1)
            expected = densities.with_epsilon(own, episode.action, 0.25, -1, 1)
        np.testing.assert_allclose(episode.log_prob, expected, atol=0.02)


def test_a_state_policy_acts_while_pixels_are_recorded(tmp_path):
    (episode,) = generated(tmp_path, *CARTPOLE, policy(following), '--distractor=hard')
    np.testing.assert_array_equal(episode.action, episode.observation['state'][:-1, 2:3])
    assert np.isnan(episode.log_prob).all()
    env = datagen.make_env('pixels-dm-cartpole-swingup-distractor', action_repeat=50, image_size=16, frame_stack=1)
    frames = [env.reset(episode.metadata['seed']), *map(env.step, episode.action)]
    np.testing.assert_array_equal(episode.observation['pixels'], [each.observation['pixels'] for each in frames])


def test_with_a_clean_view_the_policy_plays_as_it_does_without_distractors(tmp_path):
    flags = (*CARTPOLE, policy(watching))
    (clean,) = generated(tmp_path, *flags)
    (hidden,) = generated(tmp_path, *flags, '--distractor=hard', '--policy_view=clean')
    (shown,) = generated(tmp_path, *flags, '--distractor=hard')
    np.testing.assert_array_equal(hidden.action, clean.action)
    np.testing.assert_array_equal(hidden.observation['pixels'][0], shown.observation['pixels'][0])
    assert (shown.action != clean.action).all()


def test_each_policy_of_a_mixture_sees_its_own_stack(tmp_path):
    episodes = generated(tmp_path, *CARTPOLE, policy(watching), policy(watching_longer), episodes=2)
    for episode, depth in zip(episodes, (2, 4), strict=True):
        expected = [brightness(stack) for stack in densities.stacks(episode, depth)]
        np.testing.assert_allclose(episode.action[:, 0], expected, atol=1e-7)


@pytest.mark.parametrize(
    ('factories', 'message'),
    [((sampling,), 'two answers to one observation'), ((hasty, slow), 'action_repeat=5 and another policy with 4')],
)
def test_policies_that_cannot_make_a_sound_dataset_are_refused(tmp_path, factories, message):
    flags = ('--env_name=dm-cartpole-swingup', *map(policy, factories), f'--save_dir={tmp_path}')
    assert message in refused('generate', *flags) and not list(tmp_path.iterdir())
