"""`pixelroll_export.json`: the manifest of the dataset that a Parquet export holds, and the export's files."""

import dataclasses
import json
import pathlib
from collections.abc import Sequence

from ...datagen.core.errors import DataError, require_choice
from ..metadata import manifest as manifests
from ..metadata import typed_json
from ..metadata.manifest import EXPORT_FILE_NAME, Manifest

VERSION = 1  # Raise it when the rows or this file change in a way that an older `import` would misread.
DATA_FOLDER = 'data'


@dataclasses.dataclass(frozen=True)
class SplitFiles:
    """The Parquet files of one split.

    Attributes:
        split: 'train' or 'test'.
        checksums: the SHA-256 of each file, in order.
    """

    split: str
    checksums: tuple[str, ...]

    def __post_init__(self) -> None:
        require_choice("an export's split", self.split, manifests.SPLITS)

    @property
    def pattern(self) -> str:
        """The files' paths within the export, as a glob. It has their count, so it misses those of a larger upload."""
        return f'{DATA_FOLDER}/{self.split}-*-of-{len(self.checksums):05d}.parquet'

    @property
    def paths(self) -> list[str]:
        """The files' paths within the export, in order."""
        return [self.pattern.replace('*', f'{index:05d}') for index in range(len(self.checksums))]


def write(folder: pathlib.Path, manifest: Manifest, splits: Sequence[SplitFiles]) -> None:
    """Writes the listing into the export's folder."""
    fields = {
        'export_version': VERSION,
        'splits': [dataclasses.asdict(files) for files in splits],
        'manifest': json.loads(dataclasses.replace(manifest, tfrecord_copies=()).to_bytes()),
    }
    (folder / EXPORT_FILE_NAME).write_text(json.dumps(fields, indent=1) + '\n')


def read(folder: pathlib.Path) -> tuple[Manifest, tuple[SplitFiles, ...]]:
    """Returns the manifest and the files of the export in a folder. Raises DataError if they cannot be understood."""
    path = folder / EXPORT_FILE_NAME
    try:
        with path.open('rb') as file:
            fields = json.loads(file.read(2 * manifests.MAX_BYTES))
        if fields['export_version'] > VERSION:
            raise DataError(f'{path} comes from a newer pixelroll; upgrade this one.')
        splits = typed_json.decode(tuple[SplitFiles, ...], fields['splits'], 'splits')
        manifest = Manifest.from_bytes(json.dumps(fields['manifest']).encode(), str(path))
        names = [files.split for files in splits]
        if not manifest.complete or not names or names != [name for name in manifests.SPLITS if name in names]:
            raise ValueError('its splits are not those of a finished dataset')
    except (ValueError, KeyError, TypeError, RecursionError, OSError) as error:
        raise DataError(f'{path} is damaged ({error!r:.200}); download or export it again.') from error
    return manifest, splits
