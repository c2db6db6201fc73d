"""Holds the ray caster to OpenGL. Differences are mean absolute ones, of 255."""

import json
import pathlib
import subprocess
import sys

import numpy as np
import pytest

from pixelroll.datagen import Raycaster
from pixelroll.datagen.rendering.gl import GlRenderer
from tests.raycast.scenes import MESH_SCENES, SCENES, difference, physics_of, striped_sky

_ROOT = pathlib.Path(__file__).parents[2]
_ALL_SCENES = SCENES | MESH_SCENES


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


@pytest.mark.parametrize('scene', _ALL_SCENES)
def test_what_the_suite_does_not_use_matches_too(opengl, scene):
    physics, renderer = opengl
    physics.reload_from_xml_string(_ALL_SCENES[scene])
    expected, expected_labels = renderer.render_with_mask()
    pixels, labels = Raycaster(physics).render_with_mask()
    assert difference(pixels, expected).mean() < 1
    assert difference(pixels, expected)[expected_labels > 1].mean() < 2
    assert (labels != expected_labels).mean() < 0.003


@pytest.mark.parametrize(
    'scene',
    ['plain', 'overlapping glass', 'endless floor and haze', 'endless floor, no sky', 'low quality', 'plain meshes'],
)
def test_depth_matches_even_on_edges(opengl, scene):
    physics, renderer = opengl
    physics.reload_from_xml_string(_ALL_SCENES[scene])
    expected, depth = renderer.render_depth(), Raycaster(physics).render_depth()
    assert (depth.dtype, depth.shape) == (expected.dtype, expected.shape) == (np.float32, (84, 84))
    assert (np.abs(depth / expected - 1) < 0.01).mean() > 0.995


def test_a_height_field_matches_from_every_side(opengl):
    physics, renderer = opengl
    physics.reload_from_xml_string(MESH_SCENES['plain meshes'])
    caster = Raycaster(physics)
    for back in np.array([[1, 0.3, 0.2], [-0.3, 1, 0.2], [-1, -0.6, 0.3], [0.1, 0.2, -1]]):
        _look(physics, np.array([0.5, -0.4, 0.2]), back, 1.5)
        assert difference(caster.render(), renderer.render()).mean() < 1, back


def test_a_robot_and_two_tasks_with_meshes_match():
    command = [sys.executable, '-m', 'benchmarks.meshes', '--frames=1', '--json']
    tasks = json.loads(subprocess.run(command, cwd=_ROOT, stdout=subprocess.PIPE, check=True).stdout)
    assert len(tasks) == 3
    for name, task in tasks.items():
        assert task['mesh_share'] > 0.02, name
        assert task['difference'] < 2, name
        assert task['mesh_difference'] < 4, name
        assert task['depth_close'] > 0.99, name


def _look(physics, target, back, distance):
    """Points the camera at `target`, from that far along `back`."""
    back = back / np.linalg.norm(back)
    right = np.cross([0.2, 0.5, 0.8], back)
    right /= np.linalg.norm(right)
    physics.data.cam_xpos[0] = target + distance * back
    physics.data.cam_xmat[0] = np.column_stack([right, np.cross(back, right), back]).ravel()


@pytest.mark.parametrize('sky', [None, striped_sky(200), striped_sky(800)], ids=['own', '200', '800'])
def test_the_sky_matches_in_every_direction_and_the_floor_from_below(opengl, sky):
    physics, renderer = opengl
    physics.reload_from_xml_string(SCENES['plain'])
    caster = Raycaster(physics)
    for back in np.concatenate([np.eye(3), -np.eye(3)]) * 0.96 + 0.1:
        _look(physics, 0, back, 4)
        assert difference(caster.render(sky), renderer.render(sky)).mean() < 1, back


def test_a_wide_frame_from_the_free_camera_matches():
    physics = physics_of(SCENES['plain'])
    renderer, caster = GlRenderer(physics, (45, 70), -1), Raycaster(physics, (45, 70), -1)
    (pixels, labels), (expected, expected_labels) = caster.render_with_mask(), renderer.render_with_mask()
    assert pixels.shape == expected.shape == (45, 70, 3)
    assert difference(pixels, expected).mean() < 1
    assert (labels != expected_labels).mean() < 0.003
    assert (np.abs(caster.render_depth() / renderer.render_depth() - 1) < 0.01).mean() > 0.995
    renderer.close()
