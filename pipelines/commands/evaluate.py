"""usage: pixelroll evaluate [flags]

Measures a policy's return, on seeds that no dataset or training run uses.
"""

import json
import statistics
import sys
from collections.abc import Sequence

from absl import flags as absl_flags

from ... import policies
from ...datagen.core import seeds
from ...datagen.core.errors import require, require_choice, require_int
from ...datagen.core.progress import Progress
from ...datagen.rollouts import matching
from ...datagen.rollouts.actions import Exploration
from ...policies.inference.evaluation import evaluate
from ...policies.inference.loading import summary
from . import options


def define_flags(flags: absl_flags.FlagValues) -> None:
    define = options.Definer(flags)
    define.integer('num_episodes', 10, 'Episodes to play.')
    define.boolean('json', 'Print JSON, with mean_return, standard_error and returns.')
    define.string('split', None, "With test, levels and backgrounds are held out, as in a dataset's test split.")
    options.define_env_flags(define)
    options.define_policy_flags(define)


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    options.no_arguments(arguments)
    require_int('num_episodes', flags.num_episodes, 1, seeds.MAX_EPISODES)
    require_int('seed', flags.seed, 0, seeds.MAX_SEED)
    require_choice('policy_view', flags.policy_view, ('stored', 'clean'))
    exploration = Exploration(flags.greedy, flags.action_noise, flags.epsilon)
    source, *more = options.policy_sources(flags)
    require(not more, 'evaluate takes one policy; run it once for each.')
    policy = policies.load(source.location, flags.env_name)
    specs = {source.label: policy.spec}
    config = matching.config_for(flags.env_name, specs, **options.env_options(flags), split=flags.split)
    clean = flags.policy_view == 'clean'
    matching.check_frame_options(config, [policy.spec], options.env_options(flags), clean)
    matching.check_exploration(exploration, [policy.spec])

    returns = []
    with Progress(flags.num_episodes, 'episodes', 'evaluating') as progress:
        for total in evaluate(config, policy, source.label, flags.num_episodes, flags.seed, exploration, clean):
            returns.append(total)
            progress.update_to(len(returns))
    if line := summary(policy, config):
        print(line, file=sys.stderr)
    mean = statistics.fmean(returns)
    error = statistics.stdev(returns) / len(returns) ** 0.5 if len(returns) > 1 else None
    if flags.json:
        names = {'env_name': flags.env_name, 'policy': source.label}
        print(json.dumps(names | {'mean_return': mean, 'standard_error': error, 'returns': returns}))
    else:
        spread = '' if error is None else f' (standard error {error:.2f})'
        print(f'{source.label} on {flags.env_name}: mean return {mean:.2f}{spread} over {len(returns)} episodes.')
