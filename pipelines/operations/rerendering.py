"""`rerender`: checks a request against its source, then writes this run's shards."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from ...datagen.core import paths, tasks
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require, require_choice
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.origin import Origin, Part
from ...datasets.metadata.provenance import Provenance
from ...datasets.metadata.schema import Schema
from ...datasets.reading import reader
from ...datasets.storage.output import Output
from ...datasets.storage.shard_file import ShardFile
from ...datasets.storage.store import Store
from ..runtime.execution import Execution, WorkerPartition
from ..runtime.shard_job import write_dataset
from . import preflight
from .episode_rerenderer import EpisodeRerenderer, RerenderedEpisodes

BUILT_IN = 'builtin'  # As a `background_dir`, it asks for the built-in backgrounds in place of the source's folder.


def rerender(
    source: Store,
    task: str | None,
    view: Mapping[str, Any],
    output: Output,
    share: WorkerPartition,
    execution: Execution,
    keep_starts: bool = False,
    check: Callable[[Manifest], None] | None = None,
) -> tuple[Store, int]:
    """Writes a dataset's episodes again with other pixels or rewards. Nothing is written until all has been checked.

    Args:
        source: the finished dataset to re-render.
        task: another task of the source's domain, to take the rewards and the state observation from; or None.
        view: the fields of `EnvConfig` that are to change.
        output: where the new dataset goes, and in what format.
        share: which of its shards this run writes.
        execution: where the work runs.
        keep_starts: accept episodes that start where `task` would not start them.
        check: called with the new manifest before anything is written. It raises to refuse the dataset.

    Returns:
        The new dataset, and how many shards it still lacks because they belong to other runs.
    """
    require(task or not keep_starts, '`keep_starts` applies only to relabelling; add `task`, or leave it out.')
    share.check_overwrite(output.overwrite)
    folder = output.folder()
    require(
        paths.real(folder.location) != paths.real(source.folder.location),
        f'That would write over the source, {source.path}; choose another `name` or `save_dir`.',
    )
    reader.require_finished(source)
    config = _config(source.manifest, task, view)
    with execution:
        manifest = execution.call(lambda report: _dry_run(source, config, output, keep_starts))
        background_dir = config.background_dir and paths.absolute(config.background_dir)
        preflight.check_reachable([source.path, background_dir], folder.location, execution)
        if check:
            check(manifest)
        # Workers follow the manifest, which keeps the version of the distractors that a resumed dataset began with.
        assert manifest.env
        config = dataclasses.replace(manifest.env, background_dir=background_dir)
        sizes = {shard.shard_id: shard.episodes for shard in share.of(source.listed)}
        return write_dataset(output, manifest, RerenderedEpisodes(source, config, keep_starts), sizes, execution)


def _config(source: Manifest, task: str | None, view: Mapping[str, Any]) -> EnvConfig:
    env, made = source.env, source.provenance
    require(env and made, f'{source.name} was imported, so no seed replays its episodes; it cannot be re-rendered.')
    assert env and made
    require(
        env.task.suite == 'dmc', 'Procgen draws its own frames and has one task; rerender is for the Control Suite.'
    )
    domain = env.task.domain
    name = env.task.task if task is None else task.removeprefix(f'{domain}-')
    require_choice(f'In {domain}, task', name, tasks.CONTROL_TASKS[domain])

    options = reader.changed_options(env, {'obs_type': env.obs_type if task and not view else 'pixels', **view})
    if options['obs_type'] == 'state':
        require(
            view.keys() <= {'obs_type'}, "With `obs_type='state'` there are no frames; leave out what describes them."
        )
        options |= {'distractor': 'none', 'masks': False}
    if options['distractor'] == 'none':
        options |= {'dynamic': False} | dict(view)
    elif made.backgrounds and made.backgrounds.source != 'procedural':
        require(
            options['background_dir'],
            f'{source.name} was made with backgrounds from a folder; give `background_dir`: that one, another, or '
            f'{BUILT_IN}.',
        )
    if options['background_dir'] == BUILT_IN:
        options['background_dir'] = None
    form = 'dm-{}' if options['obs_type'] == 'state' else 'pixels-dm-{}'
    form += '-distractor' if env.task.distracted and options['distractor'] != 'none' and form != 'dm-{}' else ''
    return EnvConfig.resolve(**options | {'env_name': form.format(f'{domain}-{name}')})


def _dry_run(source: Store, config: EnvConfig, output: Output, keep_starts: bool) -> Manifest:
    """Returns the new manifest. Re-renders the first episode, so that an unfit task is refused before any work."""
    old = source.manifest
    assert old.env
    preflight.check_backgrounds(config)
    sizes = source.folder.sizes()
    for shard in source.listed:
        ShardFile(source, shard).check_size(sizes)
    rerenderer = EpisodeRerenderer(old, config, output.n_step, output.discount, keep_starts)
    with rerenderer.env as env:
        if output.format == 'tfrecord':
            preflight.check_record_size(Schema.of_env(env), config.max_steps, preflight.SMALLER_RECORDS)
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
    )
    return output.manifest(schema, config, provenance=Provenance.here(config), origin=origin, mask_labels=mask_labels)
