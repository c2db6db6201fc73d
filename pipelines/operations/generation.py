"""`generate`: checks a request against the real environment and policies, then writes this worker's shards."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ... import policies
from ...datagen.core import paths, seeds
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datagen.core.policy import Policy
from ...datagen.rollouts import matching
from ...datagen.rollouts.rollout import Actor, open_unstacked
from ...datasets.formats import rlds, tfrecord
from ...datasets.metadata import manifest as manifests
from ...datasets.metadata import mixture
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.plan import MAX_SHARDS, NOMINAL_PROCGEN_STEPS, Behavior, Plan
from ...datasets.metadata.provenance import Provenance
from ...datasets.metadata.schema import Schema
from ...datasets.storage import lifecycle
from ...datasets.storage.output import Output
from ...datasets.storage.store import Store
from ...policies.inference.loading import Source, summary
from ..runtime.execution import Execution, WorkerPartition
from ..runtime.shard_job import write_missing
from .collector import GenerateJob

_SHARD_STEPS = 5000  # Seconds of work and tens of megabytes.
_PERIODS_PER_SHARD = 10  # A shard finishes its mixture's period, so it needs several to stay near its size in steps.


@dataclasses.dataclass(frozen=True)
class Request:
    """A dataset as the user asked for it. `plan_options` are `Plan`'s, and `env_options` are `EnvConfig`'s."""

    env_name: str
    sources: Sequence[Source]
    weights: Sequence[float]
    output: Output
    num_episodes: int | None
    total_steps: int | None
    episodes_per_shard: int | None
    algo_name: str | None
    env_options: Mapping[str, Any]
    plan_options: Mapping[str, Any]

    def __post_init__(self) -> None:
        require(
            len(self.weights) == len(self.sources),
            f'policy_weights has {len(self.weights)} numbers for {len(self.sources)} policies; give one for each.',
        )


def generate(request: Request, share: WorkerPartition, execution: Execution) -> tuple[Store, int]:
    """Returns the dataset, and how many shards it still lacks. Nothing is written until all has been checked."""
    share.check_overwrite(request.output.overwrite)
    folder = request.output.folder()
    behaviors = _load(request)
    manifest, config = prepare(request, behaviors)
    background_dir = config.background_dir and paths.absolute(config.background_dir)
    locations = tuple(source.location for source in request.sources)
    check_shared(folder.location, execution, [*locations, background_dir])

    execution.connect()
    store = lifecycle.begin(folder, manifest, request.output.overwrite)
    for line in filter(None, (summary(policy, config) for policy in behaviors)):
        print(line, file=sys.stderr)
    for each in manifest.plan.policies if manifest.plan else ():
        if each.task not in (None, config.task.key):
            print(f'{each.label} was trained on {each.task}, and here plays {config.task.key}.', file=sys.stderr)
    if background_dir and manifest.provenance and (found := manifest.provenance.backgrounds):
        print(f'Backgrounds: {found.clips} clips ({found.source}) from {background_dir}.', file=sys.stderr)
    plan = store.manifest.plan
    assert plan
    sizes = {shard_id: plan.units(shard_id) for shard_id in share.of(plan.shard_ids())}
    job = GenerateJob(Store(store.folder, manifest), locations, background_dir)
    return write_missing(store, job, sizes, plan.unit, execution)


def prepare(request: Request, behaviors: Sequence[Policy] = ()) -> tuple[Manifest, EnvConfig]:
    """Returns the dataset's manifest, and its environment with the path of the backgrounds.

    Args:
        behaviors: the request's policies, if they are loaded already.
    """
    behaviors = behaviors or _load(request)
    labels = [source.label for source in request.sources]
    for label, policy in zip(labels, behaviors, strict=True):
        require(
            request.algo_name in (None, policy.spec.algorithm),
            f'algo_name is {request.algo_name}, but the policy {label} is {policy.spec.algorithm}; leave it out.',
        )
    specs = {label: policy.spec for label, policy in zip(labels, behaviors, strict=True)}
    split = 'train' if request.plan_options.get('test_episodes') else None
    config = matching.config_for(request.env_name, specs, **request.env_options, split=split)
    plan = _plan(request, config, behaviors)
    matching.check_frame_options(config, specs.values(), request.env_options, plan.policy_view == 'clean')
    matching.check_exploration(plan.exploration(0), specs.values())
    require(
        plan.epsilon_episodes is None or plan.epsilon != plan.epsilon_final,
        f'--epsilon_episodes has no effect, because --epsilon and --epsilon_final are both {plan.epsilon:g}; set them '
        'to the first and last values.',
    )
    check_backgrounds(config)
    schema, mask_labels = _dry_run(config, plan, behaviors)
    if request.output.format == 'tfrecord':
        check_record_size(schema, config.max_steps, 'lower --image_size, or use --format=numpy')
    manifest = request.output.manifest(
        schema, config, plan=plan, provenance=Provenance.here(config), mask_labels=mask_labels
    )
    return manifest, config


def check_backgrounds(config: EnvConfig) -> None:
    if config.background_dir:
        from ...datagen.distractors.backgrounds.library import open_backgrounds

        for split in manifests.SPLITS if config.split else ('train',):
            open_backgrounds(config.for_split(split)).check()


def check_shared(save_dir: str, execution: Execution, locations: Sequence[str | None]) -> None:
    if paths.is_url(save_dir) and not execution.local:
        for location in filter(None, locations):
            require(
                not location.startswith('/'), f'Workers on a cluster cannot see {location}; upload it and give its URL.'
            )


def check_record_size(schema: Schema, steps: int, remedy: str) -> None:
    size = rlds.largest_record(schema, steps)
    require(
        size <= tfrecord.MAX_RECORD_BYTES,
        f'An episode can take {size / 2**30:.1f} GiB, and a TFRecord holds at most 2; {remedy}.',
    )


def _load(request: Request) -> list[Policy]:
    return [policies.load(source.location, request.env_name) for source in request.sources]


def _plan(request: Request, config: EnvConfig, behaviors: Sequence[Policy]) -> Plan:
    control = config.task.suite == 'dmc'
    episode_steps = config.max_steps if control else NOMINAL_PROCGEN_STEPS
    num_episodes, total_steps = request.num_episodes, request.total_steps
    if control and total_steps is not None:
        num_episodes, total_steps = -(-total_steps // episode_steps), None
    period = len(mixture.schedule(tuple(request.weights)))
    per_shard = request.episodes_per_shard
    if per_shard is None:
        per_shard = -(-_SHARD_STEPS // episode_steps)
        if total_steps is not None and period > per_shard:
            per_shard = _PERIODS_PER_SHARD * period
        while per_shard * MAX_SHARDS < min(num_episodes or (total_steps or 0) / episode_steps, seeds.MAX_EPISODES):
            per_shard *= 2
    mixed = tuple(
        Behavior(source.label, policy.digest, policy.spec.algorithm, weight, policy.spec.task)
        for source, policy, weight in zip(request.sources, behaviors, request.weights, strict=True)
    )
    plan = Plan(
        policies=mixed, episodes_per_shard=per_shard, num_episodes=num_episodes, total_steps=total_steps,
        **request.plan_options,
    )  # fmt: skip
    if total_steps is not None:
        _check_shares(plan, period, chose_shard_size=request.episodes_per_shard is not None)
    return plan


def _check_shares(plan: Plan, period: int, chose_shard_size: bool) -> None:
    """Refuses a budget in steps that cannot keep a mixture's shares.

    A shard does not know where the one before it stopped, so the shares hold only if each shard has whole periods of
    the mixture's schedule. Otherwise every shard could stop before a rare policy's turn.
    """
    cause = f'These --policy_weights take {period:,} episodes to give each policy its share'
    require(
        plan.shard_target('train', 0).round == period,
        f'{cause}, and with --max_timesteps each shard must hold that many. Raise --episodes_per_shard, or give '
        '--num_episodes.',
    )
    require(
        chose_shard_size or period * NOMINAL_PROCGEN_STEPS <= max(plan.size, _SHARD_STEPS),
        f'{cause}, which is far more than {plan.extent}. Round the weights, or give --num_episodes.',
    )


def _dry_run(config: EnvConfig, plan: Plan, behaviors: Sequence[Policy]) -> tuple[Schema, tuple[str, ...]]:
    """Has each policy choose one action. That also compiles the ray caster once, not in every worker."""
    with open_unstacked(config) as env:
        for behavior, policy in zip(plan.policies, behaviors, strict=True):
            Actor(env, policy, behavior.label, plan.policy_view == 'clean').dry_run(plan.exploration(0))
        return Schema.of_env(env), env.mask_labels()
