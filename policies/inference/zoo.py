"""The policies that ship with pixelroll. Each is `<task>/<tier>/`, with a checkpoint's LiteRT file and its record."""

import pathlib
from typing import Any

from ...datagen.core import tasks
from ...datagen.core.errors import UsageError, require
from .checkpoint import RECORD, Record

ROOT = pathlib.Path(__file__).parents[1] / 'zoo'
SNAPSHOTS = {'state@25': 0.25, 'state@50': 0.5, 'state@75': 0.75}  # Shares of the way from random play to the expert.
TIERS = ('best', 'medium', 'state', *SNAPSHOTS)


def entries() -> list[dict[str, Any]]:
    """Describes each policy, ready for JSON. `mean_return` is that of the first of its `measured` conditions."""
    described = []
    for path in sorted(ROOT.glob(f'*/*/{RECORD}')):
        record = Record.read(path)
        provenance = record.provenance
        described.append(
            {
                'task': path.parent.parent.name,
                'tier': path.parent.name,
                'algorithm': record.spec.algorithm,
                'mean_return': provenance['measured'][0]['mean_return'],
                'timesteps': record.step,
                **{key: provenance[key] for key in ('method', 'command', 'cpu_seconds', 'measured')},
            }
        )
    return described


def default_policy(env_name: str) -> str:
    """Returns the policy that `generate` and `evaluate` use in an environment when none is named.

    That is `zoo:state`, which plays the same under any distractor, unless the zoo has only pixel policies for the task.
    """
    task = ROOT / tasks.parse_name(env_name).key
    only_pixels = (task / 'best' / RECORD).exists() and not (task / 'state' / RECORD).exists()
    return 'zoo:best' if only_pixels else 'zoo:state'


def folder(name: str, env_name: str | None) -> pathlib.Path:
    """Finds `zoo:<tier>` for an environment's task."""
    tier = name.removeprefix('zoo:')
    require(tier in TIERS, f'The zoo has {", ".join(f"zoo:{each}" for each in TIERS)}; got {name}.')
    if env_name is None:
        raise UsageError(f'{name} is a different policy for each task; give env_name too.')
    task = tasks.parse_name(env_name).key
    covered = ', '.join(sorted(path.parent.parent.name for path in ROOT.glob(f'*/{tier}/{RECORD}')))
    others = f' (it has one for {covered})' if covered else ''
    require(
        (ROOT / task / tier / RECORD).exists(),
        f'The zoo has no {tier} policy for {task}{others}; use --policy=random, or make one with `pixelroll train`.',
    )
    return ROOT / task / tier
