"""Reads an RLDS dataset from a TFDS folder."""

import dataclasses
import importlib
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...datagen.core.errors import UsageError
from ...datagen.core.stderr import muted
from . import pictures, rlds_steps, zero_finals
from .hints import Hints
from .source_episode import AmbiguousError, Notes, SourceEpisode, file_by_file

INFO_FILE = 'dataset_info.json'
_TEST_NAMES = ('test', 'validation', 'val', 'eval')
_BATCH = 1000


@file_by_file
def read(path: pathlib.Path, hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes of the training and test splits, given the path of the dataset's `dataset_info.json`."""
    tf, tfds = _tensorflow()
    builder = tfds.builder_from_directory(path.parent)
    if 'steps' not in builder.info.features:
        raise ValueError('it has no steps, so it is not RLDS')
    splits = _choose_splits(list(builder.info.splits), hints, notes)
    if builder.info.name.startswith('d4rl_') and not hints.zero_final:  # TFDS's D4RL builders pad with zeros.
        hints = dataclasses.replace(hints, zero_final='missing')
    num_actions = getattr(builder.info.features['steps']['action'], 'num_classes', None)
    if hints.keep_last_step is not None and hints.alignment not in (None, 'rlds'):
        raise UsageError(f"`keep_last_step` does not go with `alignment='{hints.alignment}'`; leave it out.")
    records = (steps for name in splits.values() for steps, _ in _records(builder, name, decode_images=False))
    last_steps = rlds_steps.survey(filter(None, records))

    for split, name in splits.items():
        _check_shards_are_listed(path.parent, builder.info.splits[name])
        for steps, fields in _records(builder, name):
            if not steps:
                notes['An episode with no steps was left out'] += 1
                continue
            steps['observation'] = tf.nest.map_structure(lambda rows: _decoded(rows, notes), steps['observation'])
            for source in rlds_steps.episodes(steps, last_steps, hints, notes):
                source = dataclasses.replace(source, metadata=fields, split=split, num_actions=num_actions)
                yield zero_finals.resolve(source, hints)


def _choose_splits(names: list[str], hints: Hints, notes: Notes) -> dict[str, str]:
    """Returns the source's name for `train`, and for `test` if it has one."""
    chosen = hints.splits
    if chosen is None and len(names) == 1:
        chosen = names
    elif chosen is None and 'train' in names:
        chosen = ['train', *[name for name in _TEST_NAMES if name in names][:1]]
    if chosen is None or not set(chosen) <= set(names):
        raise AmbiguousError(
            f'it has the splits {", ".join(names)}',
            "name the training split, and any test split, with `splits=['A', 'B']`",
        )
    for name in names:
        if name not in chosen:
            notes[f'The split {name} was left out; `splits={[name]}` imports it'] = 1
    return dict(zip(('train', 'test'), chosen, strict=False))


def _check_shards_are_listed(folder: pathlib.Path, split: Any) -> None:
    """Raises ValueError if the folder has a shard that `dataset_info.json` does not list.

    A writer that is killed leaves such a shard, and TFDS would silently skip it.
    """
    unlisted = split.filename_template.sharded_filepath(shard_index=split.num_shards, num_shards=split.num_shards + 1)
    path = folder / unlisted.name
    if path.exists() and path.stat().st_size:
        raise ValueError(f'it does not list the shard {path.name}, as when its writer was never closed')


def _records(
    builder: Any, split: str, decode_images: bool = True
) -> Iterator[tuple[dict[str, Any], Mapping[str, Any]]]:
    """Yields each record's steps as nested arrays, or {} if it has none, and its other fields."""
    tf, tfds = _tensorflow()
    in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False, skip_prefetch=True)
    decoders = None if decode_images else {'steps': _skipping_images(builder.info.features['steps'].feature, tfds)}
    for record in builder.as_dataset(split, read_config=in_order, decoders=decoders):
        batches = list(record.pop('steps').batch(_BATCH).as_numpy_iterator())
        steps = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches) if batches else {}
        yield steps, {key: value.numpy() for key, value in record.items() if isinstance(value, tf.Tensor)}


def _skipping_images(features: Any, tfds: Any) -> dict[str, Any]:
    """Returns TFDS decoders that leave every image in a `FeaturesDict` encoded."""
    decoders = {}
    for name, feature in features.items():
        if isinstance(feature, tfds.features.FeaturesDict):
            decoders[name] = _skipping_images(feature, tfds)
        elif isinstance(feature, tfds.features.Image):
            decoders[name] = tfds.decode.SkipDecoding()
    return decoders


def _decoded(rows: np.ndarray, notes: Notes) -> np.ndarray:
    """Decodes a string feature that holds a JPEG or PNG in each row."""
    if rows.dtype == object and all(isinstance(row, bytes) and pictures.is_encoded(row) for row in rows):
        return np.array([pictures.decode(row, notes) for row in rows])
    return rows


def _tensorflow() -> tuple[Any, Any]:
    """Imports and returns TensorFlow and TFDS, without their start-up messages."""
    with muted():
        return importlib.import_module('tensorflow'), importlib.import_module('tensorflow_datasets')
