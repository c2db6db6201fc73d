"""How learners are fed."""

import dataclasses

from ...datagen.core.errors import require_choice, require_int
from .checks import at_least, within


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
        at_least(1, self, 'num_envs', 'batch_size', 'capacity')
        at_least(0, self, 'warmup_steps')
        within(0.001, 1000, self, 'updates_per_step')


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplaySettings(PaceSettings):
    """How an off-policy learner is fed.

    Attributes:
        fused_updates: for a learner that makes several updates in one call, how many. Their batches are stacked.
        hindsight: where a transition's new goal comes from.
        hindsight_share: of the transitions in a batch that get one.
    """

    n_step: int
    discount: float = 0.99
    fused_updates: int | None = None
    hindsight: str = 'none'
    hindsight_share: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(1, self, 'n_step', 'fused_updates')
        within(0, 1, self, 'discount', 'hindsight_share')
        require_choice('hindsight', self.hindsight, ('none', 'final', 'future', 'episode', 'random'))


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillationSourceSettings(PaceSettings):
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
        at_least(1, self, 'teacher_half_life', 'redraw_every', 'episode_steps')
        at_least(0, self, 'clean_envs')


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
        at_least(1, self, 'num_envs', 'rollout_length', 'epochs')
        within(0, 1, self, 'discount', 'gae_lambda')
        require_int('minibatches', self.minibatches, 1, self.num_envs * self.rollout_length)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SequenceSettings(PaceSettings):
    """How a learner with a memory is fed: windows of `length` observations."""

    length: int

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(2, self, 'length')


@dataclasses.dataclass(frozen=True)
class StepSettings:
    """A learner that keeps its own experience gets each step once, as it happens."""

    num_envs: int

    def __post_init__(self) -> None:
        at_least(1, self, 'num_envs')


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredSettings:
    """How an offline learner is fed.

    Attributes:
        normalize_rewards: divides them by the largest in the dataset, so that one set of weights suits every task.
        memory_mb: in which the dataset's columns may be kept. Those that do not fit are read from disk.
    """

    batch_size: int
    normalize_rewards: bool = True
    memory_mb: int = 2500

    def __post_init__(self) -> None:
        at_least(1, self, 'batch_size')
        at_least(0, self, 'memory_mb')


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredTransitionSettings(StoredSettings):
    n_step: int = 3
    discount: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(1, self, 'n_step')
        within(0, 1, self, 'discount')


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredSequenceSettings(StoredSettings):
    length: int

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(2, self, 'length')


SourceSettings = PaceSettings | RolloutSettings | StepSettings | StoredSettings
