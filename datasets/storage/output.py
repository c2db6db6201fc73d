"""Where a new dataset goes, and in what form."""

import dataclasses
from typing import Any

from ...datagen.core import install, paths
from ...datagen.core.config import EnvConfig
from .. import formats
from ..formats.protocol import ShardFormat
from ..metadata import manifest as manifests
from ..metadata.manifest import Manifest
from ..metadata.schema import Schema
from .folder import Folder, open_folder
from .store import read_manifest


@dataclasses.dataclass(frozen=True)
class Output:
    """The name, location and storage settings of a dataset to write. Making one checks them.

    Attributes:
        save_dir: the folder or URL under which `<name>/` is made.
        format: a name in `formats.FORMATS`.
        compression: one of that format's; None for its default.
        n_step: how many rewards each stored `n_step_return` sums.
        discount: the gamma of the n-step fields.
        overwrite: replace a dataset of the same name, once the new one is complete.
    """

    save_dir: str
    name: str
    format: str = 'tfrecord'
    compression: str | None = None
    n_step: int = 1
    discount: float = 0.99
    overwrite: bool = False

    def __post_init__(self) -> None:
        formats.find(self.format, self.compression)
        if self.format == formats.TFRECORD.name:
            install.require_full("Writing with `format='tfrecord'`", "give `format='numpy'`")
        manifests.check_settings(self.name, self.n_step, self.discount)

    @property
    def shard_format(self) -> ShardFormat:
        """The object that writes and reads shards of `format`."""
        return formats.FORMATS[self.format]

    @property
    def _compression(self) -> str:
        return self.compression or self.shard_format.compressions[0]

    def folder(self) -> Folder:
        """Returns the folder that the dataset's files go in: `<save_dir>/<name>/<version>`."""
        return open_folder(f'{paths.absolute(self.save_dir)}/{self.name}/{manifests.TFDS_VERSION}')

    def manifest(self, schema: Schema, env: EnvConfig | None, **fields: Any) -> Manifest:
        """Returns the manifest of the dataset to write.

        A dataset that is resumed, extended or repaired keeps the clipped colours that it was begun with, so that the
        command that made it still works and all its episodes are alike.

        Args:
            schema: the columns and metadata of its episodes.
            env: its environment, if that is known.
            fields: the other fields of `Manifest`.
        """
        env = env and dataclasses.replace(env, background_dir=None)
        if env and env.distractor != 'none' and not self.overwrite:
            existing = read_manifest(self.folder())
            if existing and existing.env and existing.env.distractor_version == 1:
                env = dataclasses.replace(env, distractor_version=1)
        return Manifest(self.name, self.format, self._compression, self.n_step, self.discount, schema, env, **fields)
