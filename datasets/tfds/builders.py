"""The catalogue's TFDS builders. Their shards are those that `generate` writes, so no frame passes through TFDS."""

import dataclasses
import importlib
from typing import Any, ClassVar

from ...datagen.config import EnvConfig
from ...datagen.envs import open_env
from ...datagen.rollout import open_unstacked
from ...pipelines import catalog
from ...pipelines.execution import Execution
from ...pipelines.quiet import silence_libraries
from .. import manifest as manifests
from .. import tfds_metadata
from ..output import Output
from ..schema import Column, Schema
from . import citations

silence_libraries()
tfds: Any = importlib.import_module('tensorflow_datasets')


@dataclasses.dataclass(eq=False, kw_only=True)
class Config(tfds.core.BuilderConfig):
    entry: catalog.Entry


def _configs(builder: str) -> list[Any]:
    def config(entry: catalog.Entry) -> Config:
        played = ' and '.join(f'{name} ({digest})' if digest else name for name, digest in entry.policies)
        seen = '' if entry.distractor == 'none' else f', under {entry.distractor} distractors'
        fields: Any = {
            'name': entry.config,
            'description': f'{entry.steps:,} steps of {played} in {entry.env_name}{seen}.',
        }
        return Config(entry=entry, **fields)

    return [config(entry) for entry in catalog.entries() if entry.builder == builder]


class _Builder(tfds.core.dataset_builder.FileReaderBuilder, skip_registration=True):  # pyright: ignore
    VERSION = tfds.core.Version(manifests.TFDS_VERSION)
    RELEASE_NOTES: ClassVar = {manifests.TFDS_VERSION: 'The first version.'}
    DESCRIPTION: ClassVar[str]
    CITATION: ClassVar[str]
    code_path = tfds.core.Path(__file__)  # TFDS's own search for it fails in a namespace package.

    def _info(self) -> Any:
        features = tfds_metadata.features(_schema(self.builder_config.entry))
        return tfds.core.DatasetInfo(
            builder=self, description=self.DESCRIPTION, features=features, citation=self.CITATION
        )

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        """TFDS prepares in a folder that it removes on any failure, so the shards wait in one that outlasts that."""
        if self.info.file_format not in (None, tfds.core.FileFormat.TFRECORD):
            raise ValueError(f'{self.name} is stored as TFRecords; leave file_format out.')
        most = download_config and download_config.max_examples_per_split
        work = self.data_path.parent / (f'.unfinished-{most}' if most else '.unfinished')
        store = catalog.build(self.builder_config.entry, Output(str(work), self.name), Execution(), most)
        for name in (*(store.name(shard.place) for shard in store.listed), manifests.FILE_NAME):
            tfds.core.Path(store.folder.where(name)).rename(self.data_path / name)
        work.rmtree()
        self.info.set_file_format('tfrecord')
        self.info.set_splits(tfds_metadata.splits(store, self.data_dir))


class PixelrollDmc(_Builder):
    BUILDER_CONFIGS = _configs(catalog.BUILDERS['dmc'])
    DEFAULT_BUILDER_CONFIG_NAME = 'walker_walk_expert_none'
    CITATION = citations.CONTROL
    DESCRIPTION = (
        'RLDS episodes of the DeepMind Control Suite from pixels, generated on first use by the policies of '
        "pixelroll's zoo. Those act on clean frames, so the distractor levels of one task and tier differ only in "
        'their pixels. The test split has other seeds and held-out backgrounds.'
    )


class PixelrollProcgen(_Builder):
    BUILDER_CONFIGS = _configs(catalog.BUILDERS['procgen'])
    DEFAULT_BUILDER_CONFIG_NAME = 'starpilot_best'
    CITATION = citations.PROCGEN
    DESCRIPTION = (
        "RLDS episodes of Procgen's first 200 easy levels, generated on first use by the policies of pixelroll's zoo. "
        'The test split is on held-out levels.'
    )


def _schema(entry: catalog.Entry) -> Schema:
    """Opens no renderer, which would be compiled just to describe a dataset."""
    config = EnvConfig.resolve(entry.env_name)
    if config.task.suite == 'procgen':
        with open_unstacked(config) as env:
            return Schema.of_env(env)
    with open_env(dataclasses.replace(config, obs_type='state')) as env:
        schema = Schema.of_env(env)
    pixels = {'observation/pixels': Column('uint8', (config.image_size, config.image_size, 3))}
    return dataclasses.replace(schema, columns=schema.columns | pixels)
