"""Runs from before encoders padded their input go on exactly as they would have. Never make the fixture anew.

The fixture's 24-pixel frames are a size at which `narrow` now pads. Its online run also has the colour sampling of that
release and a setting that is now refused as idle; its offline run has its dataset's frame stack. `recorded.json` is
what that release gave when it continued both. The SavedModels are left out, because resuming does not read them.
"""

import json
import pathlib
import shutil
from unittest import mock

import numpy as np
import pytest

from pixelroll import datasets, policies
from pixelroll.policies.training import export
from tests.support import ok, refused

FIXTURE = pathlib.Path(__file__).parent / 'fixtures' / 'unpadded'
RECORDED = json.loads((FIXTURE / 'recorded.json').read_text())
SMALL = '--eval_episodes=0 --set=hidden=8 --set=projection=4 --set=batch_size=4'
SAC = (
    f'train --algo_name=sac {SMALL} --env_name=pixels-dm-cartpole-swingup --distractor=hard --image_size=24 '
    '--frame_stack=1 --action_repeat=200 --record --format=numpy --set=num_envs=2 --set=warmup_steps=10 '
    '--set=capacity=100 --set=standardize_state=false'
).split()
BC = (*f'train --algo_name=bc {SMALL} --seed=0 --set=encoder=narrow'.split(), f'--dataset={FIXTURE}/run/recording')


@pytest.fixture(autouse=True)
def without_saved_models(monkeypatch):
    monkeypatch.setattr(export, 'SavedModelWriter', mock.Mock())  # It takes seconds.


def outputs(folder):
    pixels = (np.arange(24 * 24 * 3) * 7 % 256).astype(np.uint8).reshape(24, 24, 3)
    distribution, _ = policies.load(folder).distribution({'pixels': pixels}, None)
    return [*distribution.mean, *distribution.std]


def test_a_checkpoint_acts_as_recorded():
    np.testing.assert_allclose(outputs(FIXTURE / 'run'), RECORDED['sac at 14'], atol=1e-6)


def test_the_same_command_continues_an_online_run_and_its_recording(tmp_path):
    folder = shutil.copytree(FIXTURE / 'run', tmp_path / 'run')
    ok(*SAC, '--max_timesteps=30', f'--save_dir={folder}')
    np.testing.assert_allclose(outputs(folder), RECORDED['sac at 30'], atol=1e-5)
    actions = np.concatenate([episode.action[:, 0] for episode in datasets.load(folder / 'recording')])
    np.testing.assert_allclose(actions, RECORDED['actions at 30'], atol=1e-5)
    ok('verify', folder / 'recording', '--replay=all')
    command = json.loads((folder / 'checkpoints/30/policy.json').read_text())['provenance']['command']
    assert '--set=pad_frames=false' in command and 'standardize_state' not in command and 'color' not in command


def test_the_same_command_continues_an_offline_run(tmp_path):
    folder = shutil.copytree(FIXTURE / 'benchmark/cells/recording/bc/0/run', tmp_path / 'run')
    assert 'pad_frames False -> True' in refused(*BC, '--set=pad_frames=true', f'--save_dir={folder}')
    assert 'frame_stack 1 -> 3' in refused(*BC, '--frame_stack=3', f'--save_dir={folder}')
    ok(*BC, '--num_updates=4', f'--save_dir={folder}')
    np.testing.assert_allclose(outputs(folder), RECORDED['bc at 4'], atol=1e-5)


def test_a_new_run_refuses_the_idle_setting(tmp_path):
    assert '`standardize_state` does nothing' in refused(*SAC, '--max_timesteps=2', f'--save_dir={tmp_path}/run')
