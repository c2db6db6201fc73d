"""`UserEpisode`: one episode of a user's own dm_control task, with one-line errors for what can go wrong in it."""

import functools
import importlib
import inspect
import math
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from dm_env import specs

from ...core import lookup
from ...core.errors import UsageError, require
from ...rendering.mujoco_import import dm_mujoco, mujoco
from . import loading

_LONGEST_SUMMED = 10**7  # Physics steps.


def find_factory(reference: str) -> Callable[..., Any]:
    """Imports the module of `MODULE:FACTORY`, and returns the factory. MuJoCo is loaded by then, without OpenGL.

    Raises:
        UsageError: it is missing, or cannot be called as `FACTORY(random=seed)`.
    """
    factory = lookup.find(reference)
    try:
        inspect.signature(factory).bind(random=0)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f'{reference} must be a function that takes `random=seed` and returns a dm_control environment ({error}).'
        ) from error
    return factory


class UserEpisode:
    """A new environment from the user's factory, already reset.

    Each episode has an environment of its own, so it depends only on its seed and actions, even if the factory builds a
    random model or the task keeps something from one episode for the next.

    Args:
        reference: `MODULE:FACTORY`, for messages.
        factory: what `find_factory` returned.
        seed: the episode's seed.

    Attributes:
        physics: the episode's `Physics`.
        observation: the task's latest observations, by name.
        is_over: whether the task has ended the episode.
        terminated: whether it did so with discount 0.
    """

    def __init__(self, reference: str, factory: Callable[..., Any], seed: int) -> None:
        self._reference = reference
        with loading.without_compiler_warnings():
            self._inner = inner = self._call(functools.partial(factory, random=seed))
            self._is_composer = _is_composer(inner)
            require(
                self._is_composer or isinstance(inner, importlib.import_module('dm_control.rl.control').Environment),
                f'{reference} must return a control.Environment or a composer.Environment of dm_control, with no '
                f'wrapper around it; got a {type(inner).__name__}.',
            )
            loading.hide_gl_contexts(inner.physics)
            if self._is_composer:  # Its reset compiles a new Physics.
                inner.add_extra_hook('after_compile', lambda physics, random_state: loading.hide_gl_contexts(physics))
            self.observation = self._call(inner.reset).observation
        self.physics: Any = inner.physics
        self.is_over = False
        self.terminated = False

    def step(self, action: np.ndarray) -> float:
        """Takes one of the task's steps, and returns its reward."""
        time_step = self._call(self._inner.step, action.copy())  # A task may write into it.
        self.observation = time_step.observation
        self.is_over = time_step.last()
        self.terminated = self.is_over and time_step.discount == 0
        if not (self.terminated or time_step.discount == 1):
            raise UsageError(
                f'{self._reference} gave the discount {time_step.discount!r}. A dataset can store only 1, or 0 at the '
                'end of an episode.'
            )
        reward = np.asarray(time_step.reward)
        if reward.size != 1 or reward.dtype.kind not in 'biuf' or not np.isfinite(reward).all():
            raise UsageError(f'A reward of {self._reference} must be one finite number; got {time_step.reward!r}.')
        return float(reward.item())

    def start_at(self, state: np.ndarray) -> None:
        """Moves the start of the episode to another physics state, and observes that."""
        inner = self._inner
        self.physics.set_state(state)
        self.physics.after_reset()
        if self._is_composer:
            inner._observation_updater.reset(self.physics, inner.random_state)
            self.observation = inner._observation_updater.get_observation()
        else:
            self.observation = inner.task.get_observation(self.physics)

    def observation_shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns the shape of each observation by its name. Raises UsageError unless all are arrays of numbers."""
        observation = self.observation
        require(
            isinstance(observation, Mapping) and observation,
            f'The observation of {self._reference} must be a non-empty dict; got a {type(observation).__name__}.',
        )
        for name, value in observation.items():
            require(
                np.asarray(value).dtype.kind in 'biuf',
                f'The observation {name!r} of {self._reference} must be an array of numbers; got a '
                f'{type(value).__name__}.',
            )
        return {str(name): np.shape(value) for name, value in observation.items()}

    def state_observation(self) -> np.ndarray:
        """Returns all the observations as one float32 vector."""
        return np.concatenate(list(self.observation.values()), axis=None, dtype=np.float32)

    def action_spec(self) -> specs.BoundedArray:
        """Returns the task's action spec. Raises UsageError unless it is a vector of floats with finite bounds."""
        spec = self._call(self._inner.action_spec)
        require(
            isinstance(spec, specs.BoundedArray) and spec.dtype.kind == 'f' and len(spec.shape) == 1 and spec.shape[0],
            f'The action spec of {self._reference} must be a BoundedArray of one or more floats, as a model with '
            f'actuators gives; got {" ".join(repr(spec).split())}.',
        )
        low, high = (np.broadcast_to(bound, spec.shape) for bound in (spec.minimum, spec.maximum))
        unbounded = np.flatnonzero(~((-mujoco.mjMAXVAL < low) & (low < high) & (high < mujoco.mjMAXVAL)))
        require(
            not len(unbounded),
            f'The actions {unbounded.tolist()} of {self._reference} have no range to sample from; give their actuators '
            'a ctrlrange.',
        )
        return specs.BoundedArray(spec.shape, np.float32, low, high, 'action')

    def step_limit(self) -> int:
        """Returns the number of steps after which the time limit ends an episode. Raises UsageError without one."""
        inner = self._inner
        limit = inner._time_limit / inner.control_timestep() if self._is_composer else inner._step_limit
        require(
            math.isfinite(limit),
            f'{self._reference} returns an environment with no time limit, so its episodes might never end; pass '
            'time_limit to its Environment.',
        )
        if not self._is_composer:
            return max(math.ceil(limit), 1)
        # Composer compares its limit with MuJoCo's clock, a sum of time steps that can fall just short of it.
        steps = max(round(limit), 1)
        ticks = steps * inner._n_sub_steps
        on_time = ticks <= _LONGEST_SUMMED and np.full(ticks, self.physics.timestep()).cumsum()[-1] >= inner._time_limit
        return steps if on_time else steps + 1

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls the user's code, and turns an exception into a one-line `UsageError`."""
        try:
            return lookup.call(self._reference, function, *arguments)
        except UsageError as error:
            frames = traceback.walk_tb(error.__cause__.__traceback__) if error.__cause__ else ()
            if any(frame.f_code is dm_mujoco.Physics.render.__code__ for frame, _ in frames):
                raise UsageError(
                    f'{self._reference} calls physics.render, but pixelroll renders the frames itself. Turn off the '
                    "task's camera observations, and choose cameras with `camera_id` and `extra_cameras`."
                ) from error.__cause__
            raise


def _is_composer(environment: Any) -> bool:
    composer = sys.modules.get('dm_control.composer')  # Only a task that has imported it can be one.
    return composer is not None and isinstance(environment, composer.Environment)
