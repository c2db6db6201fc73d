"""Rolls out episodes, and lets a benchmark render their frames with the distractors applied.

Importing this module starts OpenGL on one thread, so it cannot share a process with TensorFlow.
"""

import dataclasses
import os
import zlib
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

# MuJoCo and Mesa read these as they load.
if os.environ.get('MUJOCO_GL') not in ('osmesa', 'glfw'):
    os.environ['MUJOCO_GL'] = 'egl'
os.environ.update(LIBGL_ALWAYS_SOFTWARE='1', LP_NUM_THREADS='0')

import numpy as np

from pixelroll import datagen
from pixelroll.datagen.rendering import gl, gl_server
from pixelroll.datagen.rendering.sky import Sky

SIX_TASKS = ('cartpole-swingup', 'cheetah-run', 'ball_in_cup-catch', 'finger-spin', 'reacher-easy', 'walker-walk')


@dataclasses.dataclass(frozen=True)
class Shot:
    """The camera, image size and distractors of a frame."""

    camera: int = 0
    size: int = 84
    distractor: str = 'none'
    dynamic: bool = False


class Episode:
    """An episode of random actions, which `opengl` renders with plain `physics.render`."""

    def __init__(self, task: str, visualize_reward: bool = False) -> None:
        self._env: Any = datagen.make_env(f'dm-{task}')
        if visualize_reward:  # Random actions earn too little to tint anything, so the rewards are random too.
            rewards = np.random.default_rng(0)
            self._env._task.visualize_reward = True
            self._env._task.get_reward = lambda physics: rewards.uniform(0.3, 1)
        self.physics = self._env.physics
        self._seed = zlib.crc32(task.encode()) % 1000  # Tasks that share a model still see different states.
        self.steps: int = self._env.config.max_steps
        self._visit: Callable[[Shot, Sky | None], object] = lambda shot, sky: None
        self._uploaded: Sky | None = None

    def play(self, shots: Sequence[Shot], frames: int, visit: Callable[[Shot, Sky | None], object]) -> None:
        """Rolls out the episode. At `frames` evenly spaced steps, calls `visit` with each shot's distractors on."""
        self._visit = visit
        views = [self._view(shot) for shot in shots]
        chosen = {self.steps * (frame + 1) // frames for frame in range(frames)}
        spec, rng = self._env.action_spec(), np.random.default_rng(self._seed)
        self._env.reset(self._seed)
        for step in range(1, self.steps + 1):
            self._env.step(rng.uniform(spec.minimum, spec.maximum, spec.shape))
            if step in chosen:
                for view in views:
                    view.render()

    def opengl(self, shot: Shot, sky: Sky | None) -> np.ndarray:
        """Returns the current frame as OpenGL renders it."""
        if sky is not self._uploaded:
            gl_server.upload_sky(self.physics, None if sky is None else sky.image)
            self._uploaded = sky
        return self.physics.render(shot.size, shot.size, shot.camera)

    def close(self) -> None:
        self.physics.free()

    def _view(self, shot: Shot) -> Any:
        config = dataclasses.replace(
            self._env.config,
            obs_type='pixels',
            renderer='gl',
            camera_id=shot.camera,
            image_size=shot.size,
            distractor=shot.distractor,
            dynamic=shot.dynamic,
        )
        # A view applies its distractors only during its renderer's call, so `visit` stands in for the renderer.
        stand_in = mock.Mock(render=lambda sky: self._visit(shot, sky))
        with mock.patch.object(gl, 'GlRenderer', return_value=stand_in):
            return self._env.view(config)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Returns a Markdown table."""
    return '\n'.join(f'| {" | ".join(row)} |' for row in (header, ['---'] * len(header), *rows))
