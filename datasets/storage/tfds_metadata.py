"""Writes the JSON files with which `tfds.load` reads TFRecord shards, even where pixelroll is not installed."""

import importlib
import json
import pathlib
import tempfile
from typing import Any

import numpy as np

from ...datagen.core.caller_logging import unconfigured_by_libraries
from ..formats import rlds_items
from ..formats.tfrecord import FRAMING_BYTES
from ..metadata import manifest as manifests
from ..metadata.schema import Column, Schema
from .store import TFDS_FILES, Store

METADATA_FILE = 'metadata.json'  # TFDS reads it as `info.metadata`.
_TEMPLATE = '{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_INDEX}'  # No shard count, so that a dataset can be extended.


def write(store: Store) -> None:
    """Writes TFDS's files. Those already right are left alone, so finishing a finished dataset changes nothing."""
    _, config = _version_and_config(store)
    if config and METADATA_FILE in store.folder.sizes() and agrees(store):
        return  # A catalogue builder wrote these files, and they say more than ours, such as the citation.
    files = {METADATA_FILE: _json_bytes(metadata(store.manifest))} | render(store)  # dataset_info.json goes last.
    for name, data in files.items():
        if store.folder.read(name, len(data)) != data:
            store.folder.write(name, data)


def agrees(store: Store) -> bool:
    """Returns whether TFDS's files describe the manifest's features and shards. Their other text is not compared."""
    expected = render(store)
    try:
        found = {name: json.loads(store.folder.read(name, manifests.MAX_BYTES) or b'') for name in TFDS_FILES}
        described = json.loads(expected['features.json'])
        info = json.loads(expected['dataset_info.json'])
        return found['features.json'] == described and found['dataset_info.json']['splits'] == info['splits']
    except (ValueError, RecursionError, KeyError, TypeError):
        return False


def withdraw(store: Store) -> None:
    """Removes TFDS's files, so that `tfds.load` does not find the dataset."""
    store.folder.remove([*TFDS_FILES[::-1], METADATA_FILE])


def metadata(manifest: manifests.Manifest) -> dict[str, Any]:
    """Returns the dataset's `info.metadata`: how it was made, under the manifest's keys, and each split's steps."""
    fields = json.loads(manifest.to_bytes())
    kept = {key: fields[key] for key in ('n_step', 'discount', 'env', 'plan', 'provenance', 'origin', 'mask_labels')}
    steps = {split: sum(shard.steps for shard in manifest.split(split)) for split in manifests.SPLITS}
    return {
        'env_name': manifest.env.env_name if manifest.env else None,
        'num_steps': {split: count for split, count in steps.items() if count},
        **kept,
    }


@unconfigured_by_libraries()
def render(store: Store) -> dict[str, bytes]:
    """Returns the contents of `features.json` and `dataset_info.json` for the store, by file name."""
    from ...datagen.core import opencv  # noqa: F401 (TFDS imports OpenCV, which would change the caller's environment)

    tfds: Any = importlib.import_module('tensorflow_datasets')
    manifest = store.manifest
    version, config = _version_and_config(store)
    with tempfile.TemporaryDirectory() as directory:
        identity = tfds.core.DatasetIdentity(
            name=manifest.name,
            version=tfds.core.Version(version),
            data_dir=directory,
            module_name='',
            config_name=config,
        )
        source = f' in {manifest.env.env_name}' if manifest.env else ''
        info = tfds.core.DatasetInfo(
            builder=identity,
            description=f'RLDS episodes{source}, written by pixelroll. manifest.json says how they were made.',
            features=features(manifest.schema),
        )
        info.set_file_format('tfrecord')
        info.set_splits(splits(store, directory))
        info.write_to_directory(directory)
        return {name: _sorted_json(pathlib.Path(directory, name)) for name in TFDS_FILES}


def splits(store: Store, directory: str) -> Any:
    """Returns the `tfds.core.SplitDict` that describes the store's shards once they are in `directory`."""
    tfds: Any = importlib.import_module('tensorflow_datasets')
    found = []
    for split in manifests.SPLITS:
        if shards := [shard for shard in store.listed if shard.split == split]:
            template = tfds.core.ShardedFileTemplate(
                data_dir=directory, template=_TEMPLATE, dataset_name=store.manifest.name, split=split,
                filetype_suffix='tfrecord',
            )  # fmt: skip
            size = sum(shard.bytes - FRAMING_BYTES * shard.episodes for shard in shards)
            lengths = [shard.episodes for shard in shards]
            found.append(tfds.core.SplitInfo(split, lengths, num_bytes=size, filename_template=template))
    return tfds.core.SplitDict(found)


def _version_and_config(store: Store) -> tuple[str, str | None]:
    """Returns the TFDS version and config. Only a catalogue dataset, at `<name>/<config>/<version>`, has a config."""
    *_, grandparent, parent, leaf = f'//{store.folder.location}'.split('/')
    version = leaf if leaf in manifests.VERSION_FOLDERS else manifests.TFDS_VERSION
    in_catalog = grandparent == store.manifest.name and parent != store.manifest.name
    return version, parent if in_catalog else None


def _sorted_json(path: pathlib.Path) -> bytes:
    """Returns a JSON file with its keys sorted, because protobuf orders a map's keys differently in each process."""
    return _json_bytes(json.loads(path.read_bytes()))


def _json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, sort_keys=True).encode() + b'\n'


def features(schema: Schema) -> Any:
    """Returns the `tfds.features.FeaturesDict` of one RLDS episode with this schema."""
    tfds: Any = importlib.import_module('tensorflow_datasets')
    steps: dict[str, Any] = dict.fromkeys(('is_first', 'is_last', 'is_terminal'), np.bool_)
    for name, column in schema.columns.items():
        group, _, leaf = name.rpartition('/')
        (steps.setdefault(group, {}) if group else steps)[leaf] = _feature(
            tfds, column, rlds_items.codec_of(name, schema)
        )
    kinds = {'int': np.int64, 'bool': np.bool_, 'str': tfds.features.Text()}
    metadata = {name: kinds[kind] for name, kind in schema.stored_metadata.items()}
    return tfds.features.FeaturesDict(
        {'steps': tfds.features.Dataset(steps), 'terminated': np.bool_, 'truncated': np.bool_, **metadata}
    )


def _feature(tfds: Any, column: Column, codec: str | None) -> Any:
    if codec == 'png':
        return tfds.features.Image(shape=(*column.shape, 1)[:3], encoding_format='png')
    return tfds.features.Tensor(shape=column.shape, dtype=np.dtype(column.dtype).type, encoding=codec or 'none')
