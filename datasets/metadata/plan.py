"""Plans a generated dataset: which episodes it holds, which policy collects each, and which shard stores it."""

import dataclasses

from ...datagen.core import seeds
from ...datagen.core.errors import require, require_choice, require_int
from ...datagen.core.exploration import Exploration
from . import mixture

MAX_SHARDS = 99_999  # Past five digits TFDS widens every shard's name, and a dataset could not be extended.
MAX_POLICIES = 100
NOMINAL_PROCGEN_STEPS = 200
PURPOSES = {'train': seeds.Purpose.TRAIN_SPLIT, 'test': seeds.Purpose.TEST_SPLIT}
ShardId = tuple[str, int]  # A shard's split and index.
_LONGEST_PERIOD = 10  # Of a mixture's schedule, in episodes, that any shard may be asked to complete.


@dataclasses.dataclass(frozen=True)
class Behavior:
    """One behaviour policy of a dataset. Its path is not kept: a manifest must not lead a reader outside its folder."""

    label: str
    digest: str
    algorithm: str
    weight: float
    task: str | None = None  # The task that it was trained on.


@dataclasses.dataclass(frozen=True)
class ShardTarget:
    """What one shard must contain. It takes episodes in id order until all three conditions hold.

    Attributes:
        first_id: the id of its first episode.
        episodes: it has at least this many episodes.
        steps: it has at least this many steps; 0 if its size is counted in episodes.
        round: its episode count is a multiple of this, the period of the mixture's schedule.
    """

    first_id: int
    episodes: int
    steps: int
    round: int = 1

    def met(self, episodes: int, steps: int) -> bool:
        """Returns whether a shard with these counts is full."""
        return episodes >= self.episodes and steps >= self.steps and episodes % self.round == 0

    def fits(self, episodes: int, steps: int) -> bool:
        """Returns whether a stored shard with these counts, written for this plan or a smaller one, can be kept."""
        return self.met(episodes, steps) if self.steps else episodes == self.episodes


@dataclasses.dataclass(frozen=True)
class Plan:
    """The size of a generated dataset, its behaviour policies and their exploration.

    The training split's size is `num_episodes` or `total_steps`, never both. Steps are used only where episodes vary
    in length, as in Procgen. The test split has ids of its own, from 0, and its size is always `test_episodes`. The
    other fields are `generate`'s arguments of the same names.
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
        require((self.num_episodes is None) != (self.total_steps is None), 'Give `num_episodes` or `max_timesteps`.')
        require_int(
            'num_episodes' if self.total_steps is None else 'The total of steps', self.size, 1, seeds.MAX_EPISODES
        )
        require_int('test_episodes', self.test_episodes, 0, seeds.MAX_EPISODES)
        shards = sum(map(self.num_shards, PURPOSES))
        require(
            shards <= MAX_SHARDS,
            f'That makes {shards:,} shards, and the limit is {MAX_SHARDS:,}; raise `episodes_per_shard`.',
        )
        mixture.schedule(self._weights)
        Exploration(self.greedy, self.action_noise, self.epsilon)  # Checks these three.
        require(0 <= self.epsilon_final <= 1, f'`epsilon_final` must be from 0 to 1; got {self.epsilon_final}.')
        if self.epsilon_episodes is None:
            require(not self.epsilon_final, '`epsilon_final` needs `epsilon_episodes`, to say when it is reached.')
        else:
            require_int('epsilon_episodes', self.epsilon_episodes, 1)
            require(
                self.total_steps is None,
                'Where episodes vary in length, `epsilon_episodes` needs `num_episodes`, not a budget in steps.',
            )

    @property
    def size(self) -> int:
        """The size of the training split, counted in `unit`."""
        return self.num_episodes if self.num_episodes is not None else self.total_steps or 0

    @property
    def unit(self) -> str:
        """'episodes' or 'steps'."""
        return 'episodes' if self.total_steps is None else 'steps'

    @property
    def extent(self) -> str:
        """The size in words, such as `100 episodes and 10 for testing`."""
        return f'{self.size:,} {self.unit}' + (f' and {self.test_episodes:,} for testing' if self.test_episodes else '')

    def num_shards(self, split: str) -> int:
        """Returns how many shards a split has."""
        if split == 'test':
            return -(-self.test_episodes // self.episodes_per_shard)
        return -(-self.size // self._shard_size)

    def shard_ids(self) -> list[ShardId]:
        """Returns the split and index of every shard, the training split's first."""
        return [(split, index) for split in PURPOSES for index in range(self.num_shards(split))]

    def shard_target(self, split: str, shard: int) -> ShardTarget:
        """Returns a shard's first episode id, and how many episodes or steps it must contain.

        When the size is in steps, the episode count is not known in advance, so each shard reserves one id per step.

        Args:
            split: 'train' or 'test'.
            shard: the shard's index within the split.
        """
        if split == 'test':
            first = shard * self.episodes_per_shard
            return ShardTarget(first, min(self.episodes_per_shard, self.test_episodes - first), 0)
        amount = min(self._shard_size, self.size - shard * self._shard_size)
        if self.total_steps is None:
            return ShardTarget(shard * self._shard_size, amount, 0)
        # No shard knows where the one before it stopped, so a mixture's shares are exact only if each shard holds whole
        # periods of its schedule. Completing a long period would overshoot the budget too far, so those are not kept.
        period = len(mixture.schedule(self._weights))
        length = period if period <= max(_LONGEST_PERIOD, self.episodes_per_shard) else 1
        ids_per_shard = length * -(-self._shard_size // length)  # Rounded up to whole periods.
        return ShardTarget(shard * ids_per_shard, 1, amount, length)

    def units(self, shard_id: ShardId) -> int:
        """Returns a shard's expected size, counted in `unit`, for dividing the work and showing progress."""
        target = self.shard_target(*shard_id)
        return target.steps or target.episodes * (1 if self.total_steps is None else NOMINAL_PROCGEN_STEPS)

    def behavior(self, episode_id: int) -> int:
        """Returns the index in `policies` of the policy that collects this episode."""
        order = mixture.schedule(self._weights)
        return order[episode_id % len(order)]

    def exploration(self, episode_id: int) -> Exploration:
        """Returns an episode's exploration settings. Epsilon moves linearly to `epsilon_final`, if that is set."""
        share = min(1, episode_id / self.epsilon_episodes) if self.epsilon_episodes else 0
        return Exploration(self.greedy, self.action_noise, (1 - share) * self.epsilon + share * self.epsilon_final)

    @property
    def _shard_size(self) -> int:
        return self.episodes_per_shard * (1 if self.total_steps is None else NOMINAL_PROCGEN_STEPS)

    @property
    def _weights(self) -> tuple[float, ...]:
        return tuple(policy.weight for policy in self.policies)
