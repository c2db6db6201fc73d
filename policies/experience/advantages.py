"""Generalized advantage estimation and reward scaling. Arrays are [T, N]: time, then environments."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_MAX_SCALED_REWARD = 10.0


def generalized_advantages(
    reward: np.ndarray, discount: np.ndarray, value: np.ndarray, next_value: np.ndarray, last: np.ndarray, lam: float
) -> np.ndarray:
    """Returns [T, N] advantages, which range from one-step TD errors at lam=0 to whole returns less the value at 1.

    Args:
        reward: the reward of each step.
        discount: gamma included. It is 0 where the episode terminated, but not at a time limit.
        value: the value of the observation before each step.
        next_value: the value of the next observation in the same episode, so not `value[t + 1]` where `last` is true.
        last: true where the episode ended, for either reason. No later TD error is carried back across an end.
        lam: the lambda of GAE.
    """
    errors = reward + discount * next_value - value
    carried = lam * discount * ~last
    advantages = np.empty_like(errors)
    following = 0.0
    for t in reversed(range(len(errors))):
        advantages[t] = following = errors[t] + carried[t] * following
    return advantages


class RewardScaler:
    """Divides rewards by the running standard deviation of their discounted sum, so values are near 1 in any game."""

    def __init__(self, num_envs: int, gamma: float) -> None:
        self._gamma = gamma
        self._sums = np.zeros(num_envs)
        self._moments = np.zeros(3)  # The count, the total and the total of squares.

    def __call__(self, reward: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Updates the statistics with [T, N] rewards and episode ends, and returns the scaled and clipped rewards."""
        for rewards, ends in zip(reward, last, strict=True):
            self._sums = self._gamma * self._sums + rewards
            self._moments += len(rewards), self._sums.sum(), np.square(self._sums).sum()
            self._sums[ends] = 0
        _, mean, square = self._moments / self._moments[0]
        scaled = reward / np.sqrt(max(square - mean**2, 0) + 1e-8)
        return np.clip(scaled, -_MAX_SCALED_REWARD, _MAX_SCALED_REWARD).astype(np.float32)

    def save(self) -> dict[str, Any]:
        """Returns the running statistics, ready for JSON."""
        return {'sums': self._sums.tolist(), 'moments': self._moments.tolist()}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Restores the statistics that `save` returned."""
        self._sums, self._moments = np.array(state['sums']), np.array(state['moments'])
