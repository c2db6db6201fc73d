"""Puts a training run's expert into the zoo, with three earlier checkpoints of that run as its snapshots.

python -m pixelroll.policies.zoo.add_expert RUN

The checkpoints are chosen on other episodes than those that `add` then measures them on.
"""

import itertools
import pathlib
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...datagen.core.errors import PixelrollError, require
from ...datagen.rollouts import matching
from ..inference import checkpoint
from ..inference.evaluation import evaluate
from ..inference.loading import load
from ..inference.zoo import ROOT, SNAPSHOTS
from .add import add

_SELECTION_SEED = 500
_FINALISTS = 3  # The expert is the best of this many of the last checkpoints.
_SHARE_TOLERANCE = 0.15
_MIN_EPISODES = 5
_MAX_EPISODES = 50
_MIN_MEASURED = 20  # The episodes behind a card's return; more if choosing the checkpoint needed more.
_STANDARD_ERROR = 35.0


def add_expert(run: pathlib.Path, root: pathlib.Path = ROOT) -> list[pathlib.Path]:
    """Adds `zoo:state` and its snapshots from a `train` folder. Returns their folders."""
    steps = checkpoint.steps_of(run)
    require(len(steps) >= _FINALISTS + len(SNAPSHOTS), f'{run} has too few checkpoints to choose snapshots from.')
    env = checkpoint.read_json(run / 'run.json')['env']

    points: dict[int, dict[str, float]] = {}

    def return_at(step: int) -> float:
        if step not in points:
            returns = _returns(checkpoint.folder_of(run, step), env)
            points[step] = {'step': step, 'mean_return': round(statistics.fmean(returns), 2), 'episodes': len(returns)}
        return points[step]['mean_return']

    chosen = choose(steps, return_at, statistics.fmean(_returns('random', env)))
    folders = []
    for tier, step in chosen.items():
        curve = [points[each] for each in sorted(points) if each <= step]
        source = pathlib.Path(checkpoint.folder_of(run, step))
        episodes = max(_MIN_MEASURED, int(points[step]['episodes']))
        folders.append(add(source, tier, root=root, episodes=episodes, curve=curve))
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


def _returns(location: str, env: Mapping[str, Any]) -> list[float]:
    """Returns enough episodes' returns to know their mean well. With sparse rewards that takes many more."""
    policy = load(location, env['env_name'])
    config = matching.config_for(env['env_name'], {location: policy.spec}, action_repeat=env['action_repeat'])
    episodes = evaluate(config, policy, location, _MAX_EPISODES, _SELECTION_SEED)
    returns = list(itertools.islice(episodes, _MIN_EPISODES))
    while len(returns) < _MAX_EPISODES and statistics.stdev(returns) / len(returns) ** 0.5 > _STANDARD_ERROR:
        returns.append(next(episodes))
    return returns


if __name__ == '__main__':
    try:
        require(len(sys.argv) == 2, 'usage: python -m pixelroll.policies.zoo.add_expert RUN')
        print(*add_expert(pathlib.Path(sys.argv[1])), sep='\n')
    except PixelrollError as error:
        sys.exit(str(error))
