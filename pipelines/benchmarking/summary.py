"""Gathers the results of a benchmark's runs into the content of `report.json`."""

import itertools
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...datasets.card.statistics import Statistics
from ...datasets.reading import reader
from . import protocol, statistics
from .runs import BenchmarkRun, results_in

_THRESHOLDS = 41


def summarize(runs: Sequence[BenchmarkRun], root: pathlib.Path) -> dict[str, Any]:
    """Returns the report's content for the planned runs, with the results that are in the benchmark's folder."""
    entries = [_run(run, root) for run in runs]
    datasets = {name: _dataset(run) for name, run in {run.dataset: run for run in runs}.items()}
    aggregates = {}
    for group, title in dict.fromkeys(map(_group, runs)):
        of_group = [entry for run, entry in zip(runs, entries, strict=True) if _group(run)[0] == group]
        aggregates[group] = {'title': title, **_aggregate(of_group)}
    return {
        'protocol': protocol.VERSION,
        'num_updates': None if all(run.source for run in runs) else runs[0].num_updates,
        'preset': runs[0].preset if any(run.training_run() for run in runs) else None,
        'changes': dict(pair for run in runs for pair in run.changes),
        'runs_left_out': len(results_in(root) - {run.folder(root) for run in runs}),
        'datasets': datasets,
        'runs': entries,
        'aggregates': aggregates,
    }


def _group(run: BenchmarkRun) -> tuple[str, str]:
    """Returns the key and the title of the runs that are aggregated with this one: its suite's, if scores compare."""
    task = run.env.task
    return (task.key, run.env.env_name) if protocol.has_raw_scores(run.env) else (task.suite, task.suite_title)


def _run(run: BenchmarkRun, root: pathlib.Path) -> dict[str, Any]:
    """Returns one run's entry: its names, its status and its stored result."""
    result = run.result(root) or {}
    status = 'done' if 'scores' in result else 'failed' if result else 'pending'
    entry = {'dataset': run.dataset, 'learner': run.learner, 'seed': run.seed, 'status': status, **result}
    if 'unseen' in (scores := result.get('scores', {})):
        entry['generalization_gap'] = scores[protocol.HEADLINE]['score'] - scores['unseen']['score']
    return entry


def _dataset(run: BenchmarkRun) -> dict[str, Any]:
    """Returns the entry of a run's dataset, with the score of the policy that collected it."""
    measured = Statistics.of(reader.load(run.data.path))
    mean = float(measured.returns.mean())
    return {
        'suite': run.env.task.suite,
        'env_name': run.env.env_name,
        **{name: getattr(run.env, name) for name in ('obs_type', 'image_size', 'frame_stack', 'distractor', 'dynamic')},
        'backgrounds': run.backgrounds,
        'digest': run.data.digest,
        'steps': int(measured.table.lengths.sum()),
        'episodes_scored': run.episodes,
        'follows_protocol': run.episodes == run.env.task.eval_episodes,
        'raw_scores': protocol.has_raw_scores(run.env),
        'behavior': {'mean_return': mean, 'score': protocol.normalized(mean, run.env)},
    }


def _aggregate(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Returns the aggregate statistics of each learner, over the runs of one suite.

    A learner with any run that is not done gets none, because leaving out a failed run would flatter the learner.
    """
    scores = {}
    lacking = {}
    for learner in dict.fromkeys(run['learner'] for run in runs):
        own = [run for run in runs if run['learner'] == learner]
        if count := sum(run['status'] != 'done' for run in own):
            lacking[learner] = count
            continue
        datasets = itertools.groupby(own, lambda run: run['dataset'])
        scores[learner] = np.array(
            [[run['scores'][protocol.HEADLINE]['score'] for run in each] for _, each in datasets]
        ).T
    seen = [float(score) for each in scores.values() for score in each.flat]
    thresholds = np.linspace(min([0, *seen]), max([0.01, *seen]), _THRESHOLDS)
    return {
        'interquartile_mean': {name: _estimate(statistics.interquartile_mean, each) for name, each in scores.items()},
        'thresholds': thresholds.tolist(),
        'profiles': {
            name: _estimate(lambda resampled: statistics.profile(resampled, thresholds), each)
            for name, each in scores.items()
        },
        'improvement': {
            ours: {
                theirs: _estimate(statistics.improvement, scores[ours], scores[theirs])
                for theirs in scores
                if theirs != ours
            }
            for ours in scores
        },
        'runs_lacking': lacking,
    }


def _estimate(statistic: Callable[..., np.ndarray], *scores: np.ndarray) -> dict[str, Any]:
    """Returns a statistic's value and its bootstrap interval. With a single seed the interval is None."""
    interval = statistics.interval(statistic, *scores).tolist() if len(scores[0]) > 1 else None
    return {'value': statistic(*scores).tolist(), 'interval': interval}
