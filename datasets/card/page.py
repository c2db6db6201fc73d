"""Lays out a dataset's card: its statistics, sample episodes, coverage and provenance."""

import base64
import collections
import io
from collections.abc import Iterator, Mapping

import numpy as np

from ...datagen.core import gif
from ...datagen.core.tasks import TaskInfo
from ..metadata.manifest import Manifest
from . import charts, markup, rebuild, statistics
from .markup import tag
from .statistics import PIXELS, STATE, Statistics, number

_MOST_FRAMES = 120  # In an animation.
_LARGEST_SIDE = 128  # Of an animation's frames, in pixels.
_MOST_DIMENSIONS = 24
# Settings that the card leaves out where they cannot apply to the task.
_NEED_PHYSICS = ('action_repeat', 'camera_id', 'distractor', 'dynamic', 'masks', 'policy_view')
_NEED_MUJOCO = ('renderer', 'distractor_version')


def headline(manifest: Manifest) -> str:
    """Returns one line that gives a dataset's environment, size, format and array shapes."""
    size = sum(shard.bytes for shard in manifest.shards)
    steps = sum(shard.steps for shard in manifest.shards)
    columns = (f'{name} {list(each.shape)}' for name, each in manifest.schema.columns.items() if each.shape)
    where = f'{manifest.env.env_name}; ' if manifest.env else ''
    return f'{where}{size / 1e6:,.1f} MB as {manifest.format}, {size / steps:,.0f} bytes a step; {", ".join(columns)}.'


def remarks(manifest: Manifest, splits: Mapping[str, Statistics]) -> list[str]:
    """Returns what a user of the dataset should know: overlap between its splits, and the notes of an import."""
    return [*filter(None, [statistics.overlap(splits)]), *(manifest.origin.notes if manifest.origin else ())]


def render(manifest: Manifest, splits: Mapping[str, Statistics], notes: list[str]) -> str:
    """Returns the card as an HTML page.

    Args:
        manifest: the dataset's manifest.
        splits: the statistics of each split, 'train' among them.
        notes: sentences to show under the table, as `remarks` returns them.
    """
    train = splits['train']
    columns = manifest.schema.columns
    parts = [tag('p', headline(manifest)), markup.table(statistics.rows(splits)), *(tag('p', note) for note in notes)]
    if PIXELS in columns and columns[PIXELS].is_image:
        parts += [tag('h2', 'Episodes'), markup.row(_animations(train))]
    parts.append(tag('h2', 'Returns and lengths'))
    for split, each in splits.items():
        returns = charts.histogram(each.returns, f'Return ({split})', x_label='return', y_label='episodes')
        lengths = charts.histogram(each.table.lengths, f'Length ({split})', x_label='steps', y_label='episodes')
        parts.append(markup.row([returns, lengths]))
    actions = train.sample('action')
    parts.append(tag('h2', 'Action coverage'))
    if len(actions) < train.table.lengths.sum():
        parts.append(tag('p', f'Counts of actions and states are from {len(actions):,} evenly spaced training steps.'))
    parts.append(markup.row(_dimensions(actions, 'action')))
    if STATE in columns:
        states = train.sample(STATE).reshape(-1, np.prod(columns[STATE].shape, dtype=int))
        parts += [
            tag('h2', 'State coverage'),
            markup.row(_projection(states)),
            markup.row(_dimensions(states, 'state')),
        ]
    elif 'level_seed' in manifest.schema.metadata:
        levels = [train.table.metadata(episode)['level_seed'] for episode in range(len(train.returns))]
        visits = np.array(list(collections.Counter(level for level in levels if level is not None).values()))
        caption = f'How often each of the {len(visits):,} levels appears'
        chart = charts.histogram(visits, caption, x_label='episodes on the level', y_label='levels')
        parts += [tag('h2', 'Level coverage'), markup.row([chart])]
    parts += [tag('h2', 'Provenance'), markup.definitions(_provenance(manifest))]
    if command := rebuild.command(manifest):
        parts += [tag('h2', 'To rebuild it'), tag('pre', command)]
    return markup.page(manifest.name, parts)


def _animations(split: Statistics) -> Iterator[str]:
    """Yields a GIF figure of each of the best, the median and the worst episode."""
    table = split.table
    order = np.argsort(split.returns, kind='stable')
    for name, episode in (('Best', order[-1]), ('Median', order[len(order) // 2]), ('Worst', order[0])):
        length = int(table.lengths[episode])
        stride = -(-(length + 1) // _MOST_FRAMES)
        frames = table.gather(np.array([episode]), {PIXELS: np.arange(0, length + 1, stride)[None]})[PIXELS][0]
        coarseness = -(-max(frames.shape[1:3]) // _LARGEST_SIDE)
        file = io.BytesIO()
        gif.save(frames[:, ::coarseness, ::coarseness], file)
        picture = f'<img alt="{name} episode" src="data:image/gif;base64,{base64.b64encode(file.getvalue()).decode()}">'
        caption = f'{name}: episode {table.ids[episode]}, return {number(split.returns[episode])}, {length:,} steps'
        yield charts.figure(picture, caption)


def _dimensions(rows: np.ndarray, name: str) -> Iterator[str]:
    """Yields a histogram of [N] values, or one for each of the first dimensions of [N, ...] values."""
    if rows.ndim == 1:
        yield charts.histogram(rows, f'How often each {name} is taken', x_label=name, y_label='steps')
        return
    rows = rows.reshape(len(rows), -1)
    shown = {f'{name}[{index}]': rows[:, index] for index in range(min(rows.shape[1], _MOST_DIMENSIONS))}
    yield from charts.small_histograms(shown, y_label='steps')
    if rows.shape[1] > _MOST_DIMENSIONS:
        yield tag('p', f'and {rows.shape[1] - _MOST_DIMENSIONS:,} more')


def _projection(states: np.ndarray) -> Iterator[str]:
    """Yields a density map of the [N, S] states, unless fewer than two of their dimensions vary."""
    states = states[np.isfinite(states).all(axis=1)].astype(np.float64)
    states = states[:, (states != states[:1]).any(axis=0)]  # A constant's computed deviation need not be 0.
    if min(states.shape) >= 2:
        standard = (states - states.mean(0)) / states.std(0)
        _, sizes, directions = np.linalg.svd(standard, full_matrices=False)
        share = np.square(sizes[:2]).sum() / np.square(sizes).sum()
        caption = f'Visits, on the two principal components of the standardised state ({share:.0%} of its variance)'
        points = standard @ directions[:2].T
        yield charts.density(points, caption, x_label='first component', y_label='second component', unit='steps')


def _inapplicable(task: TaskInfo) -> Iterator[str]:
    """Yields the names of the settings that have no effect on this task."""
    if not task.has_physics:
        yield from (name for name in _NEED_PHYSICS if name not in task.extra_options)
    if not task.uses_mujoco:
        yield from _NEED_MUJOCO
    if task.discrete:
        yield 'action_noise'
    if 'distribution_mode' not in task.extra_options:
        yield 'distribution_mode'


def _provenance(manifest: Manifest) -> dict[str, object]:
    """Returns the settings, software and source that made the dataset, by the names that the card shows."""
    made_by = 'pixelroll.datasets.write' if manifest.command == 'write' else f'pixelroll {manifest.command}'
    entries: dict[str, object] = {'made by': made_by, **manifest.recipe()}
    origin = manifest.origin
    made = manifest.provenance
    if manifest.env:
        entries |= dict.fromkeys(_inapplicable(manifest.env.task))
    if origin and origin.format:
        entries["source's format"] = origin.format
    if origin and origin.env:
        entries["source's environment"] = origin.env.env_name
    if origin and origin.plan:
        entries['policy'] = ' + '.join(f'{each.label} ({each.digest[:12]})' for each in origin.plan.policies)
    if made:
        entries |= {'cpu': made.cpu, 'libraries': ', '.join(' '.join(pair) for pair in made.libraries.items())}
    return {name: value for name, value in entries.items() if value is not None}
