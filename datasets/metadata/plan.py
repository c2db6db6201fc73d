"""Which episodes a dataset holds, who plays each, and in which shard it lies."""

import dataclasses

from ...datagen.core import seeds
from ...datagen.core.errors import require, require_choice, require_int
from ...datagen.rollouts.actions import Exploration
from . import mixture

MAX_SHARDS = 99_999  # Past five digits TFDS widens every shard's name, and a dataset could no longer grow.
MAX_POLICIES = 100
NOMINAL_PROCGEN_STEPS = 200
PURPOSES = {'train': seeds.Purpose.TRAIN_SPLIT, 'test': seeds.Purpose.TEST_SPLIT}
ShardId = tuple[str, int]  # A shard's split and index.
_LONGEST_ROUND = 10


@dataclasses.dataclass(frozen=True)
class Behavior:
    """One policy of the mixture. No path is kept: a manifest must not lead a reader outside its folder."""

    label: str
    digest: str
    algorithm: str
    weight: float
    task: str | None = None  # What it was trained on.


@dataclasses.dataclass(frozen=True)
class ShardTarget:
    """A shard plays ids from `first_id` until it has both this many episodes and this many steps, in whole rounds."""

    first_id: int
    episodes: int
    steps: int
    round: int = 1

    def met(self, episodes: int, steps: int) -> bool:
        return episodes >= self.episodes and steps >= self.steps and episodes % self.round == 0

    def fits(self, episodes: int, steps: int) -> bool:
        """Whether a shard of these counts, written for this plan or a smaller one, is the planned shard."""
        return self.met(episodes, steps) if self.steps else episodes == self.episodes


@dataclasses.dataclass(frozen=True)
class Plan:
    """Exactly one of `num_episodes` and `total_steps` is set; only Procgen, whose episodes vary, counts in steps.

    Those are of the training split. The test split has ids of its own, from 0, and always counts episodes.
    """

    seed: int
    policies: tuple[Behavior, ...]
    episodes_per_shard: int
    num_episodes: int | None = None
    total_steps: int | None = None
    policy_view: str = 'stored'
    greedy: bool = False
    action_noise: float = 0.0
    epsilon: float = 0.0
    epsilon_final: float = 0.0
    epsilon_episodes: int | None = None
    test_episodes: int = 0

    def __post_init__(self) -> None:
        require_int('seed', self.seed, 0, seeds.MAX_SEED)
        require_int('The number of policies', len(self.policies), 1, MAX_POLICIES)
        require_int('episodes_per_shard', self.episodes_per_shard, 1, 1_000_000)
        require_choice('policy_view', self.policy_view, ('stored', 'clean'))
        require((self.num_episodes is None) != (self.total_steps is None), 'Give num_episodes or max_timesteps.')
        require_int(
            'num_episodes' if self.total_steps is None else 'The total of steps', self.size, 1, seeds.MAX_EPISODES
        )
        require_int('test_episodes', self.test_episodes, 0, seeds.MAX_EPISODES)
        shards = sum(map(self.num_shards, PURPOSES))
        require(
            shards <= MAX_SHARDS,
            f'That makes {shards:,} shards, and the limit is {MAX_SHARDS:,}; raise --episodes_per_shard.',
        )
        mixture.schedule(self._weights)
        Exploration(self.greedy, self.action_noise, self.epsilon)
        require(0 <= self.epsilon_final <= 1, f'epsilon_final must be from 0 to 1; got {self.epsilon_final}.')
        if self.epsilon_episodes is None:
            require(not self.epsilon_final, 'epsilon_final needs --epsilon_episodes, to say when it is reached.')
        else:
            require_int('epsilon_episodes', self.epsilon_episodes, 1)
            require(
                self.total_steps is None, 'In Procgen, epsilon_episodes needs --num_episodes, not a budget in steps.'
            )

    @property
    def size(self) -> int:
        """In the plan's own unit: episodes or steps."""
        return self.num_episodes if self.num_episodes is not None else self.total_steps or 0

    @property
    def unit(self) -> str:
        return 'episodes' if self.total_steps is None else 'steps'

    @property
    def extent(self) -> str:
        return f'{self.size:,} {self.unit}' + (f' and {self.test_episodes:,} for testing' if self.test_episodes else '')

    def num_shards(self, split: str) -> int:
        size, full = (self.test_episodes, self.episodes_per_shard) if split == 'test' else (self.size, self._shard_size)
        return -(-size // full)

    def shard_ids(self) -> list[ShardId]:
        return [(split, index) for split in PURPOSES for index in range(self.num_shards(split))]

    def shard_target(self, split: str, shard: int) -> ShardTarget:
        """In steps, a shard owns as many ids as a full one has steps, so it cannot run out of them."""
        if split == 'test':
            first = shard * self.episodes_per_shard
            return ShardTarget(first, min(self.episodes_per_shard, self.test_episodes - first), 0)
        amount = min(self._shard_size, self.size - shard * self._shard_size)
        if self.total_steps is None:
            return ShardTarget(shard * self._shard_size, amount, 0)
        # No shard knows where the one before it stopped, so a mixture's shares are exact only if each plays whole
        # rounds. A long round would overshoot the budget too far.
        period = len(mixture.schedule(self._weights))
        length = period if period <= max(_LONGEST_ROUND, self.episodes_per_shard) else 1
        return ShardTarget(shard * length * -(-self._shard_size // length), 1, amount, length)

    def units(self, shard_id: ShardId) -> int:
        """A shard's part of the work, in the plan's own unit."""
        shard_target = self.shard_target(*shard_id)
        return shard_target.steps or shard_target.episodes * (1 if self.total_steps is None else NOMINAL_PROCGEN_STEPS)

    def behavior(self, episode_id: int) -> int:
        """Returns an index into `policies`."""
        order = mixture.schedule(self._weights)
        return order[episode_id % len(order)]

    def exploration(self, episode_id: int) -> Exploration:
        share = min(1, episode_id / self.epsilon_episodes) if self.epsilon_episodes else 0
        return Exploration(self.greedy, self.action_noise, (1 - share) * self.epsilon + share * self.epsilon_final)

    @property
    def _shard_size(self) -> int:
        return self.episodes_per_shard * (1 if self.total_steps is None else NOMINAL_PROCGEN_STEPS)

    @property
    def _weights(self) -> tuple[float, ...]:
        return tuple(policy.weight for policy in self.policies)
