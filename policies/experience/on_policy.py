"""The data source of on-policy learners: each new rollout is served in shuffled minibatches, then dropped."""

import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..learners.learner import Batch, Learner
from ..settings.experience import RolloutSettings
from .advantages import RewardScaler, generalized_advantages
from .collector import Collector


class RolloutSource:
    """Serves batches of `observation`, `last_action`, `advantage`, `value_target` and all that `act` returned."""

    def __init__(self, collector: Collector, settings: RolloutSettings, seed: int) -> None:
        self._collector = collector
        self._settings = settings
        self._seed = seed
        self._scaler = RewardScaler(settings.num_envs, settings.discount)

    @property
    def steps(self) -> int:
        """The agent steps so far."""
        return self._collector.steps

    def advance(self, learner: Learner) -> Iterator[Batch]:
        """Collects one rollout, and yields its minibatches for each epoch."""
        rollout = {key: column.reshape(-1, *column.shape[2:]) for key, column in self._roll_out(learner).items()}
        rng = np.random.default_rng([self._seed, self.steps])
        for _ in range(self._settings.epochs):
            for rows in np.array_split(rng.permutation(len(rollout['value'])), self._settings.minibatches):
                yield {key: column[rows] for key, column in rollout.items()}

    def take_returns(self) -> list[float]:
        """Returns the returns of the episodes that have ended since the last call."""
        return self._collector.take_returns()

    def save(self, store: pathlib.Path) -> dict[str, Any]:
        """Returns the state for JSON."""
        return {'collector': self._collector.save(), 'scaler': self._scaler.save()}

    def restore(self, state: Mapping[str, Any], store: pathlib.Path) -> None:
        """Restores the state that `save` returned."""
        self._collector.restore(state['collector'])
        self._scaler.restore(state['scaler'])

    def _roll_out(self, learner: Learner) -> dict[str, np.ndarray]:
        """Collects one rollout, and returns its [T, N, ...] arrays with the advantages and value targets."""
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
                reward[t, n] = episode.rewards[-1]
                discount[t, n] = episode.discounts[-1]
                last[t, n] = episode.ended
                if episode.ended and episode.discounts[-1]:  # A time limit, so bootstrap from the last observation.
                    final = collector.spaces.input_of(episode.observations[-1])
                    final_value[t, n] = learner.act(final[None])['value'][0]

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
