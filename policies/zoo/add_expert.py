"""Puts a training run's expert into the zoo, with three earlier checkpoints of that run as its snapshots.

python -m pixelroll.policies.zoo.add_expert RUN [--env_name=NAME] [--action_repeat=N]

The checkpoints are chosen on other episodes than those that `add` then measures them on. The two options make the run
serve another task of its domain, or another action repeat.
"""

import argparse
import itertools
import pathlib
import statistics
import sys
from collections.abc import Callable, Sequence

from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import PixelrollError, require
from ...datagen.core.policy import Policy, RandomPolicy
from ...datagen.envs.registry import resolve_config
from ..inference import checkpoint
from ..inference.evaluation import evaluate
from ..inference.litert import LiteRtPolicy
from ..inference.zoo import ROOT, SNAPSHOTS
from .add import add, transferred

_SELECTION_SEED = 500
_FINALISTS = 3  # The expert is the best of this many of the last checkpoints.
_SHARE_TOLERANCE = 0.15
_STANDARD_ERROR = 0.035  # Of a checkpoint's mean return, as a share of the task's range of scores.
# Numbers of episodes, as multiples of the task's `eval_episodes`: 10 in the Control Suite, and 100 in Procgen.
_FEWEST, _MOST = 1, 5
_FEWEST_ON_A_CARD = 2  # A card's return has more if choosing its checkpoint needed more.


def add_expert(
    run: pathlib.Path, root: pathlib.Path = ROOT, env_name: str | None = None, action_repeat: int | None = None
) -> list[pathlib.Path]:
    """Adds `zoo:state` and its snapshots from a `train` folder. Returns their folders."""
    steps = checkpoint.steps_of(run)
    require(len(steps) >= _FINALISTS + len(SNAPSHOTS), f'{run} has too few checkpoints to choose snapshots from.')
    trained_in = checkpoint.read_json(run / 'run.json')['env']
    env = resolve_config(env_name or trained_in['env_name'], action_repeat=action_repeat or trained_in['action_repeat'])

    points: dict[int, dict[str, float]] = {}

    def return_at(step: int) -> float:
        if step not in points:
            folder = pathlib.Path(checkpoint.folder_of(run, step))
            record = transferred(checkpoint.Record.read(folder / checkpoint.RECORD), env)
            returns = _returns(LiteRtPolicy(str(folder / checkpoint.LITERT), record), env)
            points[step] = {'step': step, 'mean_return': round(statistics.fmean(returns), 2), 'episodes': len(returns)}
        return points[step]['mean_return']

    chosen = choose(steps, return_at, statistics.fmean(_returns(RandomPolicy(), env)))
    folders = []
    for tier, step in chosen.items():
        curve = [points[each] for each in sorted(points) if each <= step]
        source = pathlib.Path(checkpoint.folder_of(run, step))
        episodes = max(_FEWEST_ON_A_CARD * env.task.eval_episodes, int(points[step]['episodes']))
        folders.append(add(source, tier, root=root, episodes=episodes, curve=curve, env=env))
    return folders


def choose(steps: Sequence[int], return_at: Callable[[int], float], random_return: float) -> dict[str, int]:
    """Returns the step of the expert and of each snapshot, by tier. A weaker tier is always an earlier checkpoint.

    Args:
        steps: of the run's checkpoints, in order.
        return_at: measures a checkpoint. Bisection keeps the calls few, since returns mostly rise during a run.
    """
    expert = max(steps[-_FINALISTS:], key=return_at)
    require(return_at(expert) > random_return, 'The run is no better than random actions.')
    chosen = {'state': expert}
    end = steps.index(expert)
    for weaker_tiers, (tier, share) in reversed(list(enumerate(SNAPSHOTS.items()))):
        target = random_return + share * (return_at(expert) - random_return)
        low, high = weaker_tiers, end - 1  # Each weaker tier needs a checkpoint below this one.
        while high - low > 1:
            middle = (low + high) // 2
            if return_at(steps[middle]) < target:
                low = middle
            else:
                high = middle
        end = min(low, high, key=lambda index: abs(return_at(steps[index]) - target))
        reached = (return_at(steps[end]) - random_return) / (return_at(expert) - random_return)
        require(
            abs(reached - share) <= _SHARE_TOLERANCE,
            f'No checkpoint fits {tier}: the nearest, at step {steps[end]}, is {reached:.0%} of the way from random '
            'actions to the expert. Train again with more checkpoints around that step.',
        )
        chosen[tier] = steps[end]
    return chosen


def _returns(policy: Policy, env: EnvConfig) -> list[float]:
    """Returns enough episodes' returns to know their mean well. With sparse rewards that takes many more."""
    low, high = env.task.score_range or (0, 0)
    enough = _STANDARD_ERROR * (high - low)
    most = _MOST * env.task.eval_episodes
    episodes = evaluate(env, policy, 'candidate', most, _SELECTION_SEED)
    returns = list(itertools.islice(episodes, _FEWEST * env.task.eval_episodes))
    while len(returns) < most and statistics.stdev(returns) / len(returns) ** 0.5 > enough:
        returns.append(next(episodes))
    return returns


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('run', type=pathlib.Path)
    parser.add_argument('--env_name')
    parser.add_argument('--action_repeat', type=int)
    try:
        print(*add_expert(**vars(parser.parse_args())), sep='\n')
    except PixelrollError as error:
        sys.exit(str(error))
