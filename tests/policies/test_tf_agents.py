"""SavedModels of TF-Agents' stock agents, held to the live policies that they were saved from."""

import collections
import json
import shutil

import fsspec
import numpy as np
import pytest

from pixelroll import policies
from pixelroll.policies.framework import agents, tf
from pixelroll.policies.inference.loading import resolve
from tests import densities
from tests.densities import generated, tfb, tfd
from tests.support import ok, plain_control, refused

from .test_loading import flip_a_bit, refusal

pytestmark = [pytest.mark.usefixtures('without_beam'), pytest.mark.filterwarnings('ignore')]
CARTPOLE, WALKER, STARPILOT = 'pixels-dm-cartpole-swingup', 'dm-walker-walk', 'procgen-starpilot-200-0'
time_steps, Bounded = agents('trajectories.time_step'), agents('specs.tensor_spec').BoundedTensorSpec
PolicySaver, PolicyStep = agents('policies.policy_saver').PolicySaver, agents('trajectories.policy_step').PolicyStep
PUSH = Bounded((1,), tf.float32, -1, 1)


def scaling():
    return tf.keras.layers.Lambda(lambda pixels: tf.cast(pixels, tf.float32) / 255)


def adam():
    return tf.keras.optimizers.Adam()


def shuffle(policy, seed, scale=0.05):
    """Stands in for training."""
    rng = np.random.default_rng(seed)
    for variable in policy.trainable_variables:
        variable.assign(np.float32(rng.normal(0, scale, variable.shape)))


def asked(policy, observations):
    """The live policy's distribution for a batch of first steps."""
    return policy.distribution(time_steps.restart(observations, len(tf.nest.flatten(observations)[0]))).action


@pytest.fixture(scope='module')
def sac(tmp_path_factory):
    """Pixel SAC, saved by PolicySavedModelTrigger. The weights of step n are those of `shuffle(policy, n)`."""
    root, seen = tmp_path_factory.mktemp('sac'), Bounded((16, 16, 9), tf.uint8, 0, 255)
    actor = agents('networks.actor_distribution_network').ActorDistributionNetwork(
        seen, PUSH, preprocessing_layers=scaling(), conv_layer_params=[(4, 3, 2)], fc_layer_params=[8],
        continuous_projection_net=agents('agents.sac.tanh_normal_projection_network').TanhNormalProjectionNetwork,
    )  # fmt: skip
    critic = agents('agents.ddpg.critic_network').CriticNetwork((seen, PUSH))
    agent = agents('agents.sac.sac_agent').SacAgent(
        time_steps.time_step_spec(seen), PUSH, critic, actor, adam(), adam(), adam()
    )
    shuffle(agent.policy, 0, 0.2)
    counter = tf.Variable(0, dtype=tf.int64)
    trigger = agents('train.triggers').PolicySavedModelTrigger(
        str(root / 'policies'), agent, counter, interval=100, save_collect_policy=False
    )
    for step in (900, 1000):
        shuffle(agent.policy, step, 0.2)
        trigger(counter.assign(step).numpy())
    return root, agent.policy


def sac_distribution(live, step, episode):
    shuffle(live, step, 0.2)
    return asked(live, np.array([np.concatenate(stack, axis=2) for stack in densities.stacks(episode, 3)]))


def test_sac_plays_each_checkpoint_with_its_own_log_prob(sac, tmp_path):
    root, live = sac
    flags = (f'--policy={root}', '--ckpt_timesteps=1e3,900', '--action_repeat=50', '--epsilon=0.2')
    for episode, step in zip(generated(tmp_path, *flags, episodes=2), (1000, 900), strict=True):
        assert episode.metadata['policy'].startswith(f'tf_agents-{step}-')
        chances = 0.8 * sac_distribution(live, step, episode).prob(episode.action) + 0.2 / 2
        np.testing.assert_allclose(episode.log_prob, np.log(chances), atol=0.01)
    # It draws the actions again, in a fresh copy of the model.
    said = ok('verify', tmp_path / 'd', f'--policy={root}@900')
    assert 'policy tf_agents-1000' in said and 'policy tf_agents-900' not in said


def test_a_greedy_graph_takes_the_same_checkpoints_and_its_untrained_weights_are_refused(sac, tmp_path):
    root, live = sac
    flags = (f'--policy={root}/policies/greedy_policy', '--action_repeat=100')
    (episode,) = generated(tmp_path, *flags, '--ckpt_timesteps=900')
    np.testing.assert_allclose(episode.action, sac_distribution(live, 900, episode).mode(), atol=1e-5)
    assert np.isnan(episode.log_prob).all()
    assert f'give --policy={root}/policies/greedy_policy@1000' in refused('evaluate', *flags, '--num_episodes=1')


def test_a_saved_model_as_new_as_its_checkpoints_uses_its_own_weights(sac, tmp_path):
    shutil.copytree(sac[0] / 'policies/checkpoints', tmp_path / 'checkpoints')
    PolicySaver(sac[1], train_step=tf.Variable(1000, dtype=tf.int64)).save(str(tmp_path / 'final'))
    assert policies.load(tmp_path / 'final', CARTPOLE).spec.image_size == 16


def test_every_way_to_name_the_weights_means_the_same_ones(sac, tmp_path):
    root = shutil.copytree(sac[0], tmp_path / 'run [1]')
    folder, newest = root / 'policies', resolve(root)
    last = folder / 'checkpoints/policy_checkpoint_0000001000'
    assert newest.location == f'{folder}/policy@1000'
    for name in (folder, folder / 'checkpoints', last, newest.location):
        assert resolve(name) == resolve(name, CARTPOLE, 1000) == newest
    assert resolve(folder / 'policy/saved_model.pb') == resolve(folder / 'policy')
    others = (f'{root}@900', folder / 'policy', f'{folder}/greedy_policy@1000')
    assert len({resolve(name).label[-8:] for name in (root, *others)}) == 4
    assert 'choose from 900, 1000' in refusal(folder / 'policy', CARTPOLE, 950)
    assert 'step 1000, not 900' in refusal(last, CARTPOLE, 900)
    assert 'names its step already' in refusal(newest.location, CARTPOLE, 900)

    url = f'memory://{tmp_path.name}'
    for path in filter(lambda path: path.is_file(), root.rglob('*')):
        fsspec.filesystem('memory').pipe(f'{url}/{path.relative_to(root)}', path.read_bytes())
    assert resolve(url).label == newest.label and policies.load(url, CARTPOLE).digest.startswith(newest.label[-8:])

    (folder / 'pixelroll.json').write_text('{"algorithm": "sac"}')
    assert resolve(root).label.startswith('sac-1000-') and resolve(root).label[-8:] != newest.label[-8:]
    (folder / 'policy').rename(folder / 'collect_policy')
    assert 'any of collect_policy, greedy_policy' in refusal(last, CARTPOLE)
    moved = shutil.move(folder / 'checkpoints', tmp_path / 'elsewhere')
    assert 'holds only weights' in refusal(moved, CARTPOLE)
    assert 'holds the SavedModels collect_policy, greedy_policy' in refusal(root, CARTPOLE)
    assert 'leave `ckpt_timesteps` out' in refusal(folder / 'greedy_policy', CARTPOLE, 900)
    (folder / 'greedy_policy/policy_specs.pbtxt').unlink()
    assert 'PolicySaver did not write it' in refusal(folder / 'greedy_policy', CARTPOLE)


def test_damaged_weights_and_those_of_another_network_are_refused(sac, dqn, tmp_path):
    root = shutil.copytree(sac[0] / 'policies', tmp_path / 'policies')
    flip_a_bit(next(root.glob('checkpoints/*1000/variables/*data*')))
    assert 'Cannot put the weights into' in refusal(root, CARTPOLE)
    shutil.copytree(dqn[0] / 'policy/variables', root / 'checkpoints/policy_checkpoint_5/variables')
    assert 'Cannot put the weights into' in refusal(root, CARTPOLE, 5)
    (root / 'checkpoints/policy_checkpoint_7').mkdir()
    assert 'no variables folder' in refusal(root, CARTPOLE, 7)
    (root / 'policy/saved_model.pb').write_bytes(b'')
    assert 'Cannot load' in refusal(root / 'policy', CARTPOLE)


def test_a_policy_for_other_actions_is_refused_before_any_work(sac, dqn, tmp_path):
    flags = ('generate', f'--save_dir={tmp_path}')
    message = refused(*flags, f'--policy={sac[0]}', f'--env_name={WALKER}')
    assert 'gives 1 continuous actions, but walker-walk takes 6 continuous' in message
    assert 'gives actions from 0 to 14, but cartpole' in refused(*flags, f'--policy={dqn[0]}/policy')
    assert not list(tmp_path.iterdir())


def test_recurrent_ppo_on_named_observations_has_a_log_prob_unless_it_was_clipped(tmp_path):
    env = plain_control('walker', 'walk', 0)
    seen = collections.OrderedDict(
        (name, tf.TensorSpec(spec.shape, tf.float32)) for name, spec in env.observation_spec().items()
    )
    action = Bounded((6,), tf.float32, -1, 1)

    def network(kind, *specs, **sizes):
        layers = collections.OrderedDict((name, tf.keras.layers.Flatten()) for name in seen)
        return kind(*specs, preprocessing_layers=layers, preprocessing_combiner=tf.keras.layers.Concatenate(), **sizes)

    actor = network(
        agents('networks.actor_distribution_rnn_network').ActorDistributionRnnNetwork, seen, action,
        input_fc_layer_params=None, lstm_size=[4], output_fc_layer_params=None,
    )  # fmt: skip
    value = network(agents('networks.value_network').ValueNetwork, seen, fc_layer_params=None)
    agent = agents('agents.ppo.ppo_clip_agent').PPOClipAgent(
        time_steps.time_step_spec(seen), action, adam(), actor, value, importance_ratio_clipping=0.2
    )
    live = agent.collect_policy
    shuffle(live, 1, 0.3)
    PolicySaver(live, batch_size=2).save(str(tmp_path / 'ppo'))

    episodes = generated(tmp_path, f'--env_name={WALKER}', f'--policy={tmp_path}/ppo', '--action_repeat=40', episodes=2)
    state, episode, normals = live.get_initial_state(1), episodes[1], []
    for step, row in enumerate(episode.observation['state'][:-1, None]):
        parts = collections.OrderedDict(orientations=row[:, :14], height=row[:, 14], velocity=row[:, 15:])
        time_step = time_steps.restart(parts, 1)._replace(step_type=np.int32([min(step, 1)]))
        normal, state, _ = live.distribution(tf.nest.map_structure(tf.convert_to_tensor, time_step), state)
        normals.append((normal.mean()[0], normal.stddev()[0]))
    densities.assert_clipped(episode, densities.plain(*zip(*normals, strict=True)), -1, 1)


@pytest.fixture(scope='module')
def dqn(tmp_path_factory):
    root, seen = tmp_path_factory.mktemp('dqn'), tf.TensorSpec((64, 64, 3), tf.float32)
    action = Bounded((), tf.int64, 0, 14)
    network = agents('networks.q_network').QNetwork(seen, action, fc_layer_params=None)
    agent = agents('agents.dqn.dqn_agent').DqnAgent(time_steps.time_step_spec(seen), action, network, adam())
    shuffle(agent.policy, 2)
    PolicySaver(agent.policy, batch_size=1).save(str(root / 'policy'))
    PolicySaver(agent.collect_policy).save(str(root / 'collect_policy'))
    (root / 'policy/pixelroll.json').write_text(json.dumps({'channel_order': 'rgb', 'pixel_range': [-1, 1]}))
    return root, agent.policy


def test_greedy_dqn_takes_the_best_action_but_for_epsilon(dqn, tmp_path):
    root, live = dqn
    (episode,) = generated(tmp_path, f'--env_name={STARPILOT}', f'--policy={root}/policy', '--epsilon=0.3')
    frames = np.float32(episode.observation['pixels'][:-1] / 127.5 - 1)
    best = live.action(time_steps.restart(frames, len(frames))).action.numpy()
    assert len(set(best)) > 1 and 0.5 < np.mean(episode.action == best) < 1
    np.testing.assert_allclose(np.exp(episode.log_prob), 0.7 * (episode.action == best) + 0.3 / 15, atol=1e-6)


def test_the_folder_of_a_dqn_run_acts_greedily(tmp_path):
    seen, action = Bounded((64, 64, 3), tf.uint8, 0, 255), Bounded((), tf.int64, 0, 14)
    network = agents('networks.q_network').QNetwork(seen, action, preprocessing_layers=scaling(), fc_layer_params=None)
    agent = agents('agents.dqn.dqn_agent').DqnAgent(time_steps.time_step_spec(seen), action, network, adam())
    counter = tf.Variable(0, dtype=tf.int64)
    trigger = agents('train.triggers').PolicySavedModelTrigger(
        str(tmp_path / 'run/policies'), agent, counter, interval=100, save_collect_policy=False
    )
    shuffle(agent.policy, 2)
    trigger(counter.assign(100).numpy())
    (episode,) = generated(tmp_path, f'--env_name={STARPILOT}', f'--policy={tmp_path}/run')
    frames = episode.observation['pixels'][:-1]
    np.testing.assert_array_equal(episode.action, agent.policy.action(time_steps.restart(frames, len(frames))).action)


def test_float_frames_must_be_described_and_a_graph_that_samples_is_refused(dqn, tmp_path):
    bare = shutil.copytree(dqn[0] / 'policy', tmp_path / 'policy', ignore=shutil.ignore_patterns('pixelroll.json'))
    assert f'write {bare}/pixelroll.json as {{"channel_order": "rgb" or "bgr", "pixel_r' in refusal(bare, STARPILOT)
    assert 'samples random numbers' in refusal(dqn[0] / 'collect_policy', STARPILOT)


def save_custom(folder, seen, action, **method):
    """A TFPolicy whose `_action` or `_distribution` is a function of the time step."""
    ((name, function),) = method.items()
    body = {name: lambda self, time_step, policy_state, seed=None: PolicyStep(function(time_step), policy_state)}
    kind = type('Custom', (agents('policies.tf_policy').TFPolicy,), body)
    PolicySaver(kind(time_steps.time_step_spec(seen), action)).save(str(folder))
    return folder


def test_a_policy_with_no_distribution_acts_in_the_tasks_own_bounds(tmp_path):
    spec = plain_control('quadruped', 'walk', 0).action_spec()
    action = Bounded((12,), tf.float32, np.float32(spec.minimum), np.float32(spec.maximum))
    seen = {'egocentric_state': tf.TensorSpec((44,), tf.float64)}

    def act(time_step):
        return tf.cast(time_step.observation['egocentric_state'][:, :12], tf.float32) + 0.5

    model = save_custom(tmp_path / 'policy', seen, action, _action=act)
    (episode,) = generated(tmp_path, '--env_name=dm-quadruped-walk', f'--policy={model}', '--action_repeat=100')
    expected = np.clip(episode.observation['state'][:-1, :12] + np.float32(0.5), action.minimum, action.maximum)
    np.testing.assert_array_equal(episode.action, expected)


def halved_tanh(time_step):
    squash = tfb.Chain([tfb.Scale(0.5), tfb.Tanh()])
    return tfd.TransformedDistribution(tfd.Normal(time_step.observation[:, :1], 1.0), squash)


@pytest.mark.parametrize(
    ('distribution', 'action', 'message'),
    [
        (lambda time_step: tfd.Normal(time_step.reward[:, None], 1.0), PUSH, 'reads the reward'),
        (halved_tanh, PUSH, 'a transformation of its own'),
        (lambda time_step: tfd.Laplace(time_step.observation[:, :1], 1.0), PUSH, 'returns a Laplace'),
        (halved_tanh, Bounded((1,), tf.float32, -2, 2), 'from -2 to 2, which are neither'),
    ],
)
def test_what_would_be_sampled_wrongly_is_refused(tmp_path, distribution, action, message):
    model = save_custom(tmp_path / 'policy', tf.TensorSpec((5,), tf.float32), action, _distribution=distribution)
    assert message in refusal(model, CARTPOLE)


def test_a_categorical_policy_is_sampled(tmp_path):
    def chances(pixels):
        weights = tf.cast(pixels[:, 50, 10:25, 0], tf.float32) + tf.range(1.0, 16)
        return tfd.Categorical(probs=weights / tf.reduce_sum(weights, axis=1, keepdims=True))

    seen, action = tf.TensorSpec((64, 64, 3), tf.uint8), Bounded((), tf.int32, 0, 14)
    model = save_custom(tmp_path / 'policy', seen, action, _distribution=lambda step: chances(step.observation))
    (episode,) = generated(tmp_path, f'--env_name={STARPILOT}', f'--policy={model}')
    expected = chances(episode.observation['pixels'][:-1]).log_prob(episode.action)
    np.testing.assert_allclose(episode.log_prob, expected, atol=1e-5)
