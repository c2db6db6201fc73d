"""Checkpoints of format version 1 must load, act and resume for good. Never make the fixture anew."""

import json

import numpy as np
import pytest

from pixelroll import policies
from pixelroll.datagen.envs.registry import resolve_config
from pixelroll.policies.framework import tf
from pixelroll.policies.training.loop import train
from pixelroll.policies.training.run import Run, Schedule

from .conftest import FORMAT_1

# What the checkpoint gave when it was written, on frames whose byte i is i * stride % 256.
RECORDED = json.loads((FORMAT_1 / 'recorded.json').read_text())


def outputs(policy, stride):
    pixels = (np.arange(16 * 16 * 9) * stride % 256).astype(np.uint8).reshape(16, 16, 9)
    distribution, _ = policy.distribution({'pixels': pixels}, policy.initial_state())
    return [*distribution.mean, *distribution.std]


@pytest.mark.parametrize('part', ['policy.tflite', 'saved_model'])
def test_it_acts_as_recorded(checkpoint, part):
    policy = policies.load(checkpoint / part, 'pixels-dm-cartpole-swingup')
    for case in RECORDED:
        np.testing.assert_allclose(outputs(policy, case['stride']), case['mean_and_std'], atol=1e-4)


def test_it_resumes(run_folder, checkpoint):
    saved = json.loads((run_folder / 'run.json').read_text())
    run = Run.resolve(
        saved['algo_name'], resolve_config(**saved['env']), saved['preset'], saved['settings'], saved['seed']
    )
    last = train(run, Schedule(max_timesteps=52, checkpoint_every=50, eval_episodes=0), run_folder)

    def updates(folder):
        name = 'learner/actor_optimizer/count/.ATTRIBUTES/VARIABLE_VALUE'
        return tf.train.load_variable(str(folder / 'resume/learner'), name)

    # One more update, which needs the old replay: no episode ends in these two steps.
    assert (last.name, updates(last)) == ('52', updates(checkpoint) + 1)
    for case in RECORDED:
        moved = np.abs(np.subtract(outputs(policies.load(last), case['stride']), case['mean_and_std'])).max()
        assert 1e-4 < moved < 0.1
