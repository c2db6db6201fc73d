"""Describes and carries out one run of the benchmark: one learner on one dataset with one seed.

Its folder, `cells/<dataset>/<learner>/<seed>`, holds its training run and its result.
"""

import dataclasses
import hashlib
import inspect
import json
import math
import os
import pathlib
import re
import resource
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from ... import policies
from ...datagen.core import changes
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import PixelrollError, describe, require
from ...datagen.core.policy import Policy
from ...datasets.reading import reader
from ...policies.inference import checkpoint, loading
from ...policies.inference.encoders.own import OwnEncoder
from ...policies.inference.encoders.policy import EncodedPolicy
from ...policies.settings.preset import HARMLESS
from ...policies.training.data import TrainingData
from ...policies.training.loop import train
from ...policies.training.run import Run, Schedule
from ..runtime.job import Report
from ..runtime.pool import ATTEMPTS
from . import code, protocol, superseded

_RESULT = 'result.json'
_RESCORING_FAILURE = 'rescoring_failure.json'  # The result of a failure to add to a run's scores.
_ATTEMPTS = 'attempts.json'
_BEGUN = 'begun.json'
_EXTRA_INPUTS = 'eval_distractors'  # A result's key for `BenchmarkRun.extra_inputs`.
_CURVE_POINTS = 4
_CURVE_DIVISOR = 10  # A point has this many times fewer episodes than a score, so that curves stay cheap.
_LEARNED = ('curve', 'cpu_seconds', 'encoder_cpu_seconds')  # What a result takes from its checkpoint's record.
# The parts of a run's config that can change while the command stays the same. A run is then made again, whereas a
# change of any other part is refused.
_ORIGINS = {
    'protocol': 'the protocol',
    'dataset': 'the dataset',
    'code': "the learner's code",
    'policy': 'the policy',
    'own_encoder': 'the encoder',
    'simulator': 'the simulator',
}


@dataclasses.dataclass(frozen=True)
class ExtraCondition:
    """An environment in which a policy is scored besides the protocol's own. Its `distractor` names it.

    Attributes:
        env: the environment.
        inputs: the digest of its backgrounds or of the user's distractor. Scores with another one are out of date.
    """

    env: EnvConfig
    inputs: str


@dataclasses.dataclass(frozen=True)
class BenchmarkRun:
    """One learner or trained policy, on one dataset, with one seed.

    Attributes:
        dataset: the dataset's name in the report.
        data: the dataset itself.
        env: the environment that the dataset was made in, as the learner sees it.
        backgrounds: the digest of the backgrounds, if they come from a folder.
        learner: an offline algorithm's name, a user's `module:factory`, or the label of `source`.
        name: the learner's name in the report, with its representation if the user chose one.
        seed: seeds the training and the evaluation.
        num_updates: how long the learner trains.
        episodes: the evaluation episodes in each condition.
        preset: a built-in learner's preset.
        changes: the user's changes to that preset, as pairs of name and value.
        conditions: the names of the protocol's conditions that are scored.
        cache_dir: the folder of cached encoders and features.
        representation: a built-in learner's: a built-in name or a user's encoder; None for its preset's.
        source: a policy that is trained already, and is only scored.
        digest: that policy's digest.
        code_digest: the digest of the learner's code, or of the policy's if that is a `module:factory`.
        simulator: the versions of the code that simulates and renders the evaluation episodes.
        extra_conditions: one for each `eval_distractor` that applies to the dataset.
    """

    dataset: str
    data: TrainingData
    env: EnvConfig
    backgrounds: str | None
    learner: str
    name: str
    seed: int
    num_updates: int
    episodes: int
    preset: str
    changes: tuple[tuple[str, str], ...]
    conditions: tuple[str, ...]
    cache_dir: str
    representation: str | OwnEncoder | None = None
    source: loading.Source | None = None
    digest: str | None = None
    code_digest: str | None = None
    simulator: str = ''
    extra_conditions: tuple[ExtraCondition, ...] = ()

    @property
    def label(self) -> str:
        """The run's name in messages."""
        return f'{self.dataset}, {self.name}, seed {self.seed}'

    def folder(self, root: pathlib.Path) -> pathlib.Path:
        """Returns the run's folder within the benchmark's folder, `root`."""
        name = self.name if self.representation else self.learner  # The default is one run, named or not.
        plain = re.sub(r'[^\w-]', '_', name)
        if plain != name:
            plain += f'-{hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:6]}'
        return root / 'cells' / self.dataset / plain / str(self.seed)

    def training_run(self) -> Run | None:
        """Returns what a built-in learner trains, or None for a user's learner or policy."""
        if self.source or ':' in self.learner:
            return None
        return Run.resolve(
            self.learner,
            self.env,
            self.preset,
            dict(self.changes),
            self.seed,
            dataset=self.data,
            representation=self.representation,
            cache_dir=self.cache_dir,
        )

    def config(self) -> dict[str, Any]:
        """Returns everything that the result depends on. It is stored with the result, under the key `terms`."""
        config = {'protocol': protocol.VERSION, 'dataset': self.data.digest, 'episodes': self.episodes}
        config |= {'code': self.code_digest, 'simulator': self.simulator}
        config |= self.env.options() | {'background_dir': self.backgrounds}
        config |= {'policy': self.digest} if self.source else {'num_updates': self.num_updates}
        config |= training.settings.flat() if (training := self.training_run()) else {}
        config |= {'own_encoder': self.representation.digest} if isinstance(self.representation, OwnEncoder) else {}
        return json.loads(json.dumps({name: config[name] for name in config if name not in HARMLESS}))

    def outdated_by(self, root: pathlib.Path) -> str | None:
        """Returns what has changed since the stored run began, in words, or None if there is no outdated run."""
        folder = self.folder(root)
        result = _read_if_any(folder / _RESULT)
        if 'scores' in result:
            return self._changed_origin(result['terms'])
        if (folder / _BEGUN).exists():
            begun = checkpoint.read_json(folder / _BEGUN)['terms']
            return self._changed_origin(begun) or ('the settings' if changes.diff(begun, self.config()) else None)
        # Protocol version 1 kept no record of what an unfinished run began with.
        return _ORIGINS['protocol'] if result or (folder / 'run').exists() else None

    def result(self, root: pathlib.Path) -> dict[str, Any] | None:
        """Returns the stored result, which has `scores` or an `error`, or None if it is missing or outdated.

        A result that lacks one of the run's conditions counts as missing, so the run is scored again. A built-in
        learner then finds its training finished. Scores under other conditions are left out.

        Raises:
            UsageError: the same code and data gave the stored scores, but with other settings.
        """
        path = self.folder(root) / _RESULT
        if not path.exists() or self.outdated_by(root):
            return None
        result = checkpoint.read_json(path)
        if 'scores' in result:
            changed = changes.diff(result['terms'], self.config())
            require(
                not changed,
                f'{path} was measured with other settings ({changes.describe(changed)}); choose another `save_dir`, '
                f'or delete {path.parents[1]}.',
            )
            names = self.scored_under()
            is_current = self.extra_inputs().items() <= result.get(_EXTRA_INPUTS, {}).items()
            if not is_current or not result['scores'].keys() >= set(names):
                return self._rescoring_failure(path.parent)
            result['scores'] = {name: result['scores'][name] for name in names}
        return result

    def extra_inputs(self) -> dict[str, str]:
        """Returns the `inputs` of each extra condition, by its name."""
        return {each.env.distractor: each.inputs for each in self.extra_conditions}

    def is_done(self, root: pathlib.Path) -> bool:
        """Returns whether the folder holds scores that are up to date."""
        return 'scores' in (self.result(root) or {})

    def scored_under(self) -> dict[str, str]:
        """Returns every condition's name, with its `inputs` if it is an extra one."""
        return dict.fromkeys(self.conditions, '') | self.extra_inputs()

    def _rescoring_failure(self, folder: pathlib.Path) -> dict[str, Any] | None:
        """Returns the result of the last failure to add to the run's scores, if that was for the same conditions."""
        failure = _read_if_any(folder / _RESCORING_FAILURE)
        return failure if failure.pop('scored_under', None) == self.scored_under() else None

    def _changed_origin(self, stored: Mapping[str, Any]) -> str | None:
        """Returns the words for the first of `_ORIGINS` that differs from a stored config, or None."""
        changed = {change.name for change in changes.diff(stored, self.config())}
        return next((words for name, words in _ORIGINS.items() if name in changed), None)


def results_in(root: pathlib.Path) -> set[pathlib.Path]:
    """Returns the folders of all runs that have finished or failed, whichever command asked for them."""
    return {path.parent for path in root.glob(f'cells/*/*/*/{_RESULT}')}


@dataclasses.dataclass(frozen=True)
class BenchmarkJob:
    """The `Job` that workers get. Each item is an index into `runs`.

    Attributes:
        root: the benchmark's folder.
        runs: all of the benchmark's runs.
        token: tells this command's attempts at a run from those of earlier commands.
    """

    root: pathlib.Path
    runs: tuple[BenchmarkRun, ...]
    token: str

    def describe(self, item: int) -> str:
        """Returns a run's name, for error messages."""
        return self.runs[item].label

    def open(self) -> Callable[[int, Report], None]:
        """Returns the function that carries out one run and stores its result."""
        require(self.root.is_dir(), f'A worker cannot see {self.root}; give a `save_dir` that all share.')

        def work(item: int, report: Report) -> None:
            run = self.runs[item]
            if not run.is_done(self.root):  # Dask repeats finished elements.
                folder = run.folder(self.root)
                if run.outdated_by(self.root):
                    superseded.keep_run(self.root, folder)
                checkpoint.write_json(folder / _BEGUN, {'terms': run.config()})
                _store(run, self._try(run), folder)
            report(1)

        return work

    def _try(self, run: BenchmarkRun) -> dict[str, Any]:
        """Carries out a run, and returns its scores or its error.

        A run that keeps killing its worker is recorded as failed before the pool's last attempt, which would end the
        whole benchmark.
        """
        path = run.folder(self.root) / _ATTEMPTS
        earlier = _read_if_any(path).get(self.token, 0)
        checkpoint.write_json(path, {self.token: earlier + 1})
        if earlier >= ATTEMPTS - 1:
            return {'error': f'{earlier} workers died on it. If memory ran out, lower `num_workers`.'}
        try:
            return _measure(run, run.folder(self.root) / 'run')
        except PixelrollError as error:
            return {'error': str(error)}
        except (Exception, SystemExit) as error:  # A user's learner, too.
            return {'error': describe(error), 'traceback': traceback.format_exc()}


def _read_if_any(path: pathlib.Path) -> dict[str, Any]:
    return checkpoint.read_json(path) if path.exists() else {}


def _store(run: BenchmarkRun, outcome: dict[str, Any], folder: pathlib.Path) -> None:
    """Writes a run's new result. A failure never replaces scores."""
    result = {'terms': run.config(), **outcome}
    earlier = _read_if_any(folder / _RESULT)
    if 'scores' in earlier and 'scores' not in result:
        checkpoint.write_json(folder / _RESCORING_FAILURE, result | {'scored_under': run.scored_under()})
    else:
        checkpoint.write_json(folder / _RESULT, _with_earlier_scores(result, earlier))
        (folder / _RESCORING_FAILURE).unlink(missing_ok=True)


def _with_earlier_scores(result: dict[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a new result, with the same policy's scores under other conditions from an earlier one."""
    if 'scores' not in result or earlier.get('policy_digest') != result['policy_digest']:
        return result
    # A user's learner that finds its finished work in `save_dir` takes no time.
    result = result | {'cpu_seconds': max(result['cpu_seconds'], earlier['cpu_seconds'])}
    return result | {key: earlier.get(key, {}) | result.get(key, {}) for key in ('scores', _EXTRA_INPUTS)}


def _measure(run: BenchmarkRun, folder: pathlib.Path) -> dict[str, Any]:
    """Trains the run's policy in `folder` if need be, and returns its scores with the statistics of its training."""
    require(
        run.code_digest is None or code.digest(run.learner) == run.code_digest,
        f'The code of {run.learner} on this worker is not the code that the command began with; run the command '
        'again, with the same code on every worker.',
    )
    start = time.process_time()
    policy, learned = _policy(run, folder)
    statistics = {'curve': [], 'cpu_seconds': round(time.process_time() - start, 1), **learned}
    protocol.check_policy(run.learner, policy.spec, run.env)
    envs = {name: env for name, env in protocol.conditions(run.env).items() if name in run.conditions}
    envs |= {each.env.distractor: each.env for each in run.extra_conditions}
    start = time.process_time()
    scores = protocol.score(policy, run.learner, envs, run.episodes, run.seed)
    statistics |= {'scoring_cpu_seconds': round(time.process_time() - start, 1), 'worker_peak_mb': _peak_memory_mb()}
    if run.extra_conditions:
        statistics[_EXTRA_INPUTS] = run.extra_inputs()
    return {'scores': scores, 'policy_digest': policy.digest, **statistics}


def _peak_memory_mb() -> int:
    """Returns the most memory that this process has held, in this run or an earlier one."""
    unit = 1 if sys.platform == 'darwin' else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit // 2**20


def _policy(run: BenchmarkRun, folder: pathlib.Path) -> tuple[Policy, Mapping[str, Any]]:
    """Loads or trains the run's policy. Returns it with the `curve` and the CPU times of a built-in learner."""
    env_name = run.env.env_name
    if run.source:
        return policies.load(run.source, env_name), {}
    if training := run.training_run():
        checkpoint_every = math.ceil(run.num_updates / _CURVE_POINTS)
        schedule = Schedule(run.num_updates, checkpoint_every, math.ceil(run.episodes / _CURVE_DIVISOR), lean=True)
        train(training, schedule, folder, threads=1)
        last = checkpoint.folder_of(folder, run.num_updates)
        record = checkpoint.Record.read(f'{last}/{checkpoint.RECORD}')
        provenance = record.provenance
        learned = {name: provenance[name] for name in _LEARNED if name in provenance}
        if training.own_encoder:
            return EncodedPolicy(f'{last}/{checkpoint.LITERT}', record, training.own_encoder), learned
        return policies.load(last, env_name), learned
    folder.mkdir(exist_ok=True)
    dataset = reader.load(run.data.path)
    factory = loading.find_factory(run.learner)
    offered = {'obs_type': run.env.obs_type, 'frame_stack': run.env.frame_stack}
    wanted = {name: offered[name] for name in offered if name in inspect.signature(factory).parameters}
    made = factory(dataset=dataset, seed=run.seed, num_updates=run.num_updates, save_dir=folder, **wanted)
    if isinstance(made, str | os.PathLike):
        return policies.load(made, env_name), {}
    return loading.checked(made, run.learner), {}
