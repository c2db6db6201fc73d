"""Runs a benchmark: plans its runs, carries out this worker's unfinished ones, and writes the report."""

import collections
import dataclasses
import functools
import inspect
import logging
import pathlib
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from ... import policies
from ...datagen.core import distraction, paths
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import UsageError, nearest, require, require_choice, require_int
from ...datagen.core.progress import Progress
from ...datagen.distractors.outside import OutsideDistractor
from ...datasets.metadata.provenance import Provenance
from ...policies.extras import require_agents
from ...policies.inference import loading
from ...policies.inference.code_digest import digest_of
from ...policies.inference.function_policy import FunctionPolicy
from ...policies.settings.idle import idle_settings
from ...policies.training import algorithms
from ...policies.training.data import TrainingData
from .. import catalog
from ..operations import preflight
from ..runtime.execution import Execution, WorkerPartition
from . import code, protocol, report, summary, superseded
from .runs import BenchmarkJob, BenchmarkRun, ExtraCondition

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Request:
    """A benchmark as the user asked for it.

    Attributes:
        datasets: paths, or names in the catalogue.
        learners: names of offline algorithms, or a user's `module:factory`.
        policies: policies that are trained already, and are only scored.
        seeds: the runs of each learner on each dataset.
        num_updates: how long each learner trains.
        episodes: the evaluation episodes in each condition, or None for the protocol's number.
        preset: the built-in learners' preset.
        changes: changes to that preset. Each applies to the algorithms that read the setting.
        env_options: the values of `TrainingData.OPTIONS` and `TrainingData.CODE_OPTIONS`.
        data_dir: where the catalogue's datasets are generated.
        given: which of `num_updates` and `preset` the user gave.
        eval_distractors: further distractors to score each policy under.
    """

    datasets: Sequence[str]
    learners: Sequence[str]
    policies: Sequence[loading.PolicyLike]
    seeds: int
    num_updates: int
    episodes: int | None
    preset: str
    changes: Mapping[str, str]
    env_options: Mapping[str, Any]
    data_dir: str
    given: Collection[str] = ()
    eval_distractors: Sequence[str] = ()

    def __post_init__(self) -> None:
        require(self.datasets, "Give `datasets`: paths, or the catalogue's names.")
        require(self.learners or self.policies, 'Give `algorithms`, or a trained `policy` to score.')
        require_int('seeds', self.seeds, 1, 1000)
        require_int('num_updates', self.num_updates, 1)
        require_choice('preset', self.preset, ('cpu', 'paper'))
        if self.episodes is not None:
            require_int('eval_episodes', self.episodes, 1)
        for name in self.eval_distractors:
            if reference := distraction.parse(name, 'eval_distractor').code:
                OutsideDistractor(reference)  # Finds a wrong name before any training.
        for learner in self.learners:
            if ':' in learner:
                loading.find_factory(learner)
            else:
                require_choice('Each of `algorithms`, unless module:factory,', learner, algorithms.offline_names())
                require_agents('Training')


def benchmark(request: Request, save_dir: str, partition: WorkerPartition, execution: Execution) -> dict[str, Any]:
    """Carries out the runs that are not done yet, and writes the report on all runs.

    Args:
        request: the datasets, learners and seeds.
        save_dir: the benchmark's folder, which every worker must see.
        partition: this worker's part of the runs.
        execution: where the runs are carried out.

    Returns:
        The content of `report.json`.
    """
    location = paths.absolute(save_dir)
    require(not paths.is_url(location), f'`benchmark` writes to a folder that every worker sees, not to {location}.')
    root = pathlib.Path(location)
    require(not root.is_file(), f'{root} is a file; give a folder as `save_dir`.')
    execution.connect()
    planned = tuple(_plan_runs(request, execution))
    require(planned, 'None of those algorithms takes the actions of those datasets.')
    _refuse_idle(request, planned)
    done = [run.is_done(root) for run in planned]
    own = partition.of(range(len(planned)))
    lacking = {index: 1 for index in own if not done[index]}  # Each run is one unit of progress.
    already_done = len(own) - len(lacking)

    _announce_outdated([planned[index] for index in lacking], root)
    root.mkdir(parents=True, exist_ok=True)
    with Progress(len(own), 'runs', 'benchmark', already_done) as progress:
        job = BenchmarkJob(root, planned, secrets.token_hex(8))
        execution.run(job, lacking, progress, already_done, lambda: [i for i in lacking if planned[i].is_done(root)])
    data = summary.summarize(planned, root)
    report.write(data, root)
    return data


def _offered(request: Request, learner: str, env: EnvConfig) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the user's changes that a built-in learner has a setting for, and that learner's idle settings."""
    preset = algorithms.find_offline(learner, env.task.discrete).presets[request.preset]
    own = {name: value for name, value in request.changes.items() if name in preset.flat()}
    return own, idle_settings(preset.changed(own), env)


def _refuse_idle(request: Request, planned: Sequence[BenchmarkRun]) -> None:
    """Raises `UsageError` for a setting or an argument that none of the runs would read."""
    built_in = [(run, training) for run in planned if (training := run.training_run())]
    applied = {name for run in planned for name, _ in run.changes}
    for name in (name for name in request.changes if name not in applied):
        require(built_in, 'Only built-in learners take `settings`; leave it out.')
        for run, _ in built_in:
            own, idle = _offered(request, run.learner, run.env)
            require(
                name not in own, f'`{name}` does nothing {idle.get(name)}, and no other run reads it; leave it out.'
            )
        settings = {each for _, training in built_in for each in training.settings.flat()}
        raise UsageError(f'None of these algorithms has a setting {name!r}. The nearest are {nearest(name, settings)}.')
    require(
        built_in or 'preset' not in request.given, '`preset` does nothing without a built-in learner; leave it out.'
    )
    require(
        request.learners or 'num_updates' not in request.given,
        '`num_updates` does nothing for a policy that is trained already; leave it out.',
    )
    scored_under = {name for run in planned for name in run.extra_inputs()}
    for name in request.eval_distractors:
        require(
            distraction.parse(name).name in scored_under,
            f'`eval_distractor={name!r}` does nothing here, because none of these runs sees frames that it can '
            'change; leave it out.',
        )
    require(
        request.env_options.get('frame_stack') is None or any(map(_reads_frame_stack, planned)),
        '`frame_stack` does nothing here, because none of these runs is given a stack of frames; leave it out.',
    )


def _reads_frame_stack(run: BenchmarkRun) -> bool:
    """Returns whether `frame_stack` affects a run."""
    if training := run.training_run():
        return 'frame_stack' not in training.idle
    if run.env.obs_type == 'state':
        return False
    return bool(run.source) or 'frame_stack' in inspect.signature(loading.find_factory(run.learner)).parameters


def _announce_outdated(runs: Sequence[BenchmarkRun], root: pathlib.Path) -> None:
    """Logs which stored runs will be made again, and keeps a copy of the report that lists them."""
    causes = collections.Counter(cause for run in runs if (cause := run.outdated_by(root)))
    for cause, count in causes.items():
        _log.warning(
            f'Stored runs that predate a change of {cause}: {count}. They move to {root / superseded.FOLDER}, and are '
            'made again.'
        )
    if causes:
        superseded.keep_report(root)


def _plan_runs(request: Request, execution: Execution) -> Iterator[BenchmarkRun]:
    """Yields a run for each dataset, learner or policy, and seed. A dataset from the catalogue is generated first."""
    code_digest = functools.cache(code.digest)
    locations = [catalog.locate(each, request.data_dir, execution) for each in dict.fromkeys(request.datasets)]
    datasets = [TrainingData.load(location) for location in locations]
    names = set()
    for data in datasets:
        template = _template(request, data, data.env(**_env_options(request, data, datasets)))
        require(
            template.dataset not in names,
            f'Two of the datasets are named {template.dataset}; rename the folder of one.',
        )
        names.add(template.dataset)
        for run in (*_learner_runs(request, template, code_digest), *_policy_runs(request, template, code_digest)):
            yield from (dataclasses.replace(run, seed=seed) for seed in range(request.seeds))


def _env_options(request: Request, data: TrainingData, datasets: Sequence[TrainingData]) -> dict[str, Any]:
    """Returns the request's environment options for one dataset, without those that only other datasets need."""
    options = dict(request.env_options)
    evaluates_on_clips = any(distraction.parse(name).has_backgrounds for name in request.eval_distractors)
    if not data.takes_backgrounds and (evaluates_on_clips or any(each.takes_backgrounds for each in datasets)):
        options['background_dir'] = None
    for name in TrainingData.CODE_OPTIONS:
        if name not in data.default_env.user_code and any(name in each.default_env.user_code for each in datasets):
            options[name] = None
    return options


def _template(request: Request, data: TrainingData, env: EnvConfig) -> BenchmarkRun:
    """Checks that the protocol can score a dataset. Returns what its runs share, as a run without a learner."""
    protocol.normalized(0, env)  # Raises if the task has no score range.
    protocol.check_levels(data.path, env)
    here = Provenance.here(env)
    versions = {'rollouts': here.rollout_version, 'ray caster': here.raycaster_version, **here.simulators}
    return BenchmarkRun(
        dataset=pathlib.PurePosixPath(data.path).name,
        data=data,
        env=env,
        backgrounds=here.backgrounds.digest if env.background_dir and here.backgrounds else None,
        learner='',
        seed=0,
        num_updates=request.num_updates,
        episodes=request.episodes or env.task.eval_episodes,
        preset=request.preset,
        changes=(),
        simulator=', '.join(f'{key} {value}' for key, value in versions.items()),
        extra_conditions=tuple(_extra_conditions(request, env)),
    )


def _extra_conditions(request: Request, env: EnvConfig) -> Iterator[ExtraCondition]:
    """Yields a condition for each `eval_distractor` that applies to a dataset whose learners see `env`."""
    folder = request.env_options.get('background_dir')
    for name in dict.fromkeys(distraction.parse(name).name for name in request.eval_distractors):
        if extra := protocol.extra_condition(env, name, folder and paths.absolute(folder)):
            preflight.check_backgrounds(extra)
            here = Provenance.here(extra)
            yield ExtraCondition(extra, here.backgrounds.digest if here.backgrounds else here.distractor_source or '')


def _learner_runs(
    request: Request, template: BenchmarkRun, code_digest: Callable[[str], str]
) -> Iterator[BenchmarkRun]:
    """Yields a run for each learner that takes the dataset's kind of action."""
    for learner in dict.fromkeys(request.learners):
        if ':' in learner:
            changes = ()
        elif learner in algorithms.offline_names(template.env.task.discrete):
            offered, idle = _offered(request, learner, template.env)
            changes = tuple((name, value) for name, value in offered.items() if name not in idle)
        else:
            _log.warning(f'{learner} does not take the actions of {template.dataset}, so it is left out there.')
            continue
        yield dataclasses.replace(template, learner=learner, changes=changes, code_digest=code_digest(learner))


def _policy_runs(request: Request, template: BenchmarkRun, code_digest: Callable[[str], str]) -> Iterator[BenchmarkRun]:
    """Yields a run for each policy that is trained already."""
    env = template.env
    sources = [loading.resolve(policy, env.env_name, action_repeat=env.action_repeat) for policy in request.policies]
    for source in {source.label: source for source in sources}.values():
        policy = policies.load(source, env.env_name)
        protocol.check_policy(source.label, policy.spec, env)
        run = dataclasses.replace(template, learner=source.label, source=source, digest=policy.digest)
        # The digest of a user's policy object is whatever its author wrote, so its code must be compared too.
        if loading.is_factory(source.location):
            run = dataclasses.replace(run, code_digest=code_digest(source.location))
        elif source.in_memory and not isinstance(policy, FunctionPolicy):
            run = dataclasses.replace(run, digest=digest_of(policy)[0])
        yield run
