"""Fits an environment to the policies that will act in it, or says why they do not fit."""

from collections.abc import Collection, Mapping
from typing import Any

from ..core.choices import Choices, is_discrete
from ..core.config import EnvConfig
from ..core.errors import require
from ..core.exploration import Exploration
from ..core.policy import PolicySpec, RandomPolicy
from ..envs import registry
from ..envs.env import Env


def config_for(env_name: str, policies: Mapping[str, PolicySpec], **options: Any) -> EnvConfig:
    """Returns the environment's config, with the policies' own size, camera, repeat and stack as the defaults.

    Args:
        env_name: as the caller gave it, because a suite from outside the package is imported.
        policies: their specs, by the names that errors should use. Where their views differ, the first policy's is the
            stored one.
        **options: the environment options that the user gave, or None for those not given.

    Raises:
        UsageError: a policy was trained in another domain, or with another action repeat or frame stack.
    """
    task = registry.describe(env_name)
    chosen = {option for option, value in options.items() if value is not None}
    for name, spec in policies.items():
        require(
            spec.task is None or spec.task.partition('-')[0] == task.domain,
            f'{name} was trained on {spec.task}, not {task.key}; choose another `env_name` or `policy`.',
        )
        for option in ('action_repeat', 'frame_stack', 'image_size', 'camera_id'):
            if options.get(option) is None:
                options[option] = getattr(spec, option)
    config = registry.resolve_config(env_name, **options)
    for name, spec in policies.items():
        for option in ('action_repeat', 'frame_stack'):
            trained = getattr(spec, option)
            given = getattr(config, option)
            if trained in (None, given):
                continue
            cause = f'{name} was trained with `{option}={trained}`'
            require(option not in chosen, f'{cause} and cannot act with {given}; leave `{option}` out.')
            # Each actor stacks its own frames, but a dataset's steps all last as long.
            require(option == 'frame_stack', f'{cause} and another policy with {given}; make a dataset for each.')
    return config


def check_frame_options(
    config: EnvConfig, policies: Collection[PolicySpec], options: Mapping[str, Any], clean_view: bool
) -> None:
    """Refuses options that describe frames which are neither stored nor seen by a policy.

    Args:
        config: as `config_for` resolved it.
        policies: the specs of the policies that will act.
        options: the environment's options as the user gave them, with None for those not given.
        clean_view: whether the policies see frames without distractors.
    """
    if config.obs_type == 'pixels':
        return
    viewers = [spec for spec in policies if spec.observation == 'pixels']
    is_seen = {
        'distractor': config.distractor == 'none' or (viewers and not clean_view),
        'test_distractor': config.test_distractor is None or (viewers and not clean_view),
        'renderer': config.renderer == 'raycast' or viewers,
    }
    for option in ('image_size', 'camera_id', 'frame_stack'):
        is_seen[option] = any(getattr(spec, option) in (None, getattr(config, option)) for spec in viewers)
    for option, seen in is_seen.items():
        require(
            seen or options.get(option) is None,
            f'`{option}` has no effect, because the observations are states and no policy sees such frames. Add '
            f"`obs_type='pixels'` to get frames, or remove `{option}`.",
        )


def check_exploration(exploration: Exploration, policies: Collection[PolicySpec]) -> None:
    """Refuses `greedy` and `action_noise` when every policy is `random`, whose actions they do not change."""
    if all(spec == RandomPolicy.spec for spec in policies):
        for option in ('greedy', 'action_noise'):
            require(
                not getattr(exploration, option),
                f"`{option}` has no effect on `policy='random'`, whose actions stay uniform; remove it.",
            )


def check_fit(name: str, spec: PolicySpec, env: Env) -> None:
    """Raises UsageError unless the policy `name` gives the environment's actions and can read its state."""
    actions = env.action_spec()
    discrete = is_discrete(actions)
    size = Choices(actions).count if discrete else actions.shape[0]
    remedy = 'choose another `env_name` or `policy`.'
    require(
        spec.discrete in (None, discrete) and spec.action_size in (None, size),
        f'{name} gives {spec.action_size} {"discrete" if spec.discrete else "continuous"} actions, but '
        f'{env.config.env_name} takes {size} {"discrete" if discrete else "continuous"} ones; {remedy}',
    )
    require(
        spec.observation != 'game_state' or 'game_state' in env.config.task.extra_options,
        f"{name} reads Procgen's game state, which {env.config.env_name} does not have; {remedy}",
    )
    if spec.observation == 'state':
        state = env.observation_spec().get('state')
        size = state.shape[0] if state else 0
        require(
            size and spec.state_size in (None, size),
            f'{name} reads a state of {spec.state_size} numbers, but {env.config.env_name} has {size}; {remedy}',
        )
