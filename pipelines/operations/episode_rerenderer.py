"""Re-renders and relabels stored episodes."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...datagen.core import returns
from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, UsageError, require
from ...datagen.envs.registry import open_unstacked
from ...datagen.rollouts.following import Agreement, Follower
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.plan import ShardId
from ...datasets.metadata.provenance import Provenance
from ...datasets.storage.shard_file import ShardFile
from ...datasets.storage.store import Store
from ..runtime.shard_job import ShardEpisodes


class EpisodeRerenderer:
    """Renders a source's episodes from their stored states, and simulates each step to get another task's rewards.

    Args:
        source: the source dataset's manifest.
        config: the new dataset's environment.
        n_step: how many rewards the new dataset's n-step returns sum.
        discount: the discount factor of those returns.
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
        # Without its frames, so that the follower compares only what the new dataset keeps.
        states = {key: value for key, value in episode.observation.items() if key == 'state'}
        follower = Follower(self.env, dataclasses.replace(episode, observation=states), exact=False)
        starts_elsewhere = follower.start() is Agreement.DIFFERENT
        if not self._relabels:
            self._check_kept(follower.compare_observation(), f'{name} at step 0')
        time_steps = [follower.time_step]
        for step in range(1, len(episode) + 1):
            where = f'{name} at step {step}'
            self._check_step(follower.step(), where)
            if self._relabels:
                self._check_ending(follower.time_step, episode.discount[step - 1], step == len(episode), where)
            else:
                self._check_kept(follower.compare_outcome() | follower.compare_observation(), where)
            time_steps.append(follower.time_step)
        # Checked after the steps: if the dynamics differ too, that is the error to show, since no option allows it.
        if starts_elsewhere and self._relabels and not self._keep_starts:
            raise UsageError(
                f'{self._new_task} would not start where {name} does, so the returns would not be those of '
                f'{self._new_task}, and `make_env` would start elsewhere than the data. Choose another `task`, or pass '
                '`keep_starts=True` if you need only the transitions.'
            )
        keys = self.env.observation_spec()
        observation = {key: np.array([each.observation[key] for each in time_steps]) for key in keys}
        reward = episode.reward
        if self._relabels:
            reward = np.array([each.reward for each in time_steps[1:]], np.float32)
        else:
            observation |= states
        n_step_return, n_step_discount = returns.n_step(reward, episode.discount, self._n_step, self._discount)
        return dataclasses.replace(
            episode,
            observation=observation,
            reward=reward,
            n_step_return=n_step_return,
            n_step_discount=n_step_discount,
        )

    def _check_kept(self, agreements: Mapping[str, Agreement], where: str) -> None:
        """Raises DataError if a value that is copied to the new dataset is not the one that the simulator gives."""
        for column, agreement in agreements.items():
            if agreement is Agreement.DIFFERENT:
                raise DataError(
                    f"In {where}, {column} differs from the simulator's; run `pixelroll verify` on it for the cause."
                )

    def _check_ending(self, time_step: Any, stored_discount: float, is_last: bool, where: str) -> None:
        """Raises UsageError if the new task ends the episode elsewhere, since the stored discounts would be wrong."""
        ends_early = time_step.last() and not is_last
        require(
            not ends_early and np.float32(time_step.discount) == stored_discount,
            f'{self._new_task} and {self._old_task} disagree on whether {where} ends the episode; choose another '
            '`task`.',
        )

    def _check_step(self, physics: Agreement, where: str) -> None:
        """Raises UsageError if the simulator did not reach the stored state.

        Relabelling is the stricter case. Frames need only the stored states, but a new reward also needs the
        simulator steps between them.
        """
        if not self._relabels:
            require(
                physics is not Agreement.DIFFERENT,
                f'The simulator diverges from {where}; run `pixelroll verify` on it for the cause.',
            )
            return
        require(
            physics is not Agreement.DIFFERENT,
            f'In {self._new_task} the states diverge from {where}: its dynamics are not those of {self._old_task}. '
            'Choose another `task`.',
        )
        require(
            physics is not Agreement.UNDECIDED,
            f'In {self._new_task} the states diverge from {where}, where a difference in '
            'the last bit changes the outcome. Relabel on a machine like the one that generated the episodes; if '
            'this is one, choose another `task`.',
        )


@dataclasses.dataclass(frozen=True)
class RerenderedEpisodes:
    """The `EpisodeSource` of `rerender`. Each new shard holds the episodes of the source's shard with the same id.

    Attributes:
        source: the dataset to re-render.
        config: the new dataset's environment, with the absolute path of its backgrounds.
        keep_starts: accept episodes that start where the new task would not start them.
    """

    source: Store
    config: EnvConfig
    keep_starts: bool

    def open(self, manifest: Manifest) -> tuple[Manifest, ShardEpisodes]:
        """Returns the manifest with this worker's libraries and backgrounds, and the episodes."""
        shards = {shard.shard_id: shard for shard in self.source.listed}

        @functools.cache
        def rerenderer(split: str) -> EpisodeRerenderer:
            config = self.config.for_split(split)
            return EpisodeRerenderer(self.source.manifest, config, manifest.n_step, manifest.discount, self.keep_starts)

        def episodes(shard_id: ShardId) -> Iterator[Episode]:
            split, _ = shard_id
            return map(rerenderer(split).rerender, ShardFile(self.source, shards[shard_id]))

        return dataclasses.replace(manifest, provenance=Provenance.here(self.config)), episodes
