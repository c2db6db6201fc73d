"""Restores the dataset that a Parquet export holds, with its plan and provenance, so that it still verifies."""

import dataclasses
import hashlib
import itertools
import pathlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, require
from ...datagen.core.progress import Progress
from ..metadata import checks
from ..metadata.manifest import EXPORT_FILE_NAME, Manifest, Shard
from ..metadata.origin import Origin
from ..storage import lifecycle, stream
from ..storage import store as stores
from ..storage.folder import sha256_of
from ..storage.output import Output
from ..storage.store import Store
from . import n_step_fields, parquet_listing, parquet_rows
from .parquet_listing import SplitFiles

FORMAT = 'parquet'
_REMEDY = 'download or export it again'


@dataclasses.dataclass(frozen=True)
class Export:
    """A Parquet export on the local disk.

    Attributes:
        folder: where it is.
        manifest: that of the exported dataset, without any split that the export left out.
        splits: its Parquet files.
    """

    folder: pathlib.Path
    manifest: Manifest
    splits: Sequence[SplitFiles]


def is_export(path: pathlib.Path) -> bool:
    """Returns whether `path` is the folder of a Parquet export."""
    return (path / EXPORT_FILE_NAME).is_file()


def open_export(folder: pathlib.Path) -> Export:
    """Reads an export's listing. Raises DataError if that is damaged, and UsageError if it has no training split."""
    manifest, splits = parquet_listing.read(folder)
    names = [files.split for files in splits]
    require('train' in names, f'{folder} has no training split, which a dataset needs; export it without `split`.')
    return Export(folder, manifest if 'test' in names else _without_test_split(manifest), splits)


def restore(export: Export, output: Output) -> Store:
    """Writes the export's episodes as a dataset with the exported one's shards and history, and returns it.

    In the exported dataset's format and n-step settings, the shards get the bytes that they had.

    Raises:
        DataError: a file is missing or damaged. The checksums are checked before anything is written.
        UsageError: another dataset has that name.
    """
    old = export.manifest
    _check_files(export)
    settings = output.manifest(old.schema, None)
    wanted = dataclasses.replace(
        old, name=output.name, format=output.format, compression=settings.compression, n_step=output.n_step,
        discount=output.discount, complete=False, shards=(),
    )  # fmt: skip
    existing = None if output.overwrite else stores.read_manifest(output.folder())
    if existing and existing.complete:
        store = Store(output.folder(), existing)
        same = (existing.recipe_digest, existing.content_digest) == (wanted.recipe_digest, old.content_digest)
        if same and all(map(store.is_intact, existing.shards)):
            return lifecycle.finish(store)[0]
        stream.require_free(output)

    # Until it is complete the dataset is an import, so that no other command takes it for its own unfinished work.
    digest = hashlib.sha256(repr(export.splits).encode()).hexdigest()
    importing = dataclasses.replace(wanted, plan=None, origin=Origin('import', old.name, digest, FORMAT))
    store = lifecycle.begin(output.folder(), importing, output.overwrite)
    try:
        shards = tuple(_write_shards(export, store))
    except BaseException:
        lifecycle.abandon(store)
        raise
    complete = lifecycle.revise(store.refreshed(), plan=old.plan, origin=old.origin, shards=shards, complete=True)
    return lifecycle.finish(complete)[0]


def _without_test_split(manifest: Manifest) -> Manifest:
    plan = manifest.plan and dataclasses.replace(manifest.plan, test_episodes=0)
    origin = manifest.origin
    if origin:
        origin = dataclasses.replace(origin, parts=tuple(part for part in origin.parts if part.split == 'train'))
    return dataclasses.replace(manifest, plan=plan, origin=origin, shards=tuple(manifest.split('train')))


def _check_files(export: Export) -> None:
    listed = [pair for files in export.splits for pair in zip(files.paths, files.checksums, strict=True)]
    with Progress(len(listed), 'files', 'checking') as progress:
        for done, (name, checksum) in enumerate(listed, 1):
            path = export.folder / name
            if not path.is_file():
                raise DataError(f'{path} is missing; {_REMEDY}.')
            with path.open('rb') as file:
                if sha256_of(file) != checksum:
                    raise DataError(f'{path} does not match its checksum in {EXPORT_FILE_NAME}; {_REMEDY}.')
            progress.update_to(done)


def _write_shards(export: Export, store: Store) -> Iterator[Shard]:
    """Writes each shard with the episodes that it had in the exported dataset, and yields its manifest entry."""
    old = export.manifest
    contradiction = DataError(f'The files of {export.folder} lack the episodes of its {EXPORT_FILE_NAME}; {_REMEDY}.')

    def take(episodes: Iterator[Episode], shard: Shard) -> Iterator[Episode]:
        lengths = []
        for episode in itertools.islice(episodes, shard.episodes):
            if problem := store.shard_format.size_problem(old.schema, len(episode)):
                raise DataError(f"{problem}; give `format='numpy'`.")
            lengths.append(len(episode))
            yield n_step_fields.converted(episode, old, store.manifest)
        if (len(lengths), sum(lengths)) != (shard.episodes, shard.steps):
            raise contradiction

    done = 0
    with Progress(sum(shard.episodes for shard in old.shards), 'episodes', f'importing {store.manifest.name}') as bar:
        for files in export.splits:
            episodes = (episode for name in files.paths for episode in _episodes(export.folder / name, old))
            for shard in old.split(files.split):
                yield store.write_shard(shard.shard_id, take(episodes, shard), machine=shard.machine)
                done += shard.episodes
                bar.update_to(done)
            if next(episodes, None) is not None:
                raise contradiction


def _episodes(path: pathlib.Path, manifest: Manifest) -> Iterator[Episode]:
    """Yields the checked episodes of one file. Memory holds one row group and one episode at a time."""
    try:
        with pq.ParquetFile(path) as file:
            if not file.schema_arrow.equals(parquet_rows.arrow_schema(manifest.schema)):
                raise ValueError(f'its columns are not those that {EXPORT_FILE_NAME} describes')
            for rows in _rows_by_episode(file):
                episode = parquet_rows.to_episode(rows, manifest.schema)
                if problem := checks.first_problem(episode, manifest):
                    raise ValueError(f'in episode {episode.metadata["episode_id"]}, {problem}')
                yield episode
    except (ValueError, OSError, pa.ArrowException) as error:
        raise DataError(f'{path} cannot be read ({error}); {_REMEDY}.') from error


def _rows_by_episode(file: pq.ParquetFile) -> Iterator[pa.Table]:
    pieces = []
    for index in range(file.num_row_groups):
        group = file.read_row_group(index, use_threads=False)
        start = 0
        for stop in (np.flatnonzero(group['is_last'].to_numpy()) + 1).tolist():
            yield pa.concat_tables([*pieces, group.slice(start, stop - start)])
            pieces = []
            start = stop
        if start < group.num_rows:
            pieces.append(group.slice(start))
    if pieces:
        raise ValueError('its last episode is cut short')
