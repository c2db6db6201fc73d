"""The suite of one registered Gymnasium environment."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ...core.config import EnvConfig
from ...core.tasks import TaskInfo
from ..env import Env
from .inspection import Inspection
from .registration import Registration

_INSPECTED: dict[str, Inspection] = {}  # By `env_name`. Making an environment can take seconds.


class GymSuite:
    """The environment that `gym:ID` or `gym:MODULE:ID` names. Making one imports Gymnasium and `MODULE`."""

    def __init__(self, env_name: str) -> None:
        registration = Registration(env_name)
        known = _INSPECTED.get(env_name)
        if known is None or known.registration.spec is not registration.spec:  # It may have been registered again.
            known = _INSPECTED[env_name] = Inspection(registration)
        self._inspection = known

    def rename(self, config: EnvConfig, key: str) -> str:
        return config.env_name

    def describe(self, name: str, options: Mapping[str, Any]) -> TaskInfo:
        return self._inspection.task

    def after_dry_run(self, config: EnvConfig) -> EnvConfig:
        """Returns `config` with a task that says whether the environment follows its seed."""
        return dataclasses.replace(config, task=self._inspection.checked_task(config))

    def open(self, config: EnvConfig) -> Env:
        return self._inspection.open(config)

    def fingerprint(self, task: TaskInfo) -> Mapping[str, str]:
        return self._inspection.registration.fingerprint()
