"""Fresh rollouts, served in shuffled minibatches for a few epochs and then dropped."""

import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..learners.learner import Batch, Learner
from ..settings.experience import RolloutSettings
from .advantages import RewardScaler, generalized_advantages
from .collector import Collector


class RolloutSource:
    """A batch holds `observation`, `last_action`, `advantage`, `value_target` and all that `act` returned."""

    def __init__(self, collector: Collector, settings: RolloutSettings, seed: int) -> None:
        self._collector, self._settings, self._seed = collector, settings, seed
        self._scaler = RewardScaler(settings.num_envs, settings.discount)

    @property
    def steps(self) -> int:
        return self._collector.steps

    def advance(self, learner: Learner) -> Iterator[Batch]:
        rollout = {key: column.reshape(-1, *column.shape[2:]) for key, column in self._roll_out(learner).items()}
        rng = np.random.default_rng([self._seed, self.steps])
        for _ in range(self._settings.epochs):
            for rows in np.array_split(rng.permutation(len(rollout['value'])), self._settings.minibatches):
                yield {key: column[rows] for key, column in rollout.items()}

    def take_returns(self) -> list[float]:
        return self._collector.take_returns()

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        return {'collector': self._collector.save(), 'scaler': self._scaler.save()}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        self._collector.restore(state['collector'])
        self._scaler.restore(state['scaler'])

    def _roll_out(self, learner: Learner) -> dict[str, np.ndarray]:
        """Returns [T, N, ...] arrays."""
        collector, settings = self._collector, self._settings
        shape = (settings.rollout_length, settings.num_envs)
        reward, discount, final_value = np.zeros((3, *shape), np.float32)
        last = np.zeros(shape, bool)
        rows = []
        for t in range(settings.rollout_length):
            observation = collector.observe()
            row = {key: np.asarray(value) for key, value in learner.act(observation).items()}
            rows.append(row | {'observation': observation, 'last_action': collector.last_actions()})
            for n, episode in enumerate(collector.step(row['action'], row.get('log_prob'))):
                reward[t, n], discount[t, n], last[t, n] = episode.rewards[-1], episode.discounts[-1], episode.ended
                if episode.ended and episode.discounts[-1]:  # A time limit: the future still counts.
                    final_value[t, n] = learner.act(episode.observations[-1][collector.spaces.seen][None])['value'][0]

        rollout = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        value = rollout['value']
        following = np.concatenate([value[1:], np.asarray(learner.act(collector.observe())['value'])[None]])
        if settings.normalize_rewards:
            reward = self._scaler(reward, last)
        next_value = np.where(last, final_value, following)
        advantage = generalized_advantages(
            reward, settings.discount * discount, value, next_value, last, settings.gae_lambda
        )
        return rollout | {'advantage': advantage, 'value_target': advantage + value}
