"""Derives every random number from a dataset's seed, so that an episode is a pure function of that seed and its id."""

import enum
import functools
import hashlib

import numpy as np

MAX_SEED = 2**32 - 1
MAX_EPISODES = 2**30


class Purpose(enum.IntEnum):
    """What an episode is for.

    Each purpose owns a quarter of the 32-bit seeds, so no evaluation episode was ever in a dataset or trained on.
    """

    TRAIN_SPLIT = 0
    TEST_SPLIT = 1
    EVALUATION = 2
    LEARNING = 3


class Stream(enum.IntEnum):
    """An episode's independent random streams. Turning one distractor on never shifts another's samples."""

    ACTIONS = 0
    CAMERA = 1
    COLOR = 2
    BACKGROUND = 3
    LEVEL = 4
    NEXT_EPISODE = 5
    RESAMPLING = 6
    OTHER_DISTRACTOR = 7


_DISTRACTOR_STREAMS = {
    'camera': Stream.CAMERA,
    'color': Stream.COLOR,
    'background': Stream.BACKGROUND,
    'resampling': Stream.RESAMPLING,
}


def episode_seed(seed: int, purpose: Purpose, episode_id: int) -> int:
    """Returns an episode's own seed, which has 32 bits because dm_control takes no more.

    The mapping is a permutation and not a hash, so two ids below `MAX_EPISODES` never share a seed.

    Args:
        seed: the seed of the dataset, training run or evaluation.
    """
    stride, offset = _keys(seed, purpose)
    return purpose * MAX_EPISODES + ((stride | 1) * episode_id + offset) % MAX_EPISODES


@functools.lru_cache
def _keys(seed: int, purpose: Purpose) -> list[int]:
    return np.random.SeedSequence([seed, purpose]).generate_state(2).tolist()


def generator(stream: Stream, *seeds: int) -> np.random.Generator:
    """Returns a new generator for one stream of the given seeds."""
    return np.random.default_rng([stream, *seeds])


def distractor_generator(name: str, seed: int) -> np.random.Generator:
    """Returns a new generator for the distractor `name` in the episode of `seed`. Each name has its own stream."""
    if name in _DISTRACTOR_STREAMS:
        return generator(_DISTRACTOR_STREAMS[name], seed)
    return generator(Stream.OTHER_DISTRACTOR, seed, int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]))
