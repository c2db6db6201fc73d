"""Where a new dataset goes, and in what form."""

import dataclasses
from typing import Any

from ...datagen.core import paths
from ...datagen.core.config import EnvConfig
from ..metadata import manifest as manifests
from ..metadata.manifest import Manifest
from ..metadata.schema import Schema
from .folder import Folder, open_folder
from .store import read_manifest


@dataclasses.dataclass(frozen=True)
class Output:
    save_dir: str
    name: str
    format: str = 'tfrecord'
    compression: str = 'png'
    n_step: int = 1
    discount: float = 0.99
    overwrite: bool = False

    def __post_init__(self) -> None:
        manifests.check_settings(self.name, self.format, self.compression, self.n_step, self.discount)

    def folder(self) -> Folder:
        return open_folder(f'{paths.absolute(self.save_dir)}/{self.name}/{manifests.TFDS_VERSION}')

    def manifest(self, schema: Schema, env: EnvConfig | None, **fields: Any) -> Manifest:
        """Returns the manifest of the dataset to write.

        A dataset that is resumed, extended or repaired keeps the clipped colours that it was begun with, so that the
        command that made it still works and all its episodes are alike.

        Args:
            fields: the other fields of `Manifest`.
        """
        env = env and dataclasses.replace(env, background_dir=None)
        if env and env.distractor != 'none' and not self.overwrite:
            existing = read_manifest(self.folder())
            if existing and existing.env and existing.env.distractor_version == 1:
                env = dataclasses.replace(env, distractor_version=1)
        return Manifest(self.name, self.format, self.compression, self.n_step, self.discount, schema, env, **fields)
