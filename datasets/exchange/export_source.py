"""The dataset being exported, with the facts about it that the writers need."""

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
    """Returns a name for the export, taken from the dataset's folder.

    The manifest's name will not do, because all datasets of one TFDS builder have the builder's name there.
    """
    return re.sub(r'[^-\w]', '_', store.path.rpartition('/')[2])


@dataclasses.dataclass(frozen=True)
class ExportSource:
    """One split of a dataset, ready to export.

    Attributes:
        name: the name of the exported files.
        dataset: the episodes.
        manifest: the dataset's manifest.
        action: the environment's action spec. Without an environment, it is inferred from the stored actions.
        all_finals_valid: whether every episode has a valid final observation.
    """

    name: str
    dataset: Dataset
    manifest: Manifest
    action: Any
    all_finals_valid: bool

    @classmethod
    def of(cls, store: Store, dataset: Dataset) -> 'ExportSource':
        """Returns the export source for `dataset`, which is one split of `store`."""
        table = table_of(dataset)
        manifest = store.manifest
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
        """Whether each action is one integer."""
        return isinstance(self.action, specs.DiscreteArray)

    def episodes(self) -> Iterator[Episode]:
        """Yields the episodes in order, and shows the export's progress."""
        with Progress(len(self.dataset), 'episodes', f'exporting {self.name}') as progress:
            for count, episode in enumerate(self.dataset, 1):
                yield episode
                progress.update_to(count)
