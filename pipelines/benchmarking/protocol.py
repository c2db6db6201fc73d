"""Scores a policy that was learned from a dataset. docs/protocol.md states these rules; change both together."""

import dataclasses
from typing import Any

import numpy as np

from ...datagen.core import distraction, env_names, paths
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import UsageError, require
from ...datagen.core.policy import Policy, PolicySpec
from ...datagen.distractors.backgrounds import folders
from ...datagen.rollouts import matching
from ...datasets.reading import reader
from ...policies.experience.offline import level_seeds
from ...policies.inference.evaluation import evaluate, offline_exploration

VERSION = 2
HEADLINE = 'train'  # The condition whose score the report aggregates.
_FIRST_SEED = 1000  # Training's own evaluations, which give the learning curves, use the run's seed.


def conditions(env: EnvConfig) -> dict[str, EnvConfig]:
    """Returns the environments in which a policy is scored, by the name of the condition.

    `train` is the dataset's own environment. `clean` has no distractors. `unseen` has held-out levels or backgrounds.
    A condition that does not apply, such as `clean` for a policy that reads the state, is left out.

    Args:
        env: the environment that the dataset was made in, as the learner sees it.
    """
    if env.task.held_out_levels != env.task.levels:
        return {HEADLINE: env, 'unseen': env.for_split('test')}
    if env.obs_type == 'state' or (env.distractor == 'none' and not env.task.uses_mujoco):
        return {HEADLINE: env}
    if env.distractor != 'none' and not env.has_backgrounds:  # Only backgrounds can be held out.
        return {HEADLINE: env, 'clean': env.clean()}
    varied = 'easy' if env.distractor == 'none' else dataclasses.replace(env.distraction, fixed=False).name
    return {HEADLINE: env, 'clean': env.clean(), 'unseen': _with_held_out_clips(env, varied)}


def extra_condition(env: EnvConfig, distractor: str, folder: str | None) -> EnvConfig | None:
    """Returns the environment for one `eval_distractor`, or None if the learner sees no frames that it can change.

    Its backgrounds are ones that the dataset did not show, except that a fixed mode keeps its one look.

    Args:
        env: the environment that the dataset was made in, as the learner sees it.
        distractor: the distractor to evaluate under.
        folder: the `background_dir` that the user gave. All its clips are used, unless the dataset was made with it.
    """
    wanted = distraction.parse(distractor)
    applies = env.task.uses_mujoco if wanted.is_built_in else env.task.has_physics
    if env.obs_type == 'state' or not applies:
        return None
    changed = env.with_distractor(distractor)
    if wanted.has_backgrounds and folder and not env.background_dir:
        return dataclasses.replace(changed, background_dir=folder, split=None)
    return _with_held_out_clips(env, distractor) if wanted.has_backgrounds and not wanted.fixed else changed


def _with_held_out_clips(env: EnvConfig, distractor: str) -> EnvConfig:
    """Returns `env` under a distractor that has backgrounds: the rest of its folder's, or else built-in ones."""
    folder = env.background_dir
    has_held_out_clips = folder and (env.split == 'train' or folders.has_spare_clips(paths.local_copy(folder)))
    changed = env.with_distractor(distractor)
    return dataclasses.replace(changed, background_dir=folder if has_held_out_clips else None).for_split('test')


def check_levels(path: str, env: EnvConfig) -> None:
    """Raises `UsageError` if the dataset at `path` has an episode from outside the environment's levels.

    The user names the environment of imported data. If the data had other levels, they would wrongly count as unseen.
    """
    if env.levels is None:
        return
    for level in level_seeds(reader.load(path), default=env.levels.start):
        require(
            level in env.levels,
            f'{path} has level {level}, which {env.env_name} does not; import it with the levels that it came from.',
        )


def check_policy(name: str, spec: PolicySpec, env: EnvConfig) -> None:
    """Raises `UsageError` if a policy needs another observation, view or action repeat than the learners get.

    The policy could be given what it needs, but its score would then not be comparable with theirs.
    """
    require(spec.observation != 'game_state', f'{name} reads the game state, and the learners pixels; choose another.')
    require(
        spec.observation in (None, 'all', env.obs_type),
        f'{name} reads {spec.observation}, and the learners {env.obs_type}; use `obs_type={spec.observation!r}`.',
    )
    for option in ('action_repeat', *(('image_size', 'camera_id') if spec.observation == 'pixels' else ())):
        own, given = getattr(spec, option), getattr(env, option)
        require(
            own in (None, given),
            f'{name} needs {option}={own}, and the dataset has {given}; score it with `pixelroll evaluate`.',
        )
    matching.config_for(env.env_name, {name: spec})


def has_raw_scores(env: EnvConfig) -> bool:
    """Returns whether a score is the return itself, because the task is a user's own and states no score range."""
    return env.task.score_range is None and env_names.is_outside(env.env_name)


def normalized(total: float, env: EnvConfig) -> float:
    """Returns an episode's score: its return on the scale where the task's score range, if any, runs from 0 to 1."""
    if has_raw_scores(env):
        return total
    if env.task.score_range is None:
        raise UsageError(
            f'The benchmark has no score range by which to normalize the returns of {env.env_name}. In Procgen it '
            'has them for easy mode only.'
        )
    low, high = env.task.score_range
    return (total - low) / (high - low)


def score(policy: Policy, name: str, envs: dict[str, EnvConfig], episodes: int, seed: int) -> dict[str, Any]:
    """Evaluates a policy in each condition.

    Args:
        policy: the policy to score.
        name: its name in errors.
        envs: the conditions, as `conditions` returns them. Conditions with equal environments are evaluated once.
        episodes: the episodes in each condition.
        seed: the run's seed, which chooses the evaluation episodes.

    Returns:
        The `returns`, `mean_return` and normalized `score` of each condition, by its name.
    """
    measured = {}
    for env in dict.fromkeys(envs.values()):
        returns = list(evaluate(env, policy, name, episodes, _FIRST_SEED + seed, offline_exploration(env)))
        mean = float(np.mean(returns))
        measured[env] = {'mean_return': mean, 'score': normalized(mean, env), 'returns': returns}
    return {condition: measured[env] for condition, env in envs.items()}
