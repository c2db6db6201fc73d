"""The Control Suite's tasks, names and defaults.

The tables spare an import of the simulator. Tests check them against dm_control.
"""

import re
from collections.abc import Mapping
from typing import Any

from ...core import version
from ...core.config import EnvConfig
from ...core.errors import require
from ...core.tasks import TaskDefaults, TaskInfo
from ..env import Env
from . import fallback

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
_CAMERAS = {'quadruped': 2}  # Quadruped's camera 0 is so far off that the agent is a speck.
_NEEDS_OPENGL = {'dog': 'a skin'}  # What a domain has that the ray caster cannot render.

# TD-MPC2's final returns from the state, from its authors' logs (Hansen et al., 2024).
_PUBLISHED = {
    'acrobot-swingup': 663,
    'ball_in_cup-catch': 984,
    'cartpole-balance': 998,
    'cartpole-balance_sparse': 977,
    'cartpole-swingup': 877,
    'cartpole-swingup_sparse': 850,
    'cheetah-run': 896,
    'finger-spin': 991,
    'finger-turn_easy': 982,
    'finger-turn_hard': 977,
    'fish-swim': 761,
    'hopper-hop': 449,
    'hopper-stand': 955,
    'pendulum-swingup': 838,
    'quadruped-run': 954,
    'quadruped-walk': 971,
    'reacher-easy': 987,
    'reacher-hard': 982,
    'walker-run': 877,
    'walker-stand': 993,
    'walker-walk': 981,
}
_NAME = re.compile(r'(?P<pixels>pixels-)?dm-(?P<domain>\w+)-(?P<task>\w+)(?P<distracted>-distractor)?')


class ControlSuite:
    """The DeepMind Control Suite, named `pixels-dm-DOMAIN-TASK[-distractor]`, or `dm-DOMAIN-TASK` for states."""

    def has_name(self, env_name: str) -> bool:
        match = _NAME.fullmatch(env_name)
        if match is None or (match['distracted'] and not match['pixels']):
            return False
        # lqr is claimed so that `describe` can say why it is refused.
        return match['domain'] == 'lqr' or match['task'] in CONTROL_TASKS.get(match['domain'], ())

    def env_names(self) -> list[str]:
        keys = [f'{domain}-{task}' for domain, tasks in CONTROL_TASKS.items() for task in tasks]
        return [form.format(key) for form in ('pixels-dm-{}', 'pixels-dm-{}-distractor', 'dm-{}') for key in keys]

    def rename(self, config: EnvConfig, key: str) -> str:
        if config.obs_type == 'state':
            return f'dm-{key}'
        keeps_suffix = config.env_name.endswith('-distractor') and config.distractor != 'none'
        return f'pixels-dm-{key}-distractor' if keeps_suffix else f'pixels-dm-{key}'

    def describe(self, name: str, options: Mapping[str, Any]) -> TaskInfo:
        match = _NAME.fullmatch(name)
        assert match, 'The registry asks `has_name` first.'
        domain = match['domain']
        require(
            domain != 'lqr', 'lqr has no time limit and no action bounds, so it has no episodes; choose another task.'
        )
        key = f'{domain}-{match["task"]}'
        return TaskInfo(
            key=key,
            suite='dmc',
            suite_title='Control Suite',
            discrete=False,
            simulator_steps=CONTROL_STEPS,
            fixed_length=True,
            has_physics=True,
            uses_mujoco=True,
            defaults=TaskDefaults(
                obs_type='pixels' if match['pixels'] else 'state',
                action_repeat=_ACTION_REPEATS.get(domain, 2),
                frame_stack=3,
                image_size=84,
                camera_id=_CAMERAS.get(domain, 0),
                distractor='hard' if match['distracted'] else 'none',
            ),
            related_tasks=CONTROL_TASKS[domain],
            score_range=(0, 1000),
            published=_PUBLISHED.get(key),
            eval_episodes=10,
        )

    def after_dry_run(self, config: EnvConfig) -> EnvConfig:
        """Returns `config` with a renderer that can render the task."""
        obstacle = _NEEDS_OPENGL.get(config.task.domain)
        return fallback.with_opengl(config, obstacle) if obstacle else config

    def open(self, config: EnvConfig) -> Env:
        from .control_env import ControlEnv  # Loads MuJoCo, which reading a dataset must not.

        return ControlEnv(config)

    def fingerprint(self, task: TaskInfo) -> Mapping[str, str]:
        return version.installed('dm-control', 'mujoco')
