"""The `Suite` protocol: what a family of environments implements so that pixelroll can use it."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from ..core.config import EnvConfig
from ..core.tasks import TaskInfo
from .env import Env


class Suite(Protocol):
    """A family of tasks. It describes them, opens their environments and names the software that defines them.

    A suite from outside the package needs no registration: `env_name='suite:MODULE:NAME'` or
    `'suite:MODULE:NAME:TASK'` finds it, in every worker too. `NAME` is the suite, or a class that takes no arguments.
    """

    def describe(self, name: str, options: Mapping[str, Any]) -> TaskInfo:
        """Returns the facts about one task. It should be quick, and load no simulator.

        Args:
            name: the `TASK` part of `env_name`, or '' if there is none. A built-in suite gets the whole `env_name`.
            options: the environment options that the user gave. Most suites ignore them.

        Raises:
            UsageError: the suite has no such task.
        """
        ...

    def open(self, config: EnvConfig) -> Env:
        """Returns a new environment with the settings in `config`. Its frames are single ones, never stacks."""
        ...

    def fingerprint(self, task: TaskInfo) -> Mapping[str, str]:
        """Returns, by name, the version or digest of each library and file that defines the episodes of `task`.

        The manifest records them. A worker with another fingerprint refuses to add shards, and `verify` reports it.
        """
        ...


class NamedSuite(Suite, Protocol):
    """A suite as the registry finds it by an `env_name`."""

    def rename(self, config: EnvConfig, key: str) -> str:
        """Returns the `env_name` that best describes the task `key` with the observations of `config`."""
        ...


@runtime_checkable
class DryRunSuite(Protocol):
    """A suite that has to run a task's environment to learn some of the facts about the task."""

    def after_dry_run(self, config: EnvConfig) -> EnvConfig:
        """Returns `config` with those facts in its `task`."""
        ...


class BuiltInSuite(NamedSuite, Protocol):
    """A suite that ships with pixelroll. It has environment names of its own, which `pixelroll list` shows."""

    def has_name(self, env_name: str) -> bool:
        """Returns whether `env_name` is one of this suite's."""
        ...

    def env_names(self) -> list[str]:
        """Returns the suite's usual names. The first name of each task is the one that the zoo's policies use."""
        ...
