"""`generate`: checks a request against the real environment and policies, then writes this run's shards."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ... import policies
from ...datagen.core import env_names, lookup
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datagen.core.policy import Policy
from ...datagen.envs.env import Env
from ...datagen.envs.registry import open_unstacked
from ...datagen.rollouts import matching
from ...datagen.rollouts.rollout import Actor
from ...datasets import formats
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.plan import Behavior, Plan
from ...datasets.metadata.provenance import Provenance
from ...datasets.metadata.schema import Schema
from ...datasets.storage.output import Output
from ...datasets.storage.store import Store
from ...policies.inference.loading import Source, runs_users_code, summary
from ..runtime.execution import Execution, WorkerPartition
from ..runtime.shard_job import write_dataset
from . import preflight
from .episode_collector import CollectedEpisodes
from .planning import make_plan


@dataclasses.dataclass(frozen=True)
class Request:
    """A dataset as the user asked for it.

    Attributes:
        env_name: the environment.
        sources: the behavior policies.
        weights: each policy's share of the episodes, in any scale.
        output: where the dataset goes, and in what format.
        num_episodes: its size in episodes, or None.
        total_steps: its size in agent steps over all workers, or None.
        episodes_per_shard: None for the default.
        algo_name: the algorithm that every policy must come from, or None for any.
        env_options: fields of `EnvConfig`. Those that are None or absent follow the policies, or else the task.
        plan_options: the other fields of `Plan`, such as `seed` and `epsilon`.
    """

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
            f'`policy_weights` has {len(self.weights)} numbers for {len(self.sources)} policies; give one for each.',
        )

    @property
    def has_users_code(self) -> bool:
        """Whether the environment, a distractor or a policy is defined outside pixelroll."""
        distractors = (self.env_options.get(name) or '' for name in ('distractor', 'test_distractor'))
        own_distractor = any(lookup.is_reference(each.strip()) for each in distractors)
        return env_names.is_outside(self.env_name) or own_distractor or any(map(runs_users_code, self.sources))


@dataclasses.dataclass(frozen=True)
class Prepared:
    """A request that has passed its checks.

    Attributes:
        manifest: the dataset's manifest, with no shards yet.
        episodes: what the workers need to make its episodes.
        notices: what to tell the user once writing begins, as logging levels and messages.
    """

    manifest: Manifest
    episodes: CollectedEpisodes
    notices: tuple[tuple[int, str], ...]


def generate(
    request: Request, partition: WorkerPartition, execution: Execution, check: Callable[[Manifest], None] | None = None
) -> tuple[Store, int]:
    """Writes, resumes or extends a dataset. Nothing is written until the whole request has been checked.

    Args:
        request: the dataset to make.
        partition: which of its shards this run writes.
        execution: where the work runs.
        check: called with the new manifest before anything is written. It raises to refuse the dataset.

    Returns:
        The dataset, and how many shards it still lacks because they belong to other runs.
    """
    partition.check_overwrite(request.output.overwrite)
    folder = request.output.folder()
    with execution:
        # On the command line, the dry run is where a user's code can print, warn and stop at a breakpoint.
        call = execution.call if request.has_users_code else execution.prepare
        prepared = call(lambda report: prepare(request))
        manifest, episodes = prepared.manifest, prepared.episodes
        inputs = [*(source.location for source in request.sources), episodes.config.background_dir]
        preflight.check_reachable(inputs, folder.location, execution)
        if check:
            check(manifest)
        plan = manifest.plan
        assert plan
        sizes = {shard_id: plan.units(shard_id) for shard_id in partition.of(plan.shard_ids())}
        return write_dataset(request.output, manifest, episodes, sizes, execution, prepared.notices)


def prepare(request: Request) -> Prepared:
    """Loads the policies and the environment into this process, and checks the request against them.

    Raises:
        UsageError: the request cannot be met.
    """
    loaded = [policies.load(source, request.env_name) for source in request.sources]
    behaviors = tuple(
        Behavior(source.label, policy.digest, policy.spec.algorithm, weight, policy.spec.task)
        for source, policy, weight in zip(request.sources, loaded, request.weights, strict=True)
    )
    specs = {source.label: policy.spec for source, policy in zip(request.sources, loaded, strict=True)}
    for label, spec in specs.items():
        require(
            request.algo_name in (None, spec.algorithm),
            f'`algo_name` is {request.algo_name}, but the policy {label} is {spec.algorithm}; leave it out.',
        )
    split = 'train' if request.plan_options.get('test_episodes') else None
    config = matching.config_for(request.env_name, specs, **request.env_options, split=split)
    plan = make_plan(
        config, behaviors, request.num_episodes, request.total_steps, request.episodes_per_shard, request.plan_options
    )
    matching.check_frame_options(config, specs.values(), request.env_options, plan.policy_view == 'clean')
    matching.check_exploration(plan.exploration(0), specs.values())
    require(
        plan.epsilon_episodes is None or plan.epsilon != plan.epsilon_final,
        f'`epsilon_episodes` has no effect, because `epsilon` and `epsilon_final` are both {plan.epsilon:g}; set them '
        'to the first and last values.',
    )
    preflight.check_backgrounds(config)
    schema, mask_labels = _dry_run(config, plan, loaded)
    formats.require_fits(request.output.shard_format, schema, config.max_steps, preflight.SMALLER_RECORDS)
    manifest = request.output.manifest(
        schema, config, plan=plan, provenance=Provenance.here(config), mask_labels=mask_labels
    )
    config = preflight.config_for_workers(manifest, config)
    episodes = CollectedEpisodes(config, tuple(request.sources))
    return Prepared(manifest, episodes, tuple(_notices(manifest, config, loaded)))


def _dry_run(config: EnvConfig, plan: Plan, loaded: Sequence[Policy]) -> tuple[Schema, tuple[str, ...]]:
    """Has each policy choose one action, and returns the episodes' schema and the labels of their masks.

    This also compiles the ray caster, so that the workers do not each compile it.
    """

    def act_in(env: Env) -> None:
        for behavior, policy in zip(plan.policies, loaded, strict=True):
            Actor(env, policy, behavior.label, plan.policy_view == 'clean').dry_run(plan.exploration(0))

    if config.test_distractor:
        with open_unstacked(config.for_split('test')) as env:
            act_in(env)
    with open_unstacked(config.for_split('train')) as env:
        act_in(env)
        return Schema.of_env(env), env.mask_labels()


def _notices(manifest: Manifest, config: EnvConfig, loaded: Sequence[Policy]) -> Iterator[tuple[int, str]]:
    """Yields the logging level and text of each choice that was made for the user, or that may surprise them."""
    assert manifest.plan and manifest.provenance
    for note in config.task.notes:
        yield logging.WARNING, note
    for policy in loaded:
        if text := summary(policy, config):
            yield logging.WARNING, text  # It lists what was assumed of an external model.
    for behavior in manifest.plan.policies:
        if behavior.task not in (None, config.task.key):
            yield (
                logging.WARNING,
                f'{behavior.label} was trained on {behavior.task}, and here acts in {config.task.key}.',
            )
    backgrounds = manifest.provenance.backgrounds
    if config.background_dir and backgrounds:
        yield (
            logging.INFO,
            f'Backgrounds: {backgrounds.clips} clips ({backgrounds.source}) from {config.background_dir}.',
        )
