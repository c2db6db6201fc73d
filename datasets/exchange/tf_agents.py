"""Reads and writes TF-Agents' TFRecords: one Example per step, with a `.spec` file beside each record file.

TF-Agents itself is not needed.
"""

import collections
import dataclasses
import importlib
import itertools
import pathlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...datagen.core.episode import Episode
from ...datagen.core.stderr import muted
from ..formats import example, tfrecord
from . import pickles, pictures, steps, zero_finals
from .export_source import ExportSource
from .hints import Hints
from .source_episode import FIRST, LAST, MID, Notes, SourceEpisode, naming_file
from .steps import Step

SPEC_SUFFIX = '.spec'
_REAL_BOUNDARY = 'Records of step type LAST have rewards, so one was kept as a real step'
_FILE_STEPS = 100_000
_Trajectory = collections.namedtuple(
    'Trajectory', ['step_type', 'observation', 'action', 'policy_info', 'next_step_type', 'reward', 'discount']
)
# Where a Transition keeps what a Trajectory does.
_TRANSITION = {
    'time_step/step_type': 'step_type', 'time_step/observation': 'observation', 'action_step/action': 'action',
    'action_step/info': 'policy_info', 'next_time_step/step_type': 'next_step_type', 'next_time_step/reward': 'reward',
    'next_time_step/discount': 'discount', 'next_time_step/observation': 'following',
}  # fmt: skip


def read(paths: Sequence[pathlib.Path], hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes of the record files."""
    real_last_steps = any(_rewards_last_steps(path) for path in paths)
    for path in paths:
        with naming_file(path):
            scripted = bool(steps.SCRIPT_NAME.fullmatch(path.name))
            if scripted:
                notes[pickles.MAKE_DATASET_WARNING] = 1
            for source in steps.episodes(_steps(path, scripted, real_last_steps, notes), notes):
                yield dataclasses.replace(zero_finals.resolve(source, hints), file=path)


def _rewards_last_steps(path: pathlib.Path) -> bool:
    """Returns whether a record of step type LAST has a reward, in an episode that had not terminated before it."""
    terminated = False
    with naming_file(path):
        for record in _records(path, Notes(), only=('step_type', 'next_step_type', 'reward', 'discount')):
            if record['step_type'] == LAST and np.any(record['reward']) and not terminated:
                return True
            terminated = record['next_step_type'] == LAST and not np.all(record['discount'])
    return False


def _steps(path: pathlib.Path, scripted: bool, real_last_steps: bool, notes: Notes) -> Iterator[Step]:
    """Yields the transitions in a record file.

    A record of step type LAST is normally a boundary, which supplies only the final observation and has a reward of 0.
    TF-Agents' conversions of D4RL put a real last step there instead, unless the episode has terminated.

    Args:
        scripted: make_dataset.py wrote the file.
        real_last_steps: the dataset stores such real last steps. All are then kept, with or without a reward.
    """
    pending: Step | None = None
    for record in _records(path, notes):
        kind = int(record['step_type'])
        observation = _under(record, 'observation')
        is_final_observation = pending is not None and pending.last and kind == LAST
        after_termination = pending is not None and is_final_observation and not np.all(pending.discount)
        real = kind != LAST or (real_last_steps and not after_termination)
        if pending:
            if kind == MID and pending.last:
                raise ValueError('its steps are not in order, as when several environments write to one file')
            if is_final_observation:
                pending.following = observation
                pending.last = not real
            yield pending
        pending = None
        if kind == LAST and (real or np.any(record['reward'])):
            notes[_REAL_BOUNDARY if real else 'A reward that came after a termination was left out'] += 1
        if real:
            following = _under(record, 'following') if kind != LAST else None
            pending = Step(
                observation=observation,
                action=_under(record, 'action'),
                reward=record['reward'],
                discount=record['discount'],
                following=following or None,
                file=path,
                first=kind == FIRST,
                last=LAST in (kind, int(record['next_step_type'])),
                metadata={'level_seed': record.get('policy_info')} if scripted else {},
                log_prob=record.get('policy_info/log_probability'),
            )
            if kind == LAST:
                yield pending
                pending = None
    if pending:
        yield pending


def _under(record: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """Returns the record's arrays whose path is `name` or starts with `name/`, keyed by the rest of the path."""
    parts = ((*key.partition('/'), each) for key, each in record.items())
    return {rest or 'observation': each for head, _, rest, each in parts if head == name}


def _records(path: pathlib.Path, notes: Notes, only: Sequence[str] = ()) -> Iterator[dict[str, np.ndarray]]:
    """Yields each record's arrays, by the names that they have in a Trajectory. `only` limits it to those names."""
    tf, coder, structs = _tensorflow()
    encoded = next(_payloads(path.with_name(path.name + SPEC_SUFFIX)), b'')
    specs = _leaves(coder.decode_proto(structs.StructuredValue.FromString(encoded)))
    names = {path: path for path in specs}
    if 'time_step/step_type' in specs:
        pairs = itertools.product(specs, _TRANSITION.items())
        names = {path: new + path[len(old) :] for path, (old, new) in pairs if f'{path}/'.startswith(f'{old}/')}
    if 'next_step_type' not in names.values():
        raise ValueError("its spec is not a Trajectory's or a Transition's")
    if only:
        names = {path: name for path, name in names.items() if name in only}
    for payload in _payloads(path):
        features = tf.train.Example.FromString(payload).features.feature
        yield {name: _decoded(features[path], specs[path], path, notes) for path, name in names.items()}


def _payloads(path: pathlib.Path) -> Iterator[bytes]:
    """Yields the bytes of each record in a TFRecord file."""
    with path.open('rb') as file:
        for offset, length in tfrecord.find_records(file):
            yield tfrecord.read_record(file, offset, length)


def _leaves(nest: Any, path: str = '') -> dict[str, Any]:
    """Returns the leaves of a nest, by their slash-separated paths."""
    if not isinstance(nest, Mapping | tuple | list):
        return {path: nest}
    items = nest.items() if isinstance(nest, Mapping) else zip(getattr(nest, '_fields', itertools.count()), nest)  # noqa: B905
    return {name: leaf for key, each in items for name, leaf in _leaves(each, f'{path}/{key}'.lstrip('/')).items()}


def _decoded(feature: Any, spec: Any, name: str, notes: Notes) -> np.ndarray:
    """Returns an Example's feature as an array of the spec's dtype and shape."""
    dtype = np.dtype(spec.dtype.as_numpy_dtype)
    shape = tuple(spec.shape)
    kind = feature.WhichOneof('kind')
    if kind is None:
        raise ValueError(f'a record has no {name}')
    values = getattr(feature, kind).value
    if kind != 'bytes_list':
        return np.array(values, dtype).reshape(shape)
    if len(values[0]) != np.prod(shape) * dtype.itemsize and pictures.is_encoded(values[0]):
        return pictures.decode(values[0], notes).reshape(shape)
    return np.frombuffer(values[0], dtype.newbyteorder('<')).reshape(shape)


def write(source: ExportSource, folder: pathlib.Path) -> None:
    """Writes the episodes as Trajectory records in the new `folder`, as make_dataset.py does.

    There are no boundary records, so final observations are lost. Procgen's level is stored as `policy_info`.
    """
    tf, coder, _ = _tensorflow()
    folder.mkdir()
    manifest = source.manifest
    dataset = source.dataset
    count = min(len(dataset), -(-dataset.num_steps // _FILE_STEPS))
    stem = f'{manifest.env.env_name if manifest.env else source.name}__{_checkpoint(source)}__{dataset.num_steps}'
    numbered = itertools.groupby(enumerate(source.episodes()), lambda pair: pair[0] * count // len(dataset))
    for index, episodes in numbered:
        path = folder / f'{stem}.tfrecord.shard-{index}-of-{count}'
        with path.open('wb') as file:
            for _, episode in episodes:
                columns = _leaves(_trajectory(episode))
                for row in range(len(episode)):
                    features = {name: _feature(column[row]) for name, column in columns.items()}
                    tfrecord.write_record(file, example.encode(features))
        spec = tf.nest.map_structure(lambda each: tf.TensorSpec(each.shape[1:], each.dtype), _trajectory(dataset[0]))
        with path.with_name(path.name + SPEC_SUFFIX).open('wb') as file:
            tfrecord.write_record(file, coder.encode_structure(spec).SerializeToString(deterministic=True))


def _trajectory(episode: Episode) -> Any:
    """Returns an episode as a Trajectory of [T, ...] arrays, with T+1 observations.

    The observation is the bare frames or else the bare state, as readers of make_dataset.py's files expect. With
    neither, it is a dict of all observations.
    """
    seen: Any = next((episode.observation[key] for key in ('pixels', 'state') if key in episode.observation), None)
    middle = [MID] * (len(episode) - 1)
    level = episode.metadata.get('level_seed')
    return _Trajectory(
        np.array([FIRST, *middle], np.int32),
        dict(episode.observation) if seen is None else seen,
        episode.action,
        () if level is None else np.full(len(episode), level, np.int32),
        np.array([*middle, LAST], np.int32),
        episode.reward,
        episode.discount,
    )


def _feature(value: np.ndarray) -> example.Feature:
    return value.reshape(-1) if value.dtype == np.float32 else [value.tobytes()]


def _checkpoint(source: ExportSource) -> int:
    """Returns the training step in the last policy's label, such as 50000 in `sac-50000-1a2b3c4d`, or else 0."""
    plan = source.manifest.plan
    match = plan and re.fullmatch(r'.+-(\d+)-[0-9a-f]{8}', plan.policies[-1].label)
    return int(match[1]) if match else 0


def _tensorflow() -> list[Any]:
    """Imports and returns TensorFlow, and its two modules that encode and decode a nest of specs."""
    names = ('', '.python.saved_model.nested_structure_coder', '.core.protobuf.struct_pb2')
    with muted():
        return [importlib.import_module(f'tensorflow{name}') for name in names]
