"""Plays stored episodes again under other settings, and the job that writes them as shards."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..datagen import returns
from ..datagen.config import EnvConfig
from ..datagen.episode import Episode
from ..datagen.errors import UsageError, require
from ..datagen.rollout import open_unstacked
from ..datasets.manifest import Manifest
from ..datasets.plan import Place
from ..datasets.provenance import Provenance
from ..datasets.shard_file import ShardFile
from ..datasets.store import Store
from .collector import check_found
from .replay import agree
from .worker import Report


class Stage:
    """An environment in which a source's episodes are repeated, every simulator step of them, from their stored starts.

    Args:
        source: the dataset's manifest.
    """

    def __init__(self, source: Manifest, config: EnvConfig, n_step: int, discount: float) -> None:
        assert source.env
        self.env: Any = open_unstacked(config)
        self._source, self._n_step, self._discount = source, n_step, discount
        self._relabels = config.task.key != source.env.task.key
        size = len(self.env.physics_state())
        require(
            source.schema.columns['physics'].shape == (size,),
            f'{config.task.key} has other bodies than {source.env.task.key}; choose a task with the same ones.',
        )

    def repeat(self, episode: Episode) -> Episode:
        assert episode.physics is not None
        env = self.env
        time_steps = [env.restart(episode.metadata['seed'], episode.physics[0])]
        for step, action in enumerate(episode.action, 1):
            time_steps.append(env.step(action))
            if not agree(episode.physics[step], env.physics_state(), exact=False):
                raise self._diverged(episode, step)
        observation = {key: np.array([each.observation[key] for each in time_steps]) for key in env.observation_spec()}
        reward = episode.reward
        if self._relabels:
            reward = np.array([each.reward for each in time_steps[1:]], np.float32)
        else:
            observation['state'] = episode.observation['state']
        total, weight = returns.n_step(reward, episode.discount, self._n_step, self._discount)
        return dataclasses.replace(
            episode, observation=observation, reward=reward, n_step_return=total, n_step_discount=weight
        )

    def _diverged(self, episode: Episode, step: int) -> UsageError:
        assert self._source.env
        where = f'episode {episode.metadata["episode_id"]} of {self._source.name} at step {step}'
        if self._relabels:
            return UsageError(
                f'In {self.env.config.task.key} the states diverge from {where}: its dynamics are not those of '
                f'{self._source.env.task.key}. Choose another --task.'
            )
        return UsageError(f'The simulator diverges from {where}; run `pixelroll verify` on it for the cause.')


@dataclasses.dataclass(frozen=True)
class RerenderJob:
    store: Store
    source: Store
    background_dir: str | None

    def describe(self, item: Place) -> str:
        return self.store.name(item)

    def open(self) -> Callable[[Place, Report], None]:
        store, manifest = self.store, self.store.manifest
        assert manifest.env
        config = dataclasses.replace(manifest.env, background_dir=self.background_dir)
        check_found(store, dataclasses.replace(manifest, provenance=Provenance.here(config)))
        shards = {shard.place: shard for shard in self.source.listed}

        @functools.cache
        def stage(split: str) -> Stage:
            return Stage(self.source.manifest, config.for_split(split), manifest.n_step, manifest.discount)

        def episodes(place: Place, report: Report) -> Iterator[Episode]:
            for count, episode in enumerate(ShardFile(self.source, shards[place]), 1):
                yield stage(place[0]).repeat(episode)
                report(count)

        def write(place: Place, report: Report) -> None:
            if not store.has_finished(place):
                store.write_shard(place, episodes(place, report))

        return write
