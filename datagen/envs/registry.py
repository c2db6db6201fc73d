"""Finds the suite that an environment name belongs to, resolves its options and opens its environments."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.config import OPTIONS, EnvConfig
from ..core.env_names import DMC_PREFIX, GYM_PREFIX, SUITE_PREFIX
from ..core.errors import UsageError, nearest, require
from ..core.tasks import TaskInfo
from .control.suite import ControlSuite
from .env import Env
from .outside import OutsideSuite
from .procgen.suite import ProcgenSuite
from .stacking import StackedEnv
from .suite import BuiltInSuite, DryRunSuite, NamedSuite

BUILT_IN_SUITES: tuple[BuiltInSuite, ...] = (ControlSuite(), ProcgenSuite())


def make_env(env_name: str, seed: int = 0, **options: Any) -> Env:
    """Returns the dm_env environment that `env_name` names.

    Args:
        env_name: such as `pixels-dm-walker-walk-distractor`, `dm-cheetah-run` or `procgen-starpilot-200-0`. A Gymnasium
            environment is `gym:ID` or `gym:MODULE:ID`, a dm_control task of your own `dmc:MODULE:FACTORY`, and a suite
            of your own `suite:MODULE:NAME[:TASK]`.
        seed: the first episode's seed. Later episodes follow from it, and `reset(seed)` starts any episode again.
        **options: any of `obs_type`, `action_repeat`, `frame_stack`, `image_size`, `camera_id`, `extra_cameras`,
            `depth`, `masks`, `distractor`, `dynamic`, `background_dir`, `distractor_version`, `renderer`,
            `distribution_mode` and `game_state`, as `generate` takes them. With `split='test'`, the levels and the
            backgrounds are held-out ones.

    Raises:
        UsageError: the name is unknown, or an option does not apply to the task.
    """
    return open_env(resolve_config(env_name, **options), seed)


def resolve_config(env_name: str, **options: Any) -> EnvConfig:
    """Returns the config of `env_name`, with the task's default for each option that is None or absent.

    It imports a suite from outside the package, so `env_name` must come from the caller and not from a dataset. For a
    dataset's environment, use `stored.restore_config`.
    """
    for name in options:
        require(name in OPTIONS, f'Unknown environment option {name!r}. The nearest are {nearest(name, OPTIONS)}.')
    given = {name: _plain(value) for name, value in options.items() if value is not None}
    suite = find_suite(env_name)
    task = suite.describe(env_name, given)
    config = EnvConfig(env_name, **(vars(task.defaults) | given), task=task)
    return suite.after_dry_run(config) if isinstance(suite, DryRunSuite) else config


def describe(env_name: str, **options: Any) -> TaskInfo:
    """Returns the facts about the task that `env_name` names. Like `resolve_config`, it imports a user's suite."""
    return find_suite(env_name).describe(env_name, options)


def open_env(config: EnvConfig, seed: int = 0) -> Env:
    """Returns the environment of `config`, whose `pixels` hold the last `config.frame_stack` frames.

    Args:
        seed: the first episode's seed.
    """
    env = stack_frames(open_unstacked(config))
    env.seed(seed)
    return env


def open_unstacked(config: EnvConfig) -> Env:
    """Returns the environment of `config` with one frame in each observation, as datasets store them."""
    require_trusted(config)
    return find_suite(config.env_name).open(config)


def stack_frames(env: Env) -> Env:
    """Returns `env` wrapped in a `StackedEnv`, or `env` itself if its config asks for no stack of frames."""
    stacks = env.config.obs_type == 'pixels' and env.config.frame_stack > 1
    return StackedEnv(env) if stacks else env


def fingerprint(config: EnvConfig) -> Mapping[str, str]:
    """Returns the versions and digests of the software that defines the episodes of `config` on this machine."""
    require_trusted(config.clean())
    return find_suite(config.env_name).fingerprint(config.task)


def require_trusted(config: EnvConfig) -> None:
    """Raises `UsageError` if `config` needs code that only a dataset has named. This is the rule for running any.

    A manifest is data that anyone could have written, so a module that it names is imported only after the caller has
    named that module too.
    """
    missing = {option: name for option, name in config.user_code.items() if name in config.untrusted}
    arguments = ' and '.join(f'`{option}={name!r}`' for option, name in missing.items())
    require(
        not missing,
        'This dataset was made with code from outside pixelroll, and opening a dataset never runs the code that it '
        f'names. If you have that code and trust it, pass {arguments}.',
    )


def env_names() -> list[str]:
    """Returns every Control Suite name, and each Procgen game on the usual 200 training levels."""
    return [name for suite in BUILT_IN_SUITES for name in suite.env_names()]


def env_name_of(key: str) -> str:
    """Returns the usual name of the built-in task `key`: `pixels-dm-walker-walk` for `walker-walk`."""
    for name in env_names():
        if describe(name).key == key:
            return name
    raise UsageError(f'No built-in task is called {key!r}; `pixelroll list` shows all.')


def find_suite(env_name: str) -> NamedSuite:
    """Returns the suite that `env_name` belongs to. If the name gives a `MODULE`, it may import that."""
    require(isinstance(env_name, str), f'`env_name` must be a string; got {env_name!r}.')
    if env_name.startswith(SUITE_PREFIX):
        return OutsideSuite(env_name)
    if env_name.startswith(GYM_PREFIX):
        from .gym.suite import GymSuite  # Loads Gymnasium, which reading a dataset must not.

        return GymSuite(env_name)
    if env_name.startswith(DMC_PREFIX):
        from .control.user_suite import UserTaskSuite  # Loads MuJoCo, likewise.

        return UserTaskSuite(env_name)
    for suite in BUILT_IN_SUITES:
        if suite.has_name(env_name):
            return suite
    raise UsageError(
        f'Unknown environment {env_name!r}. The nearest are {nearest(env_name, env_names())}; `pixelroll list` shows '
        'all. A Gymnasium environment is named gym:ID.'
    )


def _plain(value: Any) -> Any:
    """Returns a numpy scalar as a Python one and a path as a string, which is how JSON stores them."""
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
