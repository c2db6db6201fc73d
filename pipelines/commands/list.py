"""usage: pixelroll list [envs|policies|algorithms|datasets] [flags]

Lists the environments, the zoo's policies, the algorithms that train takes, and the datasets: those in --save_dir,
and the catalogue's.
"""

import json
import pathlib
import textwrap
from collections.abc import Sequence
from typing import Any

from absl import flags as absl_flags

from ...datagen.core import paths, tasks
from ...datagen.core.errors import PixelrollError, require_choice
from ...datasets.metadata import manifest as manifests
from ...datasets.storage import store as stores
from ...policies.inference import zoo
from ...policies.training import algorithms
from .. import catalog
from . import options


def define_flags(flags: absl_flags.FlagValues) -> None:
    define = options.Definer(flags)
    define.boolean('json', 'Print one JSON object, with a list for each section.')
    define.string('save_dir', 'data', 'Where to look for datasets.')


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    sections = {
        'envs': (tasks.env_names, _show_envs),
        'policies': (zoo.entries, _show_policies),
        'algorithms': (algorithms.all_names, lambda names: [', '.join(names)]),
        'datasets': (
            lambda: [*_datasets(flags.save_dir), *(each.describe() for each in catalog.entries())],
            _show_datasets,
        ),
    }
    for name in arguments:
        require_choice('What to list', name, tuple(sections))
    found: dict[str, Any] = {name: sections[name][0]() for name in arguments or sections}
    if flags.json:
        print(json.dumps(found))
        return
    for name, entries in found.items():
        print(f'{name}:', *(f'  {line}' for line in sections[name][1](entries) or ['none']), sep='\n')


def _datasets(save_dir: str) -> list[dict[str, Any]]:
    root, pattern = paths.absolute(save_dir), f'*/{manifests.TFDS_VERSION}/{manifests.FILE_NAME}'
    if paths.is_url(root):
        fs, path = paths.filesystem(root)
        try:
            found = fs.glob(f'{path}/{pattern}')
        except Exception as error:  # Each store's client has its own family of errors.
            raise PixelrollError(f'Cannot list {root} ({error}); check the connection and credentials.') from error
    else:
        found = pathlib.Path(root).glob(pattern)
    return [_dataset(f'{root}/{name}') for name in sorted(pathlib.PurePath(each).parts[-3] for each in found)]


def _dataset(path: str) -> dict[str, Any]:
    try:
        store = stores.find(path)
    except PixelrollError as error:
        return {'path': path, 'error': str(error)}
    shards = store.finished(store.shard_ids())
    return {
        'path': path,
        'format': store.format,
        'complete': store.manifest.complete and len(shards) == len(store.listed),
        'episodes': sum(shard.episodes for shard in shards),
        'steps': sum(shard.steps for shard in shards),
    }


def _show_envs(_: object) -> list[str]:
    return [
        'pixels-dm-DOMAIN-TASK, pixels-dm-DOMAIN-TASK-distractor or dm-DOMAIN-TASK:',
        *(f'  {domain:<14}{" ".join(names)}' for domain, names in tasks.CONTROL_TASKS.items()),
        'procgen-GAME-LEVELS-START, such as procgen-starpilot-200-0:',
        *textwrap.wrap(' '.join(tasks.PROCGEN_GAMES), 80, initial_indent='  ', subsequent_indent='  '),
    ]


def _show_policies(entries: list[dict[str, Any]]) -> list[str]:
    rows = (f'zoo:{e["tier"]:<8}{e["task"]:<20}{e["algorithm"]:<9}return {e["mean_return"]:.1f}' for e in entries)
    return ['random', *rows]


def _show_datasets(entries: list[dict[str, Any]]) -> list[str]:
    local = [
        entry.get('error')
        or f'{entry["path"]}: {entry["episodes"]:,} episodes, {entry["steps"]:,} steps, {entry["format"]}'
        + ('' if entry['complete'] else ', unfinished')
        for entry in entries
        if 'path' in entry
    ]
    return [*local, 'in the catalogue, made when they are first loaded:', *(f'  {line}' for line in catalog.overview())]
