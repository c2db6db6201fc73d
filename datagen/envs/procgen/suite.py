"""Procgen's games, names and score ranges.

The tables spare loading the simulator. Tests check them against the games.
"""

import re
from collections.abc import Mapping
from typing import Any

from ...core import version
from ...core.config import EnvConfig
from ...core.errors import require, require_choice
from ...core.tasks import TaskInfo
from ..env import Env
from .procgen_env import ProcgenEnv

PROCGEN_GAMES = (
    'bigfish', 'bossfight', 'caveflyer', 'chaser', 'climber', 'coinrun', 'dodgeball', 'fruitbot',
    'heist', 'jumper', 'leaper', 'maze', 'miner', 'ninja', 'plunder', 'starpilot',
)  # fmt: skip
PROCGEN_MODES = {
    'easy': PROCGEN_GAMES,
    'hard': PROCGEN_GAMES,
    'extreme': ('chaser', 'dodgeball', 'leaper', 'starpilot'),
    'memory': ('caveflyer', 'dodgeball', 'heist', 'jumper', 'maze', 'miner'),
}
PROCGEN_LEVELS = 2**31 - 1
_TIME_LIMITS = {'maze': 500, 'leaper': 500, 'bossfight': 4000, 'plunder': 4000, 'bigfish': 6000}

# The returns that count as 0 and 1 on Procgen's easy levels, from OpenAI's train-procgen.
_SCORE_RANGES = {
    'bigfish': (1, 40), 'bossfight': (0.5, 13), 'caveflyer': (3.5, 12), 'chaser': (0.5, 13), 'climber': (2, 12.6),
    'coinrun': (5, 10), 'dodgeball': (1.5, 19), 'fruitbot': (-1.5, 32.4), 'heist': (3.5, 10), 'jumper': (1, 10),
    'leaper': (1.5, 10), 'maze': (5, 10), 'miner': (1.5, 13), 'ninja': (3.5, 10), 'plunder': (4.5, 30),
    'starpilot': (2.5, 64),
}  # fmt: skip

# PPO's returns on 200 easy training levels after 25 million steps, from the logs of OpenAI's train-procgen.
_PUBLISHED = {
    'bigfish': 12.3,
    'bossfight': 8.3,
    'caveflyer': 7.2,
    'chaser': 6.9,
    'climber': 8.7,
    'coinrun': 9.5,
    'dodgeball': 5.1,
    'fruitbot': 29.6,
    'heist': 8.0,
    'jumper': 8.5,
    'leaper': 6.4,
    'maze': 9.3,
    'miner': 12.8,
    'ninja': 7.5,
    'plunder': 5.4,
    'starpilot': 31.1,
}
_NAME = re.compile(r'procgen-(?P<game>\w+)-(?P<num_levels>[0-9]{1,12})-(?P<start_level>[0-9]{1,12})')


class ProcgenSuite:
    """The sixteen Procgen games. Their names are `procgen-GAME-NUM_LEVELS-START_LEVEL`, where 0 levels means all."""

    def has_name(self, env_name: str) -> bool:
        match = _NAME.fullmatch(env_name)
        return match is not None and match['game'] in PROCGEN_GAMES

    def env_names(self) -> list[str]:
        return [f'procgen-{game}-200-0' for game in PROCGEN_GAMES]

    def rename(self, config: EnvConfig, key: str) -> str:
        return config.env_name  # A game has one task and one kind of observation.

    def describe(self, name: str, options: Mapping[str, Any]) -> TaskInfo:
        match = _NAME.fullmatch(name)
        assert match, 'The registry asks `has_name` first.'
        game = match['game']
        num_levels = int(match['num_levels'])
        start_level = int(match['start_level'])
        require(
            start_level + num_levels <= PROCGEN_LEVELS,
            f'{name} goes past the last Procgen level, {PROCGEN_LEVELS - 1}.',
        )
        mode = options.get('distribution_mode', 'easy')
        require_choice('distribution_mode', mode, tuple(PROCGEN_MODES))
        require(game in PROCGEN_MODES[mode], f'{game} has no {mode} mode; only {", ".join(PROCGEN_MODES[mode])} do.')
        return TaskInfo(
            key=game,
            suite='procgen',
            suite_title='Procgen',
            discrete=True,
            simulator_steps=_TIME_LIMITS.get(game, 1000) - 1,  # A step short of the limit, to keep a real last frame.
            terminal_frame_valid=False,
            extra_options=('distribution_mode', 'game_state'),
            total_levels=PROCGEN_LEVELS,
            start_level=start_level,
            num_levels=num_levels,
            score_range=_SCORE_RANGES[game] if mode == 'easy' else None,
            published=_PUBLISHED.get(game) if mode == 'easy' else None,
            eval_episodes=100,
            nominal_steps=200,
        )

    def open(self, config: EnvConfig) -> Env:
        return ProcgenEnv(config)

    def fingerprint(self, task: TaskInfo) -> Mapping[str, str]:
        return version.installed('procgen-mirror')
