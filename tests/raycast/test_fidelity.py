"""Holds the ray caster to OpenGL. Differences are mean absolute ones, of 255."""

import json
import pathlib
import subprocess
import sys

import numpy as np
import pytest

from pixelroll.datagen import Raycaster
from pixelroll.datagen.rendering.gl import GlRenderer
from tests.raycast.scenes import SCENES, difference, physics_of, striped_sky

_ROOT = pathlib.Path(__file__).parents[2]


@pytest.fixture(scope='module')
def figures():
    """The benchmark's figures by setting and task, from fewer frames. It holds OpenGL, so it runs apart."""
    command = [sys.executable, '-m', 'benchmarks.fidelity', '--frames=1', '--json']
    return json.loads(subprocess.run(command, cwd=_ROOT, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope='module')
def opengl():
    """One Physics that each test reloads, and OpenGL on it, since a new process takes seconds."""
    physics = physics_of(SCENES['plain'])
    renderer = GlRenderer(physics)
    yield physics, renderer
    renderer.close()


def test_the_benchmark_covers_the_suite(figures):
    assert len(figures['clean']) == len(figures['hard dynamic']) >= 30
    assert {'size 32', 'size 256', 'easy static', 'medium dynamic', 'visualize_reward'} < set(figures)


def test_whole_frames_match(figures):
    # A tighter bound than the project's promise, of 2 on average and 3 for any task, so that a slip shows early.
    for setting, tasks in figures.items():
        assert np.mean([task['all'] for task in tasks.values()]) < 1.2, setting
        for name, task in tasks.items():
            assert task['worst_frame'] < 2, (setting, name)


def test_the_agent_and_its_targets_match(figures):
    for setting, tasks in figures.items():
        assert np.mean([task['agent'] for task in tasks.values()]) < 6, setting
    for setting in 'clean', 'hard dynamic':
        for name, task in figures[setting].items():
            assert task['agent'] < 6, (setting, name)


def test_labels_match(figures):
    for setting, tasks in figures.items():
        for name, task in tasks.items():
            assert task['labels_wrong'] < 0.003, (setting, name)


@pytest.mark.parametrize('scene', SCENES)
def test_what_the_suite_does_not_use_matches_too(opengl, scene):
    physics, renderer = opengl
    physics.reload_from_xml_string(SCENES[scene])
    expected, expected_labels = renderer.render_with_mask()
    pixels, labels = Raycaster(physics).render_with_mask()
    assert difference(pixels, expected).mean() < 1
    assert difference(pixels, expected)[expected_labels > 1].mean() < 2
    assert (labels != expected_labels).mean() < 0.003


@pytest.mark.parametrize('sky', [None, striped_sky(200), striped_sky(800)], ids=['own', '200', '800'])
def test_the_sky_matches_in_every_direction_and_the_floor_from_below(opengl, sky):
    physics, renderer = opengl
    physics.reload_from_xml_string(SCENES['plain'])
    caster = Raycaster(physics)
    for back in np.concatenate([np.eye(3), -np.eye(3)]) * 0.96 + 0.1:
        back /= np.linalg.norm(back)
        right = np.cross([0.2, 0.5, 0.8], back)
        right /= np.linalg.norm(right)
        physics.data.cam_xpos[0] = 4 * back
        physics.data.cam_xmat[0] = np.column_stack([right, np.cross(back, right), back]).ravel()
        assert difference(caster.render(sky), renderer.render(sky)).mean() < 1, back


def test_the_free_camera_matches():
    physics = physics_of(SCENES['plain'])
    renderer = GlRenderer(physics, 64, -1)
    assert difference(Raycaster(physics, 64, -1).render(), renderer.render()).mean() < 1
    renderer.close()
