"""Opens an environment whose distractors are resampled many times in an episode, for training."""

from ..core.config import EnvConfig
from ..distractors.resampling import ResamplingDistractor
from . import registry
from .env import Env
from .physics_env import PhysicsEnv


def open_resampling_env(config: EnvConfig, period: int) -> Env:
    """Returns `open_env(config)`, but with new distractors at every `period`-th observation.

    Its episodes are still pure functions of their seeds. `config` must have a distractor.
    """
    env = registry.open_unstacked(config)
    assert isinstance(env, PhysicsEnv), 'Only a task with physics takes a distractor.'
    view = env.view(config)
    new_clips = config.has_backgrounds and config.background_dir is None
    view.distractors = {'resampling': ResamplingDistractor(view.distractors, period, view.dynamic, new_clips)}
    view.dynamic = True  # The resampling distractor counts every step, even if those inside it stand still.
    return registry.stack_frames(env)
