"""Fits an environment to the policies that will act in it, or says why they do not fit."""

from collections.abc import Mapping
from typing import Any

from dm_env import specs

from . import tasks
from .config import EnvConfig
from .env import Env
from .errors import require
from .policy import PolicySpec


def config_for(env_name: str, policies: Mapping[str, PolicySpec], **options: Any) -> EnvConfig:
    """Resolves the options, with the policies' own size, camera, repeat and stack as the defaults.

    Args:
        policies: by the names that errors should use. Where their views differ, the first sets the stored one.
    """
    task = tasks.parse_name(env_name)
    chosen = {option for option, value in options.items() if value is not None}
    for name, spec in policies.items():
        require(
            spec.task is None or spec.task.partition('-')[0] == task.domain,
            f'{name} was trained on {spec.task}, not {task.key}; choose another --env_name or --policy.',
        )
        for option in ('action_repeat', 'frame_stack', 'image_size', 'camera_id'):
            if options.get(option) is None:
                options[option] = getattr(spec, option)
    config = EnvConfig.resolve(env_name, **options)
    for name, spec in policies.items():
        for option in ('action_repeat', 'frame_stack'):
            trained, given = getattr(spec, option), getattr(config, option)
            if trained in (None, given):
                continue
            cause = f'{name} was trained with {option}={trained}'
            require(option not in chosen, f'{cause} and cannot act with {given}; leave --{option} out.')
            # Each actor stacks its own frames, but a dataset's steps all last as long.
            require(option == 'frame_stack', f'{cause} and another policy with {given}; make a dataset for each.')
    return config


def check_fit(name: str, spec: PolicySpec, env: Env) -> None:
    actions = env.action_spec()
    discrete = isinstance(actions, specs.DiscreteArray)
    size = actions.num_values if isinstance(actions, specs.DiscreteArray) else actions.shape[0]
    remedy = 'choose another --env_name or --policy.'
    require(
        spec.discrete in (None, discrete) and spec.action_size in (None, size),
        f'{name} gives {spec.action_size} {"discrete" if spec.discrete else "continuous"} actions, but '
        f'{env.config.env_name} takes {size} {"discrete" if discrete else "continuous"} ones; {remedy}',
    )
    if spec.observation == 'state':
        state = env.observation_spec().get('state')
        size = state.shape[0] if state else 0
        require(
            size and spec.state_size in (None, size),
            f'{name} reads a state of {spec.state_size} numbers, but {env.config.env_name} has {size}; {remedy}',
        )
