"""Minari's own collector and storages write these datasets."""

import json
import sys
import types

import gymnasium
import h5py
import numpy as np
import pytest
from gymnasium import spaces

from pixelroll import datasets
from tests.datasets.importing import imported, refusal
from tests.support import FORMATS, ok

STORAGES = ['hdf5', 'arrow', 'parquet']
BINARY = spaces.Discrete(2)
VECTOR = spaces.Box(-99, 99, (2,), np.float32)
pytestmark = pytest.mark.filterwarnings('ignore::UserWarning')  # Minari asks for an author, a description and so on.


class Counter(gymnasium.Env):
    """Pays 1, 2 and 3, then terminates. `look` takes the number of resets so far and the step."""

    def __init__(self, space=VECTOR, look=lambda resets, t: np.float32([resets, t]), actions=BINARY):
        self.observation_space, self.action_space = space, actions
        self._look = look
        self._resets = 0

    def reset(self, seed=None, options=None):
        self._resets += 1
        self._t = 0
        return self._look(self._resets, 0), {}

    def step(self, action):
        self._t += 1
        return self._look(self._resets, self._t), float(self._t), self._t == 3, False, {}


def tree_map(function, nest, *others):
    """Minari's collector needs only this of JAX, which is too large to install for it."""
    if isinstance(nest, dict):
        return {key: tree_map(function, nest[key], *(other[key] for other in others)) for key in nest}
    if isinstance(nest, tuple):
        return tuple(tree_map(function, *parts) for parts in zip(nest, *others, strict=True))
    return function(nest, *others)


@pytest.fixture
def collect(tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv('MINARI_DATASETS_PATH', str(tmp_path / 'theirs'))

    def collect(env, storage='hdf5', seeds=(0,), actions=(1, 0, 1)):
        collector = minari.DataCollector(env, data_format=storage)
        jax = types.SimpleNamespace(tree_util=types.SimpleNamespace(tree_map=tree_map))
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, 'jax', jax)
            patch.setitem(sys.modules, 'jax.tree_util', jax.tree_util)
            for seed in seeds:
                collector.reset(seed=seed, options={'minari_autoseed': False} if seed is None else None)
                for action in actions:
                    collector.step(action)
        collector.create_dataset('sample-v0')
        collector.close()
        return tmp_path / 'theirs'

    return collect


def write_raw(folder, observations, space, terminations=(False, False, True)):
    """One episode in hdf5 with no JPEGs, as Minari 0.5.4 writes it with `jpeg_encoding=False`."""
    from minari.serialization import serialize_space

    (data := folder / 'theirs/data').mkdir(parents=True)
    with h5py.File(data / 'main_data.hdf5', 'w') as file:
        columns = {'observations': observations, 'actions': [1, 0, 1], 'rewards': [1.0, 2, 3]}
        file.create_group('episode_0').update(columns, terminations=terminations, truncations=[False] * 3)
    described = {'observation_space': serialize_space(space), 'action_space': serialize_space(BINARY)}
    (data / 'metadata.json').write_text(json.dumps({**described, 'total_episodes': 1, 'data_format': 'hdf5'}))
    return data.parent


@pytest.mark.parametrize('storage', STORAGES)
def test_every_storage_and_space(collect, storage):
    parts = {
        'camera': spaces.Box(0, 255, (32, 32, 3), np.uint8),
        'done': BINARY,
        'grid': spaces.Box(-9, 9, (2, 2), np.float32),
        'mission': spaces.Text(5),
        'pair': spaces.Tuple([spaces.MultiDiscrete([9, 9]), spaces.Discrete(9)]),
        'reward': VECTOR,
    }

    def look(_, t):
        seen = {'camera': np.full((32, 32, 3), 20 * t, np.uint8), 'done': t % 2, 'mission': 'go'}
        seen |= {'grid': np.float32([[t, 1], [2, 3]]), 'pair': (np.array([t, 8]), 4), 'reward': np.float32([t, -t])}
        return seen

    env = Counter(spaces.Dict(parts), look, spaces.Tuple([spaces.Discrete(12)] * 11))
    (episode,) = imported(collect(env, storage, actions=[tuple(range(11))] * 3))
    assert episode.reward.tolist() == [1, 2, 3] and episode.terminated
    assert episode.action.tolist() == [list(range(11))] * 3 and episode.action.dtype == np.int32
    np.testing.assert_allclose(episode.observation['pixels'].mean((1, 2, 3)), [0, 20, 40, 60], atol=1)
    assert episode.observation['grid'].tolist() == [[[t, 1], [2, 3]] for t in range(4)]
    assert episode.observation['state'].tolist() == [[t % 2, t, 8, 4, t, -t] for t in range(4)]


@pytest.mark.parametrize('format', FORMATS)
@pytest.mark.parametrize(('storage', 'seeds'), [('hdf5', [5, 2**63 + 5]), ('hdf5', [5, None]), ('arrow', [2**70, 1])])
def test_every_seed_is_kept(collect, tmp_path, storage, seeds, format):
    dataset = imported(collect(Counter(), storage, seeds), format)
    assert [episode.metadata['seed'] for episode in dataset] == seeds
    assert len(dataset.select(where=lambda metadata: metadata['seed'] == seeds[1])) == 1
    ok('export', tmp_path / 'd', tmp_path / 'out/exported', '--format=minari')
    assert [episode.metadata['seed'] for episode in imported(tmp_path / 'out/exported')] == seeds


@pytest.mark.parametrize('space', [spaces.Discrete(4), spaces.Box(0, 3, (2,), np.float32)])
def test_a_final_observation_of_zeros_is_real(collect, space):
    (episode,) = imported(collect(Counter(space, lambda _, t: np.full(space.shape, 3 - t, space.dtype)[()])))
    assert episode.observation['state'][:, 0].tolist() == [3, 2, 1, 0] and episode.metadata['final_observation_valid']


FRAMES = np.random.default_rng(0).integers(0, 256, (4, 12, 9, 3), np.uint8)
WINDOWS = FRAMES[[[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3]]]  # [4, 3, H, W, 3], oldest first.


@pytest.mark.parametrize(
    'stored',
    [
        WINDOWS,
        WINDOWS[:, ::-1],
        WINDOWS.transpose(0, 1, 4, 2, 3),
        FRAMES.transpose(0, 3, 1, 2),
        np.float32(WINDOWS / 255),
    ],
    ids=['stacked', 'newest_first', 'stacked_channels_first', 'channels_first', 'floats'],
)
def test_each_frame_is_stored_once(tmp_path, stored):
    space = spaces.Box(0, 255 if stored.dtype == np.uint8 else 1, stored.shape[1:], stored.dtype)
    (episode,) = imported(write_raw(tmp_path, stored, space))
    np.testing.assert_array_equal(episode.observation['pixels'], FRAMES, strict=True)


def test_cameras_side_by_side_are_no_stack(tmp_path):
    stored = np.stack([FRAMES, 255 - FRAMES], 1)
    (episode,) = imported(write_raw(tmp_path, stored, spaces.Box(0, 255, stored.shape[1:], np.uint8)))
    np.testing.assert_equal(dict(episode.observation), {'pixels': FRAMES, 'observation_1': 255 - FRAMES})


@pytest.mark.parametrize(
    ('stored', 'high'),
    [(WINDOWS[..., 0], 255), (FRAMES % 11, 10), (np.concatenate([FRAMES, FRAMES], 3) % 2, 1)],
    ids=['grey_stack', 'symbols', 'planes'],
)
def test_what_only_has_the_shape_of_rgb_stays_as_it_is(tmp_path, stored, high):
    (episode,) = imported(write_raw(tmp_path, stored, spaces.Box(0, high, stored.shape[1:], np.uint8)))
    np.testing.assert_equal(dict(episode.observation), {'observation': stored})


def test_dark_floats_keep_the_scale_that_their_space_declares(tmp_path):
    stored = np.float32(FRAMES % 2)
    (episode,) = imported(write_raw(tmp_path, stored, spaces.Box(0, 255, stored.shape[1:], np.float32)))
    np.testing.assert_array_equal(episode.observation['pixels'], FRAMES % 2)


def test_a_termination_inside_an_episode_is_kept(tmp_path):
    seen = np.float32([[1, t] for t in range(4)])
    first, second = imported(write_raw(tmp_path, seen, VECTOR, [False, True, False]))
    assert (first.reward.tolist(), first.discount.tolist(), second.discount.tolist()) == ([1, 2], [1, 0], [1])
    assert second.observation['state'].tolist() == [[1, 2], [1, 3]]


def with_spec(env):
    """Returns `env` as `gymnasium.make` does, with a spec that names no autoreset wrapper."""
    env.unwrapped.spec = gymnasium.envs.registration.EnvSpec('Counter-v0', f'{__name__}:Counter')
    return env


class SelfResetting(Counter):
    def step(self, action):
        seen, reward, terminated, truncated, info = super().step(action)
        return self.reset()[0] if terminated else seen, reward, terminated, truncated, info


def ring(_, t):
    """Every episode starts and ends on the same observation."""
    return np.float32([1, t % 3])


def finals_are_valid(dataset):
    return [episode.metadata['final_observation_valid'] for episode in dataset]


@pytest.mark.parametrize('made', [False, True])
def test_the_next_episodes_first_observation_is_not_a_final_one(collect, made):
    spec = gymnasium.envs.registration.EnvSpec('Self-v0', f'{__name__}:SelfResetting')
    dataset = imported(collect(gymnasium.make(spec) if made else SelfResetting(), actions=[1] * 6))
    assert [episode.observation['state'][-1].tolist() for episode in dataset] == [[1, 2], [2, 2]]
    assert finals_are_valid(dataset) == [False, False]


@pytest.mark.parametrize('storage', STORAGES)
@pytest.mark.parametrize('seeds', [(0, 1, 2), (None, None, None)])
def test_an_environment_that_ends_where_it_starts_keeps_its_final_observations(collect, storage, seeds):
    dataset = imported(collect(with_spec(Counter(look=ring)), storage, seeds))
    assert finals_are_valid(dataset) == [True] * 3
    assert dataset[1].observation['state'][:, 1].tolist() == [0, 1, 2, 0]


def test_equal_starts_with_no_recorded_reset_are_for_the_user_to_settle(collect):
    source = collect(with_spec(SelfResetting(look=ring)), actions=[1] * 6)
    assert '--autoreset=same_step' in refusal(source)
    assert finals_are_valid(imported(source, '--autoreset=same_step')) == [False, False]
    assert finals_are_valid(imported(source, '--autoreset=none')) == [True, True]


@pytest.mark.parametrize('declared', [True, False])
def test_a_step_that_only_resets_is_no_transition(collect, declared):
    spec = gymnasium.envs.registration.EnvSpec('Counter-v0', f'{__name__}:Counter')
    env = gymnasium.wrappers.Autoreset(gymnasium.make(spec) if declared else Counter())
    source = collect(env, actions=[1] * 7)
    assert declared or '--autoreset=next_step' in refusal(source)
    dataset = imported(source, *[] if declared else ['--autoreset=next_step'])
    assert [episode.reward.tolist() for episode in dataset] == [[1, 2, 3]] * 2
    assert dataset[1].observation['state'].tolist() == [[2, t] for t in range(4)]


def test_minari_reads_an_exported_stack_of_grey_frames(tmp_path, monkeypatch):
    import minari

    stored = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 4), np.uint8)
    imported(write_raw(tmp_path, stored, spaces.Box(0, 255, stored.shape[1:], np.uint8)))
    ok('export', tmp_path / 'd', tmp_path / 'out', '--format=minari')
    monkeypatch.setenv('MINARI_DATASETS_PATH', str(tmp_path / 'out'))
    np.testing.assert_array_equal(minari.load_dataset('d-v0')[0].observations, stored)


@pytest.mark.parametrize('format', ['dreamer', 'vd4rl'])
def test_an_export_keeps_observations_named_as_its_own_columns(collect, tmp_path, format):
    names = ['action', 'reward', 'image', 'observation']
    space = spaces.Dict(dict.fromkeys(names, VECTOR))
    imported(collect(Counter(space, lambda _, t: {name: np.float32([t, len(name)]) for name in names})))
    ok('export', tmp_path / 'd', tmp_path / 'out/exported', f'--format={format}')
    (episode,) = imported(tmp_path / 'out/exported')
    assert episode.reward.tolist() == [1, 2, 3]
    assert episode.observation['observation_reward'].tolist() == [[t, 6] for t in range(4)]
    assert len(episode.observation) >= len(datasets.load(tmp_path / 'd')[0].observation)
