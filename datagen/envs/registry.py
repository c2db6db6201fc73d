"""Opens the environment that a name or a config stands for."""

from typing import Any

from ..core.config import EnvConfig
from .env import Env


def make_env(env_name: str, seed: int = 0, **options: Any) -> Env:
    """Returns a dm_env, such as `pixels-dm-walker-walk-distractor`, `dm-cheetah-run` or `procgen-starpilot-200-0`.

    Args:
        seed: the first episode's seed; later episodes follow from it. `reset(seed)` starts any episode again.
        options: as the flags of `pixelroll generate`: `obs_type`, `action_repeat`, `frame_stack`, `image_size`,
            `camera_id`, `distractor`, `dynamic`, `background_dir`, `distractor_version`, `renderer`, `masks` and
            `distribution_mode`. With `split='test'`, levels and backgrounds are held-out ones.
    """
    return open_env(EnvConfig.resolve(env_name, **options), seed)


def open_env(config: EnvConfig, seed: int = 0) -> Env:
    if config.task.suite == 'procgen':
        from .procgen.procgen_env import ProcgenEnv

        return ProcgenEnv(config, seed)
    from .control.control_env import ControlEnv

    return ControlEnv(config, seed)
