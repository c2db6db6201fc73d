"""Exports to Minari's hdf5 storage: `<name>-v<N>/data/`, with a group for each episode."""

import json
import pathlib
import re
from typing import Any

import h5py
import numpy as np
from dm_env import specs

from ...datagen.core import scores
from ...datagen.core.episode import Episode
from ..formats import png
from ..metadata.schema import Column
from . import hdf5_output
from .export_source import ExportSource
from .minari_storage import DATA_FILE, METADATA_FILE

ID = re.compile(r'[-\w]+-v\d+')
_VERSION = '0.5.3'
_REWARD_FIGURES = ('sum', 'mean', 'std', 'min', 'max')
_SMALLEST_PICTURE = 32  # Minari decodes no smaller ones.


def write(subject: ExportSource, folder: pathlib.Path) -> None:
    """Frames go in as PNGs. Minari's decoder takes those as it takes JPEGs, and up to 0.5.3 cannot be turned off."""
    (folder / 'data').mkdir(parents=True)
    schema = subject.manifest.schema
    columns = {key: schema.columns[f'observation/{key}'] for key in schema.observations}
    with hdf5_output.created(folder / 'data' / DATA_FILE, track_order=True) as (file, check_written):
        for position, episode in enumerate(subject.episodes()):
            group, last = file.create_group(f'episode_{position}'), np.arange(len(episode)) == len(episode) - 1
            for key, array in episode.observation.items():
                name = f'observations/{key}' if len(columns) > 1 else 'observations'
                if columns[key].is_image and _minari_decodes(columns[key]):
                    frames = group.create_dataset(name, (len(array),), h5py.vlen_dtype(np.uint8))
                    for row, data in enumerate(png.encode(array)):
                        frames[row] = np.frombuffer(data, np.uint8)
                else:
                    group[name] = array
            group['actions'] = episode.action.astype(np.int64) if subject.discrete else episode.action
            group['rewards'] = episode.reward.astype(np.float64)
            group['terminations'], group['truncations'] = last & episode.terminated, last & episode.truncated
            infos = group.create_group('infos')
            infos.update(
                {name: each for name in ('physics', 'log_prob') if (each := getattr(episode, name)) is not None}
            )
            figures = {f'rewards_{name}': float(getattr(episode.reward, name)()) for name in _REWARD_FIGURES}
            group.attrs.update({**_attributes(episode), **figures, 'id': position, 'total_steps': len(episode)})
            check_written()

    spaces = {key: _box(column) for key, column in columns.items()}
    observation = {'type': 'Dict', 'subspaces': spaces} if len(spaces) > 1 else next(iter(spaces.values()))
    action = _box(schema.columns['action'], subject.action)
    if subject.discrete:
        action = {'type': 'Discrete', 'dtype': 'int64', 'start': 0, 'n': subject.action.num_values}
    metadata = {
        'dataset_id': folder.name,
        'total_episodes': len(subject.dataset),
        'total_steps': subject.dataset.num_steps,
        'dataset_size': round((folder / 'data' / DATA_FILE).stat().st_size / 1e6, 1),
        'data_format': 'hdf5',
        'jpeg_encoding': True,
        'minari_version': _VERSION,
        'observation_space': json.dumps(observation),
        'action_space': json.dumps(action),
    }
    if reference := subject.manifest.env and scores.reference_range(subject.manifest.env):
        metadata['ref_min_score'], metadata['ref_max_score'] = reference
    (folder / 'data' / METADATA_FILE).write_text(json.dumps(metadata))


def _attributes(episode: Episode) -> dict[str, Any]:
    """HDF5 has no None and no integer beyond 64 bits. Minari reads a seed from text too."""
    known = {name: value for name, value in episode.metadata.items() if value is not None}
    return {name: str(value) if np.asarray(value).dtype == object else value for name, value in known.items()}


def _minari_decodes(column: Column) -> bool:
    """Returns whether Minari takes a uint8 Box of this shape for an encoded picture."""
    return column.dtype == 'uint8' and len(column.shape) >= 2 and min(column.shape[:2]) >= _SMALLEST_PICTURE


def _box(column: Column, spec: Any = None) -> dict[str, Any]:
    if isinstance(spec, specs.BoundedArray):
        low, high = spec.minimum, spec.maximum
    elif column.dtype.startswith('float'):
        low, high = -np.inf, np.inf
    else:
        low, high = np.iinfo(column.dtype).min, np.iinfo(column.dtype).max
    bounds = {name: np.broadcast_to(each, column.shape).tolist() for name, each in (('low', low), ('high', high))}
    # An array that no PNG can hold, such as a stack of grey frames, is declared wider so that Minari reads it raw.
    dtype = 'int16' if _minari_decodes(column) and not column.is_image else column.dtype
    return {'type': 'Box', 'dtype': dtype, 'shape': column.shape, **bounds}
