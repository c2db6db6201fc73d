"""Reads episodes from Minari's three storages, hdf5, arrow and parquet, by the spaces that the dataset declares."""

import contextlib
import json
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import h5py
import numpy as np

from ...datagen.core import file_order
from . import pictures
from .source_episode import Notes, flattened

DATA_FILE, METADATA_FILE = 'main_data.hdf5', 'metadata.json'
TABLE_FORMATS = ('arrow', 'parquet')


class Space(NamedTuple):
    """One leaf of a Gymnasium space. `shape` is None for text, and where the dataset declares no space."""

    shape: tuple[int, ...] | None
    high: float | None = None


class Stored(NamedTuple):
    """One episode, with nested spaces flattened. It has T+1 rows of observations and T of the rest."""

    observations: dict[str, np.ndarray]
    actions: dict[str, np.ndarray]
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    infos: Mapping[str, Any]


class Storage:
    """A Minari dataset's metadata and spaces. A subclass reads the episodes of one storage format."""

    def __init__(self, metadata: Mapping[str, Any], count: int) -> None:
        promised = metadata.get('total_episodes')
        if promised not in (None, count):
            raise ValueError(f'it has {count} episodes where its metadata says {promised}')
        self.metadata = metadata
        self.count = count
        self.observation_spaces = _leaf_spaces(metadata.get('observation_space'))
        self.action_spaces = _leaf_spaces(metadata.get('action_space'))

    def attributes(self, index: int) -> dict[str, Any]:
        """Returns an episode's own metadata, such as its seed."""
        raise NotImplementedError

    def episode(self, index: int, notes: Notes) -> Stored:
        """Returns an episode's arrays, with encoded frames decoded."""
        raise NotImplementedError


@contextlib.contextmanager
def opened(path: pathlib.Path) -> Iterator[Storage]:
    """Opens a Minari dataset, given its hdf5 file or, for arrow and parquet, its `metadata.json`."""
    described = path.with_name(METADATA_FILE)
    metadata = json.loads(described.read_text('utf-8-sig')) if described.exists() else {}
    if path == described:
        yield _Tables(path.parent, metadata)
    else:
        with h5py.File(path, 'r') as file:
            yield _Hdf5(file, {**file.attrs, **metadata})  # Before version 0.5 the metadata was in the attributes.


def is_table_dataset(path: pathlib.Path) -> bool:
    """Returns whether `path` is the metadata of a dataset in arrow or parquet storage."""
    try:
        return path.name == METADATA_FILE and json.loads(path.read_text('utf-8-sig'))['data_format'] in TABLE_FORMATS
    except (OSError, ValueError, TypeError, KeyError):
        return False


def files_of(path: pathlib.Path) -> list[pathlib.Path]:
    """Returns every file of the dataset that `opened(path)` reads."""
    if path.name == METADATA_FILE:
        return [path, *(file for folder in _episode_folders(path.parent) for file in file_order.entries(folder))]
    return [file for file in (path, path.with_name(METADATA_FILE)) if file.exists()]


class _Hdf5(Storage):
    def __init__(self, file: Any, metadata: Mapping[str, Any]) -> None:
        super().__init__(metadata, len(file))
        self._file = file

    def attributes(self, index: int) -> dict[str, Any]:
        return dict(self._file[f'episode_{index}'].attrs)

    def episode(self, index: int, notes: Notes) -> Stored:
        group = self._file[f'episode_{index}']
        observations, actions = (
            _decoded({key: column[:] for key, column in flattened(group[name]).items()}, spaces, notes)
            for name, spaces in (('observations', self.observation_spaces), ('actions', self.action_spaces))
        )
        scalars = (group[name][:].reshape(-1) for name in ('rewards', 'terminations', 'truncations'))
        return Stored(observations, actions, *scalars, infos=group.get('infos', {}))


class _Tables(Storage):
    """Arrow or parquet storage. Each episode is a table of T+1 rows, and only the observation counts in the last."""

    def __init__(self, folder: pathlib.Path, metadata: Mapping[str, Any]) -> None:
        super().__init__(metadata, len(_episode_folders(folder)))
        self._folder = folder

    def attributes(self, index: int) -> dict[str, Any]:
        return json.loads((self._folder / str(index) / METADATA_FILE).read_text('utf-8-sig'))

    def episode(self, index: int, notes: Notes) -> Stored:
        import pyarrow.dataset  # It takes a while to load, and only these datasets need it.

        format = self.metadata['data_format']
        parts = [str(file) for file in file_order.entries(self._folder / str(index)) if file.suffix == f'.{format}']
        if not parts:
            raise ValueError(f'episode {index} has no {format} file')
        table = pyarrow.dataset.dataset(parts, format=format).to_table()
        columns = {name: _arrays(table[name].combine_chunks()) for name in table.column_names if name != 'infos'}
        infos = _arrays(table['infos'].combine_chunks()) if 'infos' in table.column_names else {}
        observations = _named_as_declared(columns['observations'], self.metadata.get('observation_space'))
        actions = _named_as_declared(columns['actions'], self.metadata.get('action_space'))
        return Stored(
            _decoded(flattened(observations), self.observation_spaces, notes),
            _decoded({key: rows[:-1] for key, rows in flattened(actions).items()}, self.action_spaces, notes),
            *(columns[name][:-1] for name in ('rewards', 'terminations', 'truncations')),
            infos=infos,
        )


def _episode_folders(folder: pathlib.Path) -> list[pathlib.Path]:
    return [entry for entry in file_order.entries(folder) if entry.is_dir() and entry.name.isdecimal()]


def _arrays(column: Any) -> Any:
    """Returns an arrow column as an array, or as a dict of them if it is a struct."""
    import pyarrow

    if pyarrow.types.is_struct(column.type):
        return {field.name: _arrays(column.field(field.name)) for field in column.type}
    if pyarrow.types.is_fixed_size_list(column.type):
        return column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), -1)
    return column.to_numpy(zero_copy_only=False)


def _named_as_declared(nest: Any, space: Any) -> Any:
    """Renames the parts of Tuple spaces from arrow's `0`, `1`, ... to the names that hdf5 storage gives them."""
    space = json.loads(space) if isinstance(space, str) else space or {}
    if space.get('type') == 'Tuple':
        return {f'_index_{at}': _named_as_declared(nest[str(at)], each) for at, each in enumerate(space['subspaces'])}
    if space.get('type') == 'Dict':
        return {key: _named_as_declared(nest[key], each) for key, each in space['subspaces'].items()}
    return nest


def _leaf_spaces(serialized: str | None) -> dict[str, Space]:
    """Returns the leaves of a space in Minari's JSON form, by their flattened names."""
    return (
        {} if serialized is None else {key: leaf[0] for key, leaf in flattened(_nest(json.loads(serialized))).items()}
    )


def _nest(space: Mapping[str, Any]) -> Any:
    """Converts a space to nested dicts. Each leaf is a list of one `Space`, since `flattened` would unpack a tuple."""
    match space['type']:
        case 'Dict':
            return {key: _nest(each) for key, each in space['subspaces'].items()}
        case 'Tuple':
            return {f'_index_{at}': _nest(each) for at, each in enumerate(space['subspaces'])}
        case 'Box':
            return [Space(tuple(space['shape']), float(np.asarray(space['high'], float).max(initial=-np.inf)))]
        case 'Discrete':
            return [Space(())]
        case 'MultiDiscrete':
            return [Space(np.shape(space['nvec']), float(np.max(space['nvec']) - 1))]
        case 'MultiBinary':
            return [Space(tuple(np.atleast_1d(space['n']).tolist()), 1)]
    return [Space(None)]


def _decoded(columns: Mapping[str, np.ndarray], spaces: Mapping[str, Space], notes: Notes) -> dict[str, np.ndarray]:
    """Returns the columns in the order and the shapes that their spaces declare."""
    if spaces and spaces.keys() != columns.keys():
        raise ValueError(f'it stores {", ".join(columns)}, and its space declares {", ".join(spaces)}')
    decoded = {}
    for key in spaces or columns:
        rows = columns[key]
        shape = spaces.get(key, Space(None)).shape
        if rows.shape[1:] != shape and (encoded := _encoded_pictures(rows)):
            rows = np.array([pictures.decode(data, notes) for data in encoded])
        if shape is not None and rows.shape[1:] != shape:
            # Arrow flattens each row, and a JPEG has no axes of length 1. Any other shape is not what was declared.
            if rows.ndim > 2 and [n for n in rows.shape[1:] if n != 1] != [n for n in shape if n != 1]:
                raise ValueError(f'{key} has the shape {list(rows.shape[1:])}, and its space declares {list(shape)}')
            rows = rows.reshape(len(rows), *shape)
        decoded[key] = rows
    return decoded


def _encoded_pictures(rows: np.ndarray) -> list[bytes] | None:
    """Returns each row's bytes if all rows are JPEGs or PNGs, and otherwise None.

    Minari 0.5.3 encodes uint8 arrays whatever their space, so only the bytes show whether rows are images.
    """
    if rows.dtype != object and (rows.dtype != np.uint8 or rows.ndim != 2):
        return None
    encoded = [row.tobytes() if isinstance(row, np.ndarray) else row for row in rows]
    return encoded if all(isinstance(data, bytes) and pictures.is_encoded(data) for data in encoded) else None
