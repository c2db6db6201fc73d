"""The arrays and metadata that every episode of a dataset has, as flat columns that both formats store."""

import dataclasses
import functools
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...datagen.core.episode import Episode
from ...datagen.core.errors import require
from ...datagen.envs.env import Env

_STEP_FIELDS = ('action', 'reward', 'discount', 'n_step_return', 'n_step_discount')
_OPTIONAL_FIELDS = ('log_prob', 'physics')
_OBSERVATION = 'observation/'
_DTYPES = ('uint8', 'int32', 'float32', 'float64')
METADATA_TYPES = {'int': int, 'bool': bool, 'str': str}
DECIMAL = 'decimal'  # Metadata that is an int of any size, or None. Shards store it as text, and None as ''.
_REQUIRED_METADATA = {'episode_id': 'int', 'final_observation_valid': 'bool'}
_MAX_ROW_ITEMS = 2**24


@dataclasses.dataclass(frozen=True)
class Column:
    """The dtype and shape of one row of a stored array."""

    dtype: str
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        require(self.dtype in _DTYPES, f'a column cannot have the type {self.dtype!r:.40}')
        sane = len(self.shape) <= 3 and all(side > 0 for side in self.shape) and math.prod(self.shape) <= _MAX_ROW_ITEMS
        require(sane, f'a column cannot have the shape {self.shape!r:.40}')

    @property
    def is_image(self) -> bool:
        """Whether a row is an [H, W, 3] frame or an [H, W] mask of uint8."""
        return self.dtype == 'uint8' and (len(self.shape) == 2 or self.shape[2:] == (3,))

    @functools.cached_property
    def row_bytes(self) -> int:
        """The size of one uncompressed row."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclasses.dataclass(frozen=True)
class Schema:
    """What every episode of a dataset holds.

    Attributes:
        columns: by the names of `Episode`'s fields, with `observation/pixels` for `observation['pixels']`.
        metadata: the type of each metadata value: 'int', 'bool', 'str' or 'decimal'.
        raw_depth: TFRecords hold `observation/depth` uncompressed, as they did in format version 1.
    """

    columns: dict[str, Column]
    metadata: dict[str, str]
    raw_depth: bool = False

    def __post_init__(self) -> None:
        for name in self.columns:
            known = name in _STEP_FIELDS + _OPTIONAL_FIELDS or re.fullmatch(_OBSERVATION + r'[A-Za-z0-9_]+', name)
            require(known, f'there is no column {name!r:.40}')
        require(all(name in self.columns for name in _STEP_FIELDS), 'a column is missing')
        scalars = (self.columns.get(name) for name in (*_STEP_FIELDS[1:], 'log_prob'))
        require(all(column in (None, Column('float32', ())) for column in scalars), 'a scalar column is not float32')
        for name, kind in self.stored_metadata.items():
            require(re.fullmatch(r'[a-z_]+', name) and kind in METADATA_TYPES, f'there is no metadata {name!r:.40}')
        require(_REQUIRED_METADATA.items() <= self.metadata.items(), 'metadata is missing')

    @classmethod
    def of_env(cls, env: Env) -> 'Schema':
        """Returns the schema of the episodes that an `Actor` rolls out in `env`."""
        arrays = {_OBSERVATION + name: spec for name, spec in env.observation_spec().items()}
        arrays['action'] = env.action_spec()
        columns = {name: Column(array.dtype.name, tuple(array.shape)) for name, array in arrays.items()}
        columns |= dict.fromkeys((*_STEP_FIELDS[1:], 'log_prob'), Column('float32', ()))
        if (physics := env.physics_state()) is not None:
            columns['physics'] = Column('float64', physics.shape)
        metadata = {'episode_id': 0, 'seed': 0, 'policy': '', **env.episode_metadata()}
        return cls(dict(sorted(columns.items())), {name: type(metadata[name]).__name__ for name in sorted(metadata)})

    def flatten(self, episode: Episode) -> dict[str, np.ndarray]:
        """Returns an episode's arrays by column name, each contiguous.

        Raises:
            ValueError: the episode does not fit this schema, which TFDS would notice only on reading.
        """
        arrays = columns_of(episode)
        found = {name: (array.dtype.name, array.shape) for name, array in arrays.items()}
        wanted = {name: (each.dtype, (rows(name, len(episode)), *each.shape)) for name, each in self.columns.items()}
        kinds = {name: type(value).__name__ for name, value in self.encode_metadata(episode.metadata).items()}
        if found != wanted or kinds != self.stored_metadata:
            raise ValueError(f'{episode} has {found} and {kinds}, where its dataset has {wanted} and {self.metadata}.')
        return {name: np.ascontiguousarray(arrays[name]) for name in self.columns}

    @property
    def stored_metadata(self) -> dict[str, str]:
        """The type that shards store for each metadata name: 'int', 'bool' or 'str'."""
        return {name: 'str' if kind == DECIMAL else kind for name, kind in self.metadata.items()}

    def encode_metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Returns an episode's metadata as shards store it."""
        stored = dict(metadata)
        for name, value in metadata.items():
            if self.metadata.get(name) == DECIMAL:
                stored[name] = '' if value is None else str(value)
        return stored

    def decode_metadata(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Undoes `encode_metadata`. Raises ValueError on text that is not a number."""
        metadata = dict(stored)
        for name, value in stored.items():
            if self.metadata.get(name) == DECIMAL:
                metadata[name] = int(value) if value else None
        return metadata

    @property
    def observations(self) -> list[str]:
        """The keys of an episode's `observation`."""
        return [name.removeprefix(_OBSERVATION) for name in self.columns if name.startswith(_OBSERVATION)]

    @classmethod
    def of_episode(cls, episode: Episode) -> 'Schema':
        """Returns the schema that `episode` has."""
        columns = {name: Column(array.dtype.name, array.shape[1:]) for name, array in columns_of(episode).items()}
        metadata = {name: type(value).__name__ for name, value in episode.metadata.items()}
        return cls(dict(sorted(columns.items())), dict(sorted(metadata.items())))


def rows(column: str, steps: int) -> int:
    """Returns how many rows a column has in an episode of `steps` steps. States and observations have one more."""
    return steps + 1 if column == 'physics' or column.startswith(_OBSERVATION) else steps


def columns_of(episode: Episode) -> dict[str, np.ndarray]:
    """Returns the arrays that an episode has, by column name."""
    fields = {name: getattr(episode, name) for name in _STEP_FIELDS + _OPTIONAL_FIELDS}
    observations = {_OBSERVATION + name: array for name, array in episode.observation.items()}
    return {name: array for name, array in fields.items() if array is not None} | observations


def assemble(columns: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> Episode:
    """Returns the episode with these columns and this metadata. It undoes `columns_of`."""
    observation = {name.removeprefix(_OBSERVATION): columns[name] for name in columns if name.startswith(_OBSERVATION)}
    fields = {name: array for name, array in columns.items() if not name.startswith(_OBSERVATION)}
    return Episode(observation=observation, metadata=metadata, **fields)
