"""`rerender`: checks a request against its source, then writes this run's shards."""

from collections.abc import Callable, Mapping
from typing import Any

from ...datagen.core import paths
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datagen.envs.registry import open_unstacked
from ...datagen.envs.stored import rerender_config
from ...datasets import formats
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.origin import Origin, Part
from ...datasets.metadata.provenance import Provenance
from ...datasets.metadata.schema import Schema
from ...datasets.reading import reader
from ...datasets.storage.output import Output
from ...datasets.storage.shard_file import ShardFile
from ...datasets.storage.store import Store
from ..runtime.execution import Execution, WorkerPartition
from ..runtime.job import Report
from ..runtime.shard_job import write_dataset
from . import preflight
from .episode_rerenderer import EpisodeRerenderer, RerenderedEpisodes

BUILT_IN = 'builtin'  # As a `background_dir`, it asks for the built-in backgrounds in place of the source's folder.


def rerender(
    source: Store,
    task: str | None,
    view: Mapping[str, Any],
    output: Output,
    partition: WorkerPartition,
    execution: Execution,
    keep_starts: bool = False,
    check: Callable[[Manifest], None] | None = None,
    env_name: str | None = None,
) -> tuple[Store, int]:
    """Writes a dataset's episodes again with other pixels or rewards. Nothing is written until all has been checked.

    Args:
        source: the finished dataset to re-render.
        task: another task of the source's domain, to take the rewards and the state observation from; or None.
        view: the fields of `EnvConfig` that are to change.
        output: where the new dataset goes, and in what format.
        partition: which of its shards this run writes.
        execution: where the work runs.
        keep_starts: accept episodes that start where `task` would not start them.
        check: called with the new manifest before anything is written. It raises to refuse the dataset.
        env_name: the source's environment, which the caller must name if its suite is from outside the package.

    Returns:
        The new dataset, and how many shards it still lacks because they belong to other runs.
    """
    require(task or not keep_starts, '`keep_starts` applies only to relabelling; add `task`, or leave it out.')
    partition.check_overwrite(output.overwrite)
    folder = output.folder()
    require(
        paths.real(folder.location) != paths.real(source.folder.location),
        f'That would write over the source, {source.path}; choose another `name` or `save_dir`.',
    )
    reader.require_finished(source)

    def prepare(report: Report) -> tuple[Manifest, EnvConfig]:
        config = _new_config(source.manifest, env_name, task, view)
        manifest = _dry_run(source, config, output, keep_starts)
        return manifest, preflight.config_for_workers(manifest, config)

    with execution:
        manifest, config = execution.call(prepare)
        preflight.check_reachable([source.path, config.background_dir], folder.location, execution)
        if check:
            check(manifest)
        sizes = {shard.shard_id: shard.episodes for shard in partition.of(source.listed)}
        return write_dataset(output, manifest, RerenderedEpisodes(source, config, keep_starts), sizes, execution)


def _new_config(source: Manifest, env_name: str | None, task: str | None, view: Mapping[str, Any]) -> EnvConfig:
    """Returns the new dataset's environment: the source's, with the caller's changes."""
    require(
        source.provenance and source.replayable,
        f'{source.name} has episodes that were imported or written from Python. No seed replays those, so they cannot '
        'be re-rendered.',
    )
    assert source.env and source.provenance
    require(
        'test_distractor' not in view or source.split('test'),
        f'{source.name} has no test split, so leave `test_distractor` out.',
    )
    options = dict(view)
    if options.get('background_dir') == BUILT_IN:
        del options['background_dir']
    config = rerender_config(source.env, env_name, task, **options)
    backgrounds = source.provenance.backgrounds
    if config.any_split_has_backgrounds and backgrounds and backgrounds.source != 'procedural':
        require(
            view.get('background_dir'),
            f'{source.name} was made with backgrounds from a folder; give `background_dir`: that one, another, or '
            f'{BUILT_IN}.',
        )
    return config


def _dry_run(source: Store, config: EnvConfig, output: Output, keep_starts: bool) -> Manifest:
    """Returns the new manifest. Re-renders the first episode, so that an unfit task is refused before any work."""
    old = source.manifest
    assert old.env
    preflight.check_backgrounds(config)
    if config.test_distractor:
        with open_unstacked(config.for_split('test')) as env:
            env.reset()
    sizes = source.folder.sizes()
    for shard in source.listed:
        ShardFile(source, shard).check_size(sizes)
    rerenderer = EpisodeRerenderer(old, config.for_split('train'), output.n_step, output.discount, keep_starts)
    with rerenderer.env as env:
        formats.require_fits(output.shard_format, Schema.of_env(env), config.max_steps, preflight.SMALLER_RECORDS)
        schema = Schema.of_episode(rerenderer.rerender(ShardFile(source, source.listed[0]).episode(0)))
        mask_labels = env.mask_labels()
    origin = Origin(
        'rerender',
        old.name,
        old.content_digest,
        env=old.env,
        plan=old.origin.plan if old.origin else old.plan,
        parts=tuple(Part(*shard.shard_id, shard.episodes, shard.steps) for shard in source.listed),
        relabelled=config.task.key != old.env.task.key or bool(old.origin and old.origin.relabelled),
        sources=old.origin.sources if old.origin else (),
    )
    return output.manifest(schema, config, provenance=Provenance.here(config), origin=origin, mask_labels=mask_labels)
