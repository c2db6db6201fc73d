"""Rolls out the episodes of a generation plan, shard by shard."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

from ... import policies
from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError
from ...datagen.core.policy import Policy
from ...datagen.envs.registry import open_unstacked
from ...datagen.rollouts.rollout import Actor
from ...datasets.metadata import checks
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.plan import PURPOSES, ShardId
from ...datasets.metadata.provenance import Provenance
from ...policies.inference.loading import Source
from ..runtime.shard_job import ShardEpisodes


class EpisodeCollector:
    """Rolls out the episodes of one split of a plan. It holds the split's environment and an actor for each policy.

    Args:
        manifest: the dataset's, with the plan.
        config: the manifest's environment, with the path of its backgrounds.
        behaviors: the behavior policies, in the plan's order.
        split: 'train' or 'test'.
    """

    def __init__(self, manifest: Manifest, config: EnvConfig, behaviors: Sequence[Policy], split: str) -> None:
        assert manifest.plan
        self._manifest = manifest
        self._plan = manifest.plan
        self._split = split
        env = open_unstacked(config.for_split(split))
        clean_view = self._plan.policy_view == 'clean'
        self._actors = [
            Actor(env, policy, planned.label, clean_view)
            for planned, policy in zip(self._plan.policies, behaviors, strict=True)
        ]

    def shard(self, index: int) -> Iterator[Episode]:
        """Yields the episodes of the split's shard at `index`, until the shard has its planned size."""
        target = self._plan.shard_target(self._split, index)
        episodes = steps = 0
        while not target.met(episodes, steps):
            episode = self._collect(target.first_id + episodes)
            yield episode
            episodes += 1
            steps += len(episode)

    def _collect(self, episode_id: int) -> Episode:
        """Rolls out one episode, and checks it before it is stored."""
        plan, manifest = self._plan, self._manifest
        actor = self._actors[plan.behavior(episode_id)]
        exploration = plan.exploration(episode_id)
        purpose = PURPOSES[self._split]
        episode = actor.play(plan.seed, purpose, episode_id, exploration, manifest.n_step, manifest.discount)
        if problem := checks.first_problem(episode, manifest):
            raise DataError(f'Episode {episode_id} came out wrong and was not stored: {problem}.')
        return episode


@dataclasses.dataclass(frozen=True)
class CollectedEpisodes:
    """The `EpisodeSource` of `generate`.

    Attributes:
        config: the dataset's environment, with the absolute path of its backgrounds.
        policy_sources: where to load each of the plan's policies from.
    """

    config: EnvConfig
    policy_sources: tuple[Source, ...]

    def open(self, manifest: Manifest) -> tuple[Manifest, ShardEpisodes]:
        """Loads the policies. Returns the manifest with this worker's digests and libraries, and the episodes."""
        plan = manifest.plan
        assert plan
        behaviors = [policies.load(source, self.config.env_name) for source in self.policy_sources]
        found_policies = tuple(
            dataclasses.replace(planned, digest=policy.digest)
            for planned, policy in zip(plan.policies, behaviors, strict=True)
        )
        found = dataclasses.replace(
            manifest, provenance=Provenance.here(self.config), plan=dataclasses.replace(plan, policies=found_policies)
        )

        @functools.cache
        def collector(split: str) -> EpisodeCollector:
            return EpisodeCollector(manifest, self.config, behaviors, split)

        def episodes(shard_id: ShardId) -> Iterator[Episode]:
            split, index = shard_id
            return collector(split).shard(index)

        return found, episodes
