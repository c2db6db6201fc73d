"""One `.npz` for each episode: Dreamer's, Plan2Explore's, V-D4RL's at 64 pixels, ExORL's and gen_dgrl's."""

import datetime
import hashlib
import pathlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import leading
from .raw import Notes, Raw, UnknownLayoutError, file_by_file
from .subject import Subject

_GEN_DGRL_NAME = re.compile(r'.*_\d+_\d+_(?P<level>\d+)_-?[\d.]+')
_TIME_LIMITS = (500, 1000, 4000, 6000)
_EPOCH = datetime.datetime(2000, 1, 1)  # Dreamer orders episodes by the time in their names.


def kind_of(path: pathlib.Path) -> str:
    with _opened(path) as file:
        keys = set(file.files)
    if {'observations', 'actions', 'rewards'} <= keys:
        return 'gen_dgrl'
    if {'action', 'reward'} <= keys and 'episode_length' not in keys:
        return 'exorl' if 'observation' in keys else 'dreamer'
    raise UnknownLayoutError(keys)


@file_by_file
def read_leading(path: pathlib.Path, notes: Notes) -> Iterator[Raw]:
    rows = _arrays(path)
    if rows['action'][:1].any() or np.any(rows.get('is_first', [0])[1:]):
        raise ValueError('it is not one episode whose first action is a dummy, so its alignment is ambiguous')
    raw = leading.to_raw(rows, 'observation' in rows, notes)
    action = raw.action
    if action.ndim == 2 and action.shape[1] > 1 and np.isin(action, (0, 1)).all() and (action.sum(1) == 1).all():
        raw.action, raw.num_actions = action.argmax(1), action.shape[1]  # Dreamer's discrete actions are one-hot.
    yield raw


@file_by_file
def read_gen_dgrl(path: pathlib.Path, notes: Notes) -> Iterator[Raw]:
    rows, name = _arrays(path), _GEN_DGRL_NAME.fullmatch(path.stem)
    action, done = rows['actions'].astype(np.int64), rows['dones'].reshape(-1).astype(bool)
    if not np.array_equal(action, rows['actions']) or done[:-1].any() or len(done) != len(action):
        raise ValueError("it is not one episode of Procgen's actions")
    if len(rows['observations']) != len(action) + 1:
        raise ValueError(f'it has {len(action)} actions and {len(rows["observations"])} observations')
    frames = rows['observations'][:-1] if done[-1] else rows['observations']  # The last is the next level's.
    if len(action) in _TIME_LIMITS:
        notes['An episode is as long as a time limit of Procgen; only with --env_name can it count as truncated'] += 1
    metadata = {'level_seed': int(name['level'])} if name else {}
    yield Raw(
        {'pixels': frames}, action, rows['rewards'], bool(done[-1]), metadata, channels_first=True, num_actions=15
    )


def write_dreamer(subject: Subject, folder: pathlib.Path) -> None:
    folder.mkdir()
    for position, episode in enumerate(subject.episodes()):
        rows = {'image' if key == 'pixels' else key: each for key, each in episode.observation.items()}
        rows |= leading.to_rows(episode, marked=not subject.whole)
        if subject.discrete:
            rows['action'] = np.eye(subject.action.num_values, dtype=np.float32)[rows['action']]
            rows['action'][0] = 0
        row = np.arange(len(episode) + 1)
        rows |= {'is_first': row == 0, 'is_last': row == row[-1], 'is_terminal': (row == row[-1]) & episode.terminated}
        time = (_EPOCH + datetime.timedelta(seconds=position)).strftime('%Y%m%dT%H%M%S')
        unique = hashlib.sha256(f'{subject.manifest.recipe_digest} {episode.metadata}'.encode()).hexdigest()[:32]
        np.savez_compressed(folder / f'{time}-{unique}-{len(row)}.npz', **rows)


def _opened(path: pathlib.Path) -> Any:
    with path.open('rb') as file:
        if file.read(2) != b'PK':
            raise ValueError('it is not a zip file')
    return np.load(path, allow_pickle=False)


def _arrays(path: pathlib.Path) -> dict[str, np.ndarray]:
    with _opened(path) as file:
        return dict(file)
