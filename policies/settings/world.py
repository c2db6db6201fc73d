"""The numbers of the learners that train a policy inside a world model, and their presets."""

import dataclasses
import math

from ...datagen.core.errors import require, require_choice
from .checks import at_least, widths, within
from .experience import SequenceSettings, StoredSequenceSettings
from .network import NetworkSettings
from .preset import Preset


@dataclasses.dataclass(frozen=True)
class WorldSettings:
    """The defaults are the Dreamer paper's. An algorithm has only those that its preset does not leave as None.

    Attributes:
        deterministic, stochastic: the sizes of the two parts of the model's state.
        decoder: the channels of the stages that draw a frame, each twice as fine as the last.
        learning_rate, behavior_rate: of the model; and of actors and values.
        free_nats: of divergence between posterior and prior, which cost nothing.
        prior_weight: of that divergence again, never free and with the posterior held still. Without it, a task that
            fits in the free nats leaves the prior untrained.
        continuation_weight: of a head that learns where episodes terminate; at 0 there is none.
        rollouts: how many of a batch's states are imagined on from; 0 for all.
        tau: how far the value's target network moves at each update.
        reinforce: a discrete actor learns by the score function, not by straight-through gradients.
        noise: widens the Gaussian while collecting; with discrete actions, the chance of a uniform one.
        curiosity: what rewards the explorer, or `random` for uniform actions in its place.
        task_weight, curiosity_weight: of the two parts of the explorer's reward.
        adapt_after: the agent steps after which the task's policy collects; 0 for never.
        planner: `cem` searches the model at every step, by `iterations` rounds of `candidates`, in place of actors.
    """

    deterministic: int = 200
    stochastic: int = 30
    decoder: tuple[int, ...] = (256, 128, 64, 32)
    learning_rate: float = 6e-4
    behavior_rate: float = 8e-5
    max_gradient_norm: float = 100.0
    free_nats: float = 3.0
    prior_weight: float = 0.0
    observation_weight: float = 1.0
    reward_weight: float = 1.0
    continuation_weight: float = 10.0
    horizon: int = 15
    rollouts: int = 0
    discount: float = 0.99
    return_lambda: float = 0.95
    tau: float = 1.0
    entropy_weight: float = 0.0
    reinforce: bool = False
    noise: float | None = 0.3
    curiosity: str | None = None
    ensemble: int | None = None
    task_weight: float | None = None
    curiosity_weight: float | None = None
    adapt_after: int | None = None
    planner: str | None = None
    candidates: int | None = None
    iterations: int | None = None

    def __post_init__(self) -> None:
        at_least(0, self, 'rollouts', 'adapt_after')
        at_least(1, self, 'deterministic', 'stochastic', 'horizon', 'iterations')
        at_least(2, self, 'ensemble')
        at_least(20, self, 'candidates')
        widths(self, 'decoder')
        within(0, 1, self, 'learning_rate', 'behavior_rate', 'discount', 'return_lambda', 'tau', 'noise')
        within(0, math.inf, self, 'max_gradient_norm', 'free_nats', 'observation_weight', 'reward_weight')
        within(0, math.inf, self, 'continuation_weight')
        within(0, math.inf, self, 'prior_weight', 'entropy_weight', 'task_weight', 'curiosity_weight')
        if self.curiosity is not None:
            require_choice('curiosity', self.curiosity, ('disagreement', 'prediction_error', 'max', 'random'))
            require_choice('planner', self.planner, ('actor', 'cem'))
            require(
                self.task_weight or self.curiosity_weight or self.curiosity == 'random',
                'The explorer needs a reward; set task_weight or curiosity_weight above 0.',
            )


DREAMER = {
    'cpu': Preset(
        NetworkSettings('coarse', projection=128, hidden=(128, 128)),
        SequenceSettings(num_envs=2, batch_size=24, length=16, updates_per_step=0.25),
        WorldSettings(
            deterministic=128, stochastic=24, decoder=(32, 16), learning_rate=1e-3, behavior_rate=5e-4, free_nats=1.0,
            prior_weight=1.0, observation_weight=3.0, reward_weight=30.0, continuation_weight=30.0, horizon=12,
            rollouts=128, tau=0.05, entropy_weight=2e-3, reinforce=True,
        ),
    ),
    'paper': Preset(
        NetworkSettings('dreamer', projection=0, hidden=(400, 400, 400)),
        SequenceSettings(
            num_envs=1, batch_size=50, length=50, updates_per_step=0.2, warmup_steps=2500, capacity=1_000_000
        ),
        WorldSettings(),
    ),
}  # fmt: skip
_EXPLORING = {
    'curiosity': 'disagreement', 'ensemble': 5, 'task_weight': 0.0, 'curiosity_weight': 1.0, 'adapt_after': 0,
    'planner': 'actor',
}  # fmt: skip
PLAN2EXPLORE = {
    'cpu': DREAMER['cpu'].replaced(_EXPLORING | {'candidates': 100, 'iterations': 3}),
    'paper': DREAMER['paper'].replaced(
        _EXPLORING | {'candidates': 1000, 'iterations': 10, 'deterministic': 400, 'stochastic': 60}
    ),
}
OFFLINE = {
    size: Preset(
        preset.network,
        StoredSequenceSettings(**{name: preset.flat()[name] for name in ('batch_size', 'length')}),
        dataclasses.replace(preset.learner, noise=None),
    )
    for size, preset in DREAMER.items()
}
