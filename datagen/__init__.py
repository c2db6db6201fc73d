"""Environments, distractors, the ray caster and rollouts."""

from typing import TYPE_CHECKING

from .core.episode import Episode
from .core.errors import DataError, PixelrollError, UsageError
from .core.policy import Categorical, ClippedNormal, PolicySpec, SquashedNormal
from .envs.registry import make_env

if TYPE_CHECKING:
    from .rendering.raycast.raycaster import Raycaster

__all__ = [
    'Categorical',
    'ClippedNormal',
    'DataError',
    'Episode',
    'PixelrollError',
    'PolicySpec',
    'Raycaster',
    'SquashedNormal',
    'UsageError',
    'make_env',
]


def __getattr__(name: str) -> object:
    if name == 'Raycaster':  # Loaded on demand: it brings Numba and MuJoCo, which reading a dataset must not.
        from .rendering.raycast.raycaster import Raycaster

        return Raycaster
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
