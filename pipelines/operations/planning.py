"""Turns a requested size into a plan: how many episodes or steps there are, and how many go in each shard."""

import math
from collections.abc import Mapping
from typing import Any

from ...datagen.core import seeds
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datasets.metadata import mixture
from ...datasets.metadata.plan import MAX_SHARDS, Behavior, Plan

_SHARD_STEPS = 5000  # The default size of a shard: seconds of work and tens of megabytes.
# A shard that is sized in steps runs on to the end of its mixture's period, so it needs several to stay near that size.
_PERIODS_PER_SHARD = 10


def make_plan(
    config: EnvConfig,
    behaviors: tuple[Behavior, ...],
    num_episodes: int | None,
    total_steps: int | None,
    episodes_per_shard: int | None,
    options: Mapping[str, Any],
) -> Plan:
    """Returns the plan of a dataset.

    Args:
        config: its environment.
        behaviors: its policies, with their weights in the mixture.
        num_episodes: its size in episodes, or None.
        total_steps: its size in agent steps, or None. Where all episodes are equally long, this becomes episodes.
        episodes_per_shard: None for shards of about 5,000 steps.
        options: the other fields of `Plan`.
    """
    episode_steps = config.nominal_steps
    if config.task.fixed_length and total_steps is not None:
        num_episodes = -(-total_steps // episode_steps)
        total_steps = None
    period = len(mixture.schedule(tuple(behavior.weight for behavior in behaviors)))
    per_shard = episodes_per_shard
    if per_shard is None:
        per_shard = math.ceil(_SHARD_STEPS / episode_steps)
        if total_steps is not None and period > per_shard:
            per_shard = _PERIODS_PER_SHARD * period
        expected_episodes = num_episodes or (total_steps or 0) / episode_steps
        while per_shard * MAX_SHARDS < min(expected_episodes, seeds.MAX_EPISODES):
            per_shard *= 2
    plan = Plan(
        policies=behaviors, episodes_per_shard=per_shard, num_episodes=num_episodes, total_steps=total_steps, **options
    )
    if total_steps is not None:
        _check_mixture(plan, period, episode_steps, chose_shard_size=episodes_per_shard is not None)
    return plan


def _check_mixture(plan: Plan, period: int, episode_steps: int, chose_shard_size: bool) -> None:
    """Refuses a size in steps with which the policies of a mixture would not get their shares of the episodes.

    A shard does not know where the one before it stopped, so the shares hold only if each shard has whole periods of
    the mixture's schedule. Otherwise every shard could stop before a rare policy's turn.
    """
    cause = f'These `policy_weights` take {period:,} episodes to give each policy its share'
    require(
        plan.shard_target('train', 0).round == period,
        f'{cause}, and with `max_timesteps` each shard must hold that many. Raise `episodes_per_shard`, or give '
        '`num_episodes`.',
    )
    require(
        chose_shard_size or period * episode_steps <= max(plan.size, _SHARD_STEPS),
        f'{cause}, which is far more than {plan.extent}. Round the weights, or give `num_episodes`.',
    )
