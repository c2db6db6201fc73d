"""Environments, distractors, the ray caster and rollouts, and the protocols for adding your own."""

from typing import TYPE_CHECKING

from .core import install as _install
from .core.config import EnvConfig
from .core.episode import Episode
from .core.errors import DataError, PixelrollError, UsageError
from .core.policy import Categorical, ClippedNormal, Deterministic, PolicySpec, SquashedNormal
from .core.tasks import TaskDefaults, TaskInfo
from .envs.env import Env
from .envs.gym_opening import make_gym_env
from .envs.physics_env import PhysicsEnv
from .envs.registry import make_env
from .envs.suite import Suite
from .rendering.distractor import Camera, Distractor, Overrides
from .rendering.view import View

if TYPE_CHECKING:
    from .rendering.raycast.raycaster import Raycaster

__all__ = [
    'Camera',
    'Categorical',
    'ClippedNormal',
    'DataError',
    'Deterministic',
    'Distractor',
    'Env',
    'EnvConfig',
    'Episode',
    'Overrides',
    'PhysicsEnv',
    'PixelrollError',
    'PolicySpec',
    'Raycaster',
    'SquashedNormal',
    'Suite',
    'TaskDefaults',
    'TaskInfo',
    'UsageError',
    'View',
    'make_env',
    'make_gym_env',
]

_install.warn_of_conflict()


def __getattr__(name: str) -> object:
    if name == 'Raycaster':  # Loaded on demand: it brings Numba and MuJoCo, which reading a dataset must not.
        _install.require_control('The ray caster')
        from .rendering.raycast.raycaster import Raycaster

        return Raycaster
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
