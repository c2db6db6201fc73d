"""Checks a stored episode without a simulator: its own values, and its agreement with the dataset's plan."""

import numpy as np

from ...datagen.core import returns, seeds
from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from .manifest import Manifest
from .plan import PURPOSES, Plan
from .schema import columns_of


def first_problem(episode: Episode, manifest: Manifest) -> str | None:
    """Returns the first thing wrong with the episode's own values, such as `step 3: reward is not finite`, or None."""
    for name, array in columns_of(episode).items():
        if array.dtype.kind == 'f':
            bad = np.isinf(array) if name == 'log_prob' else ~np.isfinite(array)  # A log_prob of NaN has a meaning.
            if bad.any():
                return f'step {first_row(bad)}: {name} is not finite'
    wrong = episode.discount != 1
    wrong[-1] &= not episode.terminated
    if wrong.any():
        return f'step {first_row(wrong)}: discount must be 1, or 0 on the last step'
    expected = returns.n_step(episode.reward, episode.discount, manifest.n_step, manifest.discount)
    for name, values in zip(('n_step_return', 'n_step_discount'), expected, strict=True):
        if np.array_equal(stored := getattr(episode, name), values):  # `isclose` is slow for a short episode.
            continue
        wrong = ~np.isclose(stored, values, rtol=1e-6, atol=1e-12)
        if wrong.any():
            return f'step {first_row(wrong)}: {name} does not follow from the rewards'
    return None


def plan_mismatch(episode: Episode, split: str, episode_id: int, plan: Plan, env: EnvConfig) -> str | None:
    """Returns how the episode's metadata and length differ from what the plan gives for its id, or None.

    Args:
        episode_id: the id that the episode must have, given its position in the shard.
        plan: the plan that collected the episode. For a re-rendered or merged dataset, that is its source's.
        env: the dataset's environment.
    """
    expected = {
        'episode_id': episode_id,
        'seed': seeds.episode_seed(plan.seed, PURPOSES[split], episode_id),
        'policy': plan.policies[plan.behavior(episode_id)].label,
        'final_observation_valid': episode.truncated or env.task.terminal_frame_valid,
    }
    for name, value in expected.items():
        if episode.metadata.get(name) != value:
            return f'{name} is {episode.metadata.get(name)} where the plan has {value}'
    cut_early = episode.truncated and len(episode) < env.max_steps and not env.task.may_truncate
    if len(episode) > env.max_steps or cut_early:
        return f'it stops after {len(episode)} steps, and the time limit is {env.max_steps}'
    if episode.terminated and env.task.fixed_length:
        return f'it is marked terminated, which no {env.task.suite_title} episode is'
    return None


def first_row(mask: np.ndarray) -> int:
    """Returns the index of the first row in which `mask` is true anywhere."""
    return int(np.argwhere(mask)[0][0])
