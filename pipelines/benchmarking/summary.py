"""Gathers the cells' results into the report's data."""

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


def summarize(cells: Sequence[BenchmarkRun], root: pathlib.Path) -> dict[str, Any]:
    runs = [_run(cell, root) for cell in cells]
    datasets = {name: _dataset(cell) for name, cell in {cell.dataset: cell for cell in cells}.items()}
    suites = {each['suite']: None for each in datasets.values()}
    return {
        'protocol': protocol.VERSION,
        'num_updates': None if all(cell.source for cell in cells) else cells[0].num_updates,
        'preset': cells[0].preset if any(cell.run() for cell in cells) else None,
        'changes': dict(pair for cell in cells for pair in cell.changes),
        'runs_left_out': len(results_in(root) - {cell.folder(root) for cell in cells}),
        'datasets': datasets,
        'runs': runs,
        'aggregates': {
            suite: _aggregate([run for run in runs if datasets[run['dataset']]['suite'] == suite]) for suite in suites
        },
    }


def _run(cell: BenchmarkRun, root: pathlib.Path) -> dict[str, Any]:
    result = cell.result(root) or {}
    status = 'done' if 'scores' in result else 'failed' if result else 'pending'
    run = {'dataset': cell.dataset, 'learner': cell.learner, 'seed': cell.seed, 'status': status, **result}
    if 'unseen' in (scores := result.get('scores', {})):
        run['generalization_gap'] = scores[protocol.HEADLINE]['score'] - scores['unseen']['score']
    return run


def _dataset(cell: BenchmarkRun) -> dict[str, Any]:
    figures, suite = Statistics.of(reader.load(cell.data.path)), cell.env.task.suite
    mean = float(figures.returns.mean())
    return {
        'suite': suite,
        'env_name': cell.env.env_name,
        **{
            name: getattr(cell.env, name) for name in ('obs_type', 'image_size', 'frame_stack', 'distractor', 'dynamic')
        },
        'backgrounds': cell.backgrounds,
        'digest': cell.data.digest,
        'steps': int(figures.table.lengths.sum()),
        'episodes_scored': cell.episodes,
        'follows_protocol': cell.episodes == protocol.EPISODES[suite],
        'behavior': {'mean_return': mean, 'score': protocol.normalized(mean, cell.env)},
    }


def _aggregate(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A learner with any run that is not done has no aggregate: one without it would flatter it."""
    scores, lacking = {}, {}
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
            name: _estimate(lambda drawn: statistics.profile(drawn, thresholds), each) for name, each in scores.items()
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
    """One run says nothing of the spread, so it has no interval."""
    interval = statistics.interval(statistic, *scores).tolist() if len(scores[0]) > 1 else None
    return {'value': statistic(*scores).tolist(), 'interval': interval}
