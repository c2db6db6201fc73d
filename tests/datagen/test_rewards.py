"""The Control Suite's shortcuts change no reward, and no result of a user's own dm_control."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from dm_control.utils import rewards as theirs

from pixelroll import datagen
from pixelroll.datagen.envs.control import rewards
from tests.support import plain_control


@pytest.mark.parametrize('sigmoid', ['gaussian', 'linear', 'quadratic', 'long_tail'])
@pytest.mark.parametrize('bounds', [(0, 0), (-0.3, 0.7), (1.2, float('inf'))])
@pytest.mark.parametrize(('margin', 'at_margin'), [(0, 0.1), (0.6, 0.1), (2, 0.5)])
def test_tolerance_has_the_bits_of_dm_controls(sigmoid, bounds, margin, at_margin):
    edges = [0.0, -0.3, 0.7, 1.2, 1e-300, -1e150, float('nan'), np.float32(0.9), 3]
    for x in [*np.random.default_rng(0).normal(0, 2, 500), *edges, np.array([0.1, 2.0])]:
        arguments = x, bounds, margin, sigmoid, at_margin
        found, expected = rewards.tolerance(*arguments), theirs.tolerance(*arguments)
        assert type(found) is type(expected) and np.array_equal(found, expected, equal_nan=True)


def test_only_our_tasks_use_it(monkeypatch):
    ours, plain = datagen.make_env('dm-cheetah-run'), plain_control('cheetah', 'run', 0)
    ours.reset(0)
    plain.reset()
    monkeypatch.setattr(theirs, 'tolerance', lambda *_, **__: -1.0)
    assert plain.step(np.zeros(6)).reward == -1 and ours.step(np.zeros(6)).reward >= 0


def test_an_environment_still_pickles():
    env = datagen.make_env('dm-walker-walk')
    env.reset(0)
    copy = pickle.loads(pickle.dumps(env))
    assert copy.step(np.ones(6)).reward == env.step(np.ones(6)).reward


def test_mujocos_profiler_stops_only_in_our_own_processes():
    program = """
from pixelroll import datagen
from pixelroll.datagen.rendering import gl_switch
for gl_switch.allowed in (True, False):
    env = datagen.make_env('dm-cheetah-run')
    env.reset(0)
    assert env.physics.data.ptr.timer.duration.any() == gl_switch.allowed
"""
    subprocess.run([sys.executable, '-P', '-c', program], check=True)


def test_scipys_ndimage_loads_only_when_it_is_used():
    program = """
import sys
from pixelroll import datagen
datagen.make_env('dm-cheetah-run').reset(0)
assert 'scipy.ndimage' not in sys.modules
from scipy import ndimage
assert ndimage is sys.modules['scipy.ndimage']
assert datagen.make_env('dm-quadruped-escape').reset(0).first()
"""
    subprocess.run([sys.executable, '-P', '-c', program], check=True)
