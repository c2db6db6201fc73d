"""What an exporter is told of its dataset, beside the episodes."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from dm_env import specs

from ...datagen.core.episode import Episode
from ...datagen.core.progress import Progress
from ..metadata.manifest import Manifest
from ..reading.reader import Dataset, table_of
from ..reading.spec import action_spec
from ..storage.store import Store


def name_of(store: Store) -> str:
    """Its folder's name: the datasets of a TFDS builder all have the builder's in their manifests."""
    return re.sub(r'[^-\w]', '_', store.path.rpartition('/')[2])


@dataclasses.dataclass(frozen=True)
class ExportSource:
    """
    Attributes:
        action: the environment's spec, or else as much of one as the data tells.
        whole: every final observation is valid.
    """

    name: str
    dataset: Dataset
    manifest: Manifest
    action: Any
    whole: bool

    @classmethod
    def of(cls, store: Store, dataset: Dataset) -> 'ExportSource':
        table, manifest = table_of(dataset), store.manifest
        column = manifest.schema.columns['action']
        action = action_spec(manifest.env) if manifest.env else specs.Array(column.shape, np.dtype(column.dtype))
        if not manifest.env and column.dtype == 'int32' and not column.shape:
            taken = np.unique(np.concatenate([np.unique(table.column('action', each)) for each in range(len(dataset))]))
            if taken[0] >= 0:
                action = specs.DiscreteArray(
                    max(int(taken[-1]) + 1, (manifest.origin and manifest.origin.num_actions) or 0)
                )
        return cls(name_of(store), dataset, manifest, action, bool(table.final_valid.all()))

    @property
    def discrete(self) -> bool:
        return isinstance(self.action, specs.DiscreteArray)

    def episodes(self) -> Iterator[Episode]:
        with Progress(len(self.dataset), 'episodes', f'exporting {self.name}') as progress:
            for count, episode in enumerate(self.dataset, 1):
                yield episode
                progress.update_to(count)
