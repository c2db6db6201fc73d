"""Records every episode that a run collects as a dataset, which stays consistent with its checkpoints."""

import dataclasses
import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...datagen.core import returns
from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError
from ...datagen.envs.registry import open_unstacked
from ...datasets import formats
from ...datasets.metadata import checks
from ...datasets.metadata import manifest as manifests
from ...datasets.metadata.manifest import Manifest, Shard
from ...datasets.metadata.provenance import Provenance
from ...datasets.metadata.schema import Schema, columns_of
from ...datasets.storage import upgrade
from ...datasets.storage.appender import SHARD_BYTES, Appender
from ...datasets.storage.folder import open_folder
from ...datasets.storage.store import Store
from ..experience.collector import Collector, Trajectory
from .run import Run

NAME = 'recording'
_N_STEP = 1
_DISCOUNT = 0.99


class Recorder:
    """Listens to a collector, and appends its episodes to the dataset `<run folder>/recording`.

    Episodes are numbered in the order in which they end. Nothing is written before `begin` is called.
    """

    def __init__(self, run_folder: pathlib.Path, run: Run, collector: Collector) -> None:
        assert run.record
        self._folder = open_folder(str(run_folder / NAME / manifests.TFDS_VERSION))
        self._collector = collector
        self._algorithm = run.algo_name
        with open_unstacked(run.env) as env:
            env.reset()
            schema = Schema.of_env(env)
        self._manifest = Manifest(
            NAME, run.record, formats.FORMATS[run.record].compressions[0], _N_STEP, _DISCOUNT, schema,
            dataclasses.replace(run.env, background_dir=None), provenance=Provenance.here(run.env),
        )  # fmt: skip
        self._pending: list[Episode] = []
        self._pending_bytes = 0
        collector.listeners.append(self._add)

    def begin(self, state: Mapping[str, Any] | None) -> None:
        """Opens the dataset as it was when `save` returned `state`, or empty if `state` is None."""
        shards = [Shard(**fields) for fields in state['shards']] if state else []
        shards = upgrade.current_entries(self._folder, shards)
        store = Store(self._folder, self._manifest)
        if state and state['recipe'] != self._manifest.recipe():
            raise DataError(f'{store.path} was begun with other simulators or backgrounds; choose another `save_dir`.')
        for shard in shards:
            if not store.is_intact(shard):
                path = self._folder.where(store.name(shard.shard_id))
                raise DataError(
                    f'{path} is missing or damaged, so this run cannot go on; restore it, or choose another `save_dir`.'
                )
        self._appender = Appender(self._folder, self._manifest, shards)

    def save(self, final: bool) -> dict[str, Any]:
        """Writes the episodes that have ended, and returns the state that `begin` resumes from.

        Args:
            final: the run is over, so also write the running episodes, as truncated, and finish the dataset. The
                returned state leaves those episodes out, so that an extended run completes them instead.
        """
        self._flush()
        state = {'recipe': self._manifest.recipe(), 'shards': [shard.fields() for shard in self._appender.shards]}
        if final:
            for trajectory in self._collector.running:
                if trajectory.actions:
                    self._add(trajectory)
            self._flush()
            self._appender.finish()
        return state

    def _add(self, trajectory: Trajectory) -> None:
        episode = self._episode(trajectory, self._appender.num_episodes + len(self._pending))
        if problem := checks.first_problem(episode, self._manifest):
            raise DataError(f'Training episode {trajectory.episode_id} came out wrong and was not stored: {problem}.')
        self._pending.append(episode)
        self._pending_bytes += sum(array.nbytes for array in columns_of(episode).values())
        if self._pending_bytes > SHARD_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            self._appender.append(self._pending)
        self._pending = []
        self._pending_bytes = 0

    def _episode(self, trajectory: Trajectory, episode_id: int) -> Episode:
        """Converts a trajectory to an episode, with single frames and with actions in the environment's units."""
        spaces = self._collector.spaces
        reward, discount = np.array([trajectory.rewards, trajectory.discounts], np.float32)
        policy = f'{self._algorithm}-training-{self._collector.steps}'
        return Episode(
            trajectory.unstacked(),
            spaces.unnormalize(np.array(trajectory.actions)).astype(spaces.action.dtype),
            reward,
            discount,
            *returns.n_step(reward, discount, _N_STEP, _DISCOUNT),
            metadata={'episode_id': episode_id, 'seed': trajectory.seed, 'policy': policy, **trajectory.metadata},
            log_prob=spaces.unnormalize_log_prob(np.array(trajectory.log_probs)).astype(np.float32),
            physics=None if trajectory.physics[0] is None else np.array(trajectory.physics),
        )
