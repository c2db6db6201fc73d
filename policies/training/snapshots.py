"""Writes a run's checkpoints, and resumes from them."""

import dataclasses
import importlib.metadata
import pathlib
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...datagen.core.errors import UsageError
from ...datagen.rollouts.actions import Exploration
from ..experience.source import DataSource
from ..framework import device, tf
from ..inference import checkpoint
from ..inference.checkpoint import LITERT, RECORD, RESUME, SAVED_MODEL, SAVED_MODEL_RECORD, Record
from ..inference.evaluation import evaluate, record_video
from ..inference.litert import LiteRtPolicy
from ..learners.learner import Batch, Exploring, Illustrated, Learner, Remembering, diverged
from ..settings.spaces import Spaces
from . import export, pictures
from .folder import RunFolder
from .recording import Recorder
from .run import Run, Schedule

_LEARNER, _FEED, _RECORDING, _MEMORY = 'learner', 'feed.json', 'recording.json', 'memory.npz'
_LIBRARIES = ('pixelroll', 'tensorflow', 'tf-agents', 'numpy', 'mujoco', 'dm-control', 'procgen-mirror')


class Snapshots:
    def __init__(
        self, folder: RunFolder, run: Run, spaces: Spaces, learner: Learner, feed: DataSource, recorder: Recorder | None
    ) -> None:
        self._folder, self._run, self._spaces, self._learner, self._feed = folder, run, spaces, learner, feed
        self._recorder = recorder
        self._variables = tf.train.Checkpoint(learner=learner)
        self._saved_model = export.SavedModelWriter(learner.actor, spaces)
        self._spec = export.policy_spec(run.algo_name, run.env, spaces)
        self._curve: list[Mapping[str, Any]] = []
        self._cpu_origin = time.process_time()

    @property
    def cpu_seconds(self) -> float:
        """Of the whole run, less start-up and any work that a kill threw away."""
        return round(time.process_time() - self._cpu_origin, 1)

    def save(self, schedule: Schedule, batch: Batch | None) -> tuple[dict[str, float], dict[str, pathlib.Path]]:
        """Writes the present step's checkpoint. If asked to measure its LiteRT file, returns figures and pictures."""
        step, run, scores, shown = self._feed.steps, self._run, {}, {}
        learner: Any = self._learner
        if not all(np.isfinite(variable).all() for variable in learner.variables):
            raise diverged('a weight is not finite')
        with self._folder.new_checkpoint(step) as partial:
            if isinstance(self._learner, Remembering):  # First, since it gives the actor its memory.
                (partial / RESUME).mkdir()
                np.savez_compressed(partial / RESUME / _MEMORY, **self._learner.publish())
            (partial / LITERT).write_bytes(export.to_litert(learner.actor, self._spaces))
            self._saved_model.write(partial / SAVED_MODEL, step)
            self._save_resume(partial / RESUME, final=step >= schedule.max_timesteps)
            files = checkpoint.digests(partial)
            if episodes := schedule.eval_episodes:
                policy = LiteRtPolicy(str(partial / LITERT), Record(self._spec, step, files, {}))
                exploration = Exploration(greedy=bool(run.dataset) and not self._spaces.discrete)  # As the benchmark.
                returns = list(evaluate(run.env, policy, run.algo_name, episodes, run.seed, exploration))
                scores['eval_return'] = round(float(np.mean(returns)), 2)
                self._curve.append({'step': step, 'mean_return': scores['eval_return'], 'episodes': episodes})
                shown = self._pictures(policy, exploration, step, batch)
            provenance = {
                'method': f'{self._learner.method}, offline' if run.dataset else self._learner.method,
                'command': run.command(step),
                'cpu_seconds': self.cpu_seconds,
                'device': device(),
                'curve': self._curve,
                'run': run.describe(),
                'versions': {name: importlib.metadata.version(name) for name in _LIBRARIES},
            }
            for path in (partial / RECORD, partial / SAVED_MODEL / SAVED_MODEL_RECORD):
                Record(self._spec, step, files, provenance).write(path)
            for name, actor in learner.other_actors.items() if isinstance(learner, Exploring) else ():
                (folder := partial / name).mkdir()
                (folder / LITERT).write_bytes(export.to_litert(actor, self._spaces))
                own = provenance | {'method': f'{provenance["method"]}: its {name}', 'curve': []}
                spec = dataclasses.replace(self._spec, algorithm=f'{run.algo_name}_{name}')
                Record(spec, step, checkpoint.digests(folder), own).write(folder / RECORD)
        return scores, shown

    def restore(self, source: pathlib.Path | None) -> None:
        """Takes the checkpoint to go on from, or None at the start of a run."""
        if source:
            self._restore(source)
        if self._recorder:
            self._recorder.begin(source and checkpoint.read_json(source / RESUME / _RECORDING))

    def _save_resume(self, folder: pathlib.Path, final: bool) -> None:
        checkpoint.write_json(folder / _FEED, self._feed.save(self._folder.store))
        if self._recorder:
            checkpoint.write_json(folder / _RECORDING, self._recorder.save(final))
        self._variables.write(str(folder / _LEARNER))

    def _pictures(
        self, policy: LiteRtPolicy, exploration: Exploration, step: int, batch: Batch | None
    ) -> dict[str, pathlib.Path]:
        frames = record_video(self._run.env, policy, self._run.seed, exploration)
        shown = {} if frames is None else {'episode': pictures.save(frames, self._folder.gifs / str(step))}
        if batch and isinstance(self._learner, Illustrated):
            for name, picture in self._learner.pictures(batch).items():
                shown[name] = pictures.save(picture, self._folder.pictures / f'{step}-{name}')
        return shown

    def _restore(self, source: pathlib.Path) -> None:
        try:
            record = Record.read(source / RECORD)
            for name, digest in record.files_under(RESUME).items():
                checkpoint.read_verified(source / RESUME / name, digest)
            feed_state = checkpoint.read_json(source / RESUME / _FEED)
        except UsageError as error:
            cause = str(error).rpartition(';')[0]
            raise UsageError(f'{cause}; delete {source} to resume from the checkpoint before it.') from error
        self._variables.read(str(source / RESUME / _LEARNER)).assert_consumed()
        if isinstance(self._learner, Remembering):
            with np.load(source / RESUME / _MEMORY, allow_pickle=False) as arrays:
                self._learner.recall(dict(arrays))
        self._feed.restore(feed_state, self._folder.store)
        self._curve = list(record.provenance['curve'])
        self._cpu_origin = time.process_time() - record.provenance['cpu_seconds']
