"""`make_gym_env`: opens an environment behind Gymnasium's interface. Gymnasium itself loads only then."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..core.config import EnvConfig
from . import registry

if TYPE_CHECKING:
    from .gym_adapter import GymEnv


def make_gym_env(
    env_name: str,
    seed: int | None = None,
    *,
    keys: str | Sequence[str] | None = None,
    render_mode: str | None = None,
    **options: Any,
) -> 'GymEnv':
    """Returns the environment that `env_name` names as a `gymnasium.Env`.

    It has the observations, actions and episodes of `make_env`. The time limit sets `truncated`, and only a terminal
    state sets `terminated`. `reset(seed=s)` starts the episode whose metadata has the seed `s`.

    Args:
        env_name: as in `make_env`.
        seed: the seed of the first `reset`, if that call gives none. Without either, the episodes are random.
        keys: the observations to give. One name, such as 'pixels', gives a plain array, and a list of names gives a
            dict. By default the dict has them all.
        render_mode: with 'rgb_array', `render` returns the current frame.
        **options: the environment's settings, as in `make_env`.

    Raises:
        UsageError: the name is unknown, or an argument does not apply to the task.
    """
    return open_gym_env(registry.resolve_config(env_name, **options), seed, keys, render_mode)


def open_gym_env(
    config: EnvConfig, seed: int | None, keys: str | Sequence[str] | None, render_mode: str | None
) -> 'GymEnv':
    """Returns the environment of `config` as a `gymnasium.Env`. The other arguments are those of `make_gym_env`."""
    from .gym_adapter import GymEnv

    return GymEnv(config, seed, keys, render_mode)


# Gymnasium reads the render modes from an entry point, to offer 'human' and 'rgb_array_list' through its own wrappers.
vars(make_gym_env)['metadata'] = {'render_modes': ['rgb_array']}
