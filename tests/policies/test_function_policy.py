"""A plain function or a policy object, wherever a policy is taken."""

import math
import os
import pickle
import random
import subprocess
import sys
import threading

import numpy as np
import pytest

from pixelroll import datagen, datasets, pipelines, policies
from pixelroll.datagen import UsageError
from pixelroll.datagen.core import seeds
from pixelroll.datagen.core.exploration import Exploration
from pixelroll.datagen.envs.registry import open_unstacked, resolve_config
from pixelroll.datagen.rollouts.rollout import Actor
from pixelroll.policies.inference.evaluation import evaluate
from pixelroll.policies.inference.loading import resolve

CARTPOLE = resolve_config('dm-cartpole-swingup', action_repeat=20)
QUADRUPED = resolve_config('dm-quadruped-walk', action_repeat=250)  # Its action bounds are not -1 and 1.
MAZE = resolve_config('procgen-maze-1-0')


def episode(config, function, **exploration):
    with open_unstacked(config) as env:
        actor = Actor(env, policies.load(function, config.env_name), 'it')
        actor.dry_run(Exploration(**exploration))
        return actor.play(0, seeds.Purpose.EVALUATION, 0, Exploration(**exploration))


def test_the_stored_action_is_the_one_returned_in_the_environments_units():
    with open_unstacked(QUADRUPED) as env:
        spec = env.action_spec()
    inner = np.float32(0.3 * spec.minimum + 0.7 * spec.maximum)
    for action in (spec.minimum, spec.maximum, inner, inner.tolist()):
        made = episode(QUADRUPED, lambda observation, action=action: action)
        assert np.array_equal(made.action, np.tile(np.float32(action), (4, 1))) and np.isnan(made.log_prob).all()


def test_a_function_may_reuse_its_output_and_edit_its_input():
    buffer = np.zeros(1, np.float32)

    def act(observation):
        buffer[0] = np.tanh(observation['state'][2] + 0.5)
        observation['state'][:] = 9
        return buffer

    made = episode(CARTPOLE, act)
    assert made.action[:, 0] == pytest.approx(np.tanh(made.observation['state'][:-1, 2] + 0.5))


@pytest.mark.parametrize(
    ('name', 'options'),
    [
        ('pixels-dm-cartpole-swingup', {'image_size': 24, 'action_repeat': 200, 'frame_stack': 2}),
        ('pixels-dm-cartpole-swingup', {'obs_type': 'state', 'action_repeat': 200}),
        ('procgen-starpilot-1-0', {'frame_stack': 2}),
    ],
)
def test_evaluation_gives_a_function_what_a_plain_loop_would(name, options):
    env, seen = datagen.make_env(name, **options), []
    action = env.action_spec().generate_value()

    def act(observation):
        seen.append(observation)
        return action

    (total,) = evaluate(resolve_config(name, **options), policies.load(act), 'act', 1, 7)
    steps = [env.reset(seeds.episode_seed(7, seeds.Purpose.EVALUATION, 0))]
    while not steps[-1].last():
        steps.append(env.step(action))
    np.testing.assert_equal(seen, [step.observation for step in steps[:-1]])
    assert total == pytest.approx(sum(step.reward for step in steps[1:]))


def test_a_discrete_actions_log_prob_is_exact_with_and_without_epsilon():
    assert set(episode(MAZE, lambda observation: 4).log_prob) == {0}
    made = episode(MAZE, lambda observation: np.int64(4), epsilon=0.3)
    assert np.exp(made.log_prob) == pytest.approx(np.where(made.action == 4, 0.7 + 0.3 / 15, 0.3 / 15))
    assert 0.6 < np.mean(made.action == 4) < 0.85


def test_a_continuous_action_has_a_density_only_with_noise():
    made = episode(CARTPOLE, lambda observation: [0.25], epsilon=0.5)
    assert 0.25 < np.mean(made.action == 0.25) < 0.75 and np.isnan(made.log_prob).all()
    made = episode(CARTPOLE, lambda observation: [0.25], action_noise=0.1)
    expected = -0.5 * ((made.action[:, 0] - 0.25) / 0.1) ** 2 - math.log(0.1 * math.sqrt(math.tau))
    assert made.log_prob == pytest.approx(expected, abs=1e-4) and 0.05 < made.action.std() < 0.15


def test_a_function_may_return_a_distribution():
    made = episode(MAZE, lambda observation: datagen.Categorical([0.0, 0.0] + [-math.inf] * 13))
    assert set(made.action) == {0, 1} and np.exp(made.log_prob) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ('config', 'function', 'message'),
    [
        (CARTPOLE, lambda observation: [0.0, 0.0], r'shape \(2,\).*shape \(1,\)'),
        (CARTPOLE, lambda observation: [1.5], r'1\.5.*must be from'),
        (CARTPOLE, lambda observation: [math.nan], 'nan.*must be from'),
        (CARTPOLE, lambda observation: None, 'returned a NoneType'),
        (CARTPOLE, lambda observation: (np.zeros(1), None), 'returned a tuple'),
        (CARTPOLE, lambda observation: observation['pixels'], r"KeyError.*test_function_policy.*'state' of shape \(5,"),
        (CARTPOLE, lambda: 0, 'TypeError.*Its one argument'),
        (MAZE, lambda observation: 15, 'from 0 to 14'),
        (MAZE, lambda observation: 1.5, 'one integer'),
    ],
)
def test_a_mistake_in_a_function_is_named(config, function, message):
    with pytest.raises(UsageError, match=message):
        episode(config, function)


def late_counter():
    calls = []

    def act(observation):
        calls.append(None)
        return [0.0 if len(calls) < 900 else 1.0]

    return act


def previous_observation():
    last = np.zeros(1)

    def act(observation):
        action = np.tanh(last)
        last[:] = observation['state'][0]
        return action

    return act


@pytest.mark.parametrize(
    ('make', 'message'),
    [
        # These three almost never change their action, so comparing answers would not find them out.
        (lambda: lambda _: [float(np.random.rand() < 1e-9)], 'samples from a random generator'),
        (lambda: lambda _: [float(random.random() < 1e-9)], 'samples from a random generator'),
        (lambda rng=np.random.default_rng(0): lambda _: [float(rng.random() < 1e-9)], 'samples from a random'),  # noqa: B008
        (lambda: lambda _: [float(np.random.default_rng().random() < 0.5)], 'two answers'),
        (late_counter, 'two answers'),
        (previous_observation, 'two answers'),
    ],
)
def test_the_dry_run_refuses_a_function_that_cannot_be_repeated_but_it_can_be_evaluated(make, message):
    with pytest.raises(UsageError, match=f'{message}.*`epsilon`'):
        episode(CARTPOLE, make())
    assert len(list(evaluate(CARTPOLE, policies.load(make()), 'it', 1, 0))) == 1


def test_a_worker_stops_a_function_that_samples_only_in_some_states():
    def act(observation):
        return [np.random.rand() if observation['state'][0] > 1 else 0.0]

    policy = policies.load(pickle.loads(pickle.dumps(resolve(act))))
    policy.distribution({'state': np.zeros(5)}, None)
    with pytest.raises(UsageError, match='samples from a random generator'):
        policy.distribution({'state': np.full(5, 2)}, None)


NOTEBOOK = """
import dataclasses, enum, functools
import numpy as np
import my_helper

GAIN = 1.5
class Side(enum.Enum):
    LEFT = -1
@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    side: Side = Side.LEFT
    def __call__(self, x):
        return self.weights @ x * self.side.value
@functools.cache
def bias():
    return 0.125
def make(layer, scale=2.0):
    names = {'state', 'pixels', 'other', 'more'}
    def act(observation, offset=0.01):
        from my_helper import LIMIT
        x = [observation[key] * GAIN for key in observation if key in names][0]
        return my_helper.squash(scale * layer(x) + bias() + offset) * LIMIT
    return act
UNUSED = 7
act = make(Layer(np.arange(5.0)[None] / 100))
"""
HELPER = 'import numpy as np\nLIMIT = 0.9\ndef squash(x):\n    return np.tanh(x)\n'


@pytest.fixture
def run_notebook(tmp_path, monkeypatch):
    """Returns the `act` that the notebook defines, after one replacement in the notebook or in its helper module."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, 'dont_write_bytecode', True)

    def run(old='', new='', cell='<cell 1>'):
        assert old in NOTEBOOK + HELPER
        (tmp_path / 'my_helper.py').write_text(HELPER.replace(old, new))
        sys.modules.pop('my_helper', None)
        namespace = {'__name__': '__main__'}
        exec(compile(NOTEBOOK.replace(old, new), cell, 'exec'), namespace)
        return namespace['act']

    yield run
    sys.modules.pop('my_helper', None)


@pytest.mark.parametrize(
    'edit',
    [
        ('GAIN = 1.5', 'GAIN = 1.6'), ('LEFT = -1', 'LEFT = -2'), ('@ x *', '@ x /'), ('0.125', '0.25'),
        ('scale=2.0', 'scale=3.0'), ('offset=0.01', 'offset=0.02'), ("'more'", "'less'"), ('/ 100', '/ 101'),
        ('+ offset', '- offset'), ('np.tanh', 'np.sin'), ('LIMIT = 0.9', 'LIMIT = 0.8'),
    ],
    ids=lambda edit: edit[0],
)  # fmt: skip
def test_the_digest_changes_with_any_code_or_value_that_the_function_uses(run_notebook, edit):
    assert policies.load(run_notebook()).digest != policies.load(run_notebook(*edit)).digest


def test_the_digest_survives_a_rerun_a_call_and_another_process(run_notebook, tmp_path):
    source = resolve(run_notebook())
    policy, observation = policies.load(source), {'state': np.ones(5)}
    action = policy.distribution(observation, None)[0].action
    assert action == pytest.approx(0.9 * np.tanh(2 * -(10 / 100) * 1.5 + 0.125 + 0.01))
    assert resolve(policy.function) == source and source.label == f'act-{policy.digest[:8]}'
    assert resolve(run_notebook('GAIN = 1.5', '\n# A comment.\nGAIN = 1.5', cell='<cell 9>')) == source
    assert resolve(run_notebook('UNUSED = 7', 'UNUSED = 8')) == source

    script = f"""{NOTEBOOK}
import pickle, sys
from pixelroll import policies
copy = policies.load(pickle.load(sys.stdin.buffer))
print(policies.load(act).digest, copy.digest, copy.distribution({{'state': np.ones(5)}}, None)[0].action[0])
"""
    environment = os.environ | {'PYTHONHASHSEED': '123'}
    output = subprocess.check_output(
        [sys.executable, '-B', '-c', script], input=pickle.dumps(source), cwd=tmp_path, env=environment
    )
    assert output.decode().split() == [policy.digest, policy.digest, str(action[0])]


def test_a_worker_refuses_a_module_that_was_edited_after_it_was_imported(run_notebook):
    pickled = pickle.dumps(resolve(run_notebook()))
    run_notebook('np.tanh', 'np.sin')
    with pytest.raises(UsageError, match='differs from the original'):
        policies.load(pickle.loads(pickled))


@pytest.mark.parametrize(
    'source',
    [
        'import lab.config as config\ndef read(c): return [c.GAIN]\ndef act(o): return read(config)',
        'import lab.config\ndef read(p): return [p.config.GAIN]\ndef act(o): return read(lab)',
        'import lab.config\nheld = [lab.config]\ndef act(o): return [getattr(held[0], "GAIN")]',
        'from lab.relative import act',
    ],
    ids=['argument', 'package', 'list', 'relative import'],
)
def test_a_module_counts_whole_however_it_is_reached(tmp_path, monkeypatch, request, source):
    def forget():
        for name in ('lab', 'lab.config', 'lab.relative', 'lab.unused'):
            sys.modules.pop(name, None)

    request.addfinalizer(forget)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / 'lab').mkdir()
    relative = 'def act(o):\n    from . import config\n    return [config.GAIN]'
    for name, text in {'__init__': '', 'unused': '', 'config': 'GAIN = 0.1', 'relative': relative}.items():
        (tmp_path / 'lab' / f'{name}.py').write_text(text)
    namespace = {'__name__': '__main__'}
    exec(f'import lab.unused\n{source}', namespace)
    original = resolve(namespace['act'])
    sys.modules['lab.config'].GAIN = 0.9
    changed = resolve(namespace['act'])
    assert changed.label != original.label

    pickles = pickle.dumps(original), pickle.dumps(changed)
    forget()  # As in a worker, which reads the files and never imports `lab.unused`.
    assert policies.load(pickle.loads(pickles[0])).distribution({}, None)[0].action == pytest.approx([0.1])
    with pytest.raises(UsageError, match='set one of its values in memory'):
        policies.load(pickle.loads(pickles[1]))


def test_a_function_has_one_digest_whether_or_not_its_imports_are_compiled_with_it():
    def digest(*cells):
        namespace = {'__name__': '__main__'}
        for cell in cells:
            exec(cell, namespace)
        return policies.load(namespace['act']).digest

    imports = 'import numpy as np\n'
    function = """
def act(o):
    try:
        x = np.tanh(o['state']) if np.any(o['state']) else np.zeros(1)
        x = np.abs(x)
    except KeyError:
        x = np.ones(1)
    if x[0]:
        x = np.negative(x)
        x = np.clip(x, a_min=-1, a_max=1)
    return [np.sum(each) for each in x]
"""
    assert digest(imports, function) == digest(imports + function)
    edits = [('    x = np.clip', 'x = np.clip'), ('a_min=-1, a_max', 'a_max=-1, a_min'), ('np.sum', 'np.max')]
    for old, new in edits:
        assert digest(imports, function.replace(old, new)) != digest(imports, function)


def test_a_captured_network_counts_by_its_weights_and_not_by_its_generated_names():
    from pixelroll.policies.framework import tf

    def source(weight, activation='tanh'):
        layer = tf.keras.layers.Dense(1, activation, kernel_initializer=tf.keras.initializers.Constant(0.1))
        model = tf.keras.Sequential([tf.keras.Input((5,)), layer])
        model.set_weights([np.full((5, 1), weight), np.zeros(1)])
        return resolve(lambda observation: model(observation['state'][None])[0])

    assert source(0.1) == source(0.1) and len({source(0.1), source(0.2), source(0.1, 'sigmoid')}) == 3
    assert policies.load(pickle.loads(pickle.dumps(source(0.1)))).label == source(0.1).label


def test_a_function_that_cannot_be_pickled_is_evaluated_but_not_sent():
    lock = threading.Lock()
    source = resolve(lambda observation: [float(lock.locked())])
    assert len(list(evaluate(CARTPOLE, policies.load(source), source.label, 1, 0))) == 1
    for use in (pickle.dumps, lambda source: policies.load(source).digest):
        with pytest.raises(UsageError, match='cannot be copied to worker processes'):
            use(source)


def test_a_loaded_policy_stands_for_its_files_alone_or_within_a_function():
    expert = policies.load('zoo:state', 'dm-cartpole-swingup')
    assert resolve(expert) == resolve('zoo:state', 'dm-cartpole-swingup')
    source = resolve(lambda observation: np.tanh(expert.distribution(observation, None)[0].mean))
    copy, observation = policies.load(pickle.loads(pickle.dumps(source))), {'state': np.ones(5, np.float32)}
    assert copy.distribution(observation, None)[0].action == np.tanh(expert.distribution(observation, None)[0].mean)


def test_a_policy_object_is_sent_whole_and_labelled_by_its_whole_digest():
    class Steady:
        spec = datagen.PolicySpec('steady')

        def __init__(self, mean):
            self.mean, self.digest = mean, f'a long prefix {mean}'

        def initial_state(self):
            return None

        def distribution(self, observation, state):
            return datagen.SquashedNormal([self.mean], 0.0), None

    assert resolve(Steady(1)).label != resolve(Steady(2)).label
    assert policies.load(pickle.loads(pickle.dumps(resolve(Steady(2))))).mean == 2
    for wrong, message in ((Steady, 'give an instance'), (3, 'a function or a policy object; got int')):
        with pytest.raises(UsageError, match=message):
            resolve(wrong)


def test_a_worker_refuses_a_policy_object_whose_module_was_changed_in_memory(run_notebook):
    run_notebook()
    helper = sys.modules['my_helper']

    class Limited:
        spec = datagen.PolicySpec('limited')
        digest = 'limited-1'

        def initial_state(self):
            return None

        def distribution(self, observation, state):
            return datagen.Deterministic(np.array([helper.LIMIT])), None

    original = pickle.dumps(resolve(Limited()))
    helper.LIMIT = 0.5
    changed = pickle.dumps(resolve(Limited()))
    del sys.modules['my_helper']  # A worker reads the file.
    assert policies.load(pickle.loads(original)).distribution({}, None)[0].action == pytest.approx([0.9])
    with pytest.raises(UsageError, match=r'reads my_helper\.LIMIT, which has another value in a worker'):
        policies.load(pickle.loads(changed))


def test_workers_generate_with_a_closure_and_never_mix_two(tmp_path):
    def generate(gain, num_episodes):
        def act(observation):
            assert observation['pixels'].shape == (16, 16, 9)
            return [np.tanh(gain * observation['state'][2] + observation['pixels'][..., -3:].mean() / 255)]

        pipelines.generate(
            env_name='pixels-dm-cartpole-swingup', image_size=16, action_repeat=250, policy=act, format='numpy',
            num_episodes=num_episodes, episodes_per_shard=1, num_workers=2, name='d', save_dir=tmp_path,
        )  # fmt: skip

    generate(2.0, 2)
    generate(2.0, 3)
    with pytest.raises(UsageError, match='act-'):
        generate(3.0, 4)
    episodes = list(datasets.load(tmp_path / 'd'))
    assert len(episodes) == 3
    for each in episodes:
        state, pixels = (each.observation[key][:-1] for key in ('state', 'pixels'))
        assert each.action[:, 0] == pytest.approx(np.tanh(2 * state[:, 2] + pixels.mean((1, 2, 3)) / 255))
