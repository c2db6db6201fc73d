"""Reads and writes the files in a dataset's folder: its manifest, its shards and their completion markers.

Workers never coordinate. Each publishes a shard, its section of the index, and then a completion marker: a small file
with the shard's counts and checksum. Whichever worker finds every planned shard finished moves those entries into
the manifest.
"""

import dataclasses
import functools
import json
import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ...datagen.core import paths
from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, UsageError
from .. import formats
from ..formats.protocol import ShardFormat
from ..metadata import manifest as manifests
from ..metadata import provenance, recipe, typed_json
from ..metadata.manifest import Manifest, Shard
from ..metadata.plan import ShardId
from . import previews
from .folder import REPLACEMENT, WORK, Folder, open_folder, sha256_of
from .shard_index import ShardIndex

TFDS_FILES = ('features.json', 'dataset_info.json')
CARD = 'card.html'
DERIVED_FILES = (*TFDS_FILES[::-1], 'metadata.json', CARD)  # Made from the manifest. Remove them in this order.
INDEX = 'index.bin'
SECTION_SUFFIX = '.index'  # Of a shard's section of the index, which waits in WORK until the dataset is finished.
_MARKER_SUFFIX = '.json'


@dataclasses.dataclass(frozen=True)
class _CompletionMarker:
    """Says that a shard is written. `recipe` is the digest of the recipe that it was written for."""

    recipe: str
    shard: Shard


def read_manifest(folder: Folder) -> Manifest | None:
    """Returns the manifest in a folder, or None if there is none. Raises DataError if it cannot be understood."""
    data = folder.read(manifests.FILE_NAME, manifests.MAX_BYTES)
    if data is None:
        return None
    where = folder.where(manifests.FILE_NAME)
    manifest = Manifest.from_bytes(data, where)
    known = formats.FORMATS.get(manifest.format)
    if known is None or manifest.compression not in known.compressions:
        raise DataError(
            f'{where} is damaged, or comes from a newer pixelroll: this one has no format {manifest.format!r:.40} with '
            f'the compression {manifest.compression!r:.40}. Restore the file, or upgrade pixelroll.'
        )
    return manifest


@functools.lru_cache(maxsize=4)
def _manifest_with_stamp(location: str, stamp: str | None) -> Manifest | None:
    """Caches a manifest until its file changes. It is checked before every shard is stored, and can be large."""
    return read_manifest(open_folder(location))


def find(path: str | os.PathLike[str]) -> 'Store':
    """Returns the store at `<save_dir>/<name>`, or at its version folder or manifest. Raises UsageError if none."""
    location = paths.absolute(path).removesuffix(f'/{manifests.FILE_NAME}')
    for folder in map(open_folder, [*(f'{location}/{version}' for version in manifests.VERSION_FOLDERS), location]):
        if manifest := read_manifest(folder):
            previews.refuse_misplaced(folder.location, manifest)
            return Store(folder, manifest)
    given = os.fspath(path)
    if open_folder(location).stamp(manifests.EXPORT_FILE_NAME) is not None:
        raise UsageError(
            f"{given} is a Parquet export. Read it with Hugging Face's datasets.load_dataset, or convert it with "
            '`pixelroll import`.'
        )
    if paths.is_hub_repository(location):
        raise UsageError(
            f'There is no dataset at {given}; give hf://datasets/USER/REPO, and the folder within it if there is one. '
            'For a private repository, first run `hf auth login`.'
        )
    raise UsageError(f'There is no dataset at {given}; give <save_dir>/<name>, the folder that it was written to.')


@dataclasses.dataclass(frozen=True)
class Store:
    """A dataset's folder, with its manifest as it was last read.

    Attributes:
        copies: work on the TFRecord copies that `package` makes of a dataset, in place of its own shards.
    """

    folder: Folder
    manifest: Manifest
    copies: bool = False

    @property
    def format(self) -> str:
        """The name of the shards' format."""
        return formats.TFRECORD.name if self.copies else self.manifest.format

    @property
    def shard_format(self) -> ShardFormat:
        """The object that writes and reads the shards."""
        return formats.FORMATS[self.format]

    @property
    def path(self) -> str:
        """The dataset's location as users give it: `<save_dir>/<name>`."""
        return self.folder.location.removesuffix(f'/{REPLACEMENT}').removesuffix(f'/{manifests.TFDS_VERSION}')

    @property
    def listed(self) -> tuple[Shard, ...]:
        """The shards that the manifest lists."""
        return self.manifest.tfrecord_copies if self.copies else self.manifest.shards

    def name(self, shard_id: ShardId) -> str:
        """Returns a shard's file name."""
        return formats.shard_name(self.shard_format, self.manifest.name, shard_id)

    def repair_advice(self) -> str:
        """Returns what a user should do about a damaged shard, as a clause for an error message."""
        if self.copies:
            return 'run `package` again to repair it'
        if self.manifest.command in ('train', 'write'):  # Nothing can make the same episodes again.
            return 'restore it from a copy'
        return f'run the same `{self.manifest.command}` command again to repair it'

    def refreshed(self) -> 'Store':
        """Returns the store with its manifest read again. Other workers may have finished or extended the dataset."""
        return self._with_current(read_manifest(self.folder))

    def _with_current(self, manifest: Manifest | None) -> 'Store':
        if manifest is None or manifest.recipe_digest != self.manifest.recipe_digest:
            raise DataError(f'{self.path} was removed or replaced during this run; let only one plan write there.')
        return dataclasses.replace(self, manifest=manifest)

    def write_shard(
        self, shard_id: ShardId, episodes: Iterable[Episode], original: Shard | None = None, machine: str | None = None
    ) -> Shard:
        """Writes the episodes as one shard, with its section of the index and its marker, and returns its entry.

        Args:
            shard_id: the shard's split and index.
            episodes: read once, as they are written.
            original: for a TFRecord copy, the shard that it is copied from.
            machine: for episodes copied from another dataset, the machine that simulated them.

        Raises:
            DataError: the dataset was replaced or changed meanwhile, and has no use for this shard.
        """
        lengths = []

        def counted() -> Iterator[Episode]:
            for episode in episodes:
                lengths.append(len(episode))
                yield episode

        def fill(file: BinaryIO) -> tuple[Shard, ShardIndex | None]:
            self.shard_format.write(file, counted(), self.manifest.schema, self.manifest.compression)
            shard = Shard(
                *shard_id,
                episodes=len(lengths),
                steps=sum(lengths),
                bytes=file.seek(0, os.SEEK_END),
                sha256=sha256_of(file),
                machine=machine or (original.machine if original else provenance.machine()),
                source=original.sha256 if original else None,
                format_version=manifests.FORMAT_VERSION,
            )
            index = None if self.copies else ShardIndex.build(file, self.shard_format, self.manifest.schema)
            # Check the manifest at the last moment, because a forgotten job can outlive its dataset.
            current = _manifest_with_stamp(self.folder.location, self.folder.stamp(manifests.FILE_NAME))
            if not self._with_current(current).wants(shard):
                raise DataError(f'{self.path} changed during this run; let only one plan write there.')
            return shard, index

        shard, index = self.folder.publish(self.name(shard_id), fill)
        if index:
            section = index.to_bytes(shard, self.shard_format, self.manifest.schema)
            self.folder.write(f'{WORK}/{self.name(shard_id)}{SECTION_SUFFIX}', section)
        marker = dataclasses.asdict(_CompletionMarker(self.manifest.recipe_digest, shard))
        self.folder.write(f'{WORK}/{self.name(shard_id)}{_MARKER_SUFFIX}', json.dumps(marker).encode())
        return shard

    def marker(self, shard_id: ShardId) -> Shard | None:
        """Returns the entry in a shard's completion marker.

        Returns None if the marker is missing, damaged or from another plan. The shard is then written again.
        """
        try:
            fields = json.loads(self.folder.read(f'{WORK}/{self.name(shard_id)}{_MARKER_SUFFIX}', 4096) or b'')
            marker = typed_json.decode(_CompletionMarker, fields, 'marker')
        except (ValueError, RecursionError):
            return None
        valid = marker.recipe == self.manifest.recipe_digest and marker.shard.shard_id == shard_id
        return marker.shard if valid and self.wants(marker.shard) else None

    def wants(self, shard: Shard) -> bool:
        """Returns whether the manifest has a use for this shard: it is as planned, or a copy of a current shard."""
        return self.manifest.is_current_copy(shard) if self.copies else self.manifest.is_planned(shard)

    def shard_ids(self) -> list[ShardId]:
        """Returns the split and index of every shard: those planned or, with no plan, those appended so far."""
        shard_ids = self.manifest.shard_ids()
        if self.manifest.complete or self.manifest.has_planned_shards:
            return shard_ids
        markers = self.folder.sizes(WORK)
        appended = []
        for split in manifests.SPLITS:
            count = len(self.manifest.split(split))
            while self.name((split, count)) + _MARKER_SUFFIX in markers:
                count += 1
            appended += [(split, index) for index in range(count)]
        return appended

    def claimed(self) -> list[ShardId]:
        """Returns the ids of the shards that are listed or have a completion marker. It opens no file."""
        listed = {shard.shard_id for shard in self.listed}
        markers = self.folder.sizes(WORK)
        return [
            shard_id
            for shard_id in self.shard_ids()
            if shard_id in listed or self.name(shard_id) + _MARKER_SUFFIX in markers
        ]

    def finished(self, shard_ids: Iterable[ShardId]) -> list[Shard]:
        """Returns the entries of those shards that are listed or marked complete, and whose files have that size."""
        listed = {shard.shard_id: shard for shard in self.listed}
        markers = self.folder.sizes(WORK)
        sizes = self.folder.sizes()
        found = []
        for shard_id in shard_ids:
            name = self.name(shard_id)
            marked = self.marker(shard_id) if name + _MARKER_SUFFIX in markers else None
            shard = marked or listed.get(shard_id)
            if shard and sizes.get(name) == shard.bytes:
                found.append(shard)
        return found

    def has_finished(self, shard_id: ShardId) -> bool:
        """Returns whether a shard has a completion marker, and a file that matches the marker's checksum."""
        shard = self.marker(shard_id)
        return shard is not None and self.is_intact(shard)

    def is_intact(self, shard: Shard) -> bool:
        """Returns whether the shard's file exists and matches its checksum."""
        try:
            return shard.has_checksum(self.folder.sha256(self.name(shard.shard_id)))
        except FileNotFoundError:
            return False

    def save(self, manifest: Manifest) -> 'Store':
        """Writes the manifest, and returns the store with it."""
        self.folder.write(manifests.FILE_NAME, manifest.to_bytes())
        return dataclasses.replace(self, manifest=manifest)

    def remove_markers(self) -> None:
        """Removes the completion markers of the shards that the manifest lists, and abandoned temporary files."""
        listed = {self.name(shard.shard_id) + _MARKER_SUFFIX for shard in self.listed}
        self.folder.remove([f'{WORK}/{name}' for name in self.folder.sizes(WORK) if name in listed])
        self.folder.tidy(any_host=True)


def shard_names(folder: Folder) -> list[str]:
    """Returns the names of the shard files in a folder, whichever dataset they belong to."""
    return [name for name in folder.sizes() if formats.is_shard_name(name)]


def erase_markers(folder: Folder) -> None:
    """Removes every completion marker in a folder, whichever dataset it belongs to."""
    names = [name for name in folder.sizes(WORK) if formats.is_shard_name(name.removesuffix(_MARKER_SUFFIX))]
    folder.remove([f'{WORK}/{name}' for name in names])


def erase_sections(folder: Folder) -> None:
    """Removes the sections of the index that workers have left in a folder."""
    sections = [name for name in folder.sizes(WORK) if name.endswith(SECTION_SUFFIX)]
    folder.remove([f'{WORK}/{name}' for name in sections if formats.is_shard_name(name.removesuffix(SECTION_SUFFIX))])


def erase(folder: Folder) -> None:
    """Removes the files that pixelroll writes, and no others. The manifest goes last, since it explains the rest."""
    folder.remove(DERIVED_FILES)
    erase_markers(folder)
    erase_sections(folder)
    folder.remove([INDEX, *shard_names(folder), recipe.FILE_NAME, manifests.FILE_NAME])
