"""How a policy that learned from a dataset is scored. docs/protocol.md is its statement; change both together."""

import dataclasses
from typing import Any

import numpy as np

from ...datagen.core import paths, scores
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datagen.core.policy import Policy, PolicySpec
from ...datagen.distractors.backgrounds import folders
from ...datagen.rollouts import matching
from ...datagen.rollouts.actions import Exploration
from ...datasets.reading import reader
from ...policies.inference.evaluation import evaluate

VERSION = 2
EPISODES = {'dmc': 10, 'procgen': 100}
HEADLINE = 'train'
_FIRST_SEED = 1000  # Training's own evaluations, which draw the learning curves, use the run's seed.


def conditions(env: EnvConfig) -> dict[str, EnvConfig]:
    """Takes the environment that the dataset was made in, as the learner sees it."""
    if env.task.suite == 'procgen':
        return {HEADLINE: env} | ({'unseen': env.for_split('test')} if env.task.num_levels else {})
    if env.obs_type == 'state':
        return {HEADLINE: env}
    clean = dataclasses.replace(env, distractor='none', dynamic=False, background_dir=None)
    folder = env.background_dir
    kept_back = folder and (env.split == 'train' or folders.has_spare_clips(paths.local_copy(folder)))
    unseen = dataclasses.replace(
        env,
        distractor='easy' if env.distractor == 'none' else env.distractor,
        background_dir=folder if kept_back else None,
    )
    return {HEADLINE: env, 'clean': clean, 'unseen': unseen.for_split('test')}


def check_levels(path: str, env: EnvConfig) -> None:
    """Imported data has only its user's word for its levels, and any others would count as unseen."""
    table = reader.table_of(reader.load(path))
    for episode in range(len(table.lengths) if env.task.suite == 'procgen' else 0):
        level = table.metadata(episode).get('level_seed', env.levels.start)
        require(
            level in env.levels,
            f'{path} has level {level}, which {env.env_name} has not; import it with the levels that it was played on.',
        )


def check_policy(name: str, spec: PolicySpec, env: EnvConfig) -> None:
    """An actor gets whatever view it asks for, but a score with another view would not compare with the others."""
    require(
        spec.observation in (None, env.obs_type),
        f'{name} reads {spec.observation}, and the learners {env.obs_type}; use --obs_type={spec.observation}.',
    )
    for option in ('action_repeat', *(('image_size', 'camera_id') if spec.observation == 'pixels' else ())):
        own, given = getattr(spec, option), getattr(env, option)
        require(
            own in (None, given),
            f'{name} needs {option}={own}, and the dataset has {given}; score it with `pixelroll evaluate`.',
        )
    matching.config_for(env.env_name, {name: spec})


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
