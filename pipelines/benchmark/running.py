"""`benchmark`: lays out the cells, does this worker's share of those that are not done, and reports on all."""

import dataclasses
import pathlib
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ... import policies
from ...datagen import remote
from ...datagen.errors import UsageError, nearest, require, require_choice, require_int
from ...datagen.progress import Progress
from ...datasets.provenance import Provenance
from ...policies import algorithms, loading
from ...policies.extras import require_agents
from ...policies.training.data import Data
from .. import catalog
from ..execution import Execution, Share
from . import protocol, report, summary
from .cells import Cell, CellJob


@dataclasses.dataclass(frozen=True)
class Request:
    """
    Attributes:
        policies: trained already, and only scored.
        changes: to the preset of each algorithm that has the setting.
        env_options: those of `Data.OPTIONS`.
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


def benchmark(request: Request, save_dir: str, share: Share, execution: Execution) -> dict[str, Any]:
    """Returns the report's data."""
    location = remote.absolute(save_dir)
    require(not remote.is_url(location), f'benchmark writes to a folder that every worker sees, not to {location}.')
    root = pathlib.Path(location)
    require(not root.is_file(), f'{root} is a file; give a folder as --save_dir.')
    execution.connect()
    planned = tuple(_cells(request, execution))
    require(planned, 'None of those algorithms takes the actions of those datasets.')
    known = {name for cell in planned for name, _ in cell.changes}
    for name in request.changes.keys() - known:
        settings = {each for cell in planned if (run := cell.run()) for each in run.settings.flat()}
        require(settings, 'Only built-in learners take --set; leave it out.')
        raise UsageError(f'None of these algorithms has a setting {name!r}. The nearest are {nearest(name, settings)}.')
    done = [cell.is_done(root) for cell in planned]
    own = share.of(range(len(planned)))
    lacking = {index: 1 for index in own if not done[index]}

    root.mkdir(parents=True, exist_ok=True)
    with Progress(len(own), 'runs', 'benchmark', len(own) - len(lacking)) as progress:
        job = CellJob(root, planned, secrets.token_hex(8))
        execution.run(
            job, lacking, progress, len(own) - len(lacking), lambda: [i for i in lacking if planned[i].is_done(root)]
        )
    data = summary.summarize(planned, root)
    report.write(data, root)
    return data


def _cells(request: Request, execution: Execution) -> Iterator[Cell]:
    names = set()
    datasets = [
        Data.load(catalog.locate(each, request.data_dir, execution)) for each in dict.fromkeys(request.datasets)
    ]
    for data in datasets:
        name = pathlib.PurePosixPath(data.path).name
        require(name not in names, f'Two of the datasets are named {name}; rename the folder of one.')
        names.add(name)
        for_another = not data.takes_backgrounds and any(each.takes_backgrounds for each in datasets)
        env = data.env(**{**request.env_options, **({'background_dir': None} if for_another else {})})
        backgrounds = Provenance.here(env).backgrounds if env.background_dir else None
        protocol.normalized(0, env)
        protocol.check_levels(data.path, env)
        discrete, episodes = env.task.suite == 'procgen', request.episodes or protocol.EPISODES[env.task.suite]
        digest = backgrounds.digest if backgrounds else None
        common = Cell(name, data, env, digest, '', 0, request.num_updates, episodes, request.preset, ())
        variants = []
        for learner in dict.fromkeys(request.learners):
            if ':' in learner:
                variants.append({'learner': learner})
            elif learner in algorithms.offline_names(discrete):
                settings = algorithms.find_offline(learner, discrete).presets[request.preset].flat()
                changes = tuple(pair for pair in request.changes.items() if pair[0] in settings)
                variants.append({'learner': learner, 'changes': changes})
            else:
                print(f'{learner} does not take the actions of {name}, so it is left out there.', file=sys.stderr)
        for policy in dict.fromkeys(request.policies):
            source = loading.resolve(policy, env.env_name)
            loaded = policies.load(source.location, env.env_name)
            protocol.check_policy(policy, loaded.spec, env)
            variants.append({'learner': source.label, 'source': source, 'digest': loaded.digest})
        for variant in variants:
            yield from (dataclasses.replace(common, seed=seed, **variant) for seed in range(request.seeds))
