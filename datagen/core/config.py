"""`EnvConfig`: every setting of an environment, as plain data."""

import dataclasses
from typing import Any

from . import cameras, distraction, env_names
from .cameras import MAX_IMAGE_SIZE as MAX_IMAGE_SIZE
from .cameras import MIN_IMAGE_SIZE as MIN_IMAGE_SIZE
from .distraction import DISTRACTOR_SCALES, Distraction
from .errors import UsageError, require, require_choice, require_int
from .tasks import TaskInfo

DISTRACTOR_VERSION = 2

_COMMON_OPTIONS = ('env_name', 'frame_stack', 'split', 'distractor_version')
_PHYSICS_OPTIONS = (
    'obs_type', 'action_repeat', 'image_size', 'camera_id', 'extra_cameras', 'distractor', 'test_distractor', 'dynamic',
    'masks',
)  # fmt: skip
_MUJOCO_OPTIONS = ('renderer', 'background_dir', 'depth')
# Stored digests of `options()` were taken before these options existed, so it lists them only where they are set.
_OMITTED_UNLESS_SET = ('extra_cameras', 'depth', 'test_distractor', 'game_state')


@dataclasses.dataclass(frozen=True)
class EnvConfig:
    """Every setting of an environment, with no default left open. `envs.registry.resolve_config` makes one.

    Attributes:
        env_name: the name that chose the suite and the task.
        obs_type: 'pixels' for frames, or 'state' for the state vector alone.
        action_repeat: how many simulator steps one action lasts.
        frame_stack: how many frames a policy sees at once.
        image_size: the side of a square frame in pixels, or 'WIDTHxHEIGHT'. `frame_shape` gives both as numbers.
        camera_id: the index of the camera that frames are rendered from.
        distractor: any value that `distraction.parse` takes. It is kept in its standard spelling.
        dynamic: whether the distractors change during an episode, and not only between episodes.
        background_dir: a folder of videos or photographs to use in place of the built-in backgrounds.
        renderer: 'raycast' or 'gl'.
        masks: whether observations include `segmentation`.
        distribution_mode: Procgen's difficulty.
        split: with 'test', the levels and the backgrounds are held-out ones. 'train' is the same as None, except that a
            folder of backgrounds with no validation videos of its own then keeps some back for the test split.
        distractor_version: 1 renders distractors as datasets of format version 1 have them: colours are sampled and
            then clipped, and a video's rotation and colour tags are ignored. 2 follows Distracting Control.
        extra_cameras: the ids or names of further cameras, whose frames are observed as `pixels_<camera>`.
        depth: whether observations include the main camera's `depth`.
        test_distractor: the distractor of a dataset's test split, or None if that is `distractor` too.
        game_state: whether Procgen's observations include `entities` and `grid`, which list what the frame shows.
        task: what the suite says about the task. It follows from the options, so it takes no part in comparisons.
        untrusted: the values of `user_code` that were read from a dataset, and that no caller has named again. Nothing
            imports them. `envs.stored.restore_config` returns a config that has none.
    """

    env_name: str
    obs_type: str
    action_repeat: int
    frame_stack: int
    image_size: int | str
    camera_id: int
    distractor: str
    dynamic: bool = False
    background_dir: str | None = None
    renderer: str = 'raycast'
    masks: bool = False
    distribution_mode: str = 'easy'
    split: str | None = None
    distractor_version: int = DISTRACTOR_VERSION
    extra_cameras: tuple[str, ...] = ()
    depth: bool = False
    test_distractor: str | None = None
    game_state: bool = False
    task: TaskInfo = dataclasses.field(kw_only=True, compare=False, repr=False)
    untrusted: tuple[str, ...] = dataclasses.field(default=(), kw_only=True, compare=False, repr=False)

    def options(self) -> dict[str, Any]:
        """Returns the settings by name, `env_name` included. Use it in place of `dataclasses.asdict`."""
        return {name: getattr(self, name) for name in OPTIONS if getattr(self, name) or name not in _OMITTED_UNLESS_SET}

    def default_options(self) -> dict[str, Any]:
        """Returns the value of every option if the user had given nothing but `env_name`."""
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
    def frame_shape(self) -> tuple[int, int]:
        """A frame's height and width, in pixels."""
        return cameras.frame_shape(self.image_size)

    @property
    def pictures(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        """The dtype and shape of each rendered observation by its key: each camera's frames, the mask and depth."""
        if self.obs_type != 'pixels':
            return {}
        shape = self.frame_shape
        frames = ('pixels', *map(cameras.frames_key, self.extra_cameras))
        pictures: dict[str, tuple[str, tuple[int, ...]]] = dict.fromkeys(frames, ('uint8', (*shape, 3)))
        if self.masks:
            pictures['segmentation'] = ('uint8', shape)
        if self.depth:
            pictures['depth'] = ('float32', shape)
        return pictures

    @property
    def distraction(self) -> Distraction:
        """What `distractor` turns on."""
        return distraction.parse(self.distractor)

    @property
    def has_backgrounds(self) -> bool:
        """Whether `distractor` shows clips behind the agent."""
        return self.distraction.has_backgrounds

    @property
    def any_split_has_backgrounds(self) -> bool:
        """Whether `distractor` or `test_distractor` shows clips behind the agent."""
        return any(each.has_backgrounds for each in self._distractions)

    @property
    def user_code(self) -> dict[str, str]:
        """Those of `env_name`, `distractor` and `test_distractor` that name code from outside the package."""
        names = {'env_name': self.env_name} if env_names.names_module(self.env_name) else {}
        for option, each in zip(('distractor', 'test_distractor'), self._distractions, strict=False):
            if each.code:
                names[option] = each.code
        return names

    def for_split(self, split: str) -> 'EnvConfig':
        """Returns the environment of one `split`, 'train' or 'test', of a dataset that was made with this config.

        Its `distractor` is the split's own, and it has no `test_distractor`.
        """
        if split == 'test':
            return dataclasses.replace(self.with_distractor(self.test_distractor or self.distractor), split='test')
        return self.with_distractor(self.distractor) if self.test_distractor else self

    def with_distractor(self, distractor: str) -> 'EnvConfig':
        """Returns this environment with `distractor` in every split. It keeps the settings that apply to that one."""
        wanted = distraction.parse(distractor)
        return dataclasses.replace(
            self,
            distractor=distractor,
            test_distractor=None,
            dynamic=self.dynamic and wanted.takes_dynamic,
            background_dir=self.background_dir if wanted.has_backgrounds else None,
        )

    def clean(self) -> 'EnvConfig':
        """Returns the same environment without distractors."""
        return self.with_distractor('none')

    def only_pixels(self) -> 'EnvConfig':
        """Returns the same environment without masks, depth, extra cameras or the game state."""
        return dataclasses.replace(self, masks=False, depth=False, extra_cameras=(), game_state=False)

    def without_frames(self) -> 'EnvConfig':
        """Returns the same environment with state observations only, or this config if the task has no physics.

        The distractors are kept, because a policy that acts in the environment can still ask for frames of its own.
        """
        return dataclasses.replace(self.only_pixels(), obs_type='state') if self.task.has_physics else self

    @property
    def _distractions(self) -> list[Distraction]:
        """What `distractor` turns on, followed by what `test_distractor` does if there is one."""
        return [distraction.parse(each) for each in (self.distractor, self.test_distractor) if each]

    def __post_init__(self) -> None:
        self._standardize()
        self._check_values()
        self._check_task_takes_options()
        for name in ('masks', 'depth', 'extra_cameras'):
            require(self.obs_type == 'pixels' or not getattr(self, name), f"`{name}` needs `obs_type='pixels'`.")
        self._check_distractor_settings()
        if not DISTRACTOR_SCALES.get(self.distractor):
            # Only the three levels have a version 1, so the version must not tell other configs apart.
            object.__setattr__(self, 'distractor_version', DISTRACTOR_VERSION)

    def _standardize(self) -> None:
        """Gives each option that has several spellings its standard one, so that equal settings compare equal."""
        standard: dict[str, Any] = {
            'image_size': cameras.image_size_of(*self.frame_shape),
            'extra_cameras': cameras.camera_list(self.extra_cameras),
            'distractor': self.distraction.name,
        }
        if self.test_distractor is not None:
            name = distraction.parse(self.test_distractor, 'test_distractor').name
            standard['test_distractor'] = None if name == standard['distractor'] else name
        for option, value in standard.items():
            object.__setattr__(self, option, value)

    def _check_distractor_settings(self) -> None:
        if self.dynamic and not any(each.takes_dynamic for each in self._distractions):
            require(self.distractor != 'none', '`dynamic` has no effect without distractors; set `distractor` as well.')
            behavior = 'always plays its video' if self.distraction.video else 'never changes within an episode'
            raise UsageError(f'`distractor={self.distractor!r}` {behavior}, so leave `dynamic` out.')
        require(
            self.background_dir is None or self.any_split_has_backgrounds,
            '`background_dir` has no effect without distractors that show a background; set `distractor` to one such '
            'as easy, background or video_hard.',
        )
        require(
            self.split != 'test' or self.test_distractor is None,
            "With `split='test'`, give the distractor as `distractor`, not as `test_distractor`.",
        )

    def _check_values(self) -> None:
        if self.split is not None:
            require_choice('split', self.split, ('train', 'test'))
        require_choice('obs_type', self.obs_type, ('pixels', 'state'))
        require_int('distractor_version', self.distractor_version, 1, DISTRACTOR_VERSION)
        require_choice('renderer', self.renderer, ('raycast', 'gl'))
        require_int('action_repeat', self.action_repeat, 1, self.task.simulator_steps)
        require_int('frame_stack', self.frame_stack, 1, 32)
        require_int('camera_id', self.camera_id, 0)
        for name in ('dynamic', 'masks', 'depth', 'game_state'):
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
        for option, each in zip(('distractor', 'test_distractor'), self._distractions, strict=False):
            require(
                task.uses_mujoco or not each.is_built_in,
                f'`{option}={each.name!r}` changes a MuJoCo scene, which {task.suite_title} tasks do not have; name a '
                'distractor of your own as module:factory.',
            )


OPTIONS = tuple(field.name for field in dataclasses.fields(EnvConfig) if field.compare)
