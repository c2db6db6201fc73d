"""Measures a policy on episodes that no dataset holds and no learner trained on."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from ...datagen.core import seeds
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import UsageError, require_int
from ...datagen.core.policy import Policy
from ...datagen.rollouts.actions import Exploration
from ...datagen.rollouts.rollout import Actor, open_unstacked


def evaluate(
    config: EnvConfig,
    policy: Policy,
    name: str,
    num_episodes: int,
    seed: int,
    exploration: Exploration = Exploration(),  # noqa: B008 (it is frozen)
    clean_view: bool = False,
) -> Iterator[float]:
    """Yields each episode's undiscounted return. Asking for more episodes leaves the first ones the same."""
    require_int('num_episodes', num_episodes, 1, seeds.MAX_EPISODES)
    require_int('seed', seed, 0, seeds.MAX_SEED)
    if config.task.suite == 'dmc' and policy.spec.observation != 'all':
        config = dataclasses.replace(config, obs_type='state', masks=False)
    with open_unstacked(config) as env:
        actor = Actor(env, policy, name, clean_view)
        for episode_id in range(num_episodes):
            episode = actor.play(seed, seeds.Purpose.EVALUATION, episode_id, exploration)
            yield float(episode.reward.sum(dtype=np.float64))


def record_video(config: EnvConfig, policy: Policy, seed: int, exploration: Exploration) -> np.ndarray | None:
    """Returns the [T+1, H, W, 3] frames of the first evaluation episode, or None if the renderer cannot draw them."""
    try:
        env = open_unstacked(dataclasses.replace(config, obs_type='pixels'))
    except UsageError:  # A policy can learn from the state in a scene of meshes.
        return None
    with env:
        episode = Actor(env, policy, policy.spec.algorithm).play(seed, seeds.Purpose.EVALUATION, 0, exploration)
    return episode.observation['pixels']
