"""Puts a checkpoint into the zoo, with the returns that its LiteRT file scores.

python -m pixelroll.policies.zoo.add CHECKPOINT TIER [PHOTOGRAPHS]

With a folder of photographs, a pixel policy is also measured under hard distractors with those as backgrounds.
"""

import dataclasses
import pathlib
import shutil
import sys
from typing import Any

import numpy as np

from ...datagen.core import tasks
from ...datagen.core.config import DISTRACTOR_SCALES
from ...datagen.core.errors import PixelrollError, require, require_choice
from ...datagen.core.policy import Policy
from ...datagen.distractors.backgrounds.library import open_backgrounds
from ...datagen.rollouts import matching
from ..inference.checkpoint import LITERT, RECORD, Record
from ..inference.evaluation import evaluate
from ..inference.loading import load
from ..inference.zoo import ROOT, TIERS

_SEED = 1000  # Not training's default, whose evaluation episodes may have served to pick the checkpoint.
_CONTROL_EPISODES, _PROCGEN_EPISODES = 40, 500


def add(
    source: pathlib.Path,
    tier: str,
    photographs: str | None = None,
    root: pathlib.Path = ROOT,
    episodes: int | None = None,
) -> pathlib.Path:
    require_choice('tier', tier, TIERS)
    record, policy = Record.read(source / RECORD), load(source)
    task = tasks.parse_name(env_name := record.provenance['run']['env']['env_name'])
    reads = 'state' if tier.startswith('state') else 'pixels'
    require(policy.spec.observation == reads, f'The tier {tier} is for a policy that reads {reads}.')
    if task.suite == 'dmc':
        episodes = episodes or _CONTROL_EPISODES
        views = [(f'pixels-dm-{task.key}', {'distractor': level}) for level in DISTRACTOR_SCALES]
        if photographs:
            views.append((f'pixels-dm-{task.key}', {'distractor': 'hard', 'background_dir': photographs}))
        conditions = views if policy.spec.observation == 'pixels' else [(f'dm-{task.key}', {})]
    else:
        episodes = episodes or _PROCGEN_EPISODES
        mode = {'distribution_mode': record.provenance['run']['env']['distribution_mode']}
        conditions = [(env_name, mode), *([(env_name, mode | {'split': 'test'})] if task.num_levels else [])]
    measured = [_measure(policy, name, options, episodes) for name, options in conditions]

    target = root / task.key / tier
    target.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source / LITERT, target / LITERT)
    command = f'{record.provenance["command"].rpartition(" ")[0]} --save_dir=runs/{task.key}-{tier}'
    provenance = {**record.provenance, 'command': command, 'measured': measured}
    dataclasses.replace(record, files={LITERT: policy.digest}, provenance=provenance).write(target / RECORD)
    return target


def _measure(policy: Policy, env_name: str, options: dict[str, Any], episodes: int) -> dict[str, Any]:
    config = matching.config_for(env_name, {'The checkpoint': policy.spec}, **options)
    returns = np.array(list(evaluate(config, policy, 'candidate', episodes, _SEED)))
    figures = {'mean_return': round(float(returns.mean()), 2), 'std_return': round(float(returns.std()), 2)}
    if 'background_dir' in options:  # A record holds no path.
        options = {'distractor': options['distractor'], 'backgrounds': open_backgrounds(config).describe()}
    return {'env_name': env_name, **options, 'episodes': episodes, 'seed': _SEED, **figures}


if __name__ == '__main__':
    try:
        require(len(sys.argv) in (3, 4), 'usage: python -m pixelroll.policies.zoo.add CHECKPOINT TIER [PHOTOGRAPHS]')
        print(add(pathlib.Path(sys.argv[1]), sys.argv[2], next(iter(sys.argv[3:]), None)))
    except PixelrollError as error:
        sys.exit(str(error))
