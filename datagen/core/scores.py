"""Other people's returns, which ours are held against."""

from typing import NamedTuple

from .config import EnvConfig


class Published(NamedTuple):
    """
    Attributes:
        random: of uniform actions; the Control Suite's are over only ten episodes.
        final: DrQ's at 500,000 simulator steps, from its authors' logs; or PPO's at 25 million steps on 200 easy
            levels, from OpenAI's train-procgen.
    """

    random: float
    final: float


PUBLISHED = {
    'ball_in_cup-catch': Published(61, 964),
    'cartpole-swingup': Published(120, 869),
    'cheetah-run': Published(13, 680),
    'finger-spin': Published(0, 939),
    'reacher-easy': Published(52, 945),
    'walker-walk': Published(42, 924),
    'bigfish': Published(1.1, 12.3),
    'coinrun': Published(3.3, 9.5),
    'fruitbot': Published(-2.3, 29.6),
    'starpilot': Published(1.5, 31.1),
}

# The returns that count as 0 and 1 on Procgen's easy levels, from OpenAI's train-procgen.
PROCGEN_RANGES = {
    'bigfish': (1, 40), 'bossfight': (0.5, 13), 'caveflyer': (3.5, 12), 'chaser': (0.5, 13), 'climber': (2, 12.6),
    'coinrun': (5, 10), 'dodgeball': (1.5, 19), 'fruitbot': (-1.5, 32.4), 'heist': (3.5, 10), 'jumper': (1, 10),
    'leaper': (1.5, 10), 'maze': (5, 10), 'miner': (1.5, 13), 'ninja': (3.5, 10), 'plunder': (4.5, 30),
    'starpilot': (2.5, 64),
}  # fmt: skip
CONTROL_RANGE = (0, 1000)


def reference_range(env: EnvConfig) -> tuple[float, float] | None:
    """Returns the episode returns that normalise to 0 and 1, or None for Procgen's modes other than easy."""
    if env.task.suite == 'dmc':
        return CONTROL_RANGE
    return PROCGEN_RANGES[env.task.domain] if env.distribution_mode == 'easy' else None
