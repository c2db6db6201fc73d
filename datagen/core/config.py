"""An environment's settings."""

import dataclasses
import functools
import os
from typing import Any

import numpy as np

from . import tasks
from .errors import nearest, require, require_choice, require_int

DISTRACTOR_SCALES = {'none': 0.0, 'easy': 0.1, 'medium': 0.2, 'hard': 0.3}
DISTRACTOR_VERSION = 2
MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 16, 1024


@dataclasses.dataclass(frozen=True)
class EnvConfig:
    """Every setting of an environment, with no default left open. `resolve` fills them in from the name.

    Attributes:
        split: with `test`, Procgen's levels and the backgrounds are held-out ones. `train` is as None, except that a
            folder of backgrounds with no validation videos of its own then keeps some back.
        distractor_version: 1 renders distractors as datasets of format version 1 have them: colours are sampled and
            then clipped, and a video's rotation and colour tags are ignored. 2 follows Distracting Control.
    """

    env_name: str
    obs_type: str
    action_repeat: int
    frame_stack: int
    image_size: int
    camera_id: int
    distractor: str
    dynamic: bool = False
    background_dir: str | None = None
    renderer: str = 'raycast'
    masks: bool = False
    distribution_mode: str = 'easy'
    split: str | None = None
    distractor_version: int = DISTRACTOR_VERSION

    @classmethod
    def resolve(cls, env_name: str, **options: Any) -> 'EnvConfig':
        """Options that are None or absent take the task's defaults."""
        known = [field.name for field in dataclasses.fields(cls)]
        for name in options:
            require(name in known, f'Unknown environment option {name!r}. The nearest are {nearest(name, known)}.')
        task = tasks.parse_name(env_name)
        control = task.suite == 'dmc'
        defaults = {
            'obs_type': 'pixels' if task.pixels else 'state',
            'action_repeat': task.default_action_repeat,
            'frame_stack': 3 if control else 1,
            'image_size': 84 if control else 64,
            'camera_id': task.default_camera,
            'distractor': 'hard' if task.distracted else 'none',
        }
        given = {name: value for name, value in options.items() if value is not None}
        given |= {name: value.item() for name, value in given.items() if isinstance(value, np.generic)}
        if isinstance(given.get('background_dir'), os.PathLike):
            given['background_dir'] = os.fspath(given['background_dir'])
        return cls(env_name, **(defaults | given))

    @functools.cached_property
    def task(self) -> tasks.Task:
        return tasks.parse_name(self.env_name)

    @property
    def max_steps(self) -> int:
        """Agent steps in the longest episode; in the Control Suite, in every episode."""
        return -(-self.task.simulator_steps // self.action_repeat)

    @property
    def levels(self) -> range:
        return self.task.held_out_levels if self.split == 'test' else self.task.levels

    def for_split(self, split: str) -> 'EnvConfig':
        """The environment of one split of a dataset that was made with this one."""
        return dataclasses.replace(self, split='test') if split == 'test' else self

    def __post_init__(self) -> None:
        if self.split is not None:
            require_choice('split', self.split, ('train', 'test'))
        require_choice('obs_type', self.obs_type, ('pixels', 'state'))
        require_choice('distractor', self.distractor, tuple(DISTRACTOR_SCALES))
        require_int('distractor_version', self.distractor_version, 1, DISTRACTOR_VERSION)
        if self.distractor == 'none':  # No colours are sampled, so the setting must not tell two configs apart.
            object.__setattr__(self, 'distractor_version', DISTRACTOR_VERSION)
        require_choice('renderer', self.renderer, ('raycast', 'gl'))
        require_choice('distribution_mode', self.distribution_mode, tuple(tasks.PROCGEN_MODES))
        require_int('action_repeat', self.action_repeat, 1, tasks.CONTROL_STEPS)
        require_int('frame_stack', self.frame_stack, 1, 32)
        require_int('image_size', self.image_size, MIN_IMAGE_SIZE, MAX_IMAGE_SIZE)
        require_int('camera_id', self.camera_id, 0)
        require(isinstance(self.dynamic, bool) and isinstance(self.masks, bool), 'dynamic and masks are true or false.')
        require(
            self.background_dir is None or (isinstance(self.background_dir, str) and self.background_dir),
            f'background_dir must be a path or a URL; got {self.background_dir!r}.',
        )
        if self.task.suite == 'procgen':
            self._check_procgen()
        else:
            self._check_control()

    def _check_control(self) -> None:
        require(self.distribution_mode == 'easy', 'distribution_mode applies to Procgen only; leave it out.')
        require(self.obs_type == 'pixels' or not self.masks, 'masks label pixels, so they need --obs_type=pixels.')
        if self.distractor == 'none':
            remedy = 'has no effect without distractors; add --distractor=easy, medium or hard.'
            require(not self.dynamic, f'dynamic {remedy}')
            require(self.background_dir is None, f'background_dir {remedy}')

    def _check_procgen(self) -> None:
        fixed = {
            'obs_type': 'pixels', 'action_repeat': 1, 'image_size': 64, 'camera_id': 0, 'distractor': 'none',
            'dynamic': False, 'background_dir': None, 'renderer': 'raycast', 'masks': False,
        }  # fmt: skip
        for name, value in fixed.items():
            require(
                getattr(self, name) == value,
                f'{name}={getattr(self, name)} does not apply to Procgen, which draws its own 64x64 frames at every '
                'step; leave it out.',
            )
        games = tasks.PROCGEN_MODES[self.distribution_mode]
        require(
            self.task.domain in games,
            f'{self.task.domain} has no {self.distribution_mode} mode; only {", ".join(games)} do.',
        )
