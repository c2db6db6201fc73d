"""Plays the episodes of a plan, and the job that writes them as shards."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping

from ... import policies
from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, PixelrollError, require
from ...datagen.core.policy import Policy
from ...datagen.rollouts.rollout import Actor, open_unstacked
from ...datasets.metadata import checks
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.plan import PURPOSES, ShardId
from ...datasets.metadata.provenance import Provenance
from ...datasets.storage import store as stores
from ...datasets.storage.store import Store
from ..runtime.worker import Report


class Collector:
    """The environment of one split of a plan, with an actor for each policy.

    Args:
        config: the manifest's environment, with the path of its backgrounds.
        behaviors: by their index in the plan.
    """

    def __init__(self, manifest: Manifest, config: EnvConfig, behaviors: Mapping[int, Policy], split: str) -> None:
        assert manifest.plan
        self._manifest, self._plan, self._split = manifest, manifest.plan, split
        self.env = open_unstacked(config.for_split(split))
        self._actors = {
            index: Actor(self.env, policy, self._plan.policies[index].label, self._plan.policy_view == 'clean')
            for index, policy in behaviors.items()
        }

    def play(self, episode_id: int) -> Episode:
        plan, manifest = self._plan, self._manifest
        actor, exploration = self._actors[plan.behavior(episode_id)], plan.exploration(episode_id)
        return actor.play(plan.seed, PURPOSES[self._split], episode_id, exploration, manifest.n_step, manifest.discount)

    def shard(self, index: int, report: Report) -> Iterator[Episode]:
        shard_target = self._plan.shard_target(self._split, index)
        episodes = steps = 0
        while not shard_target.met(episodes, steps):
            episode = self.play(shard_target.first_id + episodes)
            if fault := checks.first_problem(episode, self._manifest):
                raise DataError(
                    f'Episode {shard_target.first_id + episodes} came out wrong and was not stored: {fault}.'
                )
            yield episode
            episodes, steps = episodes + 1, steps + len(episode)
            report(episodes if self._plan.total_steps is None else steps)


@dataclasses.dataclass(frozen=True)
class GenerateJob:
    """All that a worker on another machine needs. It checks that what it finds there is what was planned."""

    store: Store
    policy_locations: tuple[str, ...]
    background_dir: str | None

    def describe(self, item: ShardId) -> str:
        return self.store.name(item)

    def open(self) -> Callable[[ShardId, Report], None]:
        store, manifest = self.store, self.store.manifest
        assert manifest.env and manifest.plan
        config = dataclasses.replace(manifest.env, background_dir=self.background_dir)
        behaviors = [policies.load(location, config.env_name) for location in self.policy_locations]
        planned = zip(manifest.plan.policies, behaviors, strict=True)
        found = dataclasses.replace(
            manifest,
            provenance=Provenance.here(config),
            plan=dataclasses.replace(
                manifest.plan,
                policies=tuple(dataclasses.replace(each, digest=policy.digest) for each, policy in planned),
            ),
        )
        check_found(store, found)
        collector = functools.cache(functools.partial(Collector, manifest, config, dict(enumerate(behaviors))))
        collector('train')

        def write(shard_id: ShardId, report: Report) -> None:
            if not store.has_finished(shard_id):  # Dask repeats finished elements, and two workers may share an id.
                store.write_shard(shard_id, collector(shard_id[0]).shard(shard_id[1], report))

        return write


def check_found(store: Store, found: Manifest) -> None:
    """Takes the manifest as a worker would have written it, from the files and libraries that it has."""
    if stores.read_manifest(store.folder) is None:
        raise PixelrollError(f'A worker cannot see {store.path}; give a --save_dir that all share, or a URL.')
    changes = store.manifest.changes(found)
    require(not changes, f'A worker found other inputs than were planned ({changes}); give all the same ones.')
