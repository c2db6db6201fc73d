"""`pipelines.evaluate`: measures a policy's return."""

import dataclasses
import functools
import logging
import statistics
from collections.abc import Callable

from ...datagen.core import seeds
from ...datagen.core.errors import require, require_choice, require_int
from ...datagen.core.progress import Progress
from ...datagen.envs import registry
from ...datagen.rollouts import matching
from ...datagen.rollouts.actions import Exploration
from ...policies.inference import evaluation, loading
from ..runtime.execution import Execution
from .function import public
from .kinds import INTEGER, TEXT
from .options import Option
from .shared import EnvOptions, PolicyOptions, RecipeOptions

_log = logging.getLogger(__name__)


class EvaluateOptions(RecipeOptions, EnvOptions, PolicyOptions):
    """The arguments of `evaluate`."""

    num_episodes = Option(INTEGER, 10, 'Episodes to roll out.')
    split = Option(TEXT, None, "With test, levels and backgrounds are held-out ones, as in a dataset's test split.")


@dataclasses.dataclass(frozen=True)
class EvaluationResult:
    """A policy's undiscounted returns.

    Attributes:
        policy: the policy's label.
        standard_error: of the mean; None after a single episode.
        returns: one for each episode.
    """

    env_name: str
    policy: str
    mean_return: float
    standard_error: float | None
    returns: list[float] = dataclasses.field(repr=False)


@public
def evaluate(options: EvaluateOptions) -> EvaluationResult:
    """Measures a policy's return, on seeds that no dataset or training run uses.

    Returns:
        The `mean_return`, its `standard_error`, and each episode's return in `returns`.
    """
    require_int('`num_episodes`', options.num_episodes, 1, seeds.MAX_EPISODES)
    require_int('`seed`', options.seed, 0, seeds.MAX_SEED)
    require_choice('`policy_view`', options.policy_view, ('stored', 'clean'))
    registry.describe(options.env_name)  # Refuses an unknown name before a policy is looked up for it.
    exploration = Exploration(options.greedy, options.action_noise, options.epsilon)
    source, *others = options.policy_sources(options.env_name, options.action_repeat)
    require(not others, 'evaluate takes one `policy`; run it once for each.')

    roll_out = functools.partial(_returns, options, source, exploration)
    with Progress(options.num_episodes, 'episodes', 'evaluating') as progress, Execution() as execution:
        # A function or an object acts in this process, since it need not be picklable. A stored policy may need
        # TensorFlow, which `call` keeps apart from any OpenGL in the user's program.
        returns = roll_out(progress.update_to) if source.in_memory else execution.call(roll_out, progress.update_to)
    standard_error = statistics.stdev(returns) / len(returns) ** 0.5 if len(returns) > 1 else None
    return EvaluationResult(options.env_name, source.label, statistics.fmean(returns), standard_error, returns)


def _returns(
    options: EvaluateOptions, source: loading.Source, exploration: Exploration, report: Callable[[int], None]
) -> list[float]:
    """Rolls out the episodes and returns their returns. `report` is told how many are done."""
    policy = loading.load(source, options.env_name)
    env_options = options.env_options()
    config = matching.config_for(options.env_name, {source.label: policy.spec}, **env_options, split=options.split)
    clean_view = options.policy_view == 'clean'
    matching.check_frame_options(config, [policy.spec], env_options, clean_view)
    matching.check_exploration(exploration, [policy.spec])

    episodes = evaluation.evaluate(
        config, policy, source.label, options.num_episodes, options.seed, exploration, clean_view
    )
    returns = []
    for episode_return in episodes:
        returns.append(episode_return)
        report(len(returns))
    if notice := loading.summary(policy, config):
        _log.info(notice)
    return returns
