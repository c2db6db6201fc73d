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

from pixelroll import policies
from pixelroll.datagen.config import EnvConfig
from pixelroll.datagen.envs import open_env
from pixelroll.policies import algorithms
from pixelroll.policies.checkpoint import Record
from pixelroll.policies.framework import agents, tf
from pixelroll.policies.spaces import Spaces
from pixelroll.policies.training import export, snapshots
from pixelroll.policies.training.data import Data
from pixelroll.policies.training.loop import train
from pixelroll.policies.training.run import Run, Schedule
from pixelroll.policies.training.teacher import Teacher
from tests.support import CARTPOLE, NUMPY, STARPILOT

# Each algorithm takes those of these that it has. Both checkpoints fall in the middle of episodes.
TINY = {
    'hidden': (16,), 'encoder': 'motion', 'learning_rate': 3e-3, 'num_envs': 2, 'batch_size': 4, 'warmup_steps': 10,
    'capacity': 70, 'rollout_length': 13, 'minibatches': 2, 'updates_per_step': 0.5, 'clean_envs': 1, 'redraw_every': 4,
}  # fmt: skip
SCHEDULE = Schedule(max_timesteps=104, checkpoint_every=52, eval_episodes=1)
ENVS = {
    'pixels': EnvConfig.resolve('pixels-dm-cartpole-swingup', distractor='easy', image_size=24, action_repeat=100),
    'state': EnvConfig.resolve('dm-quadruped-walk', action_repeat=50),  # Its action bounds are not 1.
    'procgen': EnvConfig.resolve('procgen-starpilot-200-0'),
}
DATASETS = {'dataset': CARTPOLE, 'procgen dataset': STARPILOT}
CASES = [
    *((name, 'procgen' if algorithms.find(name).discrete else 'pixels') for name in algorithms.names()),
    ('sac', 'state'),
    ('ppo', 'state'),
    # The other offline learners differ from these only in their losses.
    *((name, 'dataset') for name in ('bc', 'iql')),
    *((name, 'procgen dataset') for name in ('bcq', 'gsf')),
]


@dataclasses.dataclass
class Trained:
    run: Run
    folder: pathlib.Path
    last: pathlib.Path
    learner: Any


@pytest.fixture(scope='module', params=CASES, ids='-'.join)
def trained(request, tmp_path_factory, made):
    name, kind = request.param
    data = Data.load(made(*DATASETS[kind], NUMPY)) if kind in DATASETS else None
    env = data.env() if data else ENVS[kind]
    algorithm = algorithms.find_offline(name, 'procgen' in kind) if data else algorithms.find(name)
    changes = {key: value for key, value in TINY.items() if key in algorithm.presets['cpu'].flat()}
    teacher = Teacher.load('tests.policies.toys:Sage', env.env_name) if algorithm.taught else None
    run = Run.resolve(name, env, changes=changes, teacher=teacher, dataset=data)
    folder, learners, original = tmp_path_factory.mktemp('run'), [], snapshots.Snapshots

    def keep_learner(folder, run, spaces, learner, *others):
        learners.append(learner)
        return original(folder, run, spaces, learner, *others)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snapshots, 'Snapshots', keep_learner)
        last = train(run, SCHEDULE, folder)
    return Trained(run, folder, last, learners[0])


def variables(checkpoint):
    reader = tf.train.load_checkpoint(str(checkpoint / 'resume/learner'))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map() if 'learner' in name}


def log_without_times(folder):
    rows = map(json.loads, (folder / 'metrics.jsonl').read_text().splitlines())
    return [{name: row[name] for name in row if not name.endswith('_seconds')} for row in rows]


def test_both_exports_agree_with_the_live_policy(trained):
    with open_env(trained.run.env) as env:
        observation, seen = env.reset(5).observation, Spaces.of(env).seen
    live = trained.learner.actor(observation[seen][None])._asdict()
    temperature = trained.run.settings.flat().get('temperature', 1)  # It magnifies a Q's last bits.
    for location in (trained.folder, trained.last / 'saved_model'):
        given = vars(policies.load(location, trained.run.env.env_name).distribution(observation, None)[0])
        assert given.keys() == live.keys()
        for name in live:
            np.testing.assert_allclose(given[name], live[name][0], rtol=1e-5, atol=2e-5 / temperature)
    earlier = vars(policies.load(trained.folder, ckpt_timesteps=52).distribution(observation, None)[0])
    moved = next(iter(live))
    assert np.abs(earlier[moved] - live[moved][0]).max() > 2e-4


def test_tf_agents_samples_the_saved_model_as_the_live_policy_would(trained):
    policy = agents('policies.py_tf_eager_policy').SavedModelPyTFEagerPolicy(
        str(trained.last / 'saved_model'), load_specs_from_pbtxt=True, batch_time_steps=False
    )
    with open_env(trained.run.env) as env:
        spaces = Spaces.of(env)
        observations = np.repeat(env.reset(5).observation[spaces.seen][None], 500, 0)
    actions = np.asarray(policy.action(agents('trajectories.time_step').restart(observations, batch_size=500)).action)
    mean, *std = (each[0].numpy() for each in trained.learner.actor(observations[:1]))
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


@pytest.mark.parametrize('name', ['sac', 'ppo'])  # The others have the first one's.
def test_the_paper_network_exports(name):
    algorithm = algorithms.find(name)
    settings = algorithm.presets['paper']
    with open_env(ENVS['pixels']) as env:
        spaces, pixels = Spaces.of(env), env.reset().observation['pixels'][None]
    actor = algorithm.learner_class()(spaces, settings.network, settings.learner, seed=0).actor
    from ai_edge_litert.interpreter import Interpreter

    outputs = Interpreter(model_content=export.to_litert(actor, spaces)).get_signature_runner()(pixels=pixels)
    np.testing.assert_allclose(outputs['mean'], actor(pixels).mean, atol=1e-6)
