"""Puts a checkpoint into the zoo, with the returns that its LiteRT file scores.

python -m pixelroll.policies.zoo.add CHECKPOINT TIER [PHOTOGRAPHS]

With a folder of photographs, a pixel policy is also measured under hard distractors with those as backgrounds.
"""

import dataclasses
import pathlib
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...datagen.core.config import DISTRACTOR_SCALES, EnvConfig
from ...datagen.core.errors import PixelrollError, require, require_choice
from ...datagen.core.policy import Policy
from ...datagen.core.tasks import TaskInfo
from ...datagen.distractors.backgrounds.library import open_backgrounds
from ...datagen.envs.registry import describe, env_name_of
from ...datagen.rollouts import matching
from ..inference.checkpoint import LITERT, RECORD, Record
from ..inference.evaluation import evaluate
from ..inference.litert import LiteRtPolicy
from ..inference.zoo import ROOT, TIERS, folder_name

_SEED = 1000  # Not training's default, whose evaluation episodes may have served to pick the checkpoint.
_CONTROL_EPISODES = 40
_LEVEL_EPISODES = 500  # Returns vary much more from level to level.


def add(
    source: pathlib.Path,
    tier: str,
    photographs: str | None = None,
    root: pathlib.Path = ROOT,
    episodes: int | None = None,
    curve: Sequence[Mapping[str, float]] = (),
    env: EnvConfig | None = None,
) -> pathlib.Path:
    """Measures a checkpoint, and copies its LiteRT file and its record into the zoo. Returns the entry's folder.

    Args:
        source: the checkpoint's folder.
        tier: the name after `zoo:`.
        photographs: a folder of backgrounds to measure a pixel policy on as well.
        root: the zoo's folder.
        episodes: how many to measure in each condition. The default is 40, or 500 for a game with levels.
        curve: the learning curve to record, in place of the one that training measured.
        env: the task and the action repeat to list a state policy under, if not those that it was trained with.
    """
    require_choice('`tier`', tier, TIERS)
    record = Record.read(source / RECORD)
    trained_in = record.provenance['run']['env']
    if env:
        record = transferred(record, env)
        trained_in = env.options()
    policy = LiteRtPolicy(str(source / LITERT), record)
    task = describe(trained_in['env_name'])
    state = 'game_state' if 'game_state' in task.extra_options else 'state'
    reads = state if tier.startswith('state') else 'pixels'
    require(policy.spec.observation == reads, f'The tier {tier} is for a policy that reads {reads}.')
    episodes = episodes or (_LEVEL_EPISODES if task.levels else _CONTROL_EPISODES)
    conditions = _conditions(task, trained_in, reads, photographs)
    measured = [_measure(policy, env_name, options, episodes) for env_name, options in conditions]

    target = root / folder_name(task, record.spec.action_repeat) / tier
    target.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source / LITERT, target / LITERT)
    command = f'{record.provenance["command"].rpartition(" ")[0]} --save_dir=runs/{target.parent.name}-{tier}'
    provenance = {**record.provenance, 'command': command, 'measured': measured}
    provenance['curve'] = list(curve) or provenance['curve']
    dataclasses.replace(record, files={LITERT: policy.digest}, provenance=provenance).write(target / RECORD)
    return target


def transferred(record: Record, env: EnvConfig) -> Record:
    """Returns a policy's record for a task of its domain and an action repeat. It says what the policy trained on."""
    trained = record.spec
    spec = dataclasses.replace(trained, task=env.task.key, action_repeat=env.action_repeat)
    if spec == trained:
        return record
    require(
        str(trained.task).partition('-')[0] == env.task.domain, f'{trained.task} is not in the domain of {spec.task}.'
    )
    method = f'{record.provenance["method"]}, in {trained.task} at an action repeat of {trained.action_repeat}'
    return dataclasses.replace(record, spec=spec, provenance={**record.provenance, 'method': method})


def _conditions(
    task: TaskInfo, trained_in: Mapping[str, Any], reads: str, photographs: str | None
) -> list[tuple[str, dict[str, Any]]]:
    """Returns the environment name and the options of each condition to measure, the easiest first."""
    if task.levels:
        mode = {'distribution_mode': trained_in['distribution_mode']}
        held_out = [mode | {'split': 'test'}] if task.num_levels else []
        return [(trained_in['env_name'], options) for options in (mode, *held_out)]
    if reads == 'state':
        return [(trained_in['env_name'], {})]
    views = [{'distractor': level} for level in DISTRACTOR_SCALES]
    if photographs:
        views.append({'distractor': 'hard', 'background_dir': photographs})
    return [(env_name_of(task.key), options) for options in views]


def _measure(policy: Policy, env_name: str, options: dict[str, Any], episodes: int) -> dict[str, Any]:
    """Returns one condition's entry in the record: its options, and the mean and the std of the returns."""
    config = matching.config_for(env_name, {'The checkpoint': policy.spec}, **options)
    returns = np.array(list(evaluate(config, policy, 'candidate', episodes, _SEED)))
    summary = {'mean_return': round(float(returns.mean()), 2), 'std_return': round(float(returns.std()), 2)}
    if 'background_dir' in options:  # A record holds no path.
        options = {'distractor': options['distractor'], 'backgrounds': open_backgrounds(config).describe()}
    return {'env_name': env_name, **options, 'episodes': episodes, 'seed': _SEED, **summary}


if __name__ == '__main__':
    try:
        require(len(sys.argv) in (3, 4), 'usage: python -m pixelroll.policies.zoo.add CHECKPOINT TIER [PHOTOGRAPHS]')
        print(add(pathlib.Path(sys.argv[1]), sys.argv[2], next(iter(sys.argv[3:]), None)))
    except PixelrollError as error:
        sys.exit(str(error))
