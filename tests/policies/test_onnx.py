"""ONNX policies. Each is linear, so numpy can say what it should have done."""

import json
import os
import subprocess
import sys

import fsspec
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from pixelroll import policies
from pixelroll.datagen import UsageError
from pixelroll.policies.inference.external import onnx_network
from pixelroll.policies.inference.loading import resolve
from tests import densities
from tests.densities import generated
from tests.support import CHILD_ENV, NUMPY, ROOT, ok, plain_control, refused, run, tree

from .test_loading import flip_a_bit, refusal

pytestmark = pytest.mark.usefixtures('without_beam')
CARTPOLE, WALKER, QUADRUPED = 'pixels-dm-cartpole-swingup', 'dm-walker-walk', 'dm-quadruped-walk'
STARPILOT = 'procgen-starpilot-200-0'
STATE = {'obs': (np.float32, ['batch', 5])}
FRAME = {'obs': (np.uint8, ['batch', 64, 64, 3])}
IMPORTS_TESTS = CHILD_ENV | {'PYTHONPATH': str(ROOT)}
GAUSSIAN = {'mean': 1, 'log_std': 1}


def save(path, inputs, heads, *, gain=1.0, size=None, nodes=(), outputs=None, description=None, **options):
    """Each head is `gain` times a random mean of all inputs. Returns a function that gives a head for [T, inputs]."""
    size = size or sum(np.prod([each for each in shape if each != 'batch'], dtype=int) for _, shape in inputs.values())
    rng = np.random.default_rng(0)
    weights = {name: np.float32(gain * rng.normal(size=(size, count)) / size**0.5) for name, count in heads.items()}
    body = [helper.make_node('Cast', [name], [f'{name}.float'], to=onnx.TensorProto.FLOAT) for name in inputs]
    body += [helper.make_node('Flatten', [f'{name}.float'], [f'{name}.row'], axis=0) for name in inputs]
    body += [helper.make_node('Concat', [f'{name}.row' for name in inputs], ['row'], axis=1)]
    body += [helper.make_node('MatMul', ['row', f'{name}.weights'], [name]) for name in heads]
    graph = helper.make_graph(
        [*body, *nodes],
        'policy',
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
            for name, (dtype, shape) in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs or heads],
        [numpy_helper.from_array(array, f'{name}.weights') for name, array in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid('', 17)], ir_version=9), path, **options)
    if description is not None:
        describe(path, description)
    return lambda head, seen: np.reshape(seen, (len(seen), -1)).astype(np.float64) @ weights[head]


def describe(model, fields):
    model.with_suffix('.pixelroll.json').write_text(json.dumps(fields))


@pytest.fixture
def model(tmp_path):
    (tmp_path / 'models').mkdir()
    return tmp_path / 'models' / 'actor.onnx'


def play(model, env_name, *flags):
    repeat = () if env_name == STARPILOT else ('--action_repeat=25',)
    return generated(model.parent.parent, f'--env_name={env_name}', f'--policy={model}', *repeat, *flags)[0]


def channels_first(stacks):
    return stacks.transpose(0, 1, 4, 2, 3)


def channels_last(stacks):
    return np.array([np.concatenate(stack, axis=2) for stack in stacks])


UNIT_RGB = {'channel_order': 'rgb', 'pixel_range': [0, 1]}


@pytest.mark.parametrize(
    ('dtype', 'shape', 'description', 'prepare'),
    [
        (np.uint8, ['batch', 16, 16, 9], None, channels_last),
        (np.uint8, [16, 16, 9], {'channel_order': 'BGR'}, lambda stacks: channels_last(stacks[..., ::-1])),
        (np.uint8, [1, 9, 16, 16], {'channel_order': 'rgb'}, channels_first),
        (np.float32, ['batch', 9, 16, 16], UNIT_RGB, lambda stacks: channels_first(stacks) / 255),
        (
            np.float32,
            ['batch', 'channels', 'height', 'width'],
            {'channel_order': 'bgr', 'pixel_range': [-1, 1], 'layout': 'NCHW', 'image_size': 16, 'frame_stack': 3},
            lambda stacks: channels_first(stacks[..., ::-1]) / 127.5 - 1,
        ),
        (np.float64, [1, 3, 16, 16, 3], UNIT_RGB, lambda stacks: stacks / 255),
        (np.float32, [1, 16, 16, 3, 3], UNIT_RGB, lambda stacks: np.moveaxis(stacks, 1, -1) / 255),
        (np.float32, [1, 3, 3, 16, 16], UNIT_RGB | {'layout': 'TCHW'}, lambda stacks: channels_first(stacks) / 255),
        (np.float32, [1, 3, 3, 16, 16], UNIT_RGB | {'layout': 'CTHW'}, lambda stacks: np.moveaxis(stacks, 4, 1) / 255),
    ],
)
def test_frames_arrive_as_stated(model, dtype, shape, description, prepare):
    gain = 0.002 if dtype == np.uint8 else 0.3
    head = save(model, {'obs': (dtype, shape)}, {'action': 1}, gain=gain, size=16 * 16 * 9, description=description)
    episode = play(model, CARTPOLE, '--distractor=easy')
    expected = head('action', prepare(densities.stacks(episode, 3)))
    assert np.abs(expected).max() < 1 and np.isnan(episode.log_prob).all()
    np.testing.assert_allclose(episode.action, expected, atol=1e-5)


@pytest.mark.parametrize('order', ['task', 'alphabetical', 'by name'])
def test_the_state_arrives_in_the_stated_order(model, order):
    names = ['orientations', 'height', 'velocity'] if order == 'task' else ['height', 'orientations', 'velocity']
    if order == 'by name':
        shapes = {'height': ['batch'], 'orientations': ['batch', 14], 'velocity': ['batch', 9]}
        head = save(model, {name: (np.float64, shapes[name]) for name in names}, {'actions': 6}, gain=0.05)
    else:
        head = save(model, {'x': (np.float32, [24])}, {'actions': 6}, gain=0.05)
        assert '{"state_order": "task" or "alphabetical"}' in refusal(model, WALKER)
        describe(model, {'state_order': order})
    episode = play(model, WALKER)
    first = plain_control('walker', 'walk', episode.metadata['seed']).reset().observation
    seen = np.hstack([first[name] for name in names])
    np.testing.assert_allclose(episode.action[0], head('actions', [seen])[0], atol=1e-6)


@pytest.fixture(scope='module')
def bounds():
    spec = plain_control('quadruped', 'walk', 0).action_spec()
    return spec.minimum.astype(np.float32), spec.maximum.astype(np.float32)


@pytest.mark.parametrize(('squash', 'units'), [('tanh', 'unit'), ('clip', 'unit'), ('clip', 'environment')])
def test_a_gaussians_log_prob_is_right_in_bounds_that_are_not_one(model, bounds, squash, units):
    stated = {'outputs': {'mean': 'mu', 'std': 'sigma'}, 'squash': squash, 'state_order': 'task'}
    sigma = numpy_helper.from_array(np.full(12, 0.35, np.float32))
    nodes = [helper.make_node('Constant', [], ['sigma'], value=sigma)]
    inputs = {'obs': (np.float32, ['batch', 78])}
    head = save(model, inputs, {'mu': 12}, gain=0.02, nodes=nodes, outputs=['sigma', 'mu'], description=stated)
    assert 'add "action_units": "unit"' in refusal(model, QUADRUPED)
    describe(model, stated | {'action_units': units})
    episode = play(model, QUADRUPED, '--epsilon=0.2', '--action_noise=0.2')
    mean, (low, high) = head('mu', episode.observation['state'][:-1]), bounds
    center, half = (high + low) / 2, (high - low) / 2
    if squash == 'tanh':
        own = densities.squashed(mean, np.hypot(0.35, 0.2), low, high)
        expected = densities.with_epsilon(own, episode.action, 0.2, low, high)
        np.testing.assert_allclose(episode.log_prob, expected, atol=2e-3)
    elif units == 'unit':
        own = densities.plain(center + half * mean, half * np.hypot(0.35, 0.2))
        densities.assert_clipped(episode, own, low, high, epsilon=0.2)
    else:
        densities.assert_clipped(episode, densities.plain(mean, np.hypot(0.35, 0.2 * half)), low, high, epsilon=0.2)


def test_a_log_std_is_exponentiated(model):
    head = save(model, STATE, {**GAUSSIAN, 'value': 1}, gain=0.1, description={'squash': 'tanh'})
    episode = play(model, 'dm-cartpole-swingup')
    states = episode.observation['state'][:-1]
    own = densities.squashed(head('mean', states), np.exp(head('log_std', states)), -1, 1)
    np.testing.assert_allclose(episode.log_prob, own.log_prob(episode.action.astype(np.float64)), atol=0.01)


SOFTMAX = [helper.make_node('Softmax', ['scores'], ['out'])]
ARGMAX = [helper.make_node('ArgMax', ['scores'], ['out'], axis=1, keepdims=0)]
SAME = [helper.make_node('Identity', ['scores'], ['out'])]


@pytest.mark.parametrize(
    ('role', 'nodes'), [('logits', SAME), ('probabilities', SOFTMAX), ('q_values', SAME), ('actions', ARGMAX)]
)
def test_discrete_outputs_mean_what_is_stated(model, role, nodes):
    stated = {'outputs': {role: 'out'}}
    head = save(model, FRAME, {'scores': 15}, gain=0.01, nodes=nodes, outputs=['out'], description=stated)
    episode = play(model, STARPILOT, '--epsilon=0.3')
    logits = head('scores', episode.observation['pixels'][:-1])
    if role in ('q_values', 'actions'):
        logits = np.where(logits == logits.max(axis=1, keepdims=True), 0, -np.inf)
    np.testing.assert_allclose(episode.log_prob, densities.discrete(logits, episode.action, 0.3), atol=1e-4)


def test_memory_is_carried_within_an_episode_and_not_beyond(model):
    inputs = STATE | {'h_in': (np.float32, ['batch', 3])}
    head = save(model, inputs, {'h_out': 3, 'action': 1}, gain=0.2)
    assert 'h_in (float32 [?, 3])' in (message := refusal(model, CARTPOLE)) and '"memory"' in message
    describe(model, {'memory': {'h_in': 'h_out'}})
    flags = ('--env_name=dm-cartpole-swingup', f'--policy={model}', '--action_repeat=100')
    for episode in generated(model.parent, *flags, episodes=2):
        memory = np.zeros(3)
        for state, action in zip(episode.observation['state'], episode.action, strict=False):
            seen = [np.hstack([state, memory])]
            np.testing.assert_allclose(action, head('action', seen)[0].clip(-1, 1), atol=1e-6)
            memory = head('h_out', seen)[0]


def test_the_error_says_what_to_write_and_then_generate_says_how_it_runs(model, tmp_path):
    save(model, {'obs': (np.float32, ['batch', 9, 16, 16])}, {'mu': 1, 'ls': 1}, gain=0.1)
    flags = ('generate', f'--policy={model}', '--num_episodes=1', NUMPY, f'--save_dir={tmp_path}/out')
    assert refused(*flags) == (
        f'pixelroll: {model} does not say all that is needed to run it; write {model.parent}/actor.pixelroll.json as '
        '{"outputs": {"mean": "mu|ls", "std": "mu|ls"} or {"mean": "mu|ls", "log_std": "mu|ls"} or '
        '{"actions": "mu|ls"}, "squash": "tanh" or "clip", "channel_order": "rgb" or "bgr", '
        '"pixel_range": [0, 1] or [0, 255] or [-1, 1] or [-0.5, 0.5]}, each with the value that is true of the model.'
    )
    assert not (tmp_path / 'out').exists()
    stated = {'outputs': {'mean': 'mu', 'log_std': 'ls'}, 'squash': 'tanh', 'algorithm': 'drq', 'action_repeat': 200}
    describe(model, UNIT_RGB | stated)
    assert 'trained with --action_repeat=200' in refused(*flags, '--action_repeat=2')
    said = run(*flags, '--algo_name=drq').err
    assert f'{resolve(model).label} reads 3 frames, oldest first, of 16x16 RGB as CHW from 0 to 1, and gives' in said
    assert resolve(model).label.startswith('drq-') and 'It runs with camera_id=0;' in said


def test_a_changed_description_or_weight_file_is_another_policy(model, tmp_path):
    external = {'save_as_external_data': True, 'location': 'actor.onnx.data', 'size_threshold': 0}
    stated = {'action_repeat': 100, 'algorithm': 'td3'}
    head = save(model, STATE, {'actions': 1, 'value': 1}, gain=0.1, description=stated, **external)
    flags = ('generate', '--env_name=dm-cartpole-swingup', f'--policy={model}', f'--save_dir={tmp_path}', '--name=d')
    (episode,) = generated(tmp_path, *flags[1:3])
    np.testing.assert_allclose(episode.action, head('actions', episode.observation['state'][:-1]), atol=1e-6)
    flags += (NUMPY, '--num_episodes=2')
    before = tree(tmp_path / 'd')
    describe(model, stated | {'outputs': {'actions': 'value'}})
    assert 'other settings' in refused(*flags)
    assert 'did not make this dataset' in refused('verify', tmp_path / 'd', f'--policy={model}')
    respelled = '{\r\n\t"algorithm": "td3", "task": null, "action_repeat": 100.0}\r\n'
    model.with_suffix('.pixelroll.json').write_text(respelled, 'utf-16')
    flip_a_bit(weights := model.with_suffix('.onnx.data'))
    assert 'other settings' in refused(*flags) and tree(tmp_path / 'd') == before
    flip_a_bit(weights)
    assert '2 episodes' in ok(*flags)
    assert 'not checked against' not in ok('verify', tmp_path / 'd', f'--policy={model}')

    root = f'memory://{tmp_path.name}'
    for path in model.parent.iterdir():
        fsspec.filesystem('memory').pipe(f'{root}/{path.name}', path.read_bytes())
    assert policies.load(f'{root}/actor.onnx', CARTPOLE).digest == policies.load(model, CARTPOLE).digest
    weights.write_bytes(weights.read_bytes()[:-1])
    assert 'does not hold the weights' in refusal(model, CARTPOLE)
    weights.unlink()
    assert 'actor.onnx.data is missing' in refusal(model, CARTPOLE)


def test_weights_outside_the_models_folder_are_not_read(model):
    save(model, STATE, {'actions': 1}, save_as_external_data=True, location='w', size_threshold=0)
    (model.parent / 'w').rename(model.parent.parent / 'w')
    proto = onnx.load(model, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = '../w'
    model.write_bytes(proto.SerializeToString())
    assert 'outside its folder' in refusal(model, CARTPOLE)


def branch(op):
    output = helper.make_tensor_value_info('drawn', onnx.TensorProto.FLOAT, None)
    return helper.make_graph([helper.make_node(op, ['mu'], ['drawn'])], op, [], [output])


def switch(value):
    return helper.make_node('Constant', [], ['on'], value=numpy_helper.from_array(np.array(value)))


def test_a_graph_that_samples_is_refused(model):
    dropout = helper.make_node('Dropout', ['mu', '', 'on'], ['action'])
    hidden = helper.make_node('If', ['on'], ['action'], then_branch=branch('Neg'), else_branch=branch('Bernoulli'))
    for nodes in ([helper.make_node('RandomNormalLike', ['mu'], ['action'])], [hidden], [dropout]):
        save(model, STATE, {'mu': 1}, nodes=[switch(True), *nodes], outputs=['action'])
        assert 'samples random numbers' in refusal(model, CARTPOLE)
    save(model, STATE, {'mu': 1}, nodes=[switch(False), dropout], outputs=['action'])
    assert policies.load(model, CARTPOLE).spec.state_size == 5


@pytest.mark.parametrize(
    ('inputs', 'heads', 'description', 'env_name', 'message'),
    [
        (STATE, {'actions': 1}, None, None, 'give `env_name`'),
        (STATE, {'actions': 2}, None, CARTPOLE, 'gives float32 [1, 2] as its actions, but cartpole-swingup takes 1'),
        (STATE, {'actions': 6}, None, WALKER, 'a state of 24 floats (orientations 14, height 1, velocity 9)'),
        (STATE, {'logits': 15}, None, STARPILOT, 'starpilot gives only frames,'),
        (STATE | {'goal': STATE['obs']}, {'actions': 1}, None, CARTPOLE, 'has the input obs'),
        (STATE, {'actions': 1}, {'task': 'pendulum-swingup'}, CARTPOLE, 'trained on pendulum-swingup'),
        (STATE, {'actions': 1}, {'squash': 'tanh'}, CARTPOLE, '"squash" does not apply'),
        (STATE, {'y': 1}, {'outputs': {'logits': 'y'}}, CARTPOLE, 'gives logits, but cartpole-swingup takes 1 cont'),
        (STATE, {'y': 1}, {'outputs': {'actions': 'z'}}, CARTPOLE, 'names the output "z", but'),
        (STATE, {'y': 1}, {'outputs': {'mean': 'y', 'std': 'y'}}, CARTPOLE, '"y" twice'),
        (STATE, GAUSSIAN | {'actions': 1}, None, CARTPOLE, '"log_std": "log_std"} or {"actions": "actions"}'),
        (FRAME, {'actions': 1}, {'frame_stack': 3}, CARTPOLE, 'with the "frame_stack" in'),
        (FRAME, {'actions': 1}, {'pixel_range': [0, 1]}, CARTPOLE, 'cannot hold pixels from 0 to 1'),
        (FRAME, {'logits': 14}, None, STARPILOT, 'starpilot takes 15 discrete actions'),
        (FRAME, {'probabilities': 15}, None, STARPILOT, 'do not sum to 1'),
        (FRAME, {'action': 1}, None, STARPILOT, 'gave the action'),
        ({'x': (np.uint8, [1, 84, 84, 3])}, {'logits': 15}, None, STARPILOT, 'not one stack of 64x64 colour frames'),
        ({'x': (np.uint8, [1, 4, 16, 16])}, {'actions': 1}, None, CARTPOLE, 'not one stack of square colour frames'),
        ({'x': (np.uint8, [8, 16, 16, 9])}, {'actions': 1}, None, CARTPOLE, 'a batch of 1'),
        ({'x': (np.uint8, [1, 18, 18, 18])}, {'actions': 1}, None, CARTPOLE, '"layout": "HWC" or "CHW"'),
    ],
)
def test_a_model_that_does_not_fit_is_refused(model, inputs, heads, description, env_name, message):
    save(model, inputs, heads, description=description)
    assert message in refusal(model, env_name)


def test_outputs_that_are_not_what_they_are_called_are_refused(model):
    save(model, FRAME, {'scores': 15}, nodes=SOFTMAX, outputs=['out'], description={'outputs': {'logits': 'out'}})
    assert 'they are probabilities' in refusal(model, STARPILOT)
    nodes = [helper.make_node('Abs', ['s'], ['size']), helper.make_node('Neg', ['size'], ['std'])]
    save(model, STATE, {'mean': 1, 's': 1}, nodes=nodes, outputs=['mean', 'std'], description={'squash': 'tanh'})
    assert 'may be a log_std' in refusal(model, CARTPOLE)
    save(model, FRAME, {'q_values': 15}, gain=np.nan, description={})
    assert 'weights are damaged' in refusal(model, STARPILOT)


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('', 'is not JSON'),
        ("{'squash': 'tanh'}", 'is not JSON'),
        ('[]', 'one JSON object'),
        ('{"squash": "tanh", "squash": "clip"}', '"squash" twice'),
        ('{"action_repeats": 2}', 'The nearest are action_repeat,'),
        ('{"action_repeat": true}', 'a whole number from 1 to 1000; got true'),
        ('{"squash": "sigmoid"}', '"tanh" or "clip"; got "sigmoid"'),
        ('{"pixel_range": [1, 0]}', 'black and white'),
        ('{"pixel_range": [0, NaN]}', 'black and white'),
        ('{"outputs": {"mean": "mean"}}', '{"mean": "NAME", "log_std": "NAME"}'),
        ('{"memory": ["h"]}', '{"h_in": "h_out"}'),
        ('{"task": "dm-cartpole-swingup"}', 'such as "walker-walk"'),
        ('{"algorithm": "a\\nb"}', 'one short word'),
    ],
)
def test_a_wrong_description_is_refused(model, text, message):
    save(model, STATE, GAUSSIAN)
    (model.parent / 'pixelroll.json').write_text(text)
    assert message in refusal(model, CARTPOLE)


def test_a_damaged_file_a_wrong_observation_and_a_missing_extra_are_named(model, monkeypatch):
    save(model, STATE | {'frame': FRAME['obs']}, {'actions': 1})
    policy = policies.load(model, CARTPOLE)
    with pytest.raises(UsageError, match=r'uint8 array of shape \(64, 64, 3\)'):
        policy.distribution({'pixels': np.zeros((64, 64, 3)), 'state': np.zeros(5)}, None)
    with pytest.raises(UsageError, match=r'float32 array of shape \(5,\)'):
        policy.distribution({'pixels': np.zeros((64, 64, 3), np.uint8), 'state': np.zeros(6)}, None)
    assert 'is one model' in refusal(model, CARTPOLE, 5)
    model.write_bytes(model.read_bytes()[:1000])
    assert 'is damaged' in refusal(model, CARTPOLE)
    monkeypatch.setitem(sys.modules, 'onnxruntime', None)
    assert "pip install '.[onnx]'" in refusal(model, CARTPOLE)


def test_another_process_samples_the_same_episode_with_no_tensorflow_threads_or_noise(model):
    save(model, FRAME, {'logits': 15}, gain=0.01)
    script = f"""
import sys, psutil
from pixelroll import policies
from tests.support import play
assert not {{'onnx', 'onnxruntime'}} & set(sys.modules)
first = policies.load({str(model)!r}, {STARPILOT!r})
threads = psutil.Process().num_threads()
second = policies.load({str(model)!r}, {STARPILOT!r})
assert 'tensorflow' not in sys.modules and psutil.Process().num_threads() == threads
print(play({STARPILOT!r}, policy=second).action.tolist())
"""
    result = subprocess.run([sys.executable, '-P', '-c', script], capture_output=True, text=True, env=IMPORTS_TESTS)
    actions = play(model, STARPILOT).action.tolist()
    assert len(set(actions)) > 3 and (result.returncode, result.stdout, result.stderr) == (0, f'{actions}\n', '')


@pytest.mark.parametrize('chosen', [None, 'true'])
def test_telemetry_is_off_while_the_runtime_starts_and_the_callers_environment_is_kept(model, monkeypatch, chosen):
    switch = 'ORT_DISABLE_TELEMETRY'
    monkeypatch.delenv(switch, raising=False)
    if chosen:
        monkeypatch.setenv(switch, chosen)
    start_session = onnx_network._session
    seen = []

    def spy(*arguments):
        seen.append(os.environ.get(switch))
        return start_session(*arguments)

    monkeypatch.setattr(onnx_network, '_session', spy)
    save(model, STATE, {'actions': 1})
    policies.load(model, 'dm-cartpole-swingup')
    assert seen == [chosen or '1']
    assert os.environ.get(switch) == chosen
