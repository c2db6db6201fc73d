"""`TaskInfo`: the facts about a task that other code asks for, in place of comparing the name of its suite."""

import dataclasses
import re

import numpy as np
from dm_env import specs

from .errors import require, require_int


@dataclasses.dataclass(frozen=True)
class TaskDefaults:
    """The values that a task's environment options take when the user gives none.

    They are the defaults of `obs_type`, `action_repeat`, `frame_stack`, `image_size`, `camera_id` and `distractor`.
    """

    obs_type: str = 'pixels'
    action_repeat: int = 1
    frame_stack: int = 1
    image_size: int | str = 64
    camera_id: int = 0
    distractor: str = 'none'


@dataclasses.dataclass(frozen=True)
class ActionSpace:
    """An environment's action spec as plain numbers, so that a manifest can store it.

    Attributes:
        minimum: the lowest value of each dimension of an action. A single discrete action has one dimension.
        maximum: the highest value of each dimension.
    """

    minimum: tuple[float, ...]
    maximum: tuple[float, ...]

    def __post_init__(self) -> None:
        require(0 < len(self.minimum) == len(self.maximum), 'An action space needs two bounds for each dimension.')

    def spec(self, discrete: bool) -> specs.BoundedArray:
        """Returns the action spec: [A] float32, or if `discrete`, one int32 or [K] of them.

        One integer that counts from 0 has a `DiscreteArray`.
        """
        size = len(self.minimum)
        if not discrete:
            return specs.BoundedArray((size,), np.float32, self.minimum, self.maximum, 'action')
        if self.minimum == (0,):
            return specs.DiscreteArray(int(self.maximum[0]) + 1, np.int32, 'action')
        shape = (size,) if size > 1 else ()
        low, high = (np.reshape(bound, shape).astype(np.int32) for bound in (self.minimum, self.maximum))
        return specs.BoundedArray(shape, np.int32, low, high, 'action')


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskInfo:
    """What a suite says about one of its tasks. It is plain data, so a manifest can store it.

    Attributes:
        key: names the task whatever its view or levels, as `DOMAIN-TASK` or as one word: `walker-walk`, `starpilot`.
            A policy may act in any task of the domain that it was trained in.
        suite: the suite's short name. Use it to display and group tasks, never to choose what code does.
        discrete: whether an action is one integer or several, and not a vector of floats.
        simulator_steps: the time limit, in simulator steps. One agent step lasts `action_repeat` of them.
        suite_title: the suite's name in a sentence. It defaults to `suite`.
        fixed_length: whether every episode runs to the time limit, so that none terminates.
        may_truncate: whether the environment can cut an episode off before the time limit, with discount 1.
        reproducible: whether a seed and the actions decide an episode. If not, a dataset of the task can be neither
            replayed nor rebuilt.
        terminal_frame_valid: whether the observation that follows a termination really shows the final state.
        has_physics: whether the environment is a `PhysicsEnv`, whose states are stored and can be restored. Such a
            task can be re-rendered, and takes `obs_type`, `action_repeat`, `image_size`, `camera_id`, `masks` and a
            user's own `distractor`.
        uses_mujoco: whether its physics is a dm_control `Physics`. Such a task also takes `renderer`, the built-in
            distractor levels and `background_dir`.
        extra_options: any other options of `EnvConfig` that the environment honours. Every task takes `frame_stack`.
            An option that a task does not take must keep its default.
        defaults: the options' values when the user gives none.
        related_tasks: the tasks of the same domain, this one included, whose rewards `rerender` can relabel with.
        total_levels: how many levels the game has in all, or 0 if it has no levels.
        start_level: the first level that this task uses.
        num_levels: how many levels this task uses, or 0 for all of them.
        score_range: the episode returns that normalise to 0 and to 1, or None if they are unknown.
        published: the final return of a strong published agent, if there is one. An expert reaches 80% of it.
        eval_episodes: how many episodes the benchmark evaluates a policy on.
        nominal_steps: a typical episode's length in simulator steps, for sizing shards. It defaults to the time limit.
        actions: the action space of a suite from outside the package, so that its datasets can be exported without
            its code. pixelroll reads it from the environment; a suite leaves it out.
        notes: sentences on how the task is stored, where that may surprise. `generate` and the card show them.
    """

    key: str
    suite: str
    discrete: bool
    simulator_steps: int
    suite_title: str = ''
    fixed_length: bool = False
    may_truncate: bool = False
    reproducible: bool = True
    terminal_frame_valid: bool = True
    has_physics: bool = False
    uses_mujoco: bool = False
    extra_options: tuple[str, ...] = ()
    defaults: TaskDefaults = TaskDefaults()
    related_tasks: tuple[str, ...] = ()
    total_levels: int = 0
    start_level: int = 0
    num_levels: int = 0
    score_range: tuple[float, float] | None = None
    published: float | None = None
    eval_episodes: int = 10
    nominal_steps: int = 0
    actions: ActionSpace | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ('key', 'suite'):  # Both go into the names of folders.
            value = getattr(self, name)
            require(
                isinstance(value, str) and re.fullmatch(r'\w[\w.-]{0,99}', value),
                f"A task's `{name}` must be up to 100 letters, digits, underscores, dots and hyphens; got {value!r}.",
            )
        require_int("A task's `simulator_steps`", self.simulator_steps, 1)
        require_int("A task's `eval_episodes`", self.eval_episodes, 1)
        for name in ('nominal_steps', 'total_levels', 'start_level', 'num_levels'):
            require_int(f"A task's `{name}`", getattr(self, name), 0)
        for name in (field.name for field in dataclasses.fields(self) if field.type is bool):
            value = getattr(self, name)
            require(isinstance(value, bool), f"A task's `{name}` must be True or False; got {value!r}.")
        require(isinstance(self.defaults, TaskDefaults), "A task's `defaults` must be a TaskDefaults.")
        require(self.has_physics or not self.uses_mujoco, 'A task with `uses_mujoco` needs `has_physics` as well.')
        require(
            self.score_range is None or (len(self.score_range) == 2 and self.score_range[0] < self.score_range[1]),
            f"A task's `score_range` must be a low and a higher return; got {self.score_range!r}.",
        )
        require(
            not self.related_tasks or self.task in self.related_tasks,
            f"A task's `key` must be DOMAIN-TASK, with a TASK from its `related_tasks`; got {self.key!r}.",
        )
        object.__setattr__(self, 'suite_title', self.suite_title or self.suite)
        object.__setattr__(self, 'nominal_steps', self.nominal_steps or self.simulator_steps)

    @property
    def domain(self) -> str:
        """The part of `key` before its first hyphen: `walker`, or `starpilot`."""
        return self.key.partition('-')[0]

    @property
    def task(self) -> str:
        """The part of `key` after its first hyphen: `walk`, or '' for a key of one word."""
        return self.key.partition('-')[2]

    @property
    def levels(self) -> range | None:
        """The levels that training episodes are sampled from, or None for a task without levels."""
        if not self.total_levels:
            return None
        if not self.num_levels:
            return range(self.total_levels)
        return range(self.start_level, self.start_level + self.num_levels)

    @property
    def held_out_levels(self) -> range | None:
        """The levels of the test split, or None for a task without levels.

        They are the levels after the task's own, or those before if there are more of these. A task that uses every
        level holds none out, so its test split uses every level too.
        """
        levels = self.levels
        if levels is None:
            return None
        after = range(levels.stop, self.total_levels)
        before = range(levels.start)
        return max(after, before, key=len) or levels
