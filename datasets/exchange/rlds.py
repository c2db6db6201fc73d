"""RLDS episodes in a TFDS folder."""

import dataclasses
import importlib
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...datagen.stderr import muted
from .raw import Notes, Raw, Reader, file_by_file, flattened, one_action

INFO_FILE = 'dataset_info.json'
_TEST_NAMES = ('test', 'validation', 'val', 'eval')
_LOST_REWARD = (
    'WARNING: a last step has a reward, which RLDS does not count and which was left out. Many builders do put a real '
    'step there; to keep it, import with --keep_last_step'
)
_BATCH = 1000


def reader(keep_last_step: bool) -> Reader:
    return file_by_file(lambda path, notes: _read(path, keep_last_step, notes))


def _read(path: pathlib.Path, keep_last_step: bool, notes: Notes) -> Iterator[Raw]:
    """Takes the path of `dataset_info.json`."""
    with muted():
        tf: Any = importlib.import_module('tensorflow')
        tfds: Any = importlib.import_module('tensorflow_datasets')
    builder = tfds.builder_from_directory(path.parent)
    if 'steps' not in builder.info.features:
        raise ValueError('it has no steps, so it is not RLDS')
    names = list(builder.info.splits)
    if 'train' not in names and len(names) != 1:
        raise ValueError(f'it has the splits {", ".join(names)}, and which is for training is ambiguous')
    train = 'train' if 'train' in names else names[0]
    test = next((name for name in _TEST_NAMES if name in names and name != train), None)
    for name in set(names) - {train, test}:
        notes[f'The split {name} was left out'] = 1
    in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False, skip_prefetch=True)
    for split, name in (('train', train), ('test', test)):
        for episode in builder.as_dataset(name, read_config=in_order) if name else ():
            parts = list(episode.pop('steps').batch(_BATCH).as_numpy_iterator())
            if not parts:
                notes['An episode with no steps was left out'] += 1
                continue
            steps = tf.nest.map_structure(lambda *each: np.concatenate(each), *parts)
            metadata = {key: each.numpy() for key, each in episode.items() if isinstance(each, tf.Tensor)}
            yield dataclasses.replace(_aligned(steps, keep_last_step, notes), metadata=metadata, split=split)


def _aligned(steps: dict[str, Any], keep_last_step: bool, notes: Notes) -> Raw:
    """On the last step only the observation counts. An episode that was cut off has no such step."""
    last = steps['is_last'] if 'is_last' in steps else steps['is_terminal']
    if last[:-1].any():
        raise ValueError('an episode goes on after its last step')
    count = len(last) - int((last[-1] or 'is_last' not in steps) and not keep_last_step)
    if np.any(steps['reward'][count:]):
        notes[_LOST_REWARD] += 1
    terminated = bool(steps['is_terminal'][-1]) if 'is_terminal' in steps else None
    if terminated is None and 'discount' in steps and count:
        terminated = not steps['discount'][count - 1].any()
    return Raw(
        flattened(steps['observation']),
        one_action(flattened(steps['action']), notes)[:count],
        steps['reward'][:count],
        terminated,
        physics=steps.get('physics'),
        log_prob=steps['log_prob'][:count] if 'log_prob' in steps else None,
    )
