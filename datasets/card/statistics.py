"""Computes a dataset's summary statistics, reading only a few of its frames."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping

import numpy as np

from ..reading.reader import Dataset, table_of
from ..reading.sampling.table import Table

PIXELS = 'observation/pixels'
STATE = 'observation/state'
_SAMPLE_STEPS = 20_000
_FRAMES_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class Statistics:
    """The statistics of one split.

    Attributes:
        table: access to the split's rows.
        returns: [E], each episode's return.
        policies: [E], the name of each episode's policy, or '' where it is unknown.
    """

    table: Table
    returns: np.ndarray
    policies: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset) -> 'Statistics':
        """Returns the statistics of a loaded split."""
        table = table_of(dataset)
        policies = [table.metadata(episode).get('policy', '') for episode in range(len(dataset))]
        return cls(table, dataset.returns, np.array(policies, object))

    @property
    def ranked(self) -> np.ndarray:
        """[E], the episodes' indices from the lowest return to the highest."""
        return np.argsort(self.returns, kind='stable')

    def row(self, policy: str | None = None) -> dict[str, str]:
        """Returns a table's row, as text by column, that summarises all episodes or those of one policy."""
        chosen = np.full(len(self.returns), True) if policy is None else self.policies == policy
        returns = self.returns[chosen]
        lengths = self.table.lengths[chosen]
        low, middle, high = np.quantile(returns, (0, 0.5, 1))
        return {
            'episodes': f'{len(returns):,}',
            'steps': f'{lengths.sum():,}',
            'return': f'{number(returns.mean())} ± {number(returns.std())}',
            'worst': number(low),
            'median': number(middle),
            'best': number(high),
            'length': number(lengths.mean()),
            'terminated': f'{self.table.terminated[chosen].mean():.0%}',
        }

    def sample(self, name: str) -> np.ndarray:
        """Returns [N, ...] rows of a column, evenly spaced over the split's steps. N is at most 20,000."""
        table = self.table
        starts = np.cumsum([0, *table.lengths])
        steps = np.linspace(0, starts[-1] - 1, min(starts[-1], _SAMPLE_STEPS)).round().astype(np.int64)
        episodes = np.searchsorted(starts, steps, side='right') - 1
        return table.gather(episodes, {name: (steps - starts[episodes])[:, None]})[name][:, 0]

    def first_frames(self) -> Iterator[bytes]:
        """Yields the digest of each episode's first frame."""
        for episodes in np.array_split(np.arange(len(self.returns)), -(-len(self.returns) // _FRAMES_AT_ONCE)):
            frames = self.table.gather(episodes, {PIXELS: np.zeros((len(episodes), 1), np.int64)})[PIXELS]
            yield from (hashlib.sha256(frame).digest() for frame in frames)


def overlap(splits: Mapping[str, Statistics]) -> str | None:
    """Returns a sentence on how many test episodes start as a training episode does; None without test frames.

    Different Procgen seeds can give the same level, so a test split is not always as unseen as its seeds are.
    """
    if not {'train', 'test'} <= splits.keys() or PIXELS not in splits['test'].table.schema.columns:
        return None
    starts = list(splits['test'].first_frames())
    seen = set(starts).intersection(splits['train'].first_frames())
    count = sum(start in seen for start in starts)
    return f'{count:,} of {len(starts):,} test episodes start on a frame that a training episode starts on.'


def rows(splits: Mapping[str, Statistics], most_policies: int = 10) -> dict[str, dict[str, str]]:
    """Returns a table with a row for each split, and for each policy of a mixture of up to `most_policies`."""
    table = {}
    for split, each in splits.items():
        table[split] = each.row()
        policies = list(dict.fromkeys(each.policies))
        if 1 < len(policies) <= most_policies:
            for policy in policies:
                table[f'{split}: {policy}'] = each.row(policy)
    return table


def number(value: float) -> str:
    """Returns a number as short text: whole from 100 up, and otherwise with three significant digits."""
    return f'{value:,.0f}' if abs(value) >= 100 else f'{value:.3g}'
