"""Minari's hdf5 storage: `<name>-v<N>/data/`, with a group for each episode."""

import json
import pathlib
import re
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from dm_env import specs

from ..formats import png
from ..schema import Column
from . import pictures
from .raw import Notes, Raw, file_by_file, flattened, one_action
from .subject import Subject

DATA_FILE, METADATA_FILE = 'main_data.hdf5', 'metadata.json'
ID = re.compile(r'[-\w]+-v\d+')
_VERSION = '0.5.3'
_REWARD_FIGURES = ('sum', 'mean', 'std', 'min', 'max')
_SMALLEST_PICTURE = 32  # Minari decodes no smaller ones.


@file_by_file
def read(path: pathlib.Path, notes: Notes) -> Iterator[Raw]:
    metadata = path.with_name(METADATA_FILE)  # Before version 0.5 there was none.
    described = json.loads(metadata.read_text('utf-8-sig')) if metadata.exists() else {}
    promised, space = described.get('total_episodes'), json.loads(described.get('action_space', '{}'))
    num_actions = space['n'] if space.get('type') == 'Discrete' and not space.get('start') else None
    with h5py.File(path, 'r') as file:
        if promised not in (None, len(file)):
            raise ValueError(f'it has {len(file)} episodes where {METADATA_FILE} says {promised}')
        for index in range(len(file)):
            group: Any = file[f'episode_{index}']
            ended, cut = (group[name][:].reshape(-1) for name in ('terminations', 'truncations'))
            if ended[:-1].any():
                notes['A termination before the end of its episode was passed over'] += 1
            infos = group.get('infos', {})
            sizes = {'physics': len(ended) + 1, 'log_prob': len(ended)}
            kept = {name: infos[name][:] for name in sizes if name in infos and len(infos[name]) == sizes[name]}
            if others := sorted(set(infos) - set(kept)):
                notes[f'The infos {", ".join(others)} were left out'] = 1
            yield Raw(
                {key: _array(each, notes) for key, each in flattened(group['observations']).items()},
                one_action({key: each[:] for key, each in flattened(group['actions']).items()}, notes),
                group['rewards'][:],
                True if ended[-1:].any() else False if cut[-1:].any() else None,
                dict(group.attrs),
                num_actions=num_actions,
                **kept,
            )


def _array(stored: Any, notes: Notes) -> np.ndarray:
    rows = stored[:]
    of_bytes = h5py.check_vlen_dtype(stored.dtype) == np.uint8 or (rows.dtype == np.uint8 and rows.ndim == 2)
    if of_bytes and len(rows) and all(pictures.is_encoded(row.tobytes()) for row in rows):
        return np.array([pictures.decode(row.tobytes(), notes) for row in rows])
    return rows


def write(subject: Subject, folder: pathlib.Path) -> None:
    """Frames go in as PNGs. Minari's decoder takes those as it takes JPEGs, and up to 0.5.3 cannot be turned off."""
    (folder / 'data').mkdir(parents=True)
    schema = subject.manifest.schema
    columns = {key: schema.columns[f'observation/{key}'] for key in schema.observations}
    with h5py.File(folder / 'data' / DATA_FILE, 'w', track_order=True) as file:
        for position, episode in enumerate(subject.episodes()):
            group, last = file.create_group(f'episode_{position}'), np.arange(len(episode)) == len(episode) - 1
            for key, array in episode.observation.items():
                name = f'observations/{key}' if len(columns) > 1 else 'observations'
                if columns[key].is_image and min(columns[key].shape[:2]) >= _SMALLEST_PICTURE:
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
            group.attrs.update({**episode.metadata, **figures, 'id': position, 'total_steps': len(episode)})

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
    (folder / 'data' / METADATA_FILE).write_text(json.dumps(metadata))


def _box(column: Column, spec: Any = None) -> dict[str, Any]:
    if isinstance(spec, specs.BoundedArray):
        low, high = spec.minimum, spec.maximum
    elif column.dtype.startswith('float'):
        low, high = -np.inf, np.inf
    else:
        low, high = np.iinfo(column.dtype).min, np.iinfo(column.dtype).max
    bounds = {name: np.broadcast_to(each, column.shape).tolist() for name, each in (('low', low), ('high', high))}
    return {'type': 'Box', 'dtype': column.dtype, 'shape': column.shape, **bounds}
