"""`EnvConfig`: every setting of an environment, as plain data."""

import dataclasses
from typing import Any

from . import lookup
from .errors import require, require_choice, require_int
from .tasks import TaskInfo

DISTRACTOR_SCALES = {'none': 0.0, 'easy': 0.1, 'medium': 0.2, 'hard': 0.3}
DISTRACTOR_VERSION = 2
MIN_IMAGE_SIZE = 16
MAX_IMAGE_SIZE = 1024
OUTSIDE_PREFIX = 'suite:'  # Begins the `env_name` of a suite from outside the package.

_COMMON_OPTIONS = ('env_name', 'frame_stack', 'split', 'distractor_version')
_PHYSICS_OPTIONS = ('obs_type', 'action_repeat', 'image_size', 'camera_id', 'distractor', 'dynamic', 'masks')
_MUJOCO_OPTIONS = ('renderer', 'background_dir')


@dataclasses.dataclass(frozen=True)
class EnvConfig:
    """Every setting of an environment, with no default left open. `envs.registry.resolve_config` makes one.

    Attributes:
        env_name: the name that chose the suite and the task.
        obs_type: 'pixels' for frames, or 'state' for the state vector alone.
        action_repeat: how many simulator steps one action lasts.
        frame_stack: how many frames a policy sees at once.
        image_size: the side of a frame, in pixels.
        camera_id: the index of the camera that frames are rendered from.
        distractor: 'none', a built-in level ('easy', 'medium', 'hard'), or a user's own `module:factory`.
        dynamic: whether the distractors change during an episode, and not only between episodes.
        background_dir: a folder of videos or photographs to use in place of the built-in backgrounds.
        renderer: 'raycast' or 'gl'.
        masks: whether observations include `segmentation`.
        distribution_mode: Procgen's difficulty.
        split: with 'test', the levels and the backgrounds are held-out ones. 'train' is the same as None, except that a
            folder of backgrounds with no validation videos of its own then keeps some back for the test split.
        distractor_version: 1 renders distractors as datasets of format version 1 have them: colours are sampled and
            then clipped, and a video's rotation and colour tags are ignored. 2 follows Distracting Control.
        task: what the suite says about the task. It follows from the options, so it takes no part in comparisons.
        untrusted: the values of `user_code` that were read from a dataset, and that no caller has named again. Nothing
            imports them. `envs.stored.restore_config` returns a config that has none.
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
    task: TaskInfo = dataclasses.field(kw_only=True, compare=False, repr=False)
    untrusted: tuple[str, ...] = dataclasses.field(default=(), kw_only=True, compare=False, repr=False)

    def options(self) -> dict[str, Any]:
        """Returns the settings by name, `env_name` included. Use it in place of `dataclasses.asdict`."""
        return {name: getattr(self, name) for name in OPTIONS}

    def default_options(self) -> dict[str, Any]:
        """Returns what `options()` would be if the user had given nothing but `env_name`."""
        defaults = {field.name: field.default for field in dataclasses.fields(self) if field.name in OPTIONS}
        return defaults | {'env_name': self.env_name} | vars(self.task.defaults)

    @property
    def max_steps(self) -> int:
        """The time limit in agent steps. In a task of fixed length, every episode is this long."""
        return -(-self.task.simulator_steps // self.action_repeat)

    @property
    def nominal_steps(self) -> int:
        """A typical episode's length in agent steps. In a task of fixed length, it equals `max_steps`."""
        return -(-self.task.nominal_steps // self.action_repeat)

    @property
    def levels(self) -> range | None:
        """The levels that this split's episodes are sampled from, or None for a task without levels."""
        return self.task.held_out_levels if self.split == 'test' else self.task.levels

    @property
    def has_backgrounds(self) -> bool:
        """Whether `distractor` is a built-in level, and so shows clips behind the agent."""
        return bool(DISTRACTOR_SCALES.get(self.distractor))

    @property
    def user_code(self) -> dict[str, str]:
        """The options whose values name code from outside the package: `env_name`, `distractor`, both or neither."""
        names = {}
        if self.env_name.startswith(OUTSIDE_PREFIX):
            names['env_name'] = self.env_name
        if self.distractor not in DISTRACTOR_SCALES:
            names['distractor'] = self.distractor
        return names

    def for_split(self, split: str) -> 'EnvConfig':
        """Returns the environment of one `split`, 'train' or 'test', of a dataset that was made with this config."""
        return dataclasses.replace(self, split='test') if split == 'test' else self

    def clean(self) -> 'EnvConfig':
        """Returns the same environment without distractors."""
        return dataclasses.replace(self, distractor='none', dynamic=False, background_dir=None)

    def without_frames(self) -> 'EnvConfig':
        """Returns the same environment with state observations only, or this config if the task has no physics.

        The distractors are kept, because a policy that acts in the environment can still ask for frames of its own.
        """
        return dataclasses.replace(self, obs_type='state', masks=False) if self.task.has_physics else self

    def __post_init__(self) -> None:
        self._check_values()
        self._check_task_takes_options()
        require(self.obs_type == 'pixels' or not self.masks, "`masks` needs `obs_type='pixels'`.")
        if self.distractor == 'none':
            require(not self.dynamic, '`dynamic` has no effect without distractors; set `distractor` as well.')
        if not self.has_backgrounds:
            require(
                self.background_dir is None,
                '`background_dir` has no effect without distractors of a built-in level; set `distractor` to easy, '
                'medium or hard.',
            )
            # No colours are sampled, so the version must not tell two configs apart.
            object.__setattr__(self, 'distractor_version', DISTRACTOR_VERSION)

    def _check_values(self) -> None:
        if self.split is not None:
            require_choice('split', self.split, ('train', 'test'))
        require_choice('obs_type', self.obs_type, ('pixels', 'state'))
        require(
            self.distractor in tuple(DISTRACTOR_SCALES) or lookup.is_reference(self.distractor),
            f'`distractor` must be one of {", ".join(DISTRACTOR_SCALES)}, or your own module:factory; got '
            f'{self.distractor!r}.',
        )
        require_int('distractor_version', self.distractor_version, 1, DISTRACTOR_VERSION)
        require_choice('renderer', self.renderer, ('raycast', 'gl'))
        require_int('action_repeat', self.action_repeat, 1, self.task.simulator_steps)
        require_int('frame_stack', self.frame_stack, 1, 32)
        require_int('image_size', self.image_size, MIN_IMAGE_SIZE, MAX_IMAGE_SIZE)
        require_int('camera_id', self.camera_id, 0)
        for name in ('dynamic', 'masks'):
            value = getattr(self, name)
            require(isinstance(value, bool), f'`{name}` must be true or false; got {value!r}.')
        require(
            self.background_dir is None or (isinstance(self.background_dir, str) and self.background_dir),
            f'`background_dir` must be a path or a URL; got {self.background_dir!r}.',
        )

    def _check_task_takes_options(self) -> None:
        """Refuses an option that the environment would ignore, since the dataset would then misdescribe itself."""
        task = self.task
        taken = {*_COMMON_OPTIONS, *task.extra_options}
        taken.update(_PHYSICS_OPTIONS if task.has_physics else ())
        taken.update(_MUJOCO_OPTIONS if task.uses_mujoco else ())
        for name, default in self.default_options().items():
            value = getattr(self, name)
            require(
                name in taken or value == default,
                f'`{name}={value!r}` does not apply to {task.suite_title} tasks, which always use {default!r}; leave '
                'it out.',
            )
        require(
            task.uses_mujoco or not self.has_backgrounds,
            f'`distractor={self.distractor!r}` changes a MuJoCo scene, which {task.suite_title} tasks do not have; '
            'name a distractor of your own as module:factory.',
        )


OPTIONS = tuple(field.name for field in dataclasses.fields(EnvConfig) if field.compare)
