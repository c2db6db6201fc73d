"""Lays out the card."""

import base64
import io
from collections.abc import Iterator, Mapping

import numpy as np

from ...datagen.core import gif
from ..metadata.manifest import Manifest
from . import charts, markup, rebuild, statistics
from .markup import tag
from .statistics import PIXELS, STATE, Statistics, number

_FRAMES, _LARGEST_SIDE = 120, 128
_MOST_DIMENSIONS = 24
_CONTROL_ONLY = (
    'action_repeat',
    'camera_id',
    'distractor',
    'dynamic',
    'distractor_version',
    'renderer',
    'masks',
    'policy_view',
    'action_noise',
)


def headline(manifest: Manifest) -> str:
    size = sum(shard.bytes for shard in manifest.shards)
    steps = sum(shard.steps for shard in manifest.shards)
    columns = (f'{name} {list(each.shape)}' for name, each in manifest.schema.columns.items() if each.shape)
    where = f'{manifest.env.env_name}; ' if manifest.env else ''
    return f'{where}{size / 1e6:,.1f} MB as {manifest.format}, {size / steps:,.0f} bytes a step; {", ".join(columns)}.'


def remarks(manifest: Manifest, splits: Mapping[str, Statistics]) -> list[str]:
    return [*filter(None, [statistics.overlap(splits)]), *(manifest.origin.notes if manifest.origin else ())]


def render(manifest: Manifest, splits: Mapping[str, Statistics], notes: list[str]) -> str:
    train, columns = splits['train'], manifest.schema.columns
    parts = [tag('p', headline(manifest)), markup.table(statistics.rows(splits)), *(tag('p', note) for note in notes)]
    if PIXELS in columns and columns[PIXELS].is_image:
        parts += [tag('h2', 'Episodes'), markup.row(_animations(train))]
    parts.append(tag('h2', 'Returns and lengths'))
    for split, each in splits.items():
        returns = charts.histogram(
            each.returns, f'Return ({split})', whole=np.array_equal(each.returns, each.returns.round())
        )
        parts.append(markup.row([returns, charts.histogram(each.table.lengths, f'Length ({split})', whole=True)]))
    parts += [tag('h2', 'Action coverage'), markup.row(_dimensions(train.sample('action'), 'action'))]
    if STATE in columns:
        states = train.sample(STATE).reshape(-1, np.prod(columns[STATE].shape, dtype=int))
        parts += [
            tag('h2', 'State coverage'),
            markup.row(_projection(states)),
            markup.row(_dimensions(states, 'state')),
        ]
    elif 'level_seed' in manifest.schema.metadata:
        levels = [train.table.metadata(episode)['level_seed'] for episode in range(len(train.returns))]
        visits = np.unique(levels, return_counts=True)[1]
        caption = f'Episodes on each of the {len(visits):,} levels played'
        parts += [tag('h2', 'Level coverage'), markup.row([charts.histogram(visits, caption, whole=True)])]
    parts += [tag('h2', 'Provenance'), markup.definitions(_provenance(manifest))]
    if command := rebuild.command(manifest):
        parts += [tag('h2', 'To rebuild it'), tag('pre', command)]
    return markup.page(manifest.name, parts)


def _animations(split: Statistics) -> Iterator[str]:
    table, order = split.table, np.argsort(split.returns, kind='stable')
    for name, episode in (('Best', order[-1]), ('Median', order[len(order) // 2]), ('Worst', order[0])):
        length = int(table.lengths[episode])
        stride = -(-(length + 1) // _FRAMES)
        frames = table.gather(np.array([episode]), {PIXELS: np.arange(0, length + 1, stride)[None]})[PIXELS][0]
        coarseness, file = -(-max(frames.shape[1:3]) // _LARGEST_SIDE), io.BytesIO()
        gif.save(frames[:, ::coarseness, ::coarseness], file)
        picture = f'<img alt="{name} episode" src="data:image/gif;base64,{base64.b64encode(file.getvalue()).decode()}">'
        caption = f'{name}: episode {table.ids[episode]}, return {number(split.returns[episode])}, {length:,} steps'
        yield charts.figure(picture, caption)


def _dimensions(rows: np.ndarray, name: str) -> Iterator[str]:
    if rows.ndim == 1:
        yield charts.histogram(rows, f'Steps with each {name}', whole=True)
        return
    rows = rows.reshape(len(rows), -1)
    for index in range(min(rows.shape[1], _MOST_DIMENSIONS)):
        yield charts.histogram(rows[:, index], f'{name}[{index}]', small=True)
    if rows.shape[1] > _MOST_DIMENSIONS:
        yield tag('p', f'and {rows.shape[1] - _MOST_DIMENSIONS:,} more')


def _projection(states: np.ndarray) -> Iterator[str]:
    states = states[np.isfinite(states).all(axis=1)].astype(np.float64)
    states = states[:, (states != states[:1]).any(axis=0)]  # A constant's computed deviation need not be 0.
    if min(states.shape) >= 2:
        standard = (states - states.mean(0)) / states.std(0)
        _, sizes, directions = np.linalg.svd(standard, full_matrices=False)
        share = np.square(sizes[:2]).sum() / np.square(sizes).sum()
        caption = f'Visits, on the two principal components of the standardised state ({share:.0%} of its variance)'
        yield charts.density(standard @ directions[:2].T, caption)


def _provenance(manifest: Manifest) -> dict[str, object]:
    entries: dict[str, object] = {'made by': f'pixelroll {manifest.command}', **manifest.recipe()}
    origin, made = manifest.origin, manifest.provenance
    if manifest.env and manifest.env.task.suite == 'procgen':
        entries |= dict.fromkeys(_CONTROL_ONLY)
    elif manifest.env:
        entries['distribution_mode'] = None
    if origin and origin.format:
        entries["source's format"] = origin.format
    if origin and origin.env:
        entries["source's environment"] = origin.env.env_name
    if origin and origin.plan:
        entries['policy'] = ' + '.join(f'{each.label} ({each.digest[:12]})' for each in origin.plan.policies)
    if made:
        entries |= {'cpu': made.cpu, 'libraries': ', '.join(' '.join(pair) for pair in made.libraries.items())}
    return {name: value for name, value in entries.items() if value is not None}
