"""Writes a dataset as a folder of Parquet files that Hugging Face's `datasets` loads, and that the Hub can host."""

import itertools
import pathlib
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from ...datagen.core.progress import Progress
from ..metadata import recipe
from ..metadata.schema import Schema
from ..reading import reader
from ..reading.reader import Dataset
from ..storage.folder import sha256_of
from ..storage.store import Store
from . import parquet_card, parquet_listing, parquet_rows
from .export_source import name_of
from .parquet_listing import SplitFiles

# A streaming reader, and the Hub's viewer, fetch a whole row group to get one row.
_GROUP_BYTES = 16 * 2**20  # Before compression: about 780 frames of 84x84.
_MAX_GROUP_ROWS = 20_000
_FILE_BYTES = 256 * 2**20  # A file ends with the episode that brings it to this size.


def write(store: Store, splits: Mapping[str, Dataset], folder: pathlib.Path) -> None:
    """Writes the export of these splits of a dataset into `folder`, which must not exist yet."""
    manifest = store.manifest
    name = name_of(store)
    (folder / parquet_listing.DATA_FOLDER).mkdir(parents=True)
    with Progress(sum(map(len, splits.values())), 'episodes', f'exporting {name}') as progress:
        done = itertools.count(1)

        def tables(dataset: Dataset) -> Iterator[pa.Table]:
            for episode in reader.encoded_episodes(dataset):
                yield parquet_rows.to_table(episode, manifest.schema)
                progress.update_to(next(done))

        written = [_write_split(folder, split, tables(dataset), manifest.schema) for split, dataset in splits.items()]
    parquet_listing.write(folder, manifest, written)
    toml = recipe.to_toml(manifest)
    if toml:
        (folder / recipe.FILE_NAME).write_bytes(toml)
    card = parquet_card.render(name, manifest, splits, written, toml.decode() if toml else None)
    (folder / 'README.md').write_text(card, encoding='utf-8', errors='replace')


def _write_split(folder: pathlib.Path, split: str, episodes: Iterator[pa.Table], schema: Schema) -> SplitFiles:
    """Writes one split's episodes as files of whole episodes, and returns their listing."""
    unnamed = []  # A file's name has the number of files, which is known only at the end.
    checksums = []
    for first in episodes:
        unnamed.append(folder / f'{len(unnamed)}.parquet')
        _write_file(unnamed[-1], _fill_file(first, episodes), schema)
        with unnamed[-1].open('rb') as file:
            checksums.append(sha256_of(file))
    files = SplitFiles(split, tuple(checksums))
    for path, name in zip(unnamed, files.paths, strict=True):
        path.rename(folder / name)
    return files


def _fill_file(first: pa.Table, others: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Yields `first`, and takes as many of `others` as make up a file."""
    size = 0
    for episode in itertools.chain([first], others):
        yield episode
        size += episode.nbytes
        if size >= _FILE_BYTES:
            return


def _write_file(path: pathlib.Path, episodes: Iterable[pa.Table], schema: Schema) -> None:
    row_bytes = sum(column.row_bytes for column in schema.columns.values())
    group_rows = max(1, min(_MAX_GROUP_ROWS, _GROUP_BYTES // row_bytes))
    columns = parquet_rows.arrow_schema(schema)
    metadata = [parquet_rows.metadata_name(name) for name in schema.metadata]
    with pq.ParquetWriter(
        path,
        columns,
        compression='zstd',
        use_dictionary=metadata,  # pyright: ignore[reportArgumentType]
        # With statistics, a reader's filter skips whole row groups.
        write_statistics=[*metadata, 'step', 'reward'],  # pyright: ignore[reportArgumentType]
        write_page_index=True,
    ) as writer:
        pending = columns.empty_table()
        for episode in episodes:
            pending = pa.concat_tables([pending, episode])
            while pending.num_rows >= group_rows:
                writer.write_table(pending.slice(0, group_rows))
                pending = pending.slice(group_rows)
        if pending.num_rows:
            writer.write_table(pending)
