"""`pipelines.generate`: rolls out policies and writes a dataset."""

import re

from ...datagen.core.errors import require, require_int
from ...datagen.envs import registry
from ..operations import generation
from . import rebuilding
from .dataset_result import DatasetResult
from .function import public
from .kinds import BOOLEAN, CAMERAS, INTEGER, NUMBER, NUMBERS, TEXT
from .options import Option
from .shared import EnvOptions, ExecutionOptions, OutputOptions, PartitionOptions, PolicyOptions, RecipeOptions

_PLAN_OPTIONS = (
    'seed', 'policy_view', 'greedy', 'action_noise', 'epsilon', 'epsilon_final', 'epsilon_episodes', 'test_episodes',
)  # fmt: skip


class _Policies(PolicyOptions):
    TITLE = PolicyOptions.TITLE

    policy_weights = Option(NUMBERS, None, "With several policies, each one's share of the episodes.", 'equal shares')
    epsilon_final = Option(NUMBER, 0.0, 'The value that `epsilon` moves to, linearly, over `epsilon_episodes`.')
    epsilon_episodes = Option(INTEGER, None, 'The episode id at which `epsilon` reaches `epsilon_final`.')
    algo_name = Option(TEXT, None, 'Refuse any policy that this algorithm did not train.')


class _Output(OutputOptions):
    TITLE = OutputOptions.TITLE

    name = OutputOptions.name.with_default("the environment's name, with underscores")
    numpy_dataset = Option(BOOLEAN, False, "The same as `format='numpy'`.")
    masks = Option(BOOLEAN, False, 'Also store per-pixel segmentation labels.')
    extra_cameras = Option(CAMERAS, None, 'Also store the frames of these cameras, by id or name, as pixels_CAMERA.')
    depth = Option(BOOLEAN, False, "Also store the main camera's depth, in metres.")
    episodes_per_shard = Option(INTEGER, None, 'Episodes in each shard.', 'as many as make about 5,000 steps')


class GenerateOptions(RecipeOptions, EnvOptions, _Policies, _Output, ExecutionOptions, PartitionOptions):
    """The arguments of `generate`."""

    ALTERNATIVES = ('num_episodes', 'max_timesteps', 'total_timesteps')

    num_episodes = Option(INTEGER, None, 'Episodes in the training split, in place of `max_timesteps`.')
    max_timesteps = Option(INTEGER, 100_000, 'Agent steps for each of `total_workers`, rounded up to whole episodes.')
    total_timesteps = Option(INTEGER, None, 'Agent steps of all workers together, in place of `max_timesteps`.')
    test_episodes = Option(INTEGER, 0, 'Episodes in a test split, on held-out Procgen levels or backgrounds.')
    test_distractor = Option(TEXT, None, "The test split's distractors, in any form of `distractor`.", '`distractor`')


@public
def generate(options: GenerateOptions) -> DatasetResult:
    """Rolls out policies and writes their episodes as the dataset <save_dir>/<name>.

    Running it again resumes an interrupted dataset, and a larger size extends a finished one. The finished dataset
    holds a recipe.toml, with which `recipe` rebuilds it byte for byte.

    Returns:
        The dataset's `path` and counts.

    Raises:
        UsageError: the arguments do not fit together, or the folder holds a different dataset. Nothing was written.
    """
    execution = options.execution()
    partition = options.partition()
    default_name = _default_name(options.env_name)
    sources = rebuilding.policy_sources(options, options.env_name, options.action_repeat)
    weights = options.policy_weights
    if not weights or ('policy_weights' in options.from_recipe and _replaces_the_mixture(options, len(sources))):
        weights = [1.0] * len(sources)
    require(
        not options.numpy_dataset or options.given.get('format', 'numpy') == 'numpy',
        'Give `numpy_dataset` or `format`, not both.',
    )
    require(
        options.test_distractor is None or options.test_episodes,
        '`test_distractor` has no effect without a test split; set `test_episodes` as well.',
    )
    request = generation.Request(
        env_name=options.env_name,
        sources=sources,
        weights=weights,
        output=options.output(default_name, 'numpy' if options.numpy_dataset else None),
        num_episodes=options.num_episodes,
        total_steps=_total_steps(options, partition.total_workers),
        episodes_per_shard=options.episodes_per_shard,
        algo_name=options.algo_name,
        env_options=options.env_options() | options.pick(('masks', 'extra_cameras', 'depth', 'test_distractor')),
        plan_options={name: getattr(options, name) for name in _PLAN_OPTIONS},
    )
    return DatasetResult.of(*generation.generate(request, partition, execution, check=rebuilding.checker(options)))


def _default_name(env_name: str) -> str:
    """Returns the name of a dataset of this environment. Raises UsageError if there is no such environment."""
    task = registry.describe(env_name)
    names_a_module = ':' in env_name
    return re.sub(r'[^a-z0-9]', '_', (task.key if names_a_module else env_name).lower())


def _replaces_the_mixture(options: GenerateOptions, num_policies: int) -> bool:
    """Returns whether the caller gave another number of policies than the recipe has weights for."""
    chosen = options.pick(('policy', 'ckpt_timesteps')).keys() - options.from_recipe
    return bool(chosen) and num_policies != len(options.policy_weights or ())


def _total_steps(options: GenerateOptions, total_workers: int) -> int | None:
    """Returns the size of the whole training split in agent steps, or None if it is given in episodes."""
    if options.num_episodes is not None:
        return None
    if options.total_timesteps is not None:
        require_int('`total_timesteps`', options.total_timesteps, 1)
        return options.total_timesteps
    require_int('`max_timesteps`', options.max_timesteps, 1)
    return options.max_timesteps * total_workers
