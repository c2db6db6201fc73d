"""`benchmark`: lays out the cells, does this worker's share of those that are not done, and reports on all."""

import collections
import dataclasses
import functools
import inspect
import pathlib
import secrets
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ... import policies
from ...datagen.core import paths
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import UsageError, nearest, require, require_choice, require_int
from ...datagen.core.progress import Progress
from ...datasets.metadata.provenance import Provenance
from ...policies.extras import require_agents
from ...policies.inference import loading
from ...policies.settings.idle import idle_settings
from ...policies.training import algorithms
from ...policies.training.data import TrainingData
from .. import catalog
from ..runtime.execution import Execution, WorkerPartition
from . import code, protocol, report, summary, superseded
from .runs import BenchmarkJob, BenchmarkRun


@dataclasses.dataclass(frozen=True)
class Request:
    """
    Attributes:
        policies: trained already, and only scored.
        changes: to the preset of each algorithm that reads the setting.
        env_options: those of `Data.OPTIONS`.
        given: the flags that the user gave, of `num_updates` and `preset`.
    """

    datasets: Sequence[str]
    learners: Sequence[str]
    policies: Sequence[str]
    seeds: int
    num_updates: int
    episodes: int | None
    preset: str
    changes: Mapping[str, str]
    env_options: Mapping[str, Any]
    data_dir: str
    given: Collection[str] = ()

    def __post_init__(self) -> None:
        require(self.datasets, "Give --datasets: paths, or the catalogue's names, with commas between.")
        require(self.learners or self.policies, 'Give --algorithms, or a trained --policy to score.')
        require_int('seeds', self.seeds, 1, 1000)
        require_int('num_updates', self.num_updates, 1)
        require_choice('preset', self.preset, ('cpu', 'paper'))
        if self.episodes is not None:
            require_int('eval_episodes', self.episodes, 1)
        for learner in self.learners:
            if ':' in learner:
                loading.find_factory(learner)
            else:
                require_choice('Each of algorithms, unless module:factory,', learner, algorithms.offline_names())
                require_agents('Training')


def benchmark(request: Request, save_dir: str, share: WorkerPartition, execution: Execution) -> dict[str, Any]:
    """Returns the report's data."""
    location = paths.absolute(save_dir)
    require(not paths.is_url(location), f'benchmark writes to a folder that every worker sees, not to {location}.')
    root = pathlib.Path(location)
    require(not root.is_file(), f'{root} is a file; give a folder as --save_dir.')
    execution.connect()
    planned = tuple(_cells(request, execution))
    require(planned, 'None of those algorithms takes the actions of those datasets.')
    _refuse_idle(request, planned)
    done = [cell.is_done(root) for cell in planned]
    own = share.of(range(len(planned)))
    lacking = {index: 1 for index in own if not done[index]}

    _announce_outdated([planned[index] for index in lacking], root)
    root.mkdir(parents=True, exist_ok=True)
    with Progress(len(own), 'runs', 'benchmark', len(own) - len(lacking)) as progress:
        job = BenchmarkJob(root, planned, secrets.token_hex(8))
        execution.run(
            job, lacking, progress, len(own) - len(lacking), lambda: [i for i in lacking if planned[i].is_done(root)]
        )
    data = summary.summarize(planned, root)
    report.write(data, root)
    return data


def _offered(request: Request, learner: str, env: EnvConfig) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the changes for which a built-in learner has a setting, and the causes of the settings it leaves idle."""
    preset = algorithms.find_offline(learner, env.task.suite == 'procgen').presets[request.preset]
    own = {name: value for name, value in request.changes.items() if name in preset.flat()}
    return own, idle_settings(preset.changed(own), env)


def _refuse_idle(request: Request, planned: Sequence[BenchmarkRun]) -> None:
    """Raises UsageError for a --set or a flag that none of the runs would read."""
    runs = [(cell, run) for cell in planned if (run := cell.run())]
    applied = {name for cell in planned for name, _ in cell.changes}
    for name in (name for name in request.changes if name not in applied):
        require(runs, 'Only built-in learners take --set; leave it out.')
        for cell, _ in runs:
            own, idle = _offered(request, cell.learner, cell.env)
            require(name not in own, f'{name} does nothing {idle.get(name)}, and no other run reads it; leave it out.')
        settings = {each for _, run in runs for each in run.settings.flat()}
        raise UsageError(f'None of these algorithms has a setting {name!r}. The nearest are {nearest(name, settings)}.')
    require(runs or 'preset' not in request.given, 'preset does nothing without a built-in learner; leave it out.')
    require(
        request.learners or 'num_updates' not in request.given,
        'num_updates does nothing for a policy that is trained already; leave it out.',
    )
    require(
        request.env_options.get('frame_stack') is None or any(map(_reads_frame_stack, planned)),
        'frame_stack does nothing here, because none of these runs is given a stack of frames; leave it out.',
    )


def _reads_frame_stack(cell: BenchmarkRun) -> bool:
    if run := cell.run():
        return 'frame_stack' not in run.idle
    if cell.env.obs_type == 'state':
        return False
    return bool(cell.source) or 'frame_stack' in inspect.signature(loading.find_factory(cell.learner)).parameters


def _announce_outdated(cells: Sequence[BenchmarkRun], root: pathlib.Path) -> None:
    """Says which stored runs will be made again, and keeps a copy of the report that lists them."""
    causes = collections.Counter(cause for cell in cells if (cause := cell.outdated_by(root)))
    for cause, count in causes.items():
        print(
            f'Stored runs that predate a change of {cause}: {count}. They move to {root / superseded.FOLDER}, and are '
            'made again.',
            file=sys.stderr,
        )
    if causes:
        superseded.keep_report(root)


def _cells(request: Request, execution: Execution) -> Iterator[BenchmarkRun]:
    names = set()
    code_digest = functools.cache(code.digest)
    datasets = [
        TrainingData.load(catalog.locate(each, request.data_dir, execution)) for each in dict.fromkeys(request.datasets)
    ]
    for data in datasets:
        name = pathlib.PurePosixPath(data.path).name
        require(name not in names, f'Two of the datasets are named {name}; rename the folder of one.')
        names.add(name)
        for_another = not data.takes_backgrounds and any(each.takes_backgrounds for each in datasets)
        env = data.env(**{**request.env_options, **({'background_dir': None} if for_another else {})})
        here = Provenance.here(env)
        backgrounds = here.backgrounds if env.background_dir else None
        protocol.normalized(0, env)
        protocol.check_levels(data.path, env)
        discrete, episodes = env.task.suite == 'procgen', request.episodes or protocol.EPISODES[env.task.suite]
        digest = backgrounds.digest if backgrounds else None
        common = BenchmarkRun(name, data, env, digest, '', 0, request.num_updates, episodes, request.preset, ())
        versions = {'rollouts': here.rollout_version, 'ray caster': here.raycaster_version, **here.simulators}
        common = dataclasses.replace(common, simulator=', '.join(f'{key} {value}' for key, value in versions.items()))
        variants = []
        for learner in dict.fromkeys(request.learners):
            if ':' in learner:
                variants.append({'learner': learner, 'code_digest': code_digest(learner)})
            elif learner in algorithms.offline_names(discrete):
                own, idle = _offered(request, learner, env)
                changes = tuple(pair for pair in own.items() if pair[0] not in idle)
                variants.append({'learner': learner, 'changes': changes, 'code_digest': code_digest(learner)})
            else:
                print(f'{learner} does not take the actions of {name}, so it is left out there.', file=sys.stderr)
        for policy in dict.fromkeys(request.policies):
            source = loading.resolve(policy, env.env_name)
            loaded = policies.load(source.location, env.env_name)
            protocol.check_policy(policy, loaded.spec, env)
            variants.append({'learner': source.label, 'source': source, 'digest': loaded.digest})
            if loading.is_factory(source.location):  # Its digest is whatever its author wrote.
                variants[-1]['code_digest'] = code_digest(source.location)
        for variant in variants:
            yield from (dataclasses.replace(common, seed=seed, **variant) for seed in range(request.seeds))
