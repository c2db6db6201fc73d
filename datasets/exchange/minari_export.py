"""Exports to Minari's hdf5 storage: `<name>-v<N>/data/`, with a group for each episode."""

import json
import pathlib
import re
from typing import Any

import h5py
import numpy as np
from dm_env import specs

from ...datagen.core.episode import Episode
from ...datagen.envs import gym_specs
from ..formats import png
from ..metadata.schema import Column
from . import hdf5_output, minari_env
from .export_source import ExportSource
from .minari_storage import DATA_FILE, METADATA_FILE

ID = re.compile(r'[-\w]+-v\d+')
_VERSION = '0.5.3'
_REWARD_STATISTICS = ('sum', 'mean', 'std', 'min', 'max')
_SMALLEST_PICTURE = 32  # Minari decodes no smaller ones.


def write(source: ExportSource, folder: pathlib.Path) -> None:
    """Writes the episodes and their metadata as a Minari dataset in the new `folder`.

    Frames are stored as PNGs, to stay lossless. Minari's JPEG decoder reads those too, and up to version 0.5.3 it
    cannot be turned off.
    """
    (folder / 'data').mkdir(parents=True)
    schema = source.manifest.schema
    columns = {key: schema.columns[f'observation/{key}'] for key in schema.observations}
    action = _action_space(source.action)
    with hdf5_output.created(folder / 'data' / DATA_FILE, track_order=True) as (file, check_written):
        for position, episode in enumerate(source.episodes()):
            group = file.create_group(f'episode_{position}')
            last = np.arange(len(episode)) == len(episode) - 1
            for key, array in episode.observation.items():
                name = f'observations/{key}' if len(columns) > 1 else 'observations'
                if columns[key].is_image and _minari_decodes(columns[key]):
                    frames = group.create_dataset(name, (len(array),), h5py.vlen_dtype(np.uint8))
                    for row, data in enumerate(png.encode(array)):
                        frames[row] = np.frombuffer(data, np.uint8)
                else:
                    group[name] = array
            group['actions'] = episode.action if action['type'] == 'Box' else episode.action.astype(np.int64)
            group['rewards'] = episode.reward.astype(np.float64)
            group['terminations'] = last & episode.terminated
            group['truncations'] = last & episode.truncated
            infos = group.create_group('infos')
            infos.update(
                {name: each for name in ('physics', 'log_prob') if (each := getattr(episode, name)) is not None}
            )
            statistics = {f'rewards_{name}': float(getattr(episode.reward, name)()) for name in _REWARD_STATISTICS}
            group.attrs.update({**_attributes(episode), **statistics, 'id': position, 'total_steps': len(episode)})
            check_written()

    spaces = {key: _observation_space(column) for key, column in columns.items()}
    observation = {'type': 'Dict', 'subspaces': spaces} if len(spaces) > 1 else next(iter(spaces.values()))
    metadata = {
        'dataset_id': folder.name,
        'total_episodes': len(source.dataset),
        'total_steps': source.dataset.num_steps,
        'dataset_size': round((folder / 'data' / DATA_FILE).stat().st_size / 1e6, 1),
        'data_format': 'hdf5',
        'jpeg_encoding': True,
        'minari_version': _VERSION,
        'observation_space': json.dumps(observation),
        'action_space': json.dumps(action),
    }
    if env_spec := minari_env.spec_json(source.manifest, source.dataset.split):
        metadata['env_spec'] = env_spec
    if reference := source.manifest.env and source.manifest.env.task.score_range:
        metadata['ref_min_score'], metadata['ref_max_score'] = reference
    (folder / 'data' / METADATA_FILE).write_text(json.dumps(metadata))


def _attributes(episode: Episode) -> dict[str, Any]:
    """Returns an episode's metadata as HDF5 attributes.

    HDF5 has no None, so those are dropped. An integer beyond 64 bits becomes text, which Minari accepts for a seed.
    """
    known = {name: value for name, value in episode.metadata.items() if value is not None}
    return {name: str(value) if np.asarray(value).dtype == object else value for name, value in known.items()}


def _minari_decodes(column: Column) -> bool:
    """Returns whether Minari takes a uint8 Box of this shape for an encoded picture."""
    return column.dtype == 'uint8' and len(column.shape) >= 2 and min(column.shape[:2]) >= _SMALLEST_PICTURE


def _observation_space(column: Column) -> dict[str, Any]:
    """Returns an observation's Gymnasium space in Minari's JSON form."""
    box = _box(specs.Array(column.shape, np.dtype(column.dtype)))
    # An array that no PNG can hold, such as a stack of grey frames, is declared wider so that Minari reads it raw.
    return box | {'dtype': 'int16'} if _minari_decodes(column) and not column.is_image else box


def _action_space(spec: specs.Array) -> dict[str, Any]:
    """Returns the Gymnasium space of the actions in Minari's JSON form. It is the one that `GymEnv` has."""
    choices = gym_specs.choices(spec)
    if choices is None:
        return _box(spec)
    count, start = choices
    if spec.shape:
        return {'type': 'MultiDiscrete', 'dtype': 'int64', 'start': start, 'nvec': count}
    return {'type': 'Discrete', 'dtype': 'int64', 'start': start, 'n': count}


def _box(spec: specs.Array) -> dict[str, Any]:
    low, high = gym_specs.bounds(spec)
    return {'type': 'Box', 'dtype': spec.dtype.name, 'shape': spec.shape, 'low': low.tolist(), 'high': high.tolist()}
