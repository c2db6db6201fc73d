"""`datasets.merge`: combines and filters datasets into a new one, whose episodes can still be replayed."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...datagen.core import paths
from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, UsageError, require, require_int
from ...datagen.core.progress import Progress
from ..metadata.manifest import SPLITS, Manifest
from ..metadata.source import SOURCE_EPISODE_ID, SOURCE_NAME
from ..reading import reader
from ..reading.reader import Dataset
from ..storage import lifecycle
from ..storage import store as stores
from ..storage.output import Output
from ..storage.store import Store
from . import merge_fit, merge_plan, merge_selection, n_step_fields
from .merge_plan import MergePlan
from .merge_selection import Input

Mergeable = Dataset | str | os.PathLike[str]
_log = logging.getLogger(__name__)


def merge(
    sources: Iterable[Mergeable] | Mergeable,
    *,
    name: str,
    save_dir: str | os.PathLike[str],
    where: Callable[[Mapping[str, Any]], bool] | None = None,
    min_return: float | None = None,
    max_return: float | None = None,
    max_episodes: int | None = None,
    format: str | None = None,
    compression: str | None = None,
    n_step_returns: int | None = None,
    discount: float | None = None,
    episodes_per_shard: int | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Combines and filters datasets into the dataset `<save_dir>/<name>`, and returns its training split.

    Episodes stay in their split and in their order, and get the ids 0, 1, 2 and so on. Their metadata gains
    `source_dataset` and `source_episode_id`, and the manifest keeps each source's plan, so the result verifies and
    re-renders as its sources do. An episode that several sources hold is stored once. Running the same merge again
    resumes it.

    Args:
        sources: the datasets. A path gives all of its splits. A `Dataset`, or a selection from one, gives only its
            own episodes.
        name: lower-case letters, digits and underscores.
        save_dir: a folder or an fsspec URL.
        where: a function that takes an episode's metadata, and returns whether to keep the episode.
        min_return: keep episodes whose undiscounted return is at least this.
        max_return: keep episodes whose undiscounted return is at most this.
        max_episodes: the most episodes in each split. Each source gives its first ones, in proportion to how many of
            its episodes pass the filters.
        format: 'tfrecord' or 'numpy'; by default the first source's. Frames are copied without being decoded from
            sources of the same format and compression.
        compression: for numpy shards, 'zstd' or 'none'; by default the first source's.
        n_step_returns: how many rewards each `n_step_return` sums. It is needed only if the sources disagree.
        discount: the gamma of the n-step fields. It is needed only if the sources disagree.
        episodes_per_shard: by default a shard ends at 5,000 steps or 256 MiB.
        overwrite: replace a dataset of that name, once the new one is complete.

    Raises:
        UsageError: the sources differ in their environment, software, arrays or n-step settings, and the message
            names the field; or no training episode passes the filters; or the name is taken.
    """
    require(
        where is None or callable(where),
        "`where` must be a function of an episode's metadata. To use a mask, merge `dataset.select(mask)`.",
    )
    for argument, count in (('max_episodes', max_episodes), ('episodes_per_shard', episodes_per_shard)):
        if count is not None:
            require_int(argument, count, 1)
    given = _open_all(sources)
    manifests = {dataset.path: reader.store_of(dataset).manifest for dataset in given}
    merge_fit.require_fit(manifests, n_step_returns is not None, discount is not None)
    output = _output(next(iter(manifests.values())), save_dir, name, format, compression, n_step_returns, discount)
    output = dataclasses.replace(output, overwrite=overwrite)
    for dataset in given:
        require(
            paths.real(reader.store_of(dataset).folder.location) != paths.real(output.folder().location),
            f'That would write over the source, {dataset.path}; choose another `name` or `save_dir`.',
        )

    inputs = []
    for dataset in sorted(given, key=lambda each: SPLITS.index(each.split)):
        passing = dataset.select(where, min_return=min_return, max_return=max_return)
        inputs.append(Input(_name_of(dataset), passing, len(dataset), np.ones(len(passing), bool)))
    _require_training_episodes(given, inputs)
    merge_selection.drop_duplicates(inputs)
    if duplicates := sum(each.duplicates for each in inputs):
        _log.warning('%s episodes repeat those of an earlier dataset, and are stored only once.', f'{duplicates:,}')
    if max_episodes is not None:
        for split in SPLITS:
            merge_selection.limit([each for each in inputs if each.dataset.split == split], int(max_episodes))
    _warn_of_emptied_inputs(inputs)
    store = _write(inputs, merge_plan.plan(inputs, manifests, output, episodes_per_shard), output)
    return reader.load(store.folder.location)


def _open_all(sources: Iterable[Mergeable] | Mergeable) -> list[Dataset]:
    """Returns one Dataset for each split that the caller's sources stand for."""
    if isinstance(sources, Dataset | str | os.PathLike) or not isinstance(sources, Iterable):
        sources = [sources]  # pyright: ignore[reportAssignmentType]
    opened = []
    for source in sources:  # pyright: ignore[reportGeneralTypeIssues]
        require(
            isinstance(source, Dataset | str | os.PathLike),
            f'`sources` takes paths and datasets, not {type(source).__name__}. `datasets.write` stores episodes.',
        )
        store = reader.store_of(source) if isinstance(source, Dataset) else stores.find(source)
        reader.require_finished(store)
        if isinstance(source, Dataset):
            opened.append(source)
        else:
            opened += [reader.load(store.folder.location, split) for split in SPLITS if store.manifest.split(split)]
    require(opened, '`sources` is empty; give at least one dataset.')
    return opened


def _name_of(dataset: Dataset) -> str:
    """Returns the dataset's name. A catalogue dataset's manifest has its builder's name, so its config is added."""
    store = reader.store_of(dataset)
    *_, builder, config, _ = f'//{store.folder.location}'.split('/')
    name = store.manifest.name
    return f'{name}/{config}' if builder == name != config else name


def _output(
    first: Manifest,
    save_dir: str | os.PathLike[str],
    name: str,
    format: str | None,
    compression: str | None,
    n_step: int | None,
    discount: float | None,
) -> Output:
    """Returns the output settings, with those of the first source in place of any that the caller left out."""
    format = format or first.format
    if compression is None and format == first.format:
        compression = first.compression
    if n_step is None:
        n_step = first.n_step
    require_int('n_step_returns', n_step, 1)
    gamma = first.discount if discount is None else float(discount)
    return Output(os.fspath(save_dir), name, format, compression, int(n_step), gamma)


def _require_training_episodes(given: Sequence[Dataset], inputs: Sequence[Input]) -> None:
    if any(len(each.dataset) for each in inputs if each.dataset.split == 'train'):
        return
    offered = np.concatenate([[], *(dataset.returns for dataset in given if dataset.split == 'train')])
    require(len(offered), 'The sources have no training episodes, and a dataset needs at least one.')
    raise UsageError(
        f'None of the {len(offered):,} training episodes passes the filters. Their returns are from '
        f'{offered.min():g} to {offered.max():g}.'
    )


def _warn_of_emptied_inputs(inputs: Sequence[Input]) -> None:
    """Warns of each source's split that gives nothing, since the merge is then not the mixture that it seems to be."""
    for each in inputs:
        if not each.taken.any() and not each.duplicates:
            _log.warning('The merge takes no episode from the %s split of %s.', each.dataset.split, each.name)


def _write(inputs: Sequence[Input], plan: MergePlan, output: Output) -> Store:
    """Writes those of the planned shards that are missing or damaged, and returns the finished dataset."""
    store = lifecycle.begin(output.folder(), plan.manifest, output.overwrite)
    lacking = set(lifecycle.missing(store, plan.manifest.shard_ids()))
    needed = np.repeat(
        [(part.split, part.index) in lacking for part in plan.parts], [part.episodes for part in plan.parts]
    )
    done = int((~needed).sum())
    try:
        with Progress(len(needed), 'episodes', f'merging {output.name}', initial=done) as progress:
            episodes = _episodes(inputs, plan, needed)
            for part, machine in zip(plan.parts, plan.machines, strict=True):
                shard_id = (part.split, part.index)
                if shard_id in lacking:
                    store.write_shard(shard_id, itertools.islice(episodes, part.episodes), machine=machine)
                    done += part.episodes
                    progress.update_to(done)
    except BaseException:
        lifecycle.abandon(store)
        raise
    store, still_lacking = lifecycle.finish(store)
    if still_lacking:
        raise DataError(f'Shards of {store.path} were removed during the merge; run it again.')
    return store


def _episodes(inputs: Sequence[Input], plan: MergePlan, needed: np.ndarray) -> Iterator[Episode]:
    """Yields episodes as the merged dataset stores them, with their frames still encoded.

    Args:
        needed: one bool for each episode of the merge, in order. Only those marked are read.
    """
    start = 0
    next_id = dict.fromkeys(SPLITS, 0)
    for each, names in zip(inputs, plan.source_names, strict=True):
        count = int(each.taken.sum())
        wanted = needed[start : start + count]
        mask = np.zeros_like(each.taken)
        mask[each.taken] = wanted
        new_ids = next_id[each.dataset.split] + np.flatnonzero(wanted)
        stored = reader.encoded_episodes(each.dataset.select(mask))
        for episode, new_id in zip(stored, new_ids.tolist(), strict=True):
            yield _converted(episode, new_id, each.manifest, names, plan.manifest)
        start += count
        next_id[each.dataset.split] += count


def _converted(episode: Episode, new_id: int, old: Manifest, names: Mapping[str, str], new: Manifest) -> Episode:
    """Returns an episode of the dataset `old` with the id, source and n-step fields that it has in `new`."""
    source, source_id = old.source_of(episode.metadata)
    added = {'episode_id': new_id, SOURCE_NAME: names[source.name], SOURCE_EPISODE_ID: source_id}
    episode = dataclasses.replace(episode, metadata={**episode.metadata, **added})
    return n_step_fields.converted(episode, old, new)
