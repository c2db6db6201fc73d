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

from ..datagen import remote
from ..datagen.episode import Episode
from ..datagen.errors import DataError, UsageError
from . import formats, provenance, typed_json
from . import manifest as manifests
from .folder import WORK, Folder, open_folder, sha256_of
from .manifest import Manifest, Shard

TFDS_FILES = ('features.json', 'dataset_info.json')
CARD = 'card.html'
_RECEIPT = '.json'
_parse_manifest = functools.lru_cache(maxsize=1)(Manifest.from_bytes)  # It is read again for every shard.


@dataclasses.dataclass(frozen=True)
class _Receipt:
    recipe: str
    shard: Shard


def read_manifest(folder: Folder) -> Manifest | None:
    data = folder.read(manifests.FILE_NAME, manifests.MAX_BYTES)
    return None if data is None else _parse_manifest(data, folder.where(manifests.FILE_NAME))


def find(path: str | os.PathLike[str]) -> 'Store':
    """Opens `<save_dir>/<name>`, its version folder or its manifest."""
    location = remote.absolute(path).removesuffix(f'/{manifests.FILE_NAME}')
    for folder in (open_folder(f'{location}/{manifests.TFDS_VERSION}'), open_folder(location)):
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
        return self.folder.location.removesuffix(f'/{manifests.TFDS_VERSION}')

    @property
    def listed(self) -> tuple[Shard, ...]:
        return self.manifest.tfrecord_copies if self.copies else self.manifest.shards

    def name(self, place: tuple[str, int]) -> str:
        return self.manifest.shard_name(*place, self.format)

    def refreshed(self) -> 'Store':
        """The store as it is now; other workers may have finished or grown it."""
        manifest = read_manifest(self.folder)
        if manifest is None or manifest.recipe_digest != self.manifest.recipe_digest:
            raise DataError(f'{self.path} was removed or replaced during this run; let only one plan write there.')
        return dataclasses.replace(self, manifest=manifest)

    def write_shard(self, place: tuple[str, int], episodes: Iterable[Episode], original: Shard | None = None) -> Shard:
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
            shard = Shard(*place, len(lengths), sum(lengths), size, sha256_of(file), *origin)
            if not self.refreshed().wants(shard):  # At the last moment: a forgotten job can outlive its dataset.
                raise DataError(f'{self.path} changed during this run; let only one plan write there.')
            return shard

        shard = self.folder.publish(self.name(place), fill)
        receipt = dataclasses.asdict(_Receipt(self.manifest.recipe_digest, shard))
        self.folder.write(f'{WORK}/{self.name(place)}{_RECEIPT}', json.dumps(receipt).encode())
        return shard

    def receipt(self, place: tuple[str, int]) -> Shard | None:
        """None also for a receipt that is damaged, or belongs to another plan: its shard is then written again."""
        try:
            fields = json.loads(self.folder.read(f'{WORK}/{self.name(place)}{_RECEIPT}', 4096) or b'')
            receipt = typed_json.decode(_Receipt, fields, 'receipt')
        except (ValueError, RecursionError):
            return None
        valid = receipt.recipe == self.manifest.recipe_digest and receipt.shard.place == place
        return receipt.shard if valid and self.wants(receipt.shard) else None

    def wants(self, shard: Shard) -> bool:
        return self.manifest.is_current_copy(shard) if self.copies else self.manifest.is_planned(shard)

    def places(self) -> list[tuple[str, int]]:
        return self.manifest.places()

    def claimed(self) -> list[tuple[str, int]]:
        """The shards that are listed or have a receipt, from one listing and without reading any."""
        listed, receipts = {shard.place for shard in self.listed}, self.folder.sizes(WORK)
        return [place for place in self.places() if place in listed or self.name(place) + _RECEIPT in receipts]

    def finished(self, places: Iterable[tuple[str, int]]) -> list[Shard]:
        """Those of `places` that are accounted for, and whose files are there at the right size."""
        listed = {shard.place: shard for shard in self.listed}
        receipts, sizes = self.folder.sizes(WORK), self.folder.sizes()
        found = (
            (self.receipt(place) if self.name(place) + _RECEIPT in receipts else None) or listed.get(place)
            for place in places
        )
        return [shard for shard in found if shard and sizes.get(self.name(shard.place)) == shard.bytes]

    def has_finished(self, place: tuple[str, int]) -> bool:
        """Whether a worker has written this shard since the manifest was."""
        shard = self.receipt(place)
        return shard is not None and self.is_intact(shard)

    def is_intact(self, shard: Shard) -> bool:
        try:
            return self.folder.sha256(self.name(shard.place)) == shard.sha256
        except FileNotFoundError:
            return False

    def save(self, manifest: Manifest) -> 'Store':
        self.folder.write(manifests.FILE_NAME, manifest.to_bytes())
        return dataclasses.replace(self, manifest=manifest)

    def remove_receipts(self) -> None:
        """Those of the shards that the manifest lists."""
        listed = {self.name(shard.place) + _RECEIPT for shard in self.listed}
        self.folder.remove([f'{WORK}/{name}' for name in self.folder.sizes(WORK) if name in listed])
        self.folder.tidy(any_host=True)


def erase(folder: Folder) -> None:
    """Removes what pixelroll writes and nothing else. The manifest goes last: until then the rest is accounted for."""
    receipts = [name for name in folder.sizes(WORK) if manifests.SHARD_PATTERN.fullmatch(name.removesuffix(_RECEIPT))]
    shards = filter(manifests.SHARD_PATTERN.fullmatch, folder.sizes())
    folder.remove([*TFDS_FILES[::-1], *(f'{WORK}/{name}' for name in receipts), *shards, CARD, manifests.FILE_NAME])
