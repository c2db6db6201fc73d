"""Writes the JSON files with which `tfds.load` reads TFRecord shards, even where pixelroll is not installed.

It does not use TFDS, which takes as long to import as an episode takes to generate. The files are TFDS's protocol
buffers as JSON, so their integers are strings and their empty fields are left out.
"""

import json
from typing import Any

from ..formats import rlds_items
from ..formats.tfrecord import FRAMING_BYTES
from ..metadata import manifest as manifests
from ..metadata.schema import Schema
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


def render(store: Store) -> dict[str, bytes]:
    """Returns the contents of `features.json` and `dataset_info.json` for the store, by file name."""
    manifest = store.manifest
    version, config = _version_and_config(store)
    source = f' in {manifest.env.env_name}' if manifest.env else ''
    info = {
        'name': manifest.name,
        'version': version,
        'description': f'RLDS episodes{source}, written by pixelroll. manifest.json says how they were made.',
        'fileFormat': 'tfrecord',
        'splits': splits(store),
        **({'configName': config} if config else {}),
    }
    return {'features.json': _json_bytes(features(manifest.schema)), 'dataset_info.json': _json_bytes(info)}


def splits(store: Store) -> list[dict[str, Any]]:
    """Returns the JSON of each split's `SplitInfo`."""
    by_split = {split: [shard for shard in store.listed if shard.split == split] for split in manifests.SPLITS}
    return [
        {
            'name': split,
            'filepathTemplate': _TEMPLATE,
            'numBytes': str(sum(shard.bytes - FRAMING_BYTES * shard.episodes for shard in shards)),
            'shardLengths': [str(shard.episodes) for shard in shards],
        }
        for split, shards in by_split.items()
        if shards
    ]


def _version_and_config(store: Store) -> tuple[str, str | None]:
    """Returns the TFDS version and config. Only a catalogue dataset, at `<name>/<config>/<version>`, has a config."""
    *_, grandparent, parent, leaf = f'//{store.folder.location}'.split('/')
    version = leaf if leaf in manifests.VERSION_FOLDERS else manifests.TFDS_VERSION
    in_catalog = grandparent == store.manifest.name and parent != store.manifest.name
    return version, parent if in_catalog else None


def _json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, sort_keys=True).encode() + b'\n'


def features(schema: Schema) -> dict[str, Any]:
    """Returns the JSON of the `tfds.features.FeaturesDict` of one RLDS episode with this schema."""
    flag = _array('bool')
    arrays = {
        name: _array(column.dtype, column.shape, rlds_items.codec_of(name, schema))
        for name, column in schema.columns.items()
    }
    steps = {name: array for name, array in arrays.items() if '/' not in name}
    steps |= dict.fromkeys(('is_first', 'is_last', 'is_terminal'), flag)
    if schema.observations:
        steps['observation'] = _dict({key: arrays[f'observation/{key}'] for key in schema.observations})
    kinds = {'int': _array('int64'), 'bool': flag, 'str': _feature('text_feature.Text', text={})}
    episode = {name: kinds[kind] for name, kind in schema.stored_metadata.items()}
    sequence = _feature('dataset_feature.Dataset', sequence={'feature': _dict(steps), 'length': '-1'})
    return _dict({'steps': sequence, 'terminated': flag, 'truncated': flag, **episode})


def _array(dtype: str, shape: tuple[int, ...] = (), codec: str | None = None) -> dict[str, Any]:
    dimensions = [str(size) for size in ((*shape, 1)[:3] if codec == 'png' else shape)]
    fields = {'dtype': dtype, 'shape': {'dimensions': dimensions} if dimensions else {}}
    if codec == 'png':
        return _feature('image_feature.Image', image=fields | {'encodingFormat': 'png'})
    return _feature('tensor_feature.Tensor', tensor=fields | {'encoding': codec or 'none'})


def _dict(features: dict[str, Any]) -> dict[str, Any]:
    return _feature('features_dict.FeaturesDict', featuresDict={'features': features})


def _feature(class_name: str, **content: Any) -> dict[str, Any]:
    return {'pythonClassName': f'tensorflow_datasets.core.features.{class_name}', **content}
