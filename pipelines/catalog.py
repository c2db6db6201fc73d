"""The catalogue: named datasets, each a recipe over the zoo. Nothing is downloaded; `build` generates one."""

import dataclasses
import functools
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import policies
from ..datagen.core import scores, tasks
from ..datagen.core.config import DISTRACTOR_SCALES, EnvConfig
from ..datagen.core.errors import DataError, UsageError, nearest, require
from ..datasets.card.statistics import Statistics
from ..datasets.metadata.plan import Plan
from ..datasets.reading import reader
from ..datasets.storage.output import Output
from ..datasets.storage.store import Store
from ..policies.inference import loading
from .operations import generation
from .runtime.execution import Execution, WorkerPartition

BUILDERS = {'dmc': 'pixelroll_dmc', 'procgen': 'pixelroll_procgen'}
_EXPERT_SHARE = 0.8
_SEED = 42


class _Pin(NamedTuple):
    best_return: float
    best: str  # The start of each policy's digest.
    medium: str


# A released name stands for these very policies for good.
_PINS = {
    'ball_in_cup-catch': _Pin(951, '824c00f93a54', 'f24a0ad9c5f6'),
    'cartpole-swingup': _Pin(845, 'c32106f32841', '28bd7b248873'),
    'cheetah-run': _Pin(579, 'ffc068d28674', 'b092b0b6d62d'),
    'finger-spin': _Pin(803, '4ac1ce677e13', 'ae7a344c6b7f'),
    'reacher-easy': _Pin(922, '6da70bbf0b4c', 'd6ca2df66860'),
    'walker-walk': _Pin(940, '714eb0cc2e1e', '0d583a909a04'),
    'bigfish': _Pin(4.2, '1d15ea02994d', '69eee35e0720'),
    'coinrun': _Pin(7.8, 'c0770b260a64', 'd9a7458b58fb'),
    'fruitbot': _Pin(11.2, '6d77a1e98748', '9baf29f456a1'),
    'starpilot': _Pin(10.1, '58a9df4280f6', 'de50653cf492'),
}


@dataclasses.dataclass(frozen=True)
class Entry:
    """
    Attributes:
        policies: each one's name, and the start of its digest. They play equal shares of the episodes.
        band: the least and the greatest mean return of the training split.
    """

    config: str
    env_name: str
    distractor: str
    policies: tuple[tuple[str, str], ...]
    band: tuple[float, float]
    steps: int = 100_000
    test_episodes: int = 20

    @property
    def builder(self) -> str:
        return BUILDERS[tasks.parse_name(self.env_name).suite]

    @property
    def name(self) -> str:
        return f'{self.builder}/{self.config}'

    @property
    def num_episodes(self) -> int | None:
        """The episodes of the training split; None in Procgen, whose episodes vary in length."""
        config = EnvConfig.resolve(self.env_name)
        return -(-self.steps // config.max_steps) if config.task.suite == 'dmc' else None

    def is_whole(self, plan: Plan) -> bool:
        """Returns whether a dataset with this plan has the entry's full size. A preview does not."""
        size = (self.num_episodes, None) if self.num_episodes else (None, self.steps)
        return (plan.num_episodes, plan.total_steps, plan.test_episodes) == (*size, self.test_episodes)

    def describe(self) -> dict[str, Any]:
        band = [bound if math.isfinite(bound) else None for bound in self.band]
        fields = {name: getattr(self, name) for name in ('name', 'env_name', 'distractor', 'steps', 'test_episodes')}
        return fields | {'policies': dict(self.policies), 'band': band}


@functools.cache
def entries() -> tuple[Entry, ...]:
    found = []
    for key in _PINS:
        control = key not in tasks.PROCGEN_GAMES
        env_name = f'pixels-dm-{key}' if control else f'procgen-{key}-200-0'
        for tier, (mixture, band) in _tiers(key).items():
            stem = f'{key.replace("-", "_")}_{tier}'
            for level in DISTRACTOR_SCALES if control else ('none',):
                config = f'{stem}_{level}' if control else stem
                found.append(Entry(config, env_name, level, mixture, band, test_episodes=20 if control else 100))
    return tuple(found)


def find(name: str) -> Entry:
    known = {entry.name: entry for entry in entries()}
    if name not in known:
        raise UsageError(f'The catalogue has no {name}. The nearest are {nearest(name, known)}.')
    return known[name]


def locate(dataset: str, data_dir: str, execution: Execution) -> str:
    """Returns the path of a dataset. One of the catalogue's is first made in `data_dir`, as numpy shards."""
    if dataset.partition('/')[0] not in BUILDERS.values() or os.path.exists(dataset):
        return dataset
    entry = find(dataset)
    return build(entry, Output(data_dir, entry.config, 'numpy', 'zstd'), execution).path


def overview() -> Iterator[str]:
    for key in _PINS:
        control = key not in tasks.PROCGEN_GAMES
        stem = f'{BUILDERS["dmc" if control else "procgen"]}/{key.replace("-", "_")}_{{{",".join(_tiers(key))}}}'
        yield f'{stem}_{{{",".join(DISTRACTOR_SCALES)}}}' if control else stem


def build(entry: Entry, output: Output, execution: Execution, most_episodes: int | None = None) -> Store:
    """Generates the dataset, or resumes it. Raises DataError if its mean return is outside its band.

    Args:
        most_episodes: in each split, for a preview. A preview is too small to be checked against the band.
    """
    for name, digest in entry.policies:
        require(
            policies.load(name, entry.env_name).digest.startswith(digest),
            f'{entry.name} is made with the policy {digest}, and this {name} is another; reinstall pixelroll.',
        )
    control = entry.builder == BUILDERS['dmc']
    # TFDS shuffles files, not records, so there each episode gets a file. A whole Procgen dataset keeps larger shards,
    # several in each split, because its shards are sized in steps and their size decides which episodes it has.
    one_per_shard = output.format == 'tfrecord' and (control or most_episodes)
    num_episodes = min(most_episodes, entry.num_episodes or most_episodes) if most_episodes else None
    request = generation.Request(
        env_name=entry.env_name,
        sources=[loading.resolve(name, entry.env_name) for name, _ in entry.policies],
        weights=[1.0] * len(entry.policies),
        output=output,
        num_episodes=num_episodes,
        total_steps=None if most_episodes else entry.steps,
        episodes_per_shard=1 if one_per_shard else None,
        algo_name=None,
        env_options={'distractor': entry.distractor},
        plan_options={
            'seed': _SEED,
            'policy_view': 'clean' if control else 'stored',
            'test_episodes': min(entry.test_episodes, most_episodes or entry.test_episodes),
        },
    )
    store, _ = generation.generate(request, WorkerPartition(), execution)
    mean, (low, high) = Statistics.of(reader.load(store.path)).returns.mean(), entry.band
    if not most_episodes and not low <= mean <= high:
        raise DataError(
            f'{entry.name} came out with a mean return of {mean:.1f}, outside its band of {low:.1f} to {high:.1f}, so '
            f'it is not what its name says; run `pixelroll doctor`. The episodes are in {store.path}.'
        )
    return store


def _tiers(key: str) -> dict[str, tuple[tuple[tuple[str, str], ...], tuple[float, float]]]:
    """Each tier's policies and band. Bands are shares of the way from random play to the best policy's return."""
    pin, known = _PINS[key], scores.PUBLISHED[key]

    def share(of_the_way: float) -> float:
        return round(known.random + of_the_way * (pin.best_return - known.random), 1)

    expert = pin.best_return >= _EXPERT_SHARE * known.final
    top_name, medium, best = 'expert' if expert else 'best', ('zoo:medium', pin.medium), ('zoo:best', pin.best)
    least = max(share(0.75), _EXPERT_SHARE * known.final if expert else -math.inf)
    return {
        'random': ((('random', ''),), (-math.inf, share(0.2))),
        'medium': ((medium,), (share(0.2), share(0.75))),
        f'medium_{top_name}': ((medium, best), (share(0.5), share(0.95))),
        top_name: ((best,), (least, math.inf)),
    }
