"""Steps several environments side by side, and starts a new episode wherever one ends."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...datagen.env import Env, Observation
from ...datagen.seeds import Purpose, episode_seed
from ..spaces import Spaces


@dataclasses.dataclass
class Trajectory:
    """An episode so far: one more observation than actions, frames stacked, actions as the learner gave them."""

    episode_id: int
    observations: list[Observation]
    actions: list[np.ndarray] = dataclasses.field(default_factory=list)
    rewards: list[float] = dataclasses.field(default_factory=list)
    discounts: list[float] = dataclasses.field(default_factory=list)
    ended: bool = False


class Collector:
    def __init__(self, envs: Sequence[Env], seed: int) -> None:
        self.spaces = Spaces.of(envs[0])
        self.config = envs[0].config
        self.steps = 0
        self._envs, self._seed = envs, seed
        self._returns: list[float] = []
        self._running = [self._start(env, episode_id) for episode_id, env in enumerate(envs)]
        self._episodes = len(envs)

    def observe(self) -> np.ndarray:
        """Returns [N, ...], what the policy sees now in each environment."""
        return np.array([each.observations[-1][self.spaces.seen] for each in self._running])

    def step(self, actions: np.ndarray) -> list[Trajectory]:
        """Returns the episode that each of the [N] actions went into. One that has ended keeps its last observation."""
        stepped = list(self._running)
        for index, (env, trajectory, action) in enumerate(zip(self._envs, stepped, actions, strict=True)):
            self._play(env, trajectory, action)
            if trajectory.ended:
                self._returns.append(sum(trajectory.rewards))
                self._running[index] = self._start(env, self._episodes)
                self._episodes += 1
        self.steps += len(stepped)
        return stepped

    def take_returns(self) -> list[float]:
        returns, self._returns = self._returns, []
        return returns

    def save(self) -> dict[str, Any]:
        """An episode is a function of its seed and its actions, so those stand in for the simulator's state."""
        running = [{'id': each.episode_id, 'actions': np.array(each.actions).tolist()} for each in self._running]
        return {'steps': self.steps, 'episodes': self._episodes, 'running': running}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.steps, self._episodes = state['steps'], state['episodes']
        for index, (env, saved) in enumerate(zip(self._envs, state['running'], strict=True)):
            self._running[index] = self._start(env, saved['id'])
            for action in np.array(saved['actions'], self.spaces.action.dtype):
                self._play(env, self._running[index], action)

    def _start(self, env: Env, episode_id: int) -> Trajectory:
        return Trajectory(episode_id, [env.reset(episode_seed(self._seed, Purpose.LEARNING, episode_id)).observation])

    def _play(self, env: Env, trajectory: Trajectory, action: np.ndarray) -> None:
        time_step = env.step(self.spaces.stretch(action))
        trajectory.observations.append(time_step.observation)
        trajectory.actions.append(action)
        trajectory.rewards.append(time_step.reward)
        trajectory.discounts.append(time_step.discount)
        trajectory.ended = time_step.last()
