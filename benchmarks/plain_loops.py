"""The loops that a careful researcher would write without pixelroll. Each returns CPU seconds for a step."""

import importlib
import pathlib
import time
from typing import Any
from unittest import mock

import numpy as np


def control(env_name: str, policy: str, dynamic: bool, folder: str) -> dict[str, float]:
    """Returns, for each format, the CPU seconds per step of three episodes that `physics.render` renders.

    The distractors, network and writer are pixelroll's own, so the loop differs from `generate` only in its renderer.
    """
    importlib.import_module('benchmarks.scenes')  # Starts OpenGL, on one thread.
    from pixelroll import policies
    from pixelroll.datagen.core import seeds
    from pixelroll.datagen.envs.registry import open_unstacked, resolve_config
    from pixelroll.datagen.rendering import gl
    from pixelroll.datagen.rollouts import rollout
    from pixelroll.datagen.rollouts.actions import Exploration
    from pixelroll.datasets import formats
    from pixelroll.datasets.metadata.schema import Schema

    with mock.patch.object(gl, 'GlRenderer', _PlainRenderer):
        env = open_unstacked(resolve_config(env_name, dynamic=dynamic, renderer='gl'))
    actor = rollout.Actor(env, policies.load(policy, env_name), 'plain')
    actor.dry_run(Exploration())  # Mesa compiles its shaders.
    start = time.process_time()
    episodes = [actor.play(42, seeds.Purpose.TRAIN_SPLIT, index) for index in range(3)]
    rolling_out = time.process_time() - start
    seconds = {}
    for format, compression in (('tfrecord', 'png'), ('numpy', 'zstd')):
        start = time.process_time()
        with open(pathlib.Path(folder, 'plain'), 'wb') as file:
            formats.FORMATS[format].write(file, episodes, Schema.of_env(env), compression)
        seconds[format] = (rolling_out + time.process_time() - start) / sum(map(len, episodes))
    return seconds


class _PlainRenderer:
    """Renders with `physics.render` in this process, in place of pixelroll's OpenGL renderer and its child process."""

    def __init__(self, physics: Any, size: tuple[int, int], camera: int) -> None:
        self._physics = physics
        self._arguments = (*size, camera)
        self._sky = None

    def render(self, sky: Any) -> np.ndarray:
        if sky is not self._sky:
            importlib.import_module('pixelroll.datagen.rendering.gl_server').upload_sky(self._physics, sky.image)
            self._sky = sky
        return np.ascontiguousarray(self._physics.render(*self._arguments))

    def reset(self, physics: Any = None) -> None:
        pass


def procgen_env(game: str) -> Any:
    """Returns one of Procgen's own environments, on the 200 easy training levels."""
    from pixelroll.datagen.core.stderr import muted

    with muted():  # Gym's notice of its own age.
        procgen = importlib.import_module('procgen')
    return procgen.ProcgenGym3Env(1, game, num_levels=200, distribution_mode='easy', num_threads=0, rand_seed=0)


def procgen_bare(game: str, steps: int) -> float:
    """Returns the CPU seconds per step of a game under random actions, with nothing stored."""
    env, actions = procgen_env(game), np.random.default_rng(0).integers(15, size=(steps, 1))
    start = time.process_time()
    for action in actions:
        env.act(action)
        env.observe()
    return (time.process_time() - start) / steps


def procgen_npz(steps: int, folder: str) -> tuple[float, float]:
    """Returns the CPU seconds and bytes per step of random starpilot, saved with `np.savez_compressed`."""
    env = procgen_env('starpilot')
    rng, path = np.random.default_rng(0), pathlib.Path(folder, 'episode.npz')
    frame, done, size, start = env.observe()[1]['rgb'][0], 0, 0, time.process_time()
    while done < steps:
        frames, actions, rewards, ended = [frame], [], [], False
        while not ended:
            action = rng.integers(15, size=1)
            env.act(action)
            (reward,), observation, (ended,) = env.observe()
            frame = observation['rgb'][0]
            frames.append(frame)
            actions.append(action[0])
            rewards.append(reward)
        np.savez_compressed(path, observations=frames, actions=actions, rewards=rewards)
        done, size = done + len(actions), size + path.stat().st_size
    return (time.process_time() - start) / done, size / done
