"""`Inspection`: what running a registered environment shows about it, and the `TaskInfo` that follows."""

import contextlib
import dataclasses
import re

from ...core import cameras
from ...core.config import EnvConfig
from ...core.errors import require
from ...core.tasks import TaskDefaults, TaskInfo
from .child import ChildSession
from .gym_env import GymEnv
from .registration import Registration
from .seeding import Seeding, find_seeding
from .session import Session

DEFAULT_TIME_LIMIT = 10_000  # For an environment that is registered without one.
_RENDERED_SIZE = 84
_RENDERED_STACK = 3  # A rendering shows no velocity. An image observation is taken to be all that the task intends.
_LONGEST_NOMINAL_STEPS = 1000
_NOMINAL_STEPS_WITHOUT_LIMIT = 200
_SEEDING_NOTES = {
    Seeding.UNSEEDED: (
        '{} ignores its seed: the same seed and actions gave different episodes. So its datasets cannot be rebuilt or '
        'replayed. To fix that, call `super().reset(seed=seed)` and take every random number from `self.np_random`.'
    ),
    Seeding.REMEMBERS: (
        '{} keeps something from one episode to the next, past `reset`. Here every episode runs in a new instance, and '
        "so behaves as an instance's first episode does."
    ),
}


class Inspection:
    """Makes the environment once to read its spaces, and remembers what it found.

    Attributes:
        registration: the environment's.
        task: its description, without what `checked_task` finds out.
    """

    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        self._name = registration.env_name
        self._imports_opengl = registration.imports_opengl()
        session_class = self._session_class(in_child=self._imports_opengl and bool(registration.module))
        with contextlib.closing(session_class(self._name)) as session:
            self._facts = session.facts()
        self._seedings: dict[str, Seeding] = {}
        self.task = self._describe()

    def checked_task(self, config: EnvConfig) -> TaskInfo:
        """Returns the task after a dry run of the observations that `config` asks for, which tests the seeding."""
        if config.obs_type not in self._seedings:
            with contextlib.closing(self._open_session(config)) as session:
                found = find_seeding(session, self._facts.actions.spec(self._facts.discrete))
            self._seedings[config.obs_type] = found
        seeding = self._seedings[config.obs_type]
        notes = [_SEEDING_NOTES[seeding].format(self._name)] if seeding in _SEEDING_NOTES else []
        if self.registration.spec.nondeterministic:
            seeding = Seeding.UNSEEDED
            notes = [f'{self._name} is registered as nondeterministic, so its datasets cannot be rebuilt or replayed.']
        reproducible = seeding is not Seeding.UNSEEDED
        return dataclasses.replace(self.task, reproducible=reproducible, notes=(*self.task.notes, *notes))

    def open(self, config: EnvConfig) -> GymEnv:
        """Returns a new environment with the settings in `config`."""
        return GymEnv(config, self._facts, self._open_session(config))

    def _open_session(self, config: EnvConfig) -> Session | ChildSession:
        facts = self._facts
        frames = config.obs_type == 'pixels'
        require(
            not frames or facts.frame_shapes or facts.renders,
            f"{self._name} has no image observation and no render mode 'rgb_array'; use `obs_type='state'`.",
        )
        require(frames or facts.state_parts, f"{self._name} has no vector observation; use `obs_type='pixels'`.")
        # Gymnasium's own environments start OpenGL only to render. Others may do so at any time.
        in_child = (self._imports_opengl or facts.uses_opengl) and (frames or bool(self.registration.module))
        render = frames and not facts.frame_shapes
        return self._session_class(in_child)(self._name, config.frame_shape if frames else None, render)

    def _session_class(self, in_child: bool) -> type[Session | ChildSession]:
        # A child process cannot import what a script or a notebook defines.
        return ChildSession if in_child and self.registration.module != '__main__' else Session

    def _describe(self) -> TaskInfo:
        facts = self._facts
        spec = self.registration.spec
        if 'pixels' in facts.frame_shapes:
            sides = (min(side, cameras.MAX_IMAGE_SIZE) for side in facts.frame_shapes['pixels'])
            defaults = TaskDefaults(image_size=cameras.image_size_of(*sides))
        elif facts.renders:
            defaults = TaskDefaults(image_size=_RENDERED_SIZE, frame_stack=_RENDERED_STACK)
        else:
            defaults = TaskDefaults(obs_type='state')
        limit = spec.max_episode_steps
        notes = list(facts.notes)
        if limit is None:
            notes.append(
                f'{self._name} is registered without `max_episode_steps`, so an episode that it does not end itself '
                f'is truncated after {DEFAULT_TIME_LIMIT:,} steps.'
            )
        return TaskInfo(
            key=f'gym_{re.sub(r"[^A-Za-z0-9.-]", "_", spec.id)}'[:100],
            suite='gym',
            suite_title='Gymnasium',
            discrete=facts.discrete,
            simulator_steps=limit or DEFAULT_TIME_LIMIT,
            nominal_steps=min(limit or _NOMINAL_STEPS_WITHOUT_LIMIT, _LONGEST_NOMINAL_STEPS),
            may_truncate=True,
            extra_options=('obs_type', 'action_repeat', 'image_size'),
            defaults=defaults,
            score_range=facts.score_range,  # pyright: ignore[reportArgumentType] (TaskInfo checks the length.)
            actions=facts.actions,
            notes=tuple(notes),
        )
