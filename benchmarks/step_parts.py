"""Times a worker's whole step, and its simulator, renderer, network and codec alone on the same episodes."""

import collections
import contextlib
import importlib
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import zstandard

from pixelroll import datagen, policies
from pixelroll.datagen.core.stderr import muted
from pixelroll.datagen.envs.registry import describe
from pixelroll.datagen.envs.stacking import FrameStack
from pixelroll.datagen.rendering import gl_switch
from pixelroll.datagen.rendering.sky import Sky
from pixelroll.datasets.formats import npz, npz_rows, png
from pixelroll.datasets.storage import lifecycle
from pixelroll.datasets.storage.output import Output
from pixelroll.datasets.storage.shard_file import ShardFile
from pixelroll.pipelines.operations import generation
from pixelroll.pipelines.runtime.shard_job import ShardJob
from pixelroll.policies.inference import loading

_SHARDS = 3
_seconds: dict[str, float] = collections.defaultdict(float)


@contextlib.contextmanager
def _timed(part: str) -> Iterator[None]:
    start = time.process_time()
    yield
    _seconds[part] += time.process_time() - start


def measure(env_name: str, policy: str, format: str, folder: str) -> dict[str, float]:
    """Returns the CPU seconds per step of each part, and of the `whole` step with its checks and disk writes."""
    gl_switch.allowed = False  # As in a worker. MuJoCo's profiler is then off for the plain simulator too.
    control = describe(env_name).uses_mujoco
    source = loading.resolve(policy, env_name)
    output = Output(folder, 'parts', format, 'png' if format == 'tfrecord' else 'zstd')
    prepared = generation.prepare(
        generation.Request(
            env_name, [source], [1.0], output, None, 5000 * _SHARDS, None, None, {'dynamic': control}, {'seed': 42}
        )
    )
    manifest = prepared.manifest
    store = lifecycle.begin(output.folder(), manifest, overwrite=True)
    write = ShardJob(store, prepared.episodes).open()
    network = policies.load(policy, env_name)
    steps = 0
    env = datagen.make_env(env_name, dynamic=control, frame_stack=1)

    def episodes() -> Iterator[datagen.Episode]:
        """Writes a shard and then yields its episodes, so that both timings see the machine at the same speed."""
        for index in range(_SHARDS):
            with _timed('whole'):
                write(('train', index), lambda done: None)
            yield from ShardFile(store, *store.finished([('train', index)]))

    for episode in episodes():
        steps += len(episode)
        frames = episode.observation['pixels']
        (_time_control if control else _time_procgen)(env, episode)
        stack = FrameStack(network.spec.frame_stack or 1)
        observations = [{'pixels': stack.push(frame)} for frame in frames[:-1]]
        with _timed('network'):
            for observation in observations:
                network.distribution(observation, None)
        _time_codec(frames, format, npz_rows.chunk_frames(manifest.schema.columns['observation/pixels']))
    return {part: _seconds[part] / steps for part in ('simulator', 'renderer', 'network', 'codec', 'whole')}


def _time_control(env: Any, episode: datagen.Episode) -> None:
    task = env.config.task
    plain = importlib.import_module('dm_control.suite').load(
        task.domain, task.task, {'random': episode.metadata['seed']}
    )
    with _timed('simulator'):
        plain.reset()
        for action in episode.action.repeat(env.config.action_repeat, axis=0):
            plain.step(action)

    # The frames need their poses and distractors, so they are rendered in a replay, with only the rendering timed.
    render, build = datagen.Raycaster.render, Sky.__init__
    with (
        mock.patch.object(datagen.Raycaster, 'render', _timed('renderer')(render)),
        mock.patch.object(Sky, '__init__', _timed('renderer')(build)),
    ):
        env.reset(episode.metadata['seed'])
        for action in episode.action:
            env.step(action)


def _time_procgen(env: Any, episode: datagen.Episode) -> None:
    """Times the episode's steps as `simulator`. Procgen simulates and renders in one call."""
    with muted():  # Gym's notice of its own age.
        procgen = importlib.import_module('procgen')
    plain = procgen.ProcgenGym3Env(
        1,
        'starpilot',
        num_levels=1,
        start_level=episode.metadata['level_seed'],
        distribution_mode='easy',
        num_threads=0,
    )
    with _timed('simulator'):
        for action in np.array([4, -1, *episode.action])[:, None]:
            plain.act(action)
            plain.observe()


def _time_codec(frames: np.ndarray, format: str, chunk: int) -> None:
    compressor = zstandard.ZstdCompressor(level=npz._ZSTD_LEVEL)
    with _timed('codec'):
        if format == 'tfrecord':
            list(png.encode(frames))
        else:
            for start in range(0, len(frames), chunk):
                compressor.compress(frames[start : start + chunk].data)
