"""Lays out a dataset's card: its statistics, sample episodes, coverage and provenance."""

import base64
import collections
import html
import io
from collections.abc import Iterator, Mapping

import numpy as np

from ...datagen.core import cameras, gif
from ...datagen.core.tasks import TaskInfo
from ..metadata.manifest import Manifest
from ..metadata.schema import Column
from . import charts, markup, rebuild, statistics
from .markup import tag
from .statistics import PIXELS, STATE, Statistics, number

_MOST_FRAMES = 120  # In an animation.
_LARGEST_SIDE = 128  # Of an animation's frames, in pixels.
_MOST_DIMENSIONS = 24
# Settings that the card leaves out where they cannot apply to the task.
_NEED_PHYSICS = ('action_repeat', 'camera_id', 'distractor', 'dynamic', 'masks', 'policy_view')
_NEED_MUJOCO = ('renderer', 'distractor_version')
_OBSERVATION = 'observation/'
_DEPTH = f'{_OBSERVATION}depth'
_IRREPRODUCIBLE = (
    'This dataset cannot be rebuilt or replayed, because its environment gives different episodes for the same seed '
    'and actions.'
)


def headline(manifest: Manifest) -> str:
    """Returns one line that gives a dataset's environment, size, format and array shapes."""
    size = sum(shard.bytes for shard in manifest.shards)
    steps = sum(shard.steps for shard in manifest.shards)
    columns = (f'{name} {list(each.shape)}' for name, each in manifest.schema.columns.items() if each.shape)
    where = f'{manifest.env.env_name}; ' if manifest.env else ''
    return f'{where}{size / 1e6:,.1f} MB as {manifest.format}, {size / steps:,.0f} bytes a step; {", ".join(columns)}.'


def remarks(manifest: Manifest, splits: Mapping[str, Statistics]) -> list[str]:
    """Returns what a user of the dataset should know: overlap between its splits, and notes on its task or import."""
    task_notes = manifest.env.task.notes if manifest.env else ()
    origin_notes = manifest.origin.notes if manifest.origin else ()
    return [*filter(None, [statistics.overlap(splits)]), *task_notes, *origin_notes]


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
    if others := [name for name, column in columns.items() if name != PIXELS and _is_camera(name, column)]:
        figures = (_animation(train, name, name.removeprefix(_OBSERVATION), train.ranked[-1]) for name in others)
        parts += [tag('h2', 'Other views of the best episode'), markup.row(figures)]
    if manifest.env and manifest.env.test_distractor and 'test' in splits and PIXELS in columns:
        parts += [tag('h2', 'Episodes of the test split'), markup.row(_animations(splits['test']))]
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
    elif manifest.env and not manifest.env.task.reproducible:
        parts += [tag('h2', 'To rebuild it'), tag('p', _IRREPRODUCIBLE)]
    return markup.page(manifest.name, parts)


def _animations(split: Statistics) -> Iterator[str]:
    """Yields a GIF figure of each of the best, the median and the worst episode."""
    order = split.ranked
    for title, episode in (('Best', order[-1]), ('Median', order[len(order) // 2]), ('Worst', order[0])):
        yield _animation(split, PIXELS, title, episode)


def _is_camera(name: str, column: Column) -> bool:
    """Returns whether a column holds a camera's frames or its depth."""
    if name == _DEPTH:
        return column.dtype == 'float32' and len(column.shape) == 2
    return column.is_image and cameras.is_frames_key(name.removeprefix(_OBSERVATION))


def _animation(split: Statistics, column: str, title: str, episode: int) -> str:
    """Returns a GIF figure of one column of one episode."""
    table = split.table
    length = int(table.lengths[episode])
    stride = -(-(length + 1) // _MOST_FRAMES)
    frames = table.gather(np.array([episode]), {column: np.arange(0, length + 1, stride)[None]})[column][0]
    coarseness = -(-max(frames.shape[1:3]) // _LARGEST_SIDE)
    frames = frames[:, ::coarseness, ::coarseness]
    file = io.BytesIO()
    gif.save(_shaded(frames) if column == _DEPTH else frames, file)
    source = f'data:image/gif;base64,{base64.b64encode(file.getvalue()).decode()}'
    caption = f'{title}: episode {table.ids[episode]}, return {number(split.returns[episode])}, {length:,} steps'
    return charts.figure(f'<img alt="{html.escape(title)} episode" src="{source}">', caption)


def _shaded(depth: np.ndarray) -> np.ndarray:
    """Returns [T, H, W] depth as grey uint8 frames. Brightness is inverse depth, so the nearest point is white."""
    nearness = np.divide(1, depth, out=np.zeros(depth.shape), where=depth > 0)
    return (255 * nearness / (nearness.max() or 1)).astype(np.uint8)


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
    if manifest.is_merged:
        entries |= {f'source {source.name}': source.summary for source in manifest.sources}
    if manifest.env and manifest.env.extra_cameras:
        entries['extra_cameras'] = ', '.join(manifest.env.extra_cameras)
    if made:
        entries |= {'cpu': made.cpu, 'libraries': ', '.join(' '.join(pair) for pair in made.libraries.items())}
    return {name: value for name, value in entries.items() if value is not None}
