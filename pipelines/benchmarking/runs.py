"""A cell is one learner on one dataset with one seed. Its folder has its training run and its result."""

import dataclasses
import gc
import hashlib
import inspect
import json
import os
import pathlib
import re
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from ... import policies
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import PixelrollError, describe, require
from ...datagen.core.policy import Policy
from ...datasets.reading import reader
from ...policies.inference import checkpoint, loading
from ...policies.settings.preset import HARMLESS
from ...policies.training.data import TrainingData
from ...policies.training.loop import train
from ...policies.training.run import Run, Schedule
from ..runtime.pool import ATTEMPTS
from ..runtime.worker import Report
from . import code, protocol, superseded

_RESULT, _ATTEMPTS, _BEGUN = 'result.json', 'attempts.json', 'begun.json'
_CURVE_POINTS = 4
# The terms that can change under an unchanged command. A run is then made again; a change of any other is refused.
_ORIGINS = {
    'protocol': 'the protocol',
    'dataset': 'the dataset',
    'code': "the learner's code",
    'policy': 'the policy',
    'simulator': 'the simulator',
}


@dataclasses.dataclass(frozen=True)
class BenchmarkRun:
    """
    Attributes:
        backgrounds: the digest of those in a folder.
        learner: an offline algorithm's name, a user's `module:factory`, or with `source` a label.
        source, digest: of a trained policy, which is only scored.
        code_digest: of the learner's code, or of a policy's if that is a `module:factory`.
        simulator: the versions of what plays and renders the evaluation episodes.
    """

    dataset: str
    data: TrainingData
    env: EnvConfig
    backgrounds: str | None
    learner: str
    seed: int
    num_updates: int
    episodes: int
    preset: str
    changes: tuple[tuple[str, str], ...]
    source: loading.Source | None = None
    digest: str | None = None
    code_digest: str | None = None
    simulator: str = ''

    @property
    def label(self) -> str:
        return f'{self.dataset}, {self.learner}, seed {self.seed}'

    def folder(self, root: pathlib.Path) -> pathlib.Path:
        plain = re.sub(r'[^\w-]', '_', self.learner)
        name = plain if plain == self.learner else f'{plain}-{hashlib.sha256(self.learner.encode()).hexdigest()[:6]}'
        return root / 'cells' / self.dataset / name / str(self.seed)

    def run(self) -> Run | None:
        """None for a learner or a policy of the user's."""
        if self.source or ':' in self.learner:
            return None
        return Run.resolve(self.learner, self.env, self.preset, dict(self.changes), self.seed, dataset=self.data)

    def terms(self) -> dict[str, Any]:
        """All that its result depends on, as that reads back from JSON."""
        terms = {'protocol': protocol.VERSION, 'dataset': self.data.digest, 'episodes': self.episodes}
        terms |= {'code': self.code_digest, 'simulator': self.simulator}
        terms |= dataclasses.asdict(self.env) | {'background_dir': self.backgrounds}
        terms |= {'policy': self.digest} if self.source else {'num_updates': self.num_updates}
        terms |= run.settings.flat() if (run := self.run()) else {}
        return json.loads(json.dumps({name: terms[name] for name in terms if name not in HARMLESS}))

    def outdated_by(self, root: pathlib.Path) -> str | None:
        """Returns what has changed since the run in its folder began, or None if there is no run to set aside."""
        folder = self.folder(root)
        result = checkpoint.read_json(folder / _RESULT) if (folder / _RESULT).exists() else {}
        if 'scores' in result:
            return self._changed_origin(result['terms'])
        if (folder / _BEGUN).exists():
            begun = checkpoint.read_json(folder / _BEGUN)['terms']
            return self._changed_origin(begun) or ('the settings' if begun != self.terms() else None)
        # Protocol version 1 kept no record of what an unfinished run began with.
        return _ORIGINS['protocol'] if result or (folder / 'run').exists() else None

    def result(self, root: pathlib.Path) -> dict[str, Any] | None:
        """Returns the stored result, which has `scores` or an `error`, or None if it is missing or outdated.

        Raises:
            UsageError: the same code and data gave the stored scores, but with other settings.
        """
        path = self.folder(root) / _RESULT
        if not path.exists() or self.outdated_by(root):
            return None
        result = checkpoint.read_json(path)
        for name, value in self.terms().items() if 'scores' in result else ():
            require(
                result['terms'].get(name) == value,
                f'{path} was measured with {name}={result["terms"].get(name)}, not {value}; choose another '
                f'--save_dir, or delete {path.parents[1]}.',
            )
        return result

    def is_done(self, root: pathlib.Path) -> bool:
        return 'scores' in (self.result(root) or {})

    def _changed_origin(self, stored: Mapping[str, Any]) -> str | None:
        terms = self.terms()
        return next((words for name, words in _ORIGINS.items() if stored.get(name) != terms.get(name)), None)


def results_in(root: pathlib.Path) -> set[pathlib.Path]:
    """The folders of all cells that have finished or failed, whichever command asked for them."""
    return {path.parent for path in root.glob(f'cells/*/*/*/{_RESULT}')}


@dataclasses.dataclass(frozen=True)
class BenchmarkJob:
    """`token` tells this command's attempts at a cell from those of earlier ones."""

    root: pathlib.Path
    cells: tuple[BenchmarkRun, ...]
    token: str

    def describe(self, item: int) -> str:
        return self.cells[item].label

    def open(self) -> Callable[[int, Report], None]:
        require(self.root.is_dir(), f'A worker cannot see {self.root}; give a --save_dir that all share.')

        def work(item: int, report: Report) -> None:
            cell = self.cells[item]
            if not cell.is_done(self.root):  # Dask repeats finished elements.
                folder = cell.folder(self.root)
                if cell.outdated_by(self.root):
                    superseded.keep_run(self.root, folder)
                checkpoint.write_json(folder / _BEGUN, {'terms': cell.terms()})
                checkpoint.write_json(folder / _RESULT, {'terms': cell.terms(), **self._try(cell)})
                gc.collect()  # A finished run holds its dataset's frames in a cycle.
            report(1)

        return work

    def _try(self, cell: BenchmarkRun) -> dict[str, Any]:
        """A cell that kills its workers must not take the others with it, as the pool's last attempt would."""
        path = cell.folder(self.root) / _ATTEMPTS
        earlier = checkpoint.read_json(path).get(self.token, 0) if path.exists() else 0
        checkpoint.write_json(path, {self.token: earlier + 1})
        if earlier >= ATTEMPTS - 1:
            return {'error': f'{earlier} workers died on it. If memory ran out, lower --num_workers.'}
        try:
            return _measure(cell, cell.folder(self.root) / 'run')
        except PixelrollError as error:
            return {'error': str(error)}
        except (Exception, SystemExit) as error:  # A user's learner, too.
            return {'error': describe(error), 'traceback': traceback.format_exc()}


def _measure(cell: BenchmarkRun, folder: pathlib.Path) -> dict[str, Any]:
    require(
        cell.code_digest is None or code.digest(cell.learner) == cell.code_digest,
        f'The code of {cell.learner} on this worker is not the code that the command began with; run the command '
        'again, with the same code on every worker.',
    )
    start = time.process_time()
    policy, learned = _policy(cell, folder)
    figures = {'curve': [], 'cpu_seconds': round(time.process_time() - start, 1), **learned}
    protocol.check_policy(cell.learner, policy.spec, cell.env)
    scores = protocol.score(policy, cell.learner, protocol.conditions(cell.env), cell.episodes, cell.seed)
    return {'scores': scores, 'policy_digest': policy.digest, **figures}


def _policy(cell: BenchmarkRun, folder: pathlib.Path) -> tuple[Policy, Mapping[str, Any]]:
    env_name = cell.env.env_name
    if cell.source:
        return policies.load(cell.source.location, env_name), {}
    if run := cell.run():
        schedule = Schedule(cell.num_updates, -(-cell.num_updates // _CURVE_POINTS), -(-cell.episodes // 5))
        train(run, schedule, folder, threads=1)
        last = checkpoint.folder_of(folder, cell.num_updates)
        provenance = checkpoint.Record.read(f'{last}/{checkpoint.RECORD}').provenance
        return policies.load(last, env_name), {name: provenance[name] for name in ('curve', 'cpu_seconds')}
    folder.mkdir(exist_ok=True)
    dataset = reader.load(cell.data.path)
    factory = loading.find_factory(cell.learner)
    offered = {'obs_type': cell.env.obs_type, 'frame_stack': cell.env.frame_stack}
    wanted = {name: offered[name] for name in offered if name in inspect.signature(factory).parameters}
    made = factory(dataset=dataset, seed=cell.seed, num_updates=cell.num_updates, save_dir=folder, **wanted)
    if isinstance(made, str | os.PathLike):
        return policies.load(made, env_name), {}
    return loading.checked(made, cell.learner), {}
