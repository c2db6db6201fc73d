"""The one training loop: a feed gives batches, a learner updates on them, and the loop logs and checkpoints."""

import collections
import contextlib
import math
import os
import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...datagen.envs import open_env
from ...datagen.errors import PixelrollError
from ...datagen.progress import Progress
from ..checkpoint import RECORD, Record
from ..extras import require_agents
from ..feeds.collector import Collector
from ..feeds.feed import Feed, open_feed
from ..learners.learner import Learner
from .folder import RunFolder
from .run import Run, Schedule

_LOGS_PER_CHECKPOINT = 10


def train(run: Run, schedule: Schedule, save_dir: str | os.PathLike[str], threads: int | None = None) -> pathlib.Path:
    """Trains from the folder's newest checkpoint, if it has one. Returns the last checkpoint's folder."""
    require_agents('Training')
    folder = RunFolder(save_dir, run)
    if (newest := folder.newest()) and int(newest.name) >= schedule.max_timesteps:
        Record.read(newest / RECORD)
        return newest
    with contextlib.ExitStack() as stack:
        collector = Collector([stack.enter_context(open_env(config)) for config in run.training_envs()], run.seed)
        feed = open_feed(collector, run.settings.feed, run.seed)

        from .. import framework  # Only now, so that a mistake is reported without the wait for TensorFlow.
        from .snapshots import Snapshots

        if threads:
            framework.limit_threads(threads)
        learner = run.algorithm.learner_class()(collector.spaces, run.settings.network, run.settings.learner, run.seed)
        snapshots = Snapshots(folder, run, collector.spaces, learner, feed)
        stack.enter_context(folder.claimed())
        if newest := folder.newest():
            snapshots.restore(newest)
        folder.rewind_log(feed.steps)

        progress = stack.enter_context(Progress(schedule.max_timesteps, 'steps', 'train', feed.steps))
        log_every, note = -(-schedule.checkpoint_every // _LOGS_PER_CHECKPOINT), ''
        losses = Averages()
        while feed.steps < schedule.max_timesteps:
            before = feed.steps
            learn(feed, learner, losses)
            save = feed.steps >= schedule.max_timesteps or _crossed(before, feed.steps, schedule.checkpoint_every)
            if save or _crossed(before, feed.steps, log_every):
                row = {'step': feed.steps, 'cpu_seconds': snapshots.cpu_seconds, **losses.take()}
                if returns := feed.take_returns():
                    row |= {'train_episodes': len(returns), 'train_return': float(np.mean(returns))}
                    note = f'return {row["train_return"]:.1f}'
                if save and (mean_return := snapshots.save(schedule.eval_episodes)) is not None:
                    row['eval_return'] = mean_return
                folder.log(row)
            progress.update_to(feed.steps, note)
    newest = folder.newest()
    assert newest is not None
    return newest


class Averages:
    def __init__(self) -> None:
        self._values: dict[str, list[float]] = collections.defaultdict(list)

    def add(self, scalars: Mapping[str, Any]) -> None:
        for name, scalar in scalars.items():
            if not math.isfinite(value := float(scalar)):
                raise PixelrollError(
                    f'Training diverged: {name} is {value}. The earlier checkpoints are sound; for a new run, lower '
                    '--set=learning_rate.'
                )
            self._values[name].append(value)

    def take(self) -> dict[str, float]:
        """Returns the means since the last call."""
        means = {name: float(np.mean(values)) for name, values in self._values.items()}
        self._values.clear()
        return means


def learn(feed: Feed, learner: Learner, losses: Averages) -> None:
    """Gathers a little more experience, and makes the updates that are due on it."""
    for batch in feed.advance(learner):
        losses.add(learner.update(batch))


def _crossed(before: int, after: int, period: int) -> bool:
    return after // period > before // period
