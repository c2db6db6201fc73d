"""TF-Agents' records: one Example for each step, and a `.spec` file beside them. TF-Agents itself is not needed."""

import collections
import importlib
import itertools
import pathlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...datagen.core.episode import Episode
from ...datagen.core.stderr import muted
from ..formats import example, tfrecord
from . import pickles, pictures, steps, zero_finals
from .export_source import ExportSource
from .hints import Hints
from .source_episode import FIRST, LAST, MID, Notes, SourceEpisode, file_by_file
from .steps import Step

SPEC_SUFFIX = '.spec'
_REAL_BOUNDARY = 'A record of step type LAST has a reward, so it was kept as a real step'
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


@file_by_file
def read(path: pathlib.Path, hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    scripted = bool(steps.SCRIPT_NAME.fullmatch(path.name))
    if scripted:
        notes[pickles.FAULTS] = 1
    for raw in steps.episodes(_steps(path, scripted, notes), notes):
        yield zero_finals.resolve(raw, hints)


def _steps(path: pathlib.Path, scripted: bool, notes: Notes) -> Iterator[Step]:
    """A record whose step type is LAST is a boundary: only its observation counts, as the final one.

    A driver leaves a boundary's reward 0. TF-Agents' conversions of D4RL put an episode's real last step there.
    """
    held: Step | None = None
    for record in _records(path, notes):
        kind, observation = int(record['step_type']), _under(record, 'observation')
        goes_on = held is not None and held.last and kind == LAST
        real = kind != LAST or (np.any(record['reward']) and not (held and goes_on and not np.all(held.discount)))
        if held:
            if kind == MID and held.last:
                raise ValueError('its steps are not in order, as when several environments write to one file')
            if goes_on:
                held.following, held.last = observation, not real
            yield held
        held = None
        if kind == LAST and np.any(record['reward']):
            notes[_REAL_BOUNDARY if real else 'A reward that came after a termination was left out'] += 1
        if real:
            following = _under(record, 'following') if kind != LAST else None
            held = Step(
                observation, _under(record, 'action'), record['reward'], record['discount'], following or None, path,
                kind == FIRST, LAST in (kind, int(record['next_step_type'])),
                {'level_seed': record.get('policy_info')} if scripted else {},
                record.get('policy_info/log_probability'),
            )  # fmt: skip
            if kind == LAST:
                yield held
                held = None
    if held:
        yield held


def _under(record: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    parts = ((*key.partition('/'), each) for key, each in record.items())
    return {rest or 'observation': each for head, _, rest, each in parts if head == name}


def _records(path: pathlib.Path, notes: Notes) -> Iterator[dict[str, np.ndarray]]:
    """Yields each record's arrays, by the names that they have in a Trajectory."""
    tf, coder, structs = _tensorflow()
    encoded = next(_payloads(path.with_name(path.name + SPEC_SUFFIX)), b'')
    specs = _leaves(coder.decode_proto(structs.StructuredValue.FromString(encoded)))
    names = {path: path for path in specs}
    if 'time_step/step_type' in specs:
        pairs = itertools.product(specs, _TRANSITION.items())
        names = {path: new + path[len(old) :] for path, (old, new) in pairs if f'{path}/'.startswith(f'{old}/')}
    if 'next_step_type' not in names.values():
        raise ValueError("its spec is not a Trajectory's or a Transition's")
    for payload in _payloads(path):
        features = tf.train.Example.FromString(payload).features.feature
        yield {name: _decoded(features[path], specs[path], path, notes) for path, name in names.items()}


def _payloads(path: pathlib.Path) -> Iterator[bytes]:
    with path.open('rb') as file:
        for offset, length in tfrecord.find_records(file):
            yield tfrecord.read_record(file, offset, length)


def _leaves(nest: Any, path: str = '') -> dict[str, Any]:
    if not isinstance(nest, Mapping | tuple | list):
        return {path: nest}
    items = nest.items() if isinstance(nest, Mapping) else zip(getattr(nest, '_fields', itertools.count()), nest)  # noqa: B905
    return {name: leaf for key, each in items for name, leaf in _leaves(each, f'{path}/{key}'.lstrip('/')).items()}


def _decoded(feature: Any, spec: Any, name: str, notes: Notes) -> np.ndarray:
    dtype, shape, kind = np.dtype(spec.dtype.as_numpy_dtype), tuple(spec.shape), feature.WhichOneof('kind')
    if kind is None:
        raise ValueError(f'a record has no {name}')
    values = getattr(feature, kind).value
    if kind != 'bytes_list':
        return np.array(values, dtype).reshape(shape)
    if len(values[0]) != np.prod(shape) * dtype.itemsize and pictures.is_encoded(values[0]):
        return pictures.decode(values[0], notes).reshape(shape)
    return np.frombuffer(values[0], dtype.newbyteorder('<')).reshape(shape)


def write(subject: ExportSource, folder: pathlib.Path) -> None:
    """As make_dataset.py: no boundary records, so no final observations, and Procgen's level as `policy_info`."""
    tf, coder, _ = _tensorflow()
    folder.mkdir()
    manifest, dataset = subject.manifest, subject.dataset
    count = min(len(dataset), -(-dataset.num_steps // _FILE_STEPS))
    stem = f'{manifest.env.env_name if manifest.env else subject.name}__{_checkpoint(subject)}__{dataset.num_steps}'
    numbered = itertools.groupby(enumerate(subject.episodes()), lambda pair: pair[0] * count // len(dataset))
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
    """Its observation is the frames or the state alone, as that script's readers expect, or else a dict of all."""
    seen: Any = next((episode.observation[key] for key in ('pixels', 'state') if key in episode.observation), None)
    middle, level = [MID] * (len(episode) - 1), episode.metadata.get('level_seed')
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


def _checkpoint(subject: ExportSource) -> int:
    """The training step in the last policy's label, as in `sac-50000-1a2b3c4d`, or 0."""
    plan = subject.manifest.plan
    match = plan and re.fullmatch(r'.+-(\d+)-[0-9a-f]{8}', plan.policies[-1].label)
    return int(match[1]) if match else 0


def _tensorflow() -> list[Any]:
    names = ('', '.python.saved_model.nested_structure_coder', '.core.protobuf.struct_pb2')
    with muted():
        return [importlib.import_module(f'tensorflow{name}') for name in names]
