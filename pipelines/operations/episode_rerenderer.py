"""Re-renders and relabels stored episodes, and the job that writes them as shards."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...datagen.core import returns
from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from ...datagen.core.errors import UsageError, require
from ...datagen.rollouts.following import Agreement, Follower
from ...datagen.rollouts.rollout import open_unstacked
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.plan import ShardId
from ...datasets.metadata.provenance import Provenance
from ...datasets.storage.shard_file import ShardFile
from ...datasets.storage.store import Store
from ..runtime.worker import Report
from .collector import check_found


class EpisodeRerenderer:
    """Renders a source's episodes from their stored states, and simulates each step to get another task's rewards.

    Args:
        source: the source dataset's manifest.
        config: the new dataset's environment.
        keep_starts: accept episodes that start where the new task would not start them.
    """

    def __init__(self, source: Manifest, config: EnvConfig, n_step: int, discount: float, keep_starts: bool) -> None:
        assert source.env
        self.env: Any = open_unstacked(config)
        self._source_name = source.name
        self._old_task = source.env.task.key
        self._new_task = config.task.key
        self._relabels = self._new_task != self._old_task
        self._n_step = n_step
        self._discount = discount
        self._keep_starts = keep_starts
        require(
            source.schema.columns['physics'].shape == self.env.physics_state().shape,
            f'{self._new_task} has other bodies than {self._old_task}; choose a task with the same ones.',
        )

    def rerender(self, episode: Episode) -> Episode:
        """Returns the episode with the new environment's observations and rewards, and the same states and actions."""
        name = f'episode {episode.metadata["episode_id"]} of {self._source_name}'
        follower = Follower(self.env, episode, exact=False)
        starts_elsewhere = follower.start() is Agreement.DIFFERENT
        time_steps = [follower.time_step]
        for step in range(1, len(episode) + 1):
            self._check_step(follower.step(), f'{name} at step {step}')
            time_steps.append(follower.time_step)
        # Only now, so that a task with other dynamics is refused for those, which no flag can allow.
        if starts_elsewhere and self._relabels and not self._keep_starts:
            raise UsageError(
                f'{self._new_task} would not start where {name} does, so the returns would not be those of '
                f'{self._new_task}, and `make_env` would start elsewhere than the data. Choose another --task, or pass '
                '--keep_starts if you need only the transitions.'
            )
        keys = self.env.observation_spec()
        observation = {key: np.array([each.observation[key] for each in time_steps]) for key in keys}
        reward = episode.reward
        if self._relabels:
            reward = np.array([each.reward for each in time_steps[1:]], np.float32)
        else:
            observation['state'] = episode.observation['state']
        total, weight = returns.n_step(reward, episode.discount, self._n_step, self._discount)
        return dataclasses.replace(
            episode, observation=observation, reward=reward, n_step_return=total, n_step_discount=weight
        )

    def _check_step(self, physics: Agreement, where: str) -> None:
        """Frames need only the stored states, but a new reward needs the simulator steps between them as well."""
        if not self._relabels:
            require(
                physics is not Agreement.DIFFERENT,
                f'The simulator diverges from {where}; run `pixelroll verify` on it for the cause.',
            )
            return
        require(
            physics is not Agreement.DIFFERENT,
            f'In {self._new_task} the states diverge from {where}: its dynamics are not those of {self._old_task}. '
            'Choose another --task.',
        )
        require(
            physics is not Agreement.UNDECIDED,
            f'In {self._new_task} the states diverge from {where}, where a difference in '
            'the last bit changes the outcome. Relabel on a machine like the one that generated the episodes; if '
            'this is one, choose another --task.',
        )


@dataclasses.dataclass(frozen=True)
class RerenderJob:
    store: Store
    source: Store
    background_dir: str | None
    keep_starts: bool

    def describe(self, item: ShardId) -> str:
        return self.store.name(item)

    def open(self) -> Callable[[ShardId, Report], None]:
        store, manifest = self.store, self.store.manifest
        assert manifest.env
        config = dataclasses.replace(manifest.env, background_dir=self.background_dir)
        check_found(store, dataclasses.replace(manifest, provenance=Provenance.here(config)))
        shards = {shard.shard_id: shard for shard in self.source.listed}

        @functools.cache
        def rerenderer(split: str) -> EpisodeRerenderer:
            return EpisodeRerenderer(
                self.source.manifest, config.for_split(split), manifest.n_step, manifest.discount, self.keep_starts
            )

        def episodes(shard_id: ShardId, report: Report) -> Iterator[Episode]:
            for count, episode in enumerate(ShardFile(self.source, shards[shard_id]), 1):
                yield rerenderer(shard_id[0]).rerender(episode)
                report(count)

        def write(shard_id: ShardId, report: Report) -> None:
            if not store.has_finished(shard_id):
                store.write_shard(shard_id, episodes(shard_id, report))

        return write
