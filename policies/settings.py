"""The numbers that make a preset. Nothing here needs TensorFlow, so bad values are refused at once."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from ..datagen.errors import UsageError, nearest, require, require_choice, require_int


class ConvLayer(NamedTuple):
    filters: int
    kernel: int
    stride: int = 1
    pool: int = 1  # The side and the stride of a max-pool after it.


CONVOLUTIONS = {
    'pooled': (ConvLayer(16, 4, stride=2, pool=2), ConvLayer(32, 3, pool=2), ConvLayer(32, 3)),
    'narrow': (ConvLayer(16, 4, stride=4), ConvLayer(32, 3, stride=2), ConvLayer(32, 3)),
    'drq': (ConvLayer(32, 3, stride=2), ConvLayer(32, 3), ConvLayer(32, 3), ConvLayer(32, 3)),
}


def _at_least(low: int, settings: object, *names: str) -> None:
    for name in names:
        require_int(name, getattr(settings, name), low)


def _within(low: float, high: float, settings: object, *names: str) -> None:
    span = f'from {low} to {high}' if math.isfinite(high) else f'{low} or more'
    for name in names:
        value = getattr(settings, name)
        require(math.isfinite(value) and low <= value <= high, f'{name} must be {span}; got {value}.')


@dataclasses.dataclass(frozen=True)
class NetworkSettings:
    """The sizes of an actor, and of any critic.

    Attributes:
        encoder: the convolutions that read pixels.
        projection: the width of a normalised bottleneck after them; 0 for none.
        hidden: the widths of the dense layers that follow.
    """

    encoder: str
    projection: int
    hidden: tuple[int, ...]

    def __post_init__(self) -> None:
        require_choice('encoder', self.encoder, (*CONVOLUTIONS, 'impala'))
        _at_least(0, self, 'projection')
        require(self.hidden and min(self.hidden) > 0, f'hidden must list widths, as in 256,256; got {self.hidden}.')


@dataclasses.dataclass(frozen=True)
class ReplaySettings:
    """How an off-policy learner is fed.

    Attributes:
        warmup_steps: agent steps of uniform actions before the first update.
        capacity: the most observations kept; the oldest episodes go first.
    """

    num_envs: int
    batch_size: int
    updates_per_step: float
    n_step: int
    discount: float = 0.99
    warmup_steps: int = 1000
    capacity: int = 100_000

    def __post_init__(self) -> None:
        _at_least(1, self, 'num_envs', 'batch_size', 'n_step', 'capacity')
        _at_least(0, self, 'warmup_steps')
        _within(0, 1, self, 'discount')
        _within(0.001, 1000, self, 'updates_per_step')


@dataclasses.dataclass(frozen=True)
class RolloutSettings:
    """Each rollout is `rollout_length` steps in each of `num_envs` environments."""

    num_envs: int
    rollout_length: int
    minibatches: int
    epochs: int = 3
    discount: float = 0.999
    gae_lambda: float = 0.95
    normalize_rewards: bool = True

    def __post_init__(self) -> None:
        _at_least(1, self, 'num_envs', 'rollout_length', 'epochs')
        _within(0, 1, self, 'discount', 'gae_lambda')
        require_int('minibatches', self.minibatches, 1, self.num_envs * self.rollout_length)


@dataclasses.dataclass(frozen=True)
class SacSettings:
    """Soft actor-critic's own numbers.

    Attributes:
        tau: how far the target critic moves towards the critic at each update.
        shift: frames are moved at random by up to this many pixels.
        state_critic: the critic reads the simulator's state while the actor reads pixels.
        state_loss_weight: with a state critic, the weight of a loss that has the actor's encoder predict the state.
    """

    learning_rate: float = 3e-4
    tau: float = 0.005
    initial_temperature: float = 0.1
    shift: int = 4
    state_critic: bool = False
    state_loss_weight: float = 30.0

    def __post_init__(self) -> None:
        _within(0, 1, self, 'learning_rate', 'tau')
        _within(1e-6, math.inf, self, 'initial_temperature')
        _within(0, math.inf, self, 'state_loss_weight')
        _at_least(0, self, 'shift')


@dataclasses.dataclass(frozen=True)
class PpoSettings:
    learning_rate: float = 5e-4
    clip: float = 0.2
    entropy_weight: float = 0.01
    value_weight: float = 0.5
    max_gradient_norm: float = 0.5

    def __post_init__(self) -> None:
        _within(0, 1, self, 'learning_rate')
        _within(0, math.inf, self, 'clip', 'entropy_weight', 'value_weight', 'max_gradient_norm')


@dataclasses.dataclass(frozen=True)
class Preset:
    """Every number of one algorithm. Field names are unique across the three parts, so users see one flat list."""

    network: NetworkSettings
    feed: ReplaySettings | RolloutSettings
    learner: Any

    def flat(self) -> dict[str, Any]:
        return {name: value for part in (self.network, self.feed, self.learner) for name, value in vars(part).items()}

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Values may be text, as on a command line: `3e-4`, `true`, `256,256`."""
        known = self.flat()
        for name in changes:
            require(name in known, f'This algorithm has no setting {name!r}. The nearest are {nearest(name, known)}.')
        parsed = {name: _parse(name, value, known[name]) for name, value in changes.items()}

        def update(part: Any) -> Any:
            return dataclasses.replace(part, **{name: parsed[name] for name in parsed if name in vars(part)})

        return type(self)(update(self.network), update(self.feed), update(self.learner))


def _parse(name: str, value: Any, like: Any) -> Any:
    text = ','.join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    try:
        if isinstance(like, bool):
            return {'true': True, 'false': False}[text.lower()]
        if isinstance(like, tuple):
            return tuple(int(item) for item in text.split(','))
        if isinstance(like, int) and float(text).is_integer():
            return int(float(text))
        return type(like)(text)
    except (KeyError, ValueError):
        example = ','.join(map(str, like)) if isinstance(like, tuple) else str(like).lower()
        raise UsageError(f'{name} takes a value like {example}; got {text!r}.') from None
