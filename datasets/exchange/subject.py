"""What an exporter is told of its dataset, beside the episodes."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from dm_env import specs

from ...datagen.episode import Episode
from ...datagen.progress import Progress
from ..manifest import Manifest
from ..reader import Dataset, table_of
from ..spec import action_spec


@dataclasses.dataclass(frozen=True)
class Subject:
    """
    Attributes:
        action: the environment's spec, or else one with no bounds but the largest discrete action's.
        whole: every final observation is valid.
    """

    dataset: Dataset
    manifest: Manifest
    action: Any
    whole: bool

    @classmethod
    def of(cls, dataset: Dataset, manifest: Manifest) -> 'Subject':
        table, column = table_of(dataset), manifest.schema.columns['action']
        if manifest.env:
            action = action_spec(manifest.env)
        elif column.dtype == 'int32' and not column.shape:
            largest = max(int(table.column('action', episode).max()) for episode in range(len(dataset)))
            action = specs.DiscreteArray(max(largest, 0) + 1)
        else:
            action = specs.Array(column.shape, np.dtype(column.dtype))
        return cls(dataset, manifest, action, bool(table.final_valid.all()))

    @property
    def discrete(self) -> bool:
        return isinstance(self.action, specs.DiscreteArray)

    def episodes(self) -> Iterator[Episode]:
        with Progress(len(self.dataset), 'episodes', f'exporting {self.manifest.name}') as progress:
            for count, episode in enumerate(self.dataset, 1):
                yield episode
                progress.update_to(count)
