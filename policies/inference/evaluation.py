"""Measures a policy on evaluation episodes, whose seeds no dataset and no training run uses."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from ...datagen.core import seeds
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import UsageError, require_int
from ...datagen.core.exploration import Exploration
from ...datagen.core.policy import Policy
from ...datagen.envs.registry import open_unstacked
from ...datagen.rollouts.rollout import Actor


def evaluate(
    config: EnvConfig,
    policy: Policy,
    name: str,
    num_episodes: int,
    seed: int,
    exploration: Exploration = Exploration(),  # noqa: B008 (it is frozen)
    clean_view: bool = False,
) -> Iterator[float]:
    """Yields the undiscounted return of each evaluation episode.

    Args:
        config: the environment.
        policy: the policy to measure.
        name: the policy's name in errors.
        num_episodes: how many episodes to run. Asking for more leaves the first ones the same.
        seed: chooses the episodes.
        exploration: changes to the policy's distribution, such as taking the most likely action.
        clean_view: the policy sees frames without distractors.
    """
    require_int('num_episodes', num_episodes, 1, seeds.MAX_EPISODES)
    require_int('seed', seed, 0, seeds.MAX_SEED)
    if policy.spec.observation != 'all':
        config = config.without_frames()  # No frame is stored, and the actor renders any that its policy asks for.
    with open_unstacked(config) as env:
        actor = Actor(env, policy, name, clean_view)
        for episode_id in range(num_episodes):
            episode = actor.play(seed, seeds.Purpose.EVALUATION, episode_id, exploration)
            yield float(episode.reward.sum(dtype=np.float64))


def offline_exploration(config: EnvConfig) -> Exploration:
    """Returns how a policy that was learned offline is evaluated, both during training and in the benchmark.

    Continuous actions are greedy. Discrete actions are sampled, as docs/protocol.md explains.
    """
    return Exploration(greedy=not config.task.discrete)


def record_video(config: EnvConfig, policy: Policy, seed: int, exploration: Exploration) -> np.ndarray | None:
    """Returns the [T+1, H, W, 3] frames of the first evaluation episode, or None if the scene cannot be rendered."""
    try:
        env = open_unstacked(dataclasses.replace(config, obs_type='pixels'))
    except UsageError:  # The ray caster refuses meshes, but a policy can still learn from the state there.
        return None
    with env:
        episode = Actor(env, policy, policy.spec.algorithm).play(seed, seeds.Purpose.EVALUATION, 0, exploration)
    return episode.observation['pixels']
