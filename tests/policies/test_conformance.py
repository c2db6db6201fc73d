"""What every algorithm owes: exports that agree with the live policy, and a run that resumes exactly."""

import dataclasses
import json
import pathlib
import shutil
from typing import Any
from unittest import mock

import numpy as np
import pytest
import scipy.special
import scipy.stats

from pixelroll import datasets, policies
from pixelroll.datagen import UsageError
from pixelroll.datagen.envs.registry import open_env, resolve_config
from pixelroll.policies.framework import agents, tf
from pixelroll.policies.inference.checkpoint import Record
from pixelroll.policies.learners.learner import Recurrent
from pixelroll.policies.settings import episodic
from pixelroll.policies.settings.spaces import Spaces
from pixelroll.policies.training import algorithms, export, snapshots
from pixelroll.policies.training.data import TrainingData
from pixelroll.policies.training.loop import train
from pixelroll.policies.training.run import Run, Schedule
from pixelroll.policies.training.teacher import Teacher
from tests.support import CARTPOLE, NUMPY, STARPILOT, ok, tree

from .toys import in_use

# Each algorithm takes those of these that it has. Both checkpoints fall in the middle of episodes.
TINY = {
    'hidden': (16,), 'encoder': 'motion', 'learning_rate': 3e-3, 'num_envs': 2, 'batch_size': 4, 'warmup_steps': 10,
    'capacity': 70, 'rollout_length': 13, 'minibatches': 2, 'updates_per_step': 0.5, 'clean_envs': 1, 'redraw_every': 4,
    'deterministic': 8, 'stochastic': 4, 'decoder': (4,), 'length': 3, 'horizon': 2, 'rollouts': 4, 'candidates': 20,
    'iterations': 2, 'behavior_rate': 3e-3, 'train_every': 8, 'rekey_every': 40, 'key_size': 4,
}  # fmt: skip
SCHEDULE = Schedule(max_timesteps=104, checkpoint_every=52, eval_episodes=1)
ENVS = {
    'pixels': resolve_config('pixels-dm-cartpole-swingup', distractor='easy', image_size=24, action_repeat=100),
    'state': resolve_config('dm-quadruped-walk', action_repeat=50),  # Its action bounds are not 1.
    'stacked': resolve_config('procgen-starpilot-200-0', frame_stack=2),
    'maze': resolve_config('procgen-maze-1-0'),
}
DATASETS = {'dataset': CARTPOLE, 'procgen dataset': STARPILOT}
TERMS = {f'{term}_weight': 0.1 for term in episodic.TERMS}
DREAMER = ('dreamer', 'pixels', {'encoder': 'coarse', 'continuation_weight': 0})
EXPLORER = ('plan2explore', 'state', {'adapt_after': 70, 'task_weight': 1})
EPISODIC = ('episodic', 'maze', {'embedding': 'attention', 'encoder': 'narrow'})
# Between them these have every option. A third item changes TINY.
OPTIONS = [
    ('distill', 'pixels', {'encoder': 'parts'}),
    ('ppo', 'stacked', {'encoder': 'centered'}),
    DREAMER,
    ('dreamer', 'maze', {'encoder': 'coarse', 'capacity': 600}),
    EXPLORER,
    ('plan2explore', 'state', {'curiosity': 'prediction_error'}),
    ('plan2explore', 'state', {'curiosity': 'random'}),
    ('plan2explore', 'state', {'curiosity': 'max', 'planner': 'cem'}),
    ('episodic', 'maze', {'embedding': 'contrastive', 'positive': 'both', 'capacity': 20, **TERMS}),
    ('episodic', 'maze', {'embedding': 'infonce', 'positive': 'augmentation', 'negatives': 2}),
    EPISODIC,
    ('episodic', 'maze', {'embedding': 'vae'}),
    ('episodic', 'maze', {'embedding': 'bisimulation'}),
    ('simba', 'state', {'critic_hidden': (8,), 'fused_updates': 2}),
]
CASES = [
    *OPTIONS,
    *((name, 'pixels') for name in algorithms.names() if name not in {case[0] for case in OPTIONS}),
    ('sac', 'state'),
    ('ppo', 'state'),
    # The other offline learners differ from these only in their losses.
    ('bc', 'dataset', {'representation': 'end_to_end'}),
    ('rebrac', 'dataset', {'critic_hidden': (8,), 'critics': 2, 'warmup_updates': 9}),
    ('iql', 'dataset'),
    *((name, 'procgen dataset') for name in ('bcq', 'gsf')),
]


@dataclasses.dataclass
class Trained:
    run: Run
    folder: pathlib.Path
    last: pathlib.Path
    learner: Any
    actor: Any  # As it is exported: behind the frozen encoder, if there is one.


def label(case):
    return '-'.join([*case[:2], *(str(value) for changes in case[2:] for value in list(changes.values())[:1])])


@pytest.fixture(scope='module')
def kept():
    return {}


@pytest.fixture(scope='module', params=CASES, ids=label)
def trained(request, tmp_path_factory, made, kept):
    if label(request.param) in kept:  # By a test that takes only some of the cases.
        return kept[label(request.param)]
    name, kind, *own = request.param
    data = TrainingData.load(made(*DATASETS[kind], NUMPY)) if kind in DATASETS else None
    env = data.env() if data else ENVS[kind]
    algorithm = algorithms.find_offline(name, 'procgen' in kind) if data else algorithms.find(name)
    changes = in_use(algorithm.presets['cpu'], env, TINY, **dict(*own))
    teacher = Teacher.load('tests.policies.toys:Sage', env.env_name) if algorithm.distilled else None
    run = Run.resolve(name, env, changes=changes, teacher=teacher, dataset=data)
    folder, learners, original = tmp_path_factory.mktemp('run'), [], snapshots.Snapshots

    def keep_learner(folder, run, spaces, learner, source, recorder, stage):
        learners.extend([learner, stage.exported(learner.actor) if stage else learner.actor])
        return original(folder, run, spaces, learner, source, recorder, stage)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snapshots, 'Snapshots', keep_learner)
        last = train(run, SCHEDULE, folder)
    return kept.setdefault(label(request.param), Trained(run, folder, last, *learners))


def variables(checkpoint):
    reader = tf.train.load_checkpoint(str(checkpoint / 'resume/learner'))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map() if 'learner' in name}


def log_without_times(folder):
    rows = map(json.loads, (folder / 'metrics.jsonl').read_text().splitlines())
    return [{name: row[name] for name in row if not name.endswith('_seconds')} for row in rows]


def live_policies(actor, spaces, observations):
    """Yields the distribution for each of an episode's observations, as a batch of one."""
    memory = np.zeros((1, actor.memory_size), np.float32) if isinstance(actor, Recurrent) else None
    for observation in observations:
        if memory is None:
            yield actor(observation[spaces.seen][None])
        else:
            action = spaces.normalize(observation.get('last_action', spaces.no_action))
            policy, memory = actor(observation[spaces.seen][None], memory, action[None])
            yield policy


def loaded_policies(policy, observations):
    state = policy.initial_state()
    for observation in observations:
        distribution, state = policy.distribution(observation, state)
        yield vars(distribution)


def test_both_exports_agree_with_the_live_policy(trained):
    with open_env(trained.run.env) as env:
        spaces, observations = Spaces.of(env), [env.reset(5).observation]
        for action in spaces.unnormalize(spaces.uniform_actions(2, np.random.default_rng(0))):
            observations.append(env.step(action).observation | {'last_action': action})
    temperature = trained.run.settings.flat().get('temperature', 1)  # It magnifies a Q's last bits.
    exports = {trained.folder: trained.actor, trained.last / 'saved_model': trained.actor}
    exports |= {trained.last / name: actor for name, actor in getattr(trained.learner, 'other_actors', {}).items()}
    for location, actor in exports.items():
        loaded = loaded_policies(policies.load(location, trained.run.env.env_name), observations)
        for given, live in zip(loaded, live_policies(actor, spaces, observations), strict=True):
            assert tuple(given) == live._fields
            for ours, theirs in zip(given.values(), live, strict=True):
                np.testing.assert_allclose(ours, theirs[0], rtol=1e-5, atol=2e-5 / temperature)
    earlier, later = (policies.load(trained.folder, ckpt_timesteps=step) for step in (52, 104))
    assert earlier.digest != later.digest
    if trained.run.algo_name != 'episodic':  # Its values in a state may well be final by then.
        earlier, later = (next(iter(next(loaded_policies(each, observations)).values())) for each in (earlier, later))
        assert np.abs(earlier - later).max() > 2e-4


def test_tf_agents_samples_the_saved_model_as_the_live_policy_would(trained):
    policy = agents('policies.py_tf_eager_policy').SavedModelPyTFEagerPolicy(
        str(trained.last / 'saved_model'), load_specs_from_pbtxt=True, batch_time_steps=False
    )
    with open_env(trained.run.env) as env:
        spaces = Spaces.of(env)
        observations = np.repeat(env.reset(5).observation[spaces.seen][None], 500, 0)
    start = agents('trajectories.time_step').restart(observations, batch_size=500)
    actions, state, _ = policy.action(start, policy.get_initial_state(500))
    (live,) = live_policies(trained.actor, spaces, [{spaces.seen: observations[0]}])
    actions, (mean, *std) = np.asarray(actions), (each[0].numpy() for each in live)
    if isinstance(trained.actor, Recurrent):
        np.testing.assert_array_equal(state[1], actions)
    if std:
        low, high = spaces.action.minimum, spaces.action.maximum
        draws = np.tanh(np.random.default_rng(0).normal(mean, std[0], (5000, len(mean))))
        tests = scipy.stats.ks_2samp(actions, low + (high - low) * (draws + 1) / 2, method='asymp')
        assert (tests.statistic < 0.13).all() and (actions >= low).all() and (actions <= high).all()  # p is 1e-6 there.
    else:
        np.testing.assert_allclose(np.bincount(actions, minlength=15) / 500, scipy.special.softmax(mean), atol=0.11)
    assert policy.get_train_step() == 104


def test_a_resumed_run_equals_one_that_never_stopped(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(export, 'SavedModelWriter', mock.Mock())  # It takes seconds, and resuming does not read it.
    # What a kill leaves just before the last checkpoint is whole: its files, and a log and replay that have run ahead.
    folder = shutil.copytree(trained.folder, tmp_path / 'run')
    (folder / 'checkpoints/104').rename(folder / 'checkpoints/.partial')
    assert policies.load(folder).digest == policies.load(trained.folder, ckpt_timesteps=52).digest

    last = train(trained.run, SCHEDULE, folder)
    np.testing.assert_equal(variables(last), variables(trained.last))
    assert log_without_times(folder) == log_without_times(trained.folder)
    assert sorted(path.name for path in (folder / 'checkpoints').iterdir()) == ['104', '52']
    curves = [Record.read(each / 'policy.json').provenance['curve'] for each in (last, trained.last)]
    assert curves[0] == curves[1] and [point['step'] for point in curves[0]] == [52, 104]


@pytest.mark.parametrize('trained', [DREAMER, EXPLORER, EPISODIC], indirect=True, ids=label)
def test_each_family_makes_datasets_that_replay_and_ignore_the_workers(trained, made, tmp_path):
    policy = f'{trained.folder}@52/explorer' if trained.run.algo_name == 'plan2explore' else trained.folder
    flags = (f'--env_name={trained.run.env.env_name}', f'--policy={policy}', '--epsilon=0.2', NUMPY)
    flags += ('--num_episodes=3', '--episodes_per_shard=1')
    ok('generate', *flags, '--num_workers=2', f'--save_dir={tmp_path}', '--name=d')
    assert tree(tmp_path / 'd') == tree(made(*flags))
    ok('verify', tmp_path / 'd', '--replay=all')
    assert ('explorer-52-' in datasets.load(tmp_path / 'd')[0].metadata['policy']) == (policy != trained.folder)
    shown = {'dreamer': ['predictions.gif'], 'plan2explore': [], 'episodic': ['attention.png', 'neighbors.png']}
    assert sorted(path.name[4:] for path in trained.folder.glob('pictures/104-*')) == shown[trained.run.algo_name]


@pytest.mark.parametrize('trained', [EXPLORER], indirect=True, ids=label)
def test_a_recurrent_policy_asks_for_its_state_and_the_last_action(trained):
    policy, observation = policies.load(trained.folder), {'state': np.ones(78, np.float32)}
    with pytest.raises(UsageError, match='initial_state'):
        policy.distribution(observation, None)
    with pytest.raises(UsageError, match='last_action'):
        policy.distribution(observation, policy.distribution(observation, policy.initial_state())[1])


@pytest.mark.parametrize('name', ['sac', 'ppo', 'dreamer'])  # Between them they have every published encoder.
def test_the_paper_network_exports(name):
    algorithm = algorithms.find(name)
    settings = algorithm.presets['paper']
    with open_env(ENVS['pixels']) as env:
        spaces, pixels = Spaces.of(env), env.reset().observation['pixels'][None]
    actor = algorithm.learner_class()(spaces, settings.network, settings.learner, seed=0).actor
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=export.to_litert(actor, spaces)).get_signature_runner()
    zeros = {name: np.zeros(each['shape'], each['dtype']) for name, each in runner.get_input_details().items()}
    (live,) = live_policies(actor, spaces, [{'pixels': pixels[0]}])
    np.testing.assert_allclose(runner(**zeros | {'pixels': pixels})['mean'], live.mean, atol=1e-6)
