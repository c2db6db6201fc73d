"""Loads a suite from outside the package by its `env_name`, and checks what that suite returns."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env import specs

from ..core import lookup
from ..core.config import EnvConfig
from ..core.env_names import SUITE_PREFIX
from ..core.errors import UsageError, require
from ..core.tasks import ActionSpace, TaskInfo
from .env import Env
from .physics_env import PhysicsEnv
from .suite import Suite


class OutsideSuite:
    """The user's suite that `suite:MODULE:NAME[:TASK]` names. Making one imports the user's module.

    It has the methods of a built-in suite, and turns the user's mistakes into one-line errors.
    """

    def __init__(self, env_name: str) -> None:
        self._reference = _split(env_name)[0]
        found = lookup.find(self._reference)
        self._suite: Suite = lookup.call(self._reference, found) if isinstance(found, type) else found
        for method in ('describe', 'open', 'fingerprint'):
            require(
                callable(getattr(self._suite, method, None)),
                f'{self._reference} is not a suite: it has no method `{method}`.',
            )

    def rename(self, config: EnvConfig, key: str) -> str:
        if key == config.task.key:
            return config.env_name
        return f'{SUITE_PREFIX}{self._reference}:{key.partition("-")[2]}'

    def describe(self, name: str, options: Mapping[str, Any]) -> TaskInfo:
        task = lookup.call(self._reference, self._suite.describe, _split(name)[1], options)
        require(isinstance(task, TaskInfo), f'`describe` of {self._reference} must return a TaskInfo; got {task!r}.')
        try:
            json.dumps(dataclasses.asdict(task), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise UsageError(
                f'The TaskInfo of {self._reference} is stored as JSON, so it must hold plain, finite values ({error}).'
            ) from error
        return task

    def open(self, config: EnvConfig) -> Env:
        env = lookup.call(self._reference, self._suite.open, config)
        require(isinstance(env, Env), f'`open` of {self._reference} must return a datagen.Env; got {env!r}.')
        require(
            isinstance(env, PhysicsEnv) == config.task.has_physics,
            f'{self._reference} must describe a task with `has_physics=True` if, and only if, it opens a PhysicsEnv.',
        )
        return env

    def fingerprint(self, task: TaskInfo) -> Mapping[str, str]:
        """Adds a digest of the suite's file, so that shards from before and after an edit are never mixed."""
        stated = lookup.call(self._reference, self._suite.fingerprint, task)
        require(
            isinstance(stated, Mapping) and all(isinstance(text, str) for text in (*stated, *stated.values())),
            f'`fingerprint` of {self._reference} must return a dict of strings; got {stated!r}.',
        )
        return {**stated, 'suite source': lookup.source_digest(self._reference)}

    def after_dry_run(self, config: EnvConfig) -> EnvConfig:
        """Returns `config` with `task.actions` filled in. It opens the environment once to read them."""
        with self.open(config.clean().without_frames()) as env:
            spec = env.action_spec()
        if config.task.discrete:
            fits = isinstance(spec, specs.DiscreteArray) and spec.dtype == np.int32
            wanted = 'an int32 DiscreteArray'
        else:
            fits = isinstance(spec, specs.BoundedArray) and spec.dtype == np.float32 and len(spec.shape) == 1
            fits = fits and bool(np.all(np.isfinite(spec.maximum - spec.minimum) & (spec.minimum < spec.maximum)))
            wanted = 'a float32 BoundedArray with one axis and finite bounds'
        require(
            fits,
            f'{self._reference} describes a task with `discrete={config.task.discrete}`, so its action spec must be '
            f'{wanted}; got {spec!r}.',
        )
        minimum, maximum = (
            tuple(np.broadcast_to(bound, spec.shape).astype(float).ravel().tolist())
            for bound in (spec.minimum, spec.maximum)
        )
        return dataclasses.replace(config, task=dataclasses.replace(config.task, actions=ActionSpace(minimum, maximum)))


def _split(env_name: str) -> tuple[str, str]:
    """Returns the `MODULE:NAME` and the `TASK` of `suite:MODULE:NAME[:TASK]`."""
    parts = env_name.removeprefix(SUITE_PREFIX).split(':', 2)
    reference = ':'.join(parts[:2])
    require(
        lookup.is_reference(reference),
        f'A suite of your own is named suite:MODULE:NAME or suite:MODULE:NAME:TASK; got {env_name!r}.',
    )
    return reference, parts[2] if len(parts) == 3 else ''
