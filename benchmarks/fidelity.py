"""Measures how far the ray caster's pixels are from OpenGL's: python -m benchmarks.fidelity

Each figure is a mean absolute difference, of 255, over frames spread through an episode of random actions. "Agent"
counts only the pixels where OpenGL's own segmentation shows something other than a plane or the sky.
"""

import argparse
import collections
import dataclasses
import json
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.scenes import SIX_TASKS, Episode, Shot, table

# isort: split
from dm_control import suite

from pixelroll.datagen import Raycaster
from pixelroll.datagen.rendering import gl, gl_server
from pixelroll.datagen.rendering.mujoco_import import mujoco
from pixelroll.datagen.rendering.sky import Sky

TASKS = (*(f'{domain}-{task}' for domain, task in suite.BENCHMARKING), 'quadruped-walk', 'quadruped-run')
# With these, every model of primitives in the suite is seen.
OTHER_TASKS = (
    'cartpole-three_poles',
    'humanoid_CMU-stand',
    'manipulator-insert_peg',
    'quadruped-fetch',
    'stacker-stack_4',
)
REWARD_TASKS = ('cartpole-balance', 'finger-turn_easy', 'reacher-easy', 'walker-stand')
CLEAN, HARD = Shot(), Shot(distractor='hard', dynamic=True)
VARIANTS = {
    **{f'size {size}': Shot(size=size) for size in (32, 64, 127, 256)},
    **{f'size {size}, hard dynamic': dataclasses.replace(HARD, size=size) for size in (32, 256)},
    **{f'{level} static': Shot(distractor=level) for level in ('easy', 'medium', 'hard')},
    **{f'{level} dynamic': Shot(distractor=level, dynamic=True) for level in ('easy', 'medium')},
}


@dataclasses.dataclass(frozen=True)
class Frame:
    """The differences between the two renderers in one frame.

    Attributes:
        mean: the mean absolute difference over the frame, of 255.
        agent_total: the sum of the differences over the agent's pixels.
        labels_wrong: the share of pixels whose segmentation labels differ.
    """

    task: str
    setting: str
    camera: int
    mean: float
    agent_total: float
    agent_pixels: int
    labels_wrong: float


def _agent(model: Any, labels: np.ndarray) -> np.ndarray:
    """Returns a boolean mask of the pixels that show neither a plane nor the sky."""
    planes = 1 + np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)
    return (labels > 0) & ~np.isin(labels, planes)


def _compare(task: str, episode: Episode, shots: dict[Shot, str], frames: int, out: pathlib.Path | None) -> list[Frame]:
    casters = {shot: Raycaster(episode.physics, shot.size, shot.camera) for shot in shots}
    found = []

    def visit(shot: Shot, sky: Sky | None) -> None:
        expected = episode.opengl(shot, sky)
        expected_labels = gl_server.labels(episode.physics, shot.size, shot.size, shot.camera)
        pixels, labels = casters[shot].render_with_mask(sky)
        difference = np.abs(pixels.astype(int) - expected)
        agent = difference.mean(axis=2)[_agent(episode.physics.model, expected_labels)]
        wrong = (labels != expected_labels).mean()
        found.append(Frame(task, shots[shot], shot.camera, difference.mean(), agent.sum(), agent.size, wrong))
        if out:
            strip = np.hstack([expected, pixels, np.minimum(8 * difference, 255).astype(np.uint8)])
            Image.fromarray(strip).save(out / f'{task} camera {shot.camera} {shots[shot]}.png')

    episode.play(list(shots), frames, visit)
    episode.close()
    return found


def measure(frames: int, out: pathlib.Path | None = None) -> Iterator[Frame]:
    """Yields the differences in `frames` frames of each task, camera and setting. Saves pictures to `out`."""
    for task in TASKS + OTHER_TASKS:
        episode = Episode(task)
        shots = {
            dataclasses.replace(shot, camera=camera): setting
            for shot, setting in ((CLEAN, 'clean'), (HARD, 'hard dynamic'))
            for camera in range(episode.physics.model.ncam)
        }
        if task in SIX_TASKS:
            shots |= {shot: setting for setting, shot in VARIANTS.items()}
        yield from _compare(task, episode, shots, frames, out)
    for task in REWARD_TASKS:
        yield from _compare(task, Episode(task, visualize_reward=True), {CLEAN: 'visualize_reward'}, frames, out)


def summarise(frames: list[Frame]) -> dict[str, dict[str, dict[str, float]]]:
    """Returns the statistics by setting and then by task, with each task's cameras pooled."""
    groups = collections.defaultdict(lambda: collections.defaultdict(list))
    for frame in frames:
        groups[frame.setting][frame.task].append(frame)
    return {setting: {task: _pool(group) for task, group in tasks.items()} for setting, tasks in groups.items()}


def _pool(frames: list[Frame]) -> dict[str, float]:
    return {
        'all': float(np.mean([frame.mean for frame in frames])),
        'agent': sum(frame.agent_total for frame in frames) / sum(frame.agent_pixels for frame in frames),
        'worst_frame': max(frame.mean for frame in frames),
        'labels_wrong': float(np.mean([frame.labels_wrong for frame in frames])),
    }


def _report(figures: dict[str, dict[str, dict[str, float]]]) -> str:
    by_setting = []
    for setting, tasks in figures.items():
        column = {name: [task[name] for task in tasks.values()] for name in next(iter(tasks.values()))}
        values = np.mean(column['all']), max(column['all']), max(column['worst_frame'])
        values += np.mean(column['agent']), max(column['agent'])
        wrong = f'{np.mean(column["labels_wrong"]):.3%}'
        by_setting.append([setting, str(len(tasks)), *(f'{value:.2f}' for value in values), wrong])
    by_task = [
        [task, *(f'{figures[kind][task][name]:.2f}' for kind in ('clean', 'hard dynamic') for name in ('all', 'agent'))]
        for task in figures['clean']
    ]
    header = 'setting', 'tasks', 'mean', 'worst task', 'worst frame', 'agent', 'agent, worst task', 'labels that differ'
    task_header = 'task, every camera', 'clean', 'clean, agent', 'hard dynamic', 'hard dynamic, agent'
    return f'{table(header, by_setting)}\n\n{table(task_header, by_task)}'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--frames', type=int, default=6, help='frames from each episode, for each camera and setting')
    parser.add_argument('--images', type=pathlib.Path, help='a folder for strips: OpenGL, ours, 8 times the difference')
    parser.add_argument('--json', action='store_true', help='print the figures as JSON')
    flags = parser.parse_args()
    if flags.images:
        flags.images.mkdir(parents=True, exist_ok=True)
    figures = summarise(list(measure(flags.frames, flags.images)))
    print(json.dumps(figures) if flags.json else f'Against {gl.driver()}\n\n{_report(figures)}')


if __name__ == '__main__':
    main()
