"""A dataset's manifest, shards and receipts in their folder.

Workers never coordinate. Each publishes a shard and then a receipt for it; whoever finds every planned shard accounted
for moves the receipts into the manifest.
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
from ..metadata import manifest as manifests
from ..metadata import provenance, typed_json
from ..metadata.manifest import Manifest, Shard
from .folder import REPLACEMENT, WORK, Folder, open_folder, sha256_of

TFDS_FILES = ('features.json', 'dataset_info.json')
CARD = 'card.html'
DERIVED_FILES = (*TFDS_FILES[::-1], 'metadata.json', CARD)  # Made from the manifest. Remove them in this order.
_MARKER_SUFFIX = '.json'


@dataclasses.dataclass(frozen=True)
class _CompletionMarker:
    recipe: str
    shard: Shard


def read_manifest(folder: Folder) -> Manifest | None:
    data = folder.read(manifests.FILE_NAME, manifests.MAX_BYTES)
    return None if data is None else Manifest.from_bytes(data, folder.where(manifests.FILE_NAME))


@functools.lru_cache(maxsize=4)
def _manifest_with_stamp(location: str, stamp: str | None) -> Manifest | None:
    """Reads a manifest once for each stamp. It grows with the dataset, and is checked before every shard is stored."""
    return read_manifest(open_folder(location))


def find(path: str | os.PathLike[str]) -> 'Store':
    """Opens `<save_dir>/<name>`, its version folder or its manifest."""
    location = paths.absolute(path).removesuffix(f'/{manifests.FILE_NAME}')
    for folder in map(open_folder, [*(f'{location}/{version}' for version in manifests.VERSION_FOLDERS), location]):
        if manifest := read_manifest(folder):
            return Store(folder, manifest)
    raise UsageError(f'There is no dataset at {os.fspath(path)}; give <save_dir>/<name>, as `generate` printed it.')


@dataclasses.dataclass(frozen=True)
class Store:
    """With `copies`, the shards meant are the TFRecord copies of a numpy dataset."""

    folder: Folder
    manifest: Manifest
    copies: bool = False

    @property
    def format(self) -> str:
        return 'tfrecord' if self.copies else self.manifest.format

    @property
    def path(self) -> str:
        return self.folder.location.removesuffix(f'/{REPLACEMENT}').removesuffix(f'/{manifests.TFDS_VERSION}')

    @property
    def listed(self) -> tuple[Shard, ...]:
        return self.manifest.tfrecord_copies if self.copies else self.manifest.shards

    def name(self, shard_id: tuple[str, int]) -> str:
        return self.manifest.shard_name(*shard_id, self.format)

    def refreshed(self) -> 'Store':
        """The store as it is now; other workers may have finished or grown it."""
        return self._with_current(read_manifest(self.folder))

    def _with_current(self, manifest: Manifest | None) -> 'Store':
        if manifest is None or manifest.recipe_digest != self.manifest.recipe_digest:
            raise DataError(f'{self.path} was removed or replaced during this run; let only one plan write there.')
        return dataclasses.replace(self, manifest=manifest)

    def write_shard(
        self, shard_id: tuple[str, int], episodes: Iterable[Episode], original: Shard | None = None
    ) -> Shard:
        """A copy names its `original`."""
        lengths = []

        def counted() -> Iterator[Episode]:
            for episode in episodes:
                lengths.append(len(episode))
                yield episode

        def fill(file: BinaryIO) -> Shard:
            formats.write(self.format, file, counted(), self.manifest.schema, self.manifest.compression)
            size = file.seek(0, os.SEEK_END)
            origin = (original.machine, original.sha256) if original else (provenance.machine(), None)
            shard = Shard(
                *shard_id,
                len(lengths),
                sum(lengths),
                size,
                sha256_of(file),
                *origin,
                format_version=manifests.FORMAT_VERSION,
            )
            # Check the manifest at the last moment, because a forgotten job can outlive its dataset.
            current = _manifest_with_stamp(self.folder.location, self.folder.stamp(manifests.FILE_NAME))
            if not self._with_current(current).wants(shard):
                raise DataError(f'{self.path} changed during this run; let only one plan write there.')
            return shard

        shard = self.folder.publish(self.name(shard_id), fill)
        marker = dataclasses.asdict(_CompletionMarker(self.manifest.recipe_digest, shard))
        self.folder.write(f'{WORK}/{self.name(shard_id)}{_MARKER_SUFFIX}', json.dumps(marker).encode())
        return shard

    def marker(self, shard_id: tuple[str, int]) -> Shard | None:
        """None also for a receipt that is damaged, or belongs to another plan: its shard is then written again."""
        try:
            fields = json.loads(self.folder.read(f'{WORK}/{self.name(shard_id)}{_MARKER_SUFFIX}', 4096) or b'')
            marker = typed_json.decode(_CompletionMarker, fields, 'receipt')
        except (ValueError, RecursionError):
            return None
        valid = marker.recipe == self.manifest.recipe_digest and marker.shard.shard_id == shard_id
        return marker.shard if valid and self.wants(marker.shard) else None

    def wants(self, shard: Shard) -> bool:
        return self.manifest.is_current_copy(shard) if self.copies else self.manifest.is_planned(shard)

    def shard_ids(self) -> list[tuple[str, int]]:
        """Returns the split and index of every shard: those planned or, with no plan, those appended so far."""
        shard_ids = self.manifest.shard_ids()
        if self.manifest.complete or self.manifest.command in ('generate', 'rerender'):
            return shard_ids
        markers = self.folder.sizes(WORK)
        appended = []
        for split in manifests.SPLITS:
            count = len(self.manifest.split(split))
            while self.name((split, count)) + _MARKER_SUFFIX in markers:
                count += 1
            appended += [(split, index) for index in range(count)]
        return appended

    def claimed(self) -> list[tuple[str, int]]:
        """The shards that are listed or have a receipt, from one listing and without reading any."""
        listed, markers = {shard.shard_id for shard in self.listed}, self.folder.sizes(WORK)
        return [
            shard_id
            for shard_id in self.shard_ids()
            if shard_id in listed or self.name(shard_id) + _MARKER_SUFFIX in markers
        ]

    def finished(self, shard_ids: Iterable[tuple[str, int]]) -> list[Shard]:
        """Those of `places` that are accounted for, and whose files are there at the right size."""
        listed = {shard.shard_id: shard for shard in self.listed}
        markers, sizes = self.folder.sizes(WORK), self.folder.sizes()
        found = (
            (self.marker(shard_id) if self.name(shard_id) + _MARKER_SUFFIX in markers else None) or listed.get(shard_id)
            for shard_id in shard_ids
        )
        return [shard for shard in found if shard and sizes.get(self.name(shard.shard_id)) == shard.bytes]

    def has_finished(self, shard_id: tuple[str, int]) -> bool:
        """Whether a worker has written this shard since the manifest was."""
        shard = self.marker(shard_id)
        return shard is not None and self.is_intact(shard)

    def is_intact(self, shard: Shard) -> bool:
        try:
            return shard.has_checksum(self.folder.sha256(self.name(shard.shard_id)))
        except FileNotFoundError:
            return False

    def save(self, manifest: Manifest) -> 'Store':
        self.folder.write(manifests.FILE_NAME, manifest.to_bytes())
        return dataclasses.replace(self, manifest=manifest)

    def remove_markers(self) -> None:
        """Those of the shards that the manifest lists."""
        listed = {self.name(shard.shard_id) + _MARKER_SUFFIX for shard in self.listed}
        self.folder.remove([f'{WORK}/{name}' for name in self.folder.sizes(WORK) if name in listed])
        self.folder.tidy(any_host=True)


def shard_names(folder: Folder) -> list[str]:
    """Returns the names of the shard files in a folder, whichever dataset they belong to."""
    return [name for name in folder.sizes() if manifests.SHARD_PATTERN.fullmatch(name)]


def erase_receipts(folder: Folder) -> None:
    """Removes every receipt in a folder, whichever dataset it belongs to."""
    names = [
        name for name in folder.sizes(WORK) if manifests.SHARD_PATTERN.fullmatch(name.removesuffix(_MARKER_SUFFIX))
    ]
    folder.remove([f'{WORK}/{name}' for name in names])


def erase(folder: Folder) -> None:
    """Removes what pixelroll writes and nothing else. The manifest goes last: until then the rest is accounted for."""
    folder.remove(DERIVED_FILES)
    erase_receipts(folder)
    folder.remove([*shard_names(folder), manifests.FILE_NAME])
