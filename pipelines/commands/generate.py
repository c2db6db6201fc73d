"""usage: pixelroll generate [flags] [-- Beam's options]

Rolls out policies and writes <save_dir>/<name>. The same command resumes it, and a larger size grows it.
"""

from collections.abc import Sequence

from absl import flags as absl_flags

from ...datagen.core.errors import require, require_int
from ...datasets.storage.store import Store
from ..operations import generation
from ..runtime.execution import WorkerPartition
from . import options

_PLAN_OPTIONS = (
    'seed', 'policy_view', 'greedy', 'action_noise', 'epsilon', 'epsilon_final', 'epsilon_episodes', 'test_episodes',
)  # fmt: skip


def define_flags(flags: absl_flags.FlagValues) -> None:
    define = options.Definer(flags)
    options.define_output_flags(define, "Default: the environment's, with underscores.")
    define.integer('num_episodes', None, 'Episodes in all, in place of --max_timesteps.')
    define.integer('max_timesteps', 100_000, 'Agent steps for each of total_workers, rounded up to whole episodes.')
    define.integer('test_episodes', 0, 'Episodes of a test split, on held-out Procgen levels or backgrounds.')
    options.define_env_flags(define)
    define.boolean('masks', 'Also store per-pixel segmentation labels.')
    options.define_policy_flags(define)
    define.strings('policy_weights', 'With --policy repeated, the share of episodes for each. Default: equal.')
    define.number('epsilon_final', 0.0, 'The value that epsilon moves to, linearly, over --epsilon_episodes.')
    define.integer('epsilon_episodes', None, 'The episode id at which epsilon reaches --epsilon_final.')
    define.string('algo_name', None, 'If given, every policy must come from this algorithm.')
    define.boolean('numpy_dataset', 'The same as --format=numpy.')
    define.integer('episodes_per_shard', None, 'Default: about 5,000 steps.')
    options.define_share_flags(define)
    options.define_execution_flags(define)


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    execution, arguments = options.execution(flags, arguments)
    options.no_arguments(arguments)
    share = options.share(flags)
    report(*generation.generate(_request(flags, share), share, execution), share)


def report(store: Store, lacking: int, share: WorkerPartition) -> None:
    if lacking:
        print(
            f'Worker {share.worker_id} of {share.total_workers} is done. {store.path} still lacks {lacking} of its '
            f'{len(store.shard_ids())} shards; the last worker to finish completes it.'
        )
    else:
        print(summary(store))


def summary(store: Store) -> str:
    shards = store.listed
    episodes, steps, size = (sum(getattr(shard, key) for shard in shards) for key in ('episodes', 'steps', 'bytes'))
    counts = (f'{count:,} {unit}{"s" * (count != 1)}' for count, unit in ((episodes, 'episode'), (steps, 'step')))
    files = f'{len(shards):,} {store.format} shard{"s" * (len(shards) > 1)}'
    return f'{store.path}: {", ".join(counts)}, {size / 1e6:,.1f} MB in {files}.'


def _request(flags: absl_flags.FlagValues, share: WorkerPartition) -> generation.Request:
    require(not flags.numpy_dataset or flags.format in (None, 'numpy'), 'Give --numpy_dataset or --format, not both.')
    by_episodes = flags.num_episodes is not None
    require(not (by_episodes and flags['max_timesteps'].present), 'Give --num_episodes or --max_timesteps, not both.')
    require_int('max_timesteps', flags.max_timesteps, 1)
    if flags.numpy_dataset:
        flags.format = 'numpy'
    sources = options.policy_sources(flags)
    return generation.Request(
        env_name=flags.env_name,
        sources=sources,
        weights=options.listed(flags, 'policy_weights', float) or [1.0] * len(sources),
        output=options.output(flags, flags.env_name.replace('-', '_').lower()),
        num_episodes=flags.num_episodes,
        total_steps=None if by_episodes else flags.max_timesteps * share.total_workers,
        episodes_per_shard=flags.episodes_per_shard,
        algo_name=flags.algo_name,
        env_options=options.env_options(flags) | {'masks': flags.masks},
        plan_options={name: flags[name].value for name in _PLAN_OPTIONS},
    )
