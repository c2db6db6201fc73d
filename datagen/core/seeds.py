"""Where every random number comes from."""

import enum
import functools

import numpy as np

MAX_SEED = 2**32 - 1
MAX_EPISODES = 2**30


class Purpose(enum.IntEnum):
    """Each purpose owns a quarter of the 32-bit seeds, so no evaluation episode was ever in a dataset or trained on."""

    TRAIN_SPLIT = 0
    TEST_SPLIT = 1
    EVALUATION = 2
    LEARNING = 3


class Stream(enum.IntEnum):
    """An episode's independent generators: turning one distractor on never shifts another's draws."""

    ACTIONS = 0
    CAMERA = 1
    COLOR = 2
    BACKGROUND = 3
    LEVEL = 4
    NEXT_EPISODE = 5
    REDRAWS = 6


def episode_seed(seed: int, purpose: Purpose, episode_id: int) -> int:
    """Returns a 32-bit seed, as dm_control takes them. Ids below MAX_EPISODES never share one, as hashes would."""
    stride, offset = _keys(seed, purpose)
    return purpose * MAX_EPISODES + ((stride | 1) * episode_id + offset) % MAX_EPISODES


@functools.lru_cache
def _keys(seed: int, purpose: Purpose) -> list[int]:
    return np.random.SeedSequence([seed, purpose]).generate_state(2).tolist()


def generator(stream: Stream, *seeds: int) -> np.random.Generator:
    return np.random.default_rng([stream, *seeds])
