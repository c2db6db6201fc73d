"""Other people's returns, which ours are held against."""

from typing import NamedTuple


class Published(NamedTuple):
    """
    Attributes:
        random: of uniform actions, measured here.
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
    'coinrun': Published(4.2, 9.5),
    'fruitbot': Published(-2.3, 29.6),
    'starpilot': Published(1.5, 31.1),
}
