"""The tiers of a task's datasets: which of the zoo's policies collect each, and what return it must have."""

import dataclasses
import functools
import math
import pathlib
import statistics
import tomllib
from collections.abc import Mapping
from typing import NamedTuple

from ...datagen.envs import registry

PINS = pathlib.Path(__file__).with_name('pins.toml')
EXPERT_SHARE = 0.8  # A policy counts as an expert from this share of the task's published return.


class Pin(NamedTuple):
    """One of the zoo's policies, as the catalogue knows it: the start of its digest, and its mean return."""

    digest: str
    mean_return: float


class Tier(NamedTuple):
    """One quality level of a task's datasets. Its fields are those of `Entry`."""

    policies: tuple[tuple[str, str], ...]
    mean_return: float
    expected_return: tuple[float, float]


@dataclasses.dataclass(frozen=True)
class PinnedTask:
    """A task at one action repeat, with the policies that its datasets are made from, `random` among them."""

    env_name: str
    action_repeat: int
    policies: Mapping[str, Pin]

    def is_expert(self, policy: str) -> bool:
        """Returns whether a policy comes near the task's published return."""
        published = registry.describe(self.env_name).published
        return published is not None and self.policies[policy].mean_return >= EXPERT_SHARE * published

    def tiers(self) -> dict[str, Tier]:
        """Returns the task's tiers by name."""
        if 'zoo:state' not in self.policies:
            lower = {'random': self._tier('zoo:best', ['random'], -math.inf, 0.2)}
            lower['medium'] = self._tier('zoo:best', ['zoo:medium'], 0.2, 0.75)
            return lower | self._pixel_tiers('expert' if self.is_expert('zoo:best') else 'best')
        top = 'expert' if self.is_expert('zoo:state') else 'top'
        tiers = {
            'random': self._tier('zoo:state', ['random'], -math.inf, 0.2),
            'replay': self._tier('zoo:state', ['random', 'zoo:state@25', 'zoo:state@50'], 0.1, 0.45),
            'medium': self._tier('zoo:state', ['zoo:state@50'], 0.2, 0.75),
            f'medium_{top}': self._tier('zoo:state', ['zoo:state@50', 'zoo:state'], 0.5, 0.95),
            top: self._tier('zoo:state', ['zoo:state'], 0.8, math.inf),
        }
        return tiers | (self._pixel_tiers('best') if 'zoo:best' in self.policies else {})

    def _pixel_tiers(self, top: str) -> dict[str, Tier]:
        return {
            f'medium_{top}': self._tier('zoo:best', ['zoo:medium', 'zoo:best'], 0.5, 0.95),
            top: self._tier('zoo:best', ['zoo:best'], 0.75, math.inf),
        }

    def _tier(self, scale: str, policies: list[str], low: float, high: float) -> Tier:
        """Returns a tier whose return must lie from `low` to `high` of the way from random actions to `scale`."""
        start, end = (self.policies[name].mean_return for name in ('random', scale))
        return Tier(
            tuple((name, self.policies[name].digest) for name in policies),
            round(statistics.fmean(self.policies[name].mean_return for name in policies), 1),
            (round(start + low * (end - start), 1), round(start + high * (end - start), 1)),
        )


@functools.cache
def pinned_tasks() -> tuple[PinnedTask, ...]:
    """Returns the tasks that `pins.toml` lists."""
    return tuple(
        PinnedTask(task['env_name'], task['action_repeat'], {name: Pin(*pin) for name, pin in task['policies'].items()})
        for task in tomllib.loads(PINS.read_text('utf-8'))['tasks']
    )
