"""The algorithms that `train` knows: each is a learner and its presets."""

import dataclasses
import importlib
from collections.abc import Mapping
from typing import Any

from ..datagen.errors import require_choice
from .settings import NetworkSettings, PpoSettings, Preset, ReplaySettings, RolloutSettings, SacSettings


@dataclasses.dataclass(frozen=True)
class Algorithm:
    """A learner, and the numbers that it is known to work with.

    Attributes:
        learner: `module:Class` under `learners`, named in text because importing it loads TensorFlow.
        discrete: whether it can learn discrete actions as well as continuous ones.
        checkpoint_every: the default, in agent steps.
    """

    learner: str
    discrete: bool
    checkpoint_every: int
    presets: Mapping[str, Preset]

    def learner_class(self) -> Any:
        module, _, name = self.learner.partition(':')
        return getattr(importlib.import_module(f'.learners.{module}', __package__), name)


_ALGORITHMS = {
    'sac': Algorithm(
        'sac:Sac',
        discrete=False,
        checkpoint_every=10_000,
        presets={
            'cpu': Preset(
                NetworkSettings('narrow', projection=50, hidden=(256, 256)),
                ReplaySettings(num_envs=4, batch_size=64, updates_per_step=0.5, n_step=3),
                SacSettings(learning_rate=1e-3, tau=0.01),
            ),
            'paper': Preset(
                NetworkSettings('drq', projection=50, hidden=(256, 256)),
                ReplaySettings(num_envs=1, batch_size=256, updates_per_step=1.0, n_step=1),
                SacSettings(),
            ),
        },
    ),
    'ppo': Algorithm(
        'ppo:Ppo',
        discrete=True,
        checkpoint_every=250_000,
        presets={
            'cpu': Preset(
                NetworkSettings('pooled', projection=0, hidden=(256,)),
                RolloutSettings(num_envs=40, rollout_length=125, minibatches=20, epochs=2, discount=0.99),
                PpoSettings(),
            ),
            'paper': Preset(
                NetworkSettings('impala', projection=0, hidden=(256,)),
                RolloutSettings(num_envs=64, rollout_length=256, minibatches=8),
                PpoSettings(),
            ),
        },
    ),
}


def names() -> list[str]:
    return list(_ALGORITHMS)


def find(name: str) -> Algorithm:
    require_choice('algo_name', name, names())
    return _ALGORITHMS[name]
