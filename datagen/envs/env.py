"""`Env`: the base class of every environment. It adds seeded episodes and a time limit to dm_env."""

import abc
from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from ..core import seeds
from ..core.config import EnvConfig
from ..core.errors import require_int

Observation = dict[str, np.ndarray]

_Environment: Any = dm_env.Environment  # It has no annotations, so its spec methods would seem to return None.


class Env(_Environment):
    """A dm_env environment whose every episode is a pure function of one seed and the actions.

    Observations are dicts. They hold `pixels` unless `obs_type` is 'state', a float32 vector `state` if the task has
    one, `segmentation` with `masks`, and `entities` and `grid` with `game_state`. The time limit ends an episode with
    discount 1, and a termination with 0.

    A subclass implements `action_spec`, `_start` and `_advance`. If its state can be stored and restored, it should
    extend `PhysicsEnv` instead.

    Args:
        config: the environment's settings.
        seed: the first episode's seed.
    """

    # Observations are copied, in case a subclass writes the next one into the same array. One that never does can
    # turn this off.
    _reuses_arrays = True

    def __init__(self, config: EnvConfig, seed: int = 0) -> None:
        self.config = config
        self._running = False
        self._ended_by_termination = False
        self._agent_steps = 0
        self._max_steps = config.max_steps
        self.seed(seed)

    def seed(self, seed: int) -> None:
        """Makes `seed` the next episode's seed. The seeds of later episodes follow from it."""
        require_int('seed', seed, 0, seeds.MAX_SEED)
        self._seed = int(seed)
        self._seed_is_unused = True
        self._later_seeds: np.random.Generator | None = None

    def reset(self, seed: int | None = None) -> dm_env.TimeStep:
        """Starts an episode and returns its first time step.

        Args:
            seed: the episode's seed. Without one, episodes follow from the last seed that was given.
        """
        if seed is not None:
            self.seed(seed)
        if self._seed_is_unused:
            seed = self._seed
        else:
            self._later_seeds = self._later_seeds or seeds.generator(seeds.Stream.NEXT_EPISODE, self._seed)
            seed = int(self._later_seeds.integers(seeds.MAX_SEED + 1))
        observation = self._start(seed)
        self._seed_is_unused = False
        self._running = True
        self._ended_by_termination = False
        self._agent_steps = 0
        return dm_env.restart(self._owned(observation))

    def step(self, action: Any) -> dm_env.TimeStep:
        """Takes `action` and returns the next time step. If no episode is running, it starts one, as dm_env asks."""
        if not self._running:
            return self.reset()
        return self._time_step(*self._advance(action))

    @abc.abstractmethod
    def action_spec(self) -> specs.BoundedArray:
        """Returns an int32 `DiscreteArray`, or a float32 `BoundedArray` of shape [A].

        A Gymnasium environment's integers may also start elsewhere than at 0, or be several. Those have an int32
        `BoundedArray` of shape [] or [K].
        """

    def observation_spec(self) -> dict[str, specs.Array]:
        """Returns the spec of each observation by its key. A subclass with a `state` adds it to this one's."""
        if self.config.obs_type != 'pixels':
            return {}
        return {'pixels': specs.BoundedArray((*self.config.frame_shape, 3), np.uint8, 0, 255, 'pixels')}

    def state_parts(self) -> dict[str, range]:
        """Returns where each of the task's named observations lies in `state`, or {} if there is no `state`."""
        spec = self.observation_spec().get('state')
        return {} if spec is None else {'state': range(spec.shape[0])}

    def physics_state(self) -> np.ndarray | None:
        """Returns a copy of the simulator's state as [P] float64, or None if the task has no physics."""
        return None

    def mask_labels(self) -> tuple[str, ...]:
        """Returns what each value of `segmentation` stands for, or () without `masks`."""
        return ()

    def episode_metadata(self) -> dict[str, Any]:
        """Returns the ints, bools and strings to store with the current or just finished episode, by name."""
        return {'final_observation_valid': self.config.task.terminal_frame_valid or not self._ended_by_termination}

    @abc.abstractmethod
    def _start(self, seed: int) -> Observation:
        """Starts the episode of `seed`, whatever ran before, and returns its first observation."""

    @abc.abstractmethod
    def _advance(self, action: Any) -> tuple[Observation, float, float, bool]:
        """Takes one step. Returns the observation, the reward, the discount and whether the episode is over.

        A termination returns discount 0 and True. Any other step returns 1 and False, even at the time limit, which
        this class applies.
        """

    def _time_step(self, observation: Observation, reward: float, discount: float, last: bool) -> dm_env.TimeStep:
        self._agent_steps += 1
        self._ended_by_termination = discount == 0
        self._running = not last and self._agent_steps < self._max_steps
        step_type = dm_env.StepType.MID if self._running else dm_env.StepType.LAST
        return dm_env.TimeStep(step_type, reward, discount, self._owned(observation))

    def _owned(self, observation: Observation) -> Observation:
        if self._reuses_arrays:
            return {key: np.array(array) for key, array in observation.items()}
        return observation
