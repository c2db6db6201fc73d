"""Compares the ray caster with OpenGL on meshes and height fields, on one core: python -m benchmarks.meshes

It renders 84x84 frames from every camera, through an episode of random actions. Differences are mean absolute ones, of
255, and times are mean CPU milliseconds for a frame. With --depth it compares the depth of Control Suite tasks too.
"""

import argparse
import json
import pathlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.scenes import table

# isort: split
from dm_control import manipulation, suite

from benchmarks import mesh_robot
from benchmarks.fidelity import OTHER_TASKS, TASKS
from pixelroll.datagen import Raycaster
from pixelroll.datagen.rendering import gl
from pixelroll.datagen.rendering.mujoco_import import mujoco

_SIZE = 84
_STEPS_BETWEEN_FRAMES = 10
_MESH_TASKS: dict[str, Callable[[], Any]] = {
    'hand-written arm': lambda: mesh_robot.reach(random=0),
    'quadruped-escape': lambda: suite.load('quadruped', 'escape', {'random': 0}),
    'Jaco arm, lift_brick': lambda: manipulation.load('lift_brick_features', seed=0),
}


def _views(env: Any, frames: int) -> Iterator[tuple[int, Raycaster]]:
    """Takes random actions in `env`, and yields each camera with its ray caster at `frames` states."""
    env.reset()
    spec, rng = env.action_spec(), np.random.default_rng(0)
    casters = [Raycaster(env.physics, _SIZE, camera) for camera in range(env.physics.model.ncam)]
    for _ in range(frames):
        for _ in range(_STEPS_BETWEEN_FRAMES):
            env.step(rng.uniform(spec.minimum, spec.maximum, spec.shape))
        yield from enumerate(casters)
    env.physics.free()


def _depth_close(physics: Any, camera: int, caster: Raycaster) -> float:
    """Returns the share of all pixels, edges included, whose depth is within 1% of OpenGL's."""
    expected = physics.render(_SIZE, _SIZE, camera, depth=True)
    return float(np.mean(np.abs(caster.render_depth() / expected - 1) < 0.01))


def _timed(render: Callable[..., np.ndarray], *arguments: int) -> tuple[np.ndarray, float]:
    start = time.process_time()
    return render(*arguments), 1000 * (time.process_time() - start)


def measure(name: str, frames: int, out: pathlib.Path | None) -> dict[str, float]:
    """Returns one task's differences and times, over all its cameras. Saves pictures to `out`."""
    env = _MESH_TASKS[name]()
    rows, on_meshes = [], []
    for camera, caster in _views(env, frames):
        physics = env.physics
        # Before the timed frames, Mesa compiles its shaders and the ray caster reads the sky.
        depth_close = _depth_close(physics, camera, caster)
        labels = caster.render_with_mask()[1]
        expected, opengl_ms = _timed(physics.render, _SIZE, _SIZE, camera)
        pixels, our_ms = _timed(caster.render)
        difference = np.abs(pixels.astype(int) - expected)
        kinds = int(mujoco.mjtGeom.mjGEOM_MESH), int(mujoco.mjtGeom.mjGEOM_HFIELD)
        is_mesh = np.isin(labels, 1 + np.flatnonzero(np.isin(physics.model.geom_type, kinds)))
        on_meshes.append(difference[is_mesh])
        rows.append((difference.mean(), is_mesh.mean(), depth_close, opengl_ms, our_ms))
        if out:
            strip = np.hstack([expected, pixels, np.minimum(8 * difference, 255).astype(np.uint8)])
            Image.fromarray(strip).save(out / f'{name} camera {camera}.png')
    means = zip(('difference', 'mesh_share', 'depth_close', 'opengl_ms', 'our_ms'), np.mean(rows, axis=0), strict=True)
    return dict(means, worst_frame=max(row[0] for row in rows), mesh_difference=np.concatenate(on_meshes).mean())


def _report(tasks: dict[str, dict[str, float]]) -> str:
    rows = [
        [
            name,
            *(f'{task[key]:.2f}' for key in ('difference', 'worst_frame', 'mesh_difference')),
            f'{task["depth_close"]:.2%}',
            f'{task["opengl_ms"]:.1f}',
            f'{task["our_ms"]:.2f}',
            f'{task["opengl_ms"] / task["our_ms"]:.0f}x',
        ]
        for name, task in tasks.items()
    ]
    header = (
        'task',
        'difference',
        'worst frame',
        'on meshes',
        'depth within 1%',
        'OpenGL, ms',
        'ray caster, ms',
        'ratio',
    )
    return table(header, rows)


def _depth_report(frames: int) -> str:
    shares = {}
    for task in TASKS + OTHER_TASKS:
        env = suite.load(*task.split('-'), {'random': 0})
        shares[task] = [_depth_close(env.physics, camera, caster) for camera, caster in _views(env, frames)]
    worst = min(shares, key=lambda task: min(shares[task]))
    mean = np.mean([np.mean(task) for task in shares.values()])
    row = [str(len(shares)), f'{mean:.2%}', f'{min(shares[worst]):.2%} ({worst})']
    return table(('Control Suite tasks', 'depth within 1%', 'in the worst frame'), [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--frames', type=int, default=10, help='frames from each camera')
    parser.add_argument('--depth', action='store_true', help="compare the Control Suite's depth too")
    parser.add_argument('--images', type=pathlib.Path, help='a folder for strips: OpenGL, ours, 8 times the difference')
    parser.add_argument('--json', action='store_true', help='print the figures for meshes as JSON')
    flags = parser.parse_args()
    if flags.images:
        flags.images.mkdir(parents=True, exist_ok=True)
    tasks = {name: measure(name, flags.frames, flags.images) for name in _MESH_TASKS}
    print(json.dumps(tasks) if flags.json else f'Against {gl.driver()}\n\n{_report(tasks)}')
    if flags.depth:
        print(f'\n{_depth_report(flags.frames)}')


if __name__ == '__main__':
    main()
