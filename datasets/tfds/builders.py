"""The TFDS builders of the catalogue. They keep the shards that `generate` writes, so no frame passes through TFDS."""

import dataclasses
import importlib
import os
from typing import Any, ClassVar

from ...datagen.core.errors import DataError
from ...datagen.envs.registry import open_unstacked
from ...pipelines import catalog
from ...pipelines.runtime.execution import Execution
from ..metadata import manifest as manifests
from ..metadata.schema import Column, Schema
from ..storage import recipe_file, tfds_metadata
from ..storage.folder import open_folder
from ..storage.output import Output
from ..storage.store import INDEX, Store, read_manifest
from . import citations

tfds: Any = importlib.import_module('tensorflow_datasets')


@dataclasses.dataclass(eq=False, kw_only=True)
class Config(tfds.core.BuilderConfig):
    """The TFDS config of one catalogue entry."""

    entry: catalog.Entry


def _configs(builder: str) -> list[Any]:
    def config(entry: catalog.Entry) -> Config:
        policies = ' and '.join(f'{name} ({digest})' if digest else name for name, digest in entry.policies)
        seen = '' if entry.distractor == 'none' else f', under {entry.distractor} distractors'
        fields: Any = {
            'name': entry.config,
            'description': f'{entry.steps:,} steps of {policies} in {entry.env_name}{seen}.',
        }
        return Config(entry=entry, **fields)

    return [config(entry) for entry in catalog.entries() if entry.builder == builder]


def _splits(store: Store, directory: str) -> Any:
    """Returns the `tfds.core.SplitDict` that describes the store's shards once they are in `directory`."""
    found = []
    for split in tfds_metadata.splits(store):
        name, lengths, size = split['name'], list(map(int, split['shardLengths'])), int(split['numBytes'])
        template = tfds.core.ShardedFileTemplate(
            data_dir=directory, template=split['filepathTemplate'], dataset_name=store.manifest.name, split=name,
            filetype_suffix='tfrecord',
        )  # fmt: skip
        found.append(tfds.core.SplitInfo(name, lengths, num_bytes=size, filename_template=template))
    return tfds.core.SplitDict(found)


class _Builder(tfds.core.dataset_builder.FileReaderBuilder, skip_registration=True):  # pyright: ignore
    """Builds a catalogue dataset by generating it.

    A preview, built with `max_examples_per_split=N`, goes to the config `<config>_preview_<N>`. TFDS takes whatever is
    in a config's folder for the whole dataset, so a preview must never be there.
    """

    VERSION = tfds.core.Version(manifests.CATALOG_VERSION)
    SUPPORTED_VERSIONS: ClassVar = [tfds.core.Version(version) for version in manifests.VERSION_FOLDERS[1:]]
    RELEASE_NOTES: ClassVar = {
        '1.0.0': 'The first version.',
        '2.0.0': "The expert tiers, and the Control Suite's medium, come from the state policies, and Procgen's best "
        'from stronger pixel policies. The last step keeps its discount at a time limit. '
        'Colours are sampled as in Distracting Control.',
    }
    DESCRIPTION: ClassVar[str]
    CITATION: ClassVar[str]
    code_path = tfds.core.Path(__file__)  # TFDS's own search for it fails in a namespace package.

    def __init__(self, **kwargs: Any) -> None:
        if isinstance(config := kwargs.get('config'), str):
            catalog.refuse_missing_expert(f'{self.name}/{config}')
        super().__init__(**kwargs)
        self._whole_path = self.data_path

    def is_prepared(self) -> bool:
        """Returns whether the dataset is built. A preview in the whole dataset's folder does not count."""
        return super().is_prepared() and not self._holds_misplaced_preview()

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        """Builds the dataset, or a preview of it. This builder then reads whichever was asked for last."""
        for version in manifests.VERSION_FOLDERS:
            self._move_preview_away(self._whole_path.parent / version)
        most = download_config and download_config.max_examples_per_split
        self._read_from(self._preview_path(most, str(self.version)) if most else self._whole_path)
        super().download_and_prepare(download_config=download_config, **kwargs)

    def _info(self) -> Any:
        entry = self.builder_config.entry
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.DESCRIPTION,
            features=tfds.features.FeatureConnector.from_json(tfds_metadata.features(_schema(entry))),
            citation=self.CITATION,
            metadata=tfds.core.MetadataDict(env_name=entry.env_name),
        )

    def _as_dataset(self, *args: Any, **kwargs: Any) -> Any:
        if self._holds_misplaced_preview():
            raise DataError(
                f'{self.data_dir} holds only a preview; load {self.builder_config.entry.name} with `download=True` to '
                'build the whole dataset.'
            )
        return super()._as_dataset(*args, **kwargs)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        """Generates the shards, and moves them into TFDS's folder.

        TFDS deletes that folder on any failure, so the shards are generated in another, where a later build resumes.
        """
        if self.info.file_format not in (None, tfds.core.FileFormat.TFRECORD):
            raise ValueError(f'{self.name} is stored as TFRecords; leave `file_format` out.')
        most = download_config and download_config.max_examples_per_split
        work = self.data_path.parent / f'.unfinished-{self.version}'
        store = catalog.build(self.builder_config.entry, Output(str(work), self.name), Execution(), most)
        for name in (*(store.name(shard.shard_id) for shard in store.listed), INDEX, manifests.FILE_NAME):
            tfds.core.Path(store.folder.where(name)).rename(self.data_path / name)
        folder = open_folder(self.data_path)
        recipe_file.write(Store(folder, store.manifest))
        folder.tidy()
        work.rmtree()
        self.info.set_file_format('tfrecord')
        self.info.set_splits(_splits(store, self.data_dir))
        self.info.metadata.update(tfds_metadata.metadata(store.manifest))

    def _preview_path(self, episodes: int, version: str) -> Any:
        return self._whole_path.parent.parent / f'{self.builder_config.name}_preview_{episodes}' / version

    def _preview_size(self, path: Any) -> int | None:
        """Returns the training episodes of the preview in that folder; None if it holds the whole dataset or none."""
        manifest = read_manifest(open_folder(path))
        if manifest is None or manifest.plan is None or self.builder_config.entry.is_whole(manifest.plan):
            return None
        return manifest.plan.num_episodes

    def _holds_misplaced_preview(self) -> bool:
        return self.data_path == self._whole_path and self._preview_size(self.data_path) is not None

    def _move_preview_away(self, path: Any) -> None:
        """Moves a preview out of the whole dataset's folder, where version 1.0.0 and TFDS's publishing put them."""
        episodes = self._preview_size(path)
        if episodes is None:
            return
        target = self._preview_path(episodes, path.name)
        if target.exists():  # The same preview is there already.
            path.rmtree()
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)

    def _read_from(self, path: Any) -> None:
        """Points this builder at another folder, and loads the dataset's info from there if it is built."""
        if path != self.data_path:
            self._data_dir = os.fspath(path)
            if super().is_prepared():
                self.info.metadata.clear()
                self.info.read_from_directory(self._data_dir)


class PixelrollDmc(_Builder):
    """The catalogue's Control Suite datasets, as `pixelroll_dmc/<config>`."""

    BUILDER_CONFIGS = _configs(catalog.CONTROL_BUILDER)
    DEFAULT_BUILDER_CONFIG_NAME = 'walker_walk_expert_none'
    CITATION = citations.CONTROL
    DESCRIPTION = (
        'RLDS episodes of the DeepMind Control Suite from pixels, generated on first use by the policies of '
        "pixelroll's zoo. Those see no distractors, so the distractor levels of one task and tier differ only in "
        'their pixels. The test split has other seeds and held-out backgrounds.'
    )


class PixelrollProcgen(_Builder):
    """The catalogue's Procgen datasets, as `pixelroll_procgen/<config>`."""

    BUILDER_CONFIGS = _configs(catalog.PROCGEN_BUILDER)
    DEFAULT_BUILDER_CONFIG_NAME = 'starpilot_best'
    CITATION = citations.PROCGEN
    DESCRIPTION = (
        "RLDS episodes of Procgen's first 200 easy levels, generated on first use by the policies of pixelroll's zoo. "
        'The test split is on held-out levels.'
    )


def _schema(entry: catalog.Entry) -> Schema:
    """Returns the schema of an entry's episodes. It opens no renderer, which would have to be compiled first."""
    config = entry.env
    with open_unstacked(config.without_frames()) as env:
        schema = Schema.of_env(env)
    pixels = {'observation/pixels': Column('uint8', (*config.frame_shape, 3))}
    return dataclasses.replace(schema, columns=schema.columns | pixels)
