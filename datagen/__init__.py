"""Environments, distractors, the ray caster and rollouts."""

from typing import TYPE_CHECKING

from .envs import make_env
from .episode import Episode
from .errors import DataError, PixelrollError, UsageError
from .policy import Categorical, ClippedNormal, PolicySpec, SquashedNormal

if TYPE_CHECKING:
    from .raycast.raycaster import Raycaster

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
        from .raycast.raycaster import Raycaster

        return Raycaster
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
