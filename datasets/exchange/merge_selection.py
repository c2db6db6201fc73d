"""Chooses the episodes of a merge: those that pass its filters, each only once, up to its limit."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...datagen.core.errors import UsageError
from ..metadata.manifest import Manifest
from ..metadata.schema import columns_of
from ..metadata.source import Source
from ..reading import reader
from ..reading.reader import Dataset


@dataclasses.dataclass
class Input:
    """One split of one dataset that was given to a merge, and which of its episodes the merge takes.

    Attributes:
        name: what to call the dataset in notes.
        dataset: the episodes that pass the filters.
        offered: how many episodes there were before the filters.
        taken: [E] bool, for each episode of `dataset`.
        duplicates: how many episodes are not taken because an earlier input has them.
    """

    name: str
    dataset: Dataset
    offered: int
    taken: np.ndarray
    duplicates: int = 0

    @property
    def manifest(self) -> Manifest:
        """The manifest of the dataset."""
        return reader.store_of(self.dataset).manifest

    def origins(self) -> Iterator[tuple[int, Source, int]]:
        """Yields each taken episode's index in `dataset`, its source, and the id that it has in that source."""
        manifest = self.manifest
        table = reader.table_of(self.dataset)
        for index in np.flatnonzero(self.taken).tolist():
            yield index, *manifest.source_of(table.metadata(index))

    def drop_duplicate(self, index: int) -> None:
        """Leaves out the episode at `index` in `dataset`."""
        self.taken[index] = False
        self.duplicates += 1


class _Holder(NamedTuple):
    """The input in which an episode was first seen, and the digest of the episode's source."""

    input: Input
    source_digest: str


def drop_duplicates(inputs: Sequence[Input]) -> None:
    """Leaves out each episode that an earlier input has too. Episodes that one source repeats on purpose all stay.

    Raises:
        UsageError: one dataset's training episode is another's test episode.
    """
    _drop_same_stored_episodes(inputs)
    sources = [source for each in inputs for source in each.manifest.sources]
    if len({source.digest for source in sources}) > 1:
        env = inputs[0].manifest.env
        seeded = all(source.replayable and not source.relabelled for source in sources)
        _drop_equal_episodes(inputs, seeds_decide=bool(seeded and env and env.task.reproducible))


def _drop_same_stored_episodes(inputs: Sequence[Input]) -> None:
    """Handles a dataset that is given twice, selections that overlap, and merges that share a source."""
    seen: dict[tuple[str, str], set[int]] = collections.defaultdict(set)
    for each in inputs:
        for index, source, episode_id in each.origins():
            ids = seen[source.digest, each.dataset.split]
            if episode_id in ids:
                each.drop_duplicate(index)
            ids.add(episode_id)


def _drop_equal_episodes(inputs: Sequence[Input], seeds_decide: bool) -> None:
    """Handles copies in other files, such as a dataset and its extension, or one recipe in two formats.

    Args:
        seeds_decide: a seed and the actions determine an episode. Otherwise episodes that share those are decoded
            and compared.
    """
    keys = [dict(_seed_and_action_digests(each)) for each in inputs]
    first_source: dict[bytes, str] = {}
    shared = set()  # The keys that several sources have.
    for each, input_keys in zip(inputs, keys, strict=True):
        for index, source, _ in each.origins():
            if first_source.setdefault(input_keys[index], source.digest) != source.digest:
                shared.add(input_keys[index])

    holders: dict[bytes, _Holder] = {}
    for each, input_keys in zip(inputs, keys, strict=True):
        for index, source, episode_id in each.origins():
            key = input_keys[index]
            if key not in shared:
                continue
            if not seeds_decide:
                key += _content_digest(each.dataset, index)
            holder = holders.setdefault(key, _Holder(each, source.digest))
            if holder.source_digest == source.digest:
                continue
            if holder.input.dataset.split != each.dataset.split:
                raise UsageError(
                    f'Episode {episode_id} of the test split of {each.name} is also in the training split of '
                    f'{holder.input.name}, so a learner would be tested on what it trained on. Leave one of the two '
                    'splits out: `datasets.merge` takes single splits from `datasets.load`.'
                )
            each.drop_duplicate(index)


def _seed_and_action_digests(each: Input) -> Iterator[tuple[int, bytes]]:
    """Yields each taken episode's index, and a digest of its seed and actions. No frame is decoded."""
    table = reader.table_of(each.dataset)
    for index in np.flatnonzero(each.taken).tolist():
        seed = repr(table.metadata(index).get('seed')).encode()
        yield index, hashlib.sha256(seed + b' ' + table.column('action', index).tobytes()).digest()[:16]


def _content_digest(dataset: Dataset, index: int) -> bytes:
    """Returns a digest of an episode's arrays, without the n-step fields, which follow from a dataset's settings."""
    digest = hashlib.sha256()
    for name, array in sorted(columns_of(dataset[index]).items()):
        if not name.startswith('n_step_'):
            digest.update(np.ascontiguousarray(array).data)
    return digest.digest()[:16]


def limit(inputs: Sequence[Input], max_episodes: int) -> None:
    """Keeps at most `max_episodes` in all. Each input keeps its first episodes, and its share of the total."""
    counts = np.array([each.taken.sum() for each in inputs], np.int64)
    if counts.sum() <= max_episodes:
        return
    shares, remainders = np.divmod(counts * max_episodes, counts.sum())
    rounded_up = np.argsort(-remainders, kind='stable')[: max_episodes - shares.sum()]
    shares[rounded_up] += 1
    for each, share in zip(inputs, shares, strict=True):
        each.taken[np.flatnonzero(each.taken)[share:]] = False
