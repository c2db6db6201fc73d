"""The two JSON files that let `tfds.load` read TFRecord shards, where pixelroll is not installed too."""

import importlib
import json
import pathlib
import tempfile
from typing import Any

import numpy as np

from . import manifest as manifests
from .formats.tfrecord import FRAMING_BYTES
from .schema import Column, Schema
from .store import TFDS_FILES, Store

_TEMPLATE = '{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_INDEX}'  # No shard count, so that a dataset can grow.


def write(store: Store) -> None:
    """Leaves files that are already right alone, so that finishing a finished dataset changes nothing."""
    for name, data in render(store).items():
        if store.folder.read(name, len(data)) != data:
            store.folder.write(name, data)


def agrees(store: Store) -> bool:
    """Whether TFDS would read the features and shards that the manifest has. Its wording may vary by version."""
    expected = render(store)
    try:
        found = {name: json.loads(store.folder.read(name, manifests.MAX_BYTES) or b'') for name in TFDS_FILES}
        described, info = (json.loads(expected[name]) for name in TFDS_FILES)
        return found['features.json'] == described and found['dataset_info.json']['splits'] == info['splits']
    except (ValueError, RecursionError, KeyError, TypeError):
        return False


def withdraw(store: Store) -> None:
    store.folder.remove(TFDS_FILES[::-1])


def render(store: Store) -> dict[str, bytes]:
    tfds: Any = importlib.import_module('tensorflow_datasets')
    manifest = store.manifest
    with tempfile.TemporaryDirectory() as directory:
        identity = tfds.core.DatasetIdentity(
            name=manifest.name, version=tfds.core.Version(manifests.TFDS_VERSION), data_dir=directory, module_name=''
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
    """TFDS's description of the store's shards, for when they lie in that directory."""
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


def _sorted_json(path: pathlib.Path) -> bytes:
    """Protobuf orders a map's keys anew in each process."""
    return json.dumps(json.loads(path.read_bytes()), indent=1, sort_keys=True).encode() + b'\n'


def features(schema: Schema) -> Any:
    tfds: Any = importlib.import_module('tensorflow_datasets')
    steps: dict[str, Any] = dict.fromkeys(('is_first', 'is_last', 'is_terminal'), np.bool_)
    for name, column in schema.columns.items():
        group, _, leaf = name.rpartition('/')
        (steps.setdefault(group, {}) if group else steps)[leaf] = _feature(tfds, column)
    kinds = {'int': np.int64, 'bool': np.bool_, 'str': tfds.features.Text()}
    metadata = {name: kinds[kind] for name, kind in schema.metadata.items()}
    return tfds.features.FeaturesDict(
        {'steps': tfds.features.Dataset(steps), 'terminated': np.bool_, 'truncated': np.bool_, **metadata}
    )


def _feature(tfds: Any, column: Column) -> Any:
    if column.is_image:
        return tfds.features.Image(shape=(*column.shape, 1)[:3], encoding_format='png')
    encoding = 'bytes' if column.dtype == 'float64' else 'none'
    return tfds.features.Tensor(shape=column.shape, dtype=np.dtype(column.dtype).type, encoding=encoding)
