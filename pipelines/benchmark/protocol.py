"""How a policy that learned from a dataset is scored. docs/protocol.md is its statement; change both together."""

import dataclasses
from typing import Any

import numpy as np

from ...datagen.actions import Exploration
from ...datagen.config import EnvConfig
from ...datagen.errors import require
from ...datagen.policy import Policy
from ...datasets.manifest import Manifest
from ...policies import scores
from ...policies.evaluation import evaluate

VERSION = 1
EPISODES = {'dmc': 10, 'procgen': 100}
HEADLINE = 'train'
_FIRST_SEED = 1000  # Training's own evaluations, which draw the learning curves, use the run's seed.


def conditions(env: EnvConfig, manifest: Manifest) -> dict[str, EnvConfig]:
    """Takes the environment that the dataset was made in, as the learner sees it."""
    if env.task.suite == 'procgen':
        return {HEADLINE: env, 'unseen': env.for_split('test')}
    if env.obs_type == 'state':
        return {HEADLINE: env}
    clean = dataclasses.replace(env, distractor='none', dynamic=False, background_dir=None)
    backgrounds = manifest.provenance and manifest.provenance.backgrounds
    kept_back = env.split == 'train' or (backgrounds and backgrounds.source == 'davis')
    unseen = dataclasses.replace(
        env,
        distractor='easy' if env.distractor == 'none' else env.distractor,
        background_dir=env.background_dir if kept_back else None,
    )
    return {HEADLINE: env, 'clean': clean, 'unseen': unseen.for_split('test')}


def normalized(total: float, env: EnvConfig) -> float:
    require(env.distribution_mode == 'easy', "The protocol has constants only for Procgen's easy mode.")
    low, high = scores.CONTROL_RANGE if env.task.suite == 'dmc' else scores.PROCGEN_RANGES[env.task.domain]
    return (total - low) / (high - low)


def score(policy: Policy, name: str, envs: dict[str, EnvConfig], episodes: int, seed: int) -> dict[str, Any]:
    """Returns each condition's `returns`, `mean_return` and normalised `score`."""
    measured = {}
    for env in dict.fromkeys(envs.values()):
        exploration = Exploration(greedy=env.task.suite == 'dmc')
        returns = list(evaluate(env, policy, name, episodes, _FIRST_SEED + seed, exploration))
        mean = float(np.mean(returns))
        measured[env] = {'mean_return': mean, 'score': normalized(mean, env), 'returns': returns}
    return {condition: measured[env] for condition, env in envs.items()}
