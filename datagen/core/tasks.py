"""The tasks that exist, and their names. The tables spare a simulator import; tests hold them to the simulators."""

import dataclasses
import re
from typing import Literal

from .errors import UsageError, nearest, require

CONTROL_STEPS = 1000  # Simulator steps in every Control Suite episode.
CONTROL_TASKS = {
    'acrobot': ('swingup', 'swingup_sparse'),
    'ball_in_cup': ('catch',),
    'cartpole': ('balance', 'balance_sparse', 'swingup', 'swingup_sparse', 'two_poles', 'three_poles'),
    'cheetah': ('run',),
    'dog': ('stand', 'walk', 'trot', 'run', 'fetch'),
    'finger': ('spin', 'turn_easy', 'turn_hard'),
    'fish': ('upright', 'swim'),
    'hopper': ('stand', 'hop'),
    'humanoid': ('stand', 'walk', 'run', 'run_pure_state'),
    'humanoid_CMU': ('stand', 'walk', 'run'),
    'manipulator': ('bring_ball', 'bring_peg', 'insert_ball', 'insert_peg'),
    'pendulum': ('swingup',),
    'point_mass': ('easy', 'hard'),
    'quadruped': ('walk', 'run', 'escape', 'fetch'),
    'reacher': ('easy', 'hard'),
    'stacker': ('stack_2', 'stack_4'),
    'swimmer': ('swimmer6', 'swimmer15'),
    'walker': ('stand', 'walk', 'run'),
}
_ACTION_REPEATS = {'cartpole': 8, 'reacher': 4, 'cheetah': 4, 'ball_in_cup': 4, 'hopper': 4}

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
_PROCGEN_TIME_LIMITS = {'maze': 500, 'leaper': 500, 'bossfight': 4000, 'plunder': 4000, 'bigfish': 6000}


@dataclasses.dataclass(frozen=True)
class Task:
    """A parsed environment name. In Procgen `domain` is the game and `task` is empty."""

    suite: Literal['dmc', 'procgen']
    domain: str
    task: str = ''
    pixels: bool = True
    distracted: bool = False
    num_levels: int = 0
    start_level: int = 0

    @property
    def key(self) -> str:
        """What a policy is trained for, whatever the view or levels: `walker-walk` or `starpilot`."""
        return f'{self.domain}-{self.task}' if self.task else self.domain

    @property
    def default_action_repeat(self) -> int:
        return _ACTION_REPEATS.get(self.domain, 2) if self.suite == 'dmc' else 1

    @property
    def default_camera(self) -> int:
        return 2 if self.domain == 'quadruped' else 0  # Its camera 0 is so far off that the agent is a speck.

    @property
    def simulator_steps(self) -> int:
        """The longest episode. Procgen's stops a step short of the game's limit, to keep a real last frame."""
        return CONTROL_STEPS if self.suite == 'dmc' else _PROCGEN_TIME_LIMITS.get(self.domain, 1000) - 1

    @property
    def levels(self) -> range:
        return range(self.start_level, self.start_level + self.num_levels) if self.num_levels else range(PROCGEN_LEVELS)

    @property
    def held_out_levels(self) -> range:
        """Those after the task's own, or if there are more, those before. With unlimited levels, none is left out."""
        return max(range(self.levels.stop, PROCGEN_LEVELS), range(self.levels.start), key=len) or self.levels


def env_names() -> list[str]:
    """Every Control Suite name, and each Procgen game on the usual 200 training levels."""
    keys = [f'{domain}-{task}' for domain, tasks in CONTROL_TASKS.items() for task in tasks]
    forms = ('pixels-dm-{}', 'pixels-dm-{}-distractor', 'dm-{}')
    return [form.format(key) for form in forms for key in keys] + [f'procgen-{game}-200-0' for game in PROCGEN_GAMES]


def parse_name(name: str) -> Task:
    require(isinstance(name, str), f'env_name must be a string; got {name!r}.')
    if match := re.fullmatch(r'(pixels-)?dm-(\w+)-(\w+)(-distractor)?', name):
        pixels, domain, task, distracted = match.groups()
        require(
            domain != 'lqr', 'lqr has no time limit and no action bounds, so it has no episodes; choose another task.'
        )
        if task in CONTROL_TASKS.get(domain, ()) and (pixels or not distracted):
            return Task('dmc', domain, task, pixels=bool(pixels), distracted=bool(distracted))
    match = re.fullmatch(r'procgen-(\w+)-([0-9]{1,12})-([0-9]{1,12})', name)
    if match and match[1] in PROCGEN_GAMES:
        count, start = int(match[2]), int(match[3])
        require(start + count <= PROCGEN_LEVELS, f'{name} goes past the last Procgen level, {PROCGEN_LEVELS - 1}.')
        return Task('procgen', match[1], num_levels=count, start_level=start)
    raise UsageError(
        f'Unknown environment {name!r}. The nearest are {nearest(name, env_names())}; `pixelroll list` shows all.'
    )
