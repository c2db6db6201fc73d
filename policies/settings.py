"""The numbers that make a preset. Nothing here needs TensorFlow, so bad values are refused at once."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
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


def _present(settings: object, names: Iterable[str]) -> list[tuple[str, Any]]:
    return [(name, getattr(settings, name)) for name in names if getattr(settings, name) is not None]


def _at_least(low: int, settings: object, *names: str) -> None:
    for name, value in _present(settings, names):
        require_int(name, value, low)


def _within(low: float, high: float, settings: object, *names: str) -> None:
    span = f'from {low} to {high}' if math.isfinite(high) else f'{low} or more'
    for name, value in _present(settings, names):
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
        require_choice('encoder', self.encoder, (*CONVOLUTIONS, 'motion', 'impala'))
        _at_least(0, self, 'projection')
        require(self.hidden and min(self.hidden) > 0, f'hidden must list widths, as in 256,256; got {self.hidden}.')


@dataclasses.dataclass(frozen=True, kw_only=True)
class PaceSettings:
    """How experience is gathered into a replay, and how much is learned from it.

    Attributes:
        warmup_steps: agent steps before the learner first acts or is updated.
        capacity: the most observations kept; the oldest episodes go first.
    """

    num_envs: int
    batch_size: int
    updates_per_step: float
    warmup_steps: int = 1000
    capacity: int = 100_000

    def __post_init__(self) -> None:
        _at_least(1, self, 'num_envs', 'batch_size', 'capacity')
        _at_least(0, self, 'warmup_steps')
        _within(0.001, 1000, self, 'updates_per_step')


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplaySettings(PaceSettings):
    """How an off-policy learner is fed.

    Attributes:
        hindsight: where a transition's new goal comes from.
        hindsight_share: of the transitions in a batch that get one.
    """

    n_step: int
    discount: float = 0.99
    hindsight: str = 'none'
    hindsight_share: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        _at_least(1, self, 'n_step')
        _within(0, 1, self, 'discount', 'hindsight_share')
        require_choice('hindsight', self.hindsight, ('none', 'final', 'future', 'episode', 'random'))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TeachingSettings(PaceSettings):
    """How a student is fed.

    Attributes:
        teacher_half_life: the agent steps in which the teacher's share of the actions halves.
        redraw_every: the agent steps after which an episode gets new distractors.
        clean_envs: how many of the environments have no distractors.
        episode_steps: the agent steps after which an episode is left for a new one.
    """

    teacher_half_life: int = 20_000
    redraw_every: int = 16
    clean_envs: int = 2
    episode_steps: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        _at_least(1, self, 'teacher_half_life', 'redraw_every', 'episode_steps')
        require_int('clean_envs', self.clean_envs, 0, self.num_envs - 1)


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
class DatasetSettings:
    """How an offline learner is fed.

    Attributes:
        normalize_rewards: divides them by the largest in the dataset, so that one set of weights suits every task.
        memory_mb: in which the dataset's columns may be kept. Those that do not fit are read from disk.
    """

    batch_size: int
    n_step: int = 3
    discount: float = 0.99
    normalize_rewards: bool = True
    memory_mb: int = 2500

    def __post_init__(self) -> None:
        _at_least(1, self, 'batch_size', 'n_step')
        _at_least(0, self, 'memory_mb')
        _within(0, 1, self, 'discount')


@dataclasses.dataclass(frozen=True)
class ActorCriticSettings:
    """An algorithm has only those of these that its preset does not leave as None.

    Attributes:
        tau: how far the target network moves towards the critic at each update.
        target_entropy: for each dimension of the action.
        noise: the fixed std, before the squash, with which a deterministic actor explores.
        samples: fresh actions that a replayed one is compared with.
        advantage_temperature, max_weight: a replayed action weighs exp(advantage / temperature), up to the maximum.
        discriminator_scale: how far Q may stray from its target to tell replayed actions from the policy's.
        target_noise: the std of the noise on the action in a target, clipped at 2.5 times that.
        q_weight: of Q, scaled to a mean size of 1, against the squared distance from the data's action.
        conservatism: the weight of a loss that lowers Q on actions outside the data.
        expectile: of the data's Qs, which V is fitted to.
        standardize_state: an actor that reads the state, and its critic, scale it by its running statistics.
        shift: frames are moved at random by up to this many pixels.
        state_critic: the critic reads the simulator's state while the actor reads pixels.
        state_loss_weight: with a state critic, the weight of a loss that has the actor's encoder predict the state.
    """

    learning_rate: float = 3e-4
    adam_beta1: float = 0.9
    tau: float | None = 0.005
    initial_temperature: float | None = 0.1
    target_entropy: float | None = -1.0
    noise: float | None = None
    samples: int | None = None
    advantage_temperature: float | None = None
    max_weight: float | None = None
    discriminator_scale: float | None = None
    target_noise: float | None = None
    q_weight: float | None = None
    conservatism: float | None = None
    expectile: float | None = None
    standardize_state: bool = False
    shift: int = 4
    state_critic: bool = False
    state_loss_weight: float = 30.0

    def __post_init__(self) -> None:
        _within(0, 1, self, 'learning_rate', 'tau', 'expectile')
        _within(0, 0.999, self, 'adam_beta1')
        _within(1e-6, math.inf, self, 'initial_temperature', 'noise', 'advantage_temperature', 'discriminator_scale')
        _within(-100, 0.69, self, 'target_entropy')  # Uniform actions have log 2.
        _within(0, math.inf, self, 'state_loss_weight', 'max_weight', 'target_noise', 'q_weight', 'conservatism')
        _at_least(0, self, 'shift')
        _at_least(1, self, 'samples')


@dataclasses.dataclass(frozen=True)
class DistillSettings:
    """A student's own numbers.

    Attributes:
        tau: how far the policy, a running average, moves towards the student at each update.
        shift: frames are moved at random by up to this many pixels.
        state_loss_weight: of a loss that has the encoder predict the state.
    """

    learning_rate: float = 1e-3
    tau: float = 0.005
    shift: int = 0
    state_loss_weight: float = 1.0

    def __post_init__(self) -> None:
        _within(0, 1, self, 'learning_rate', 'tau')
        _within(0, math.inf, self, 'state_loss_weight')
        _at_least(0, self, 'shift')


@dataclasses.dataclass(frozen=True)
class CloningSettings:
    """`tau` is how far the policy, a running average, moves towards the network at each update."""

    learning_rate: float = 1e-3
    tau: float = 0.005
    shift: int = 4

    def __post_init__(self) -> None:
        _within(0, 1, self, 'learning_rate', 'tau')
        _at_least(0, self, 'shift')


@dataclasses.dataclass(frozen=True)
class DiscreteSettings:
    """Of a Q-learner for discrete actions. Those that it shares with an actor-critic mean the same.

    Attributes:
        temperature: a policy that follows Q has Q / temperature as its logits.
        threshold: an action is allowed if the data's policy makes it at least this share as likely as its favourite.
        bins, bin_loss_weight: the encoder also learns to tell this many quantiles of each level's own values.
    """

    learning_rate: float = 5e-4
    tau: float = 0.01
    shift: int = 0
    temperature: float | None = None
    conservatism: float | None = None
    threshold: float | None = None
    expectile: float | None = None
    advantage_temperature: float | None = None
    max_weight: float | None = None
    bins: int | None = None
    bin_loss_weight: float | None = None

    def __post_init__(self) -> None:
        _within(0, 1, self, 'learning_rate', 'tau', 'threshold', 'expectile')
        _within(1e-6, math.inf, self, 'temperature', 'advantage_temperature')
        _within(0, math.inf, self, 'conservatism', 'max_weight', 'bin_loss_weight')
        _at_least(0, self, 'shift')
        _at_least(2, self, 'bins')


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


FeedSettings = ReplaySettings | TeachingSettings | RolloutSettings | DatasetSettings


@dataclasses.dataclass(frozen=True)
class Preset:
    """Every number of one algorithm. Field names are unique across the three parts, so users see one flat list."""

    network: NetworkSettings
    feed: FeedSettings
    learner: Any

    def flat(self) -> dict[str, Any]:
        return dict(pair for part in (self.network, self.feed, self.learner) for pair in _present(part, vars(part)))

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Values may be text, as on a command line: `3e-4`, `true`, `256,256`."""
        known = self.flat()
        for name in changes:
            require(name in known, f'This algorithm has no setting {name!r}. The nearest are {nearest(name, known)}.')
        return self.replaced({name: _parse(name, value, known[name]) for name, value in changes.items()})

    def replaced(self, values: Mapping[str, Any]) -> Self:
        def update(part: Any) -> Any:
            return dataclasses.replace(part, **{name: values[name] for name in values if name in vars(part)})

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
