"""The one training loop: a feed gives batches, a learner updates on them, and the loop logs and checkpoints."""

import contextlib
import os
import pathlib
import sys

import numpy as np

from ...datagen.core.progress import Progress
from ...datasets.reading import reader
from ..experience.collector import Collector
from ..experience.offline import DatasetSource
from ..experience.source import DataSource, open_source
from ..extras import require_agents
from ..inference.checkpoint import RECORD, Record
from ..learners.learner import Batch, Learner
from ..settings.experience import StoredSettings
from ..settings.spaces import Spaces
from .board import Board
from .folder import RunFolder
from .meters import Meters
from .recording import Recorder
from .run import Run, Schedule


def train(run: Run, schedule: Schedule, save_dir: str | os.PathLike[str], threads: int | None = None) -> pathlib.Path:
    """Trains from the folder's newest checkpoint, if it has one. Returns the last checkpoint's folder."""
    require_agents('Training')
    folder = RunFolder(save_dir, run)
    run = folder.run
    if (newest := folder.newest()) and int(newest.name) >= schedule.max_timesteps and not run.record:
        Record.read(newest / RECORD)
        if int(newest.name) > schedule.max_timesteps:
            _say(f'this run is past --{run.budget} already, at {newest.name}.')
        return newest
    with contextlib.ExitStack() as stack:
        spaces, feed, recorder = _experience(run, folder, stack)

        from .. import framework  # Only now, so that a mistake is reported without the wait for TensorFlow.
        from .snapshots import Snapshots

        framework.configure(threads)
        learner = run.algorithm.learner_class()(spaces, run.settings.network, run.settings.learner, run.seed)
        snapshots = Snapshots(folder, run, spaces, learner, feed, recorder)
        stack.enter_context(folder.claimed())
        snapshots.restore(folder.newest())
        if recorder and feed.steps >= schedule.max_timesteps:  # A longer run may have reopened it, and been stopped.
            recorder.save(final=True)
        folder.rewind_log(feed.steps)
        board = stack.enter_context(contextlib.closing(Board(folder.board, feed.steps)))

        unit = 'updates' if run.dataset else 'steps'
        progress = stack.enter_context(Progress(schedule.max_timesteps, unit, 'train', feed.steps))
        meters, note, batch, fresh = Meters(), '', None, not feed.steps
        while feed.steps < schedule.max_timesteps:
            before = feed.steps
            with framework.fixed_order():
                batch = learn(feed, learner, meters) or batch
            save = schedule.saves(before, feed.steps)
            if save or schedule.logs(before, feed.steps):
                row, pictures = {'step': feed.steps}, {}
                if returns := feed.take_returns():
                    row |= {'train_episodes': len(returns), 'train_return': float(np.mean(returns))}
                    note = f'return {row["train_return"]:.1f}'
                if save:
                    with meters.timing('checkpoint'):
                        scores, pictures = snapshots.save(schedule, batch)
                    row |= scores
                row |= {**meters.take(), 'cpu_seconds': snapshots.cpu_seconds}
                folder.log(row)
                board.write(row, pictures)
            progress.update_to(feed.steps, note)
    if fresh and batch is None:
        _say('nothing was learned, since updates wait for the warm-up and an episode; raise --max_timesteps.')
    newest = folder.newest()
    assert newest is not None
    return newest


def _say(note: str) -> None:
    print(f'train: {note}', file=sys.stderr)


def _experience(run: Run, folder: RunFolder, stack: contextlib.ExitStack) -> tuple[Spaces, DataSource, Recorder | None]:
    if run.dataset:
        assert isinstance(run.settings.feed, StoredSettings)
        feed = DatasetSource(reader.load(run.dataset.path), run.dataset.spaces(run.env), run.settings.feed, run.seed)
        return feed.spaces, feed, None
    collector = Collector([stack.enter_context(env) for env in run.open_envs()], run.seed)
    feed = open_source(collector, run.settings.feed, run.seed, run.teacher and run.teacher.policy)
    return collector.spaces, feed, Recorder(folder.path, run, collector) if run.record else None


def learn(feed: DataSource, learner: Learner, meters: Meters) -> Batch | None:
    """Gathers a little more experience, and makes the updates that are due on it. Returns the last one's batch."""
    batches, last = feed.advance(learner), None
    while True:
        with meters.timing('feed'):
            batch = next(batches, None)
        if batch is None:
            return last
        last = batch
        with meters.timing('update'):
            meters.add(learner.update(batch))
