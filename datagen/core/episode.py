"""The `Episode` class: one episode's arrays, the same for every storage format."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """One episode: T actions and T+1 observations.

    Row t holds an observation, the action taken on it and the reward that follows. `len(episode)` is T.

    Attributes:
        observation: any of `pixels` [T+1, H, W, 3] uint8, unstacked; `state` [T+1, S] float32; `segmentation`
            [T+1, H, W] uint8; `depth` [T+1, H, W] float32 metres; and for another camera `pixels_<camera>`.
        action: [T, A] float32, [T] int32 or [T, K] int32, exactly what the environment received.
        reward: [T] float32, raw, summed over the action repeat.
        discount: [T] float32; 0 only where the episode terminated, so 1 at a time limit.
        n_step_return: [T] float32, the sum over k < m of gamma^k reward[t+k], with m = min(n, T-t).
        n_step_discount: [T] float32, gamma^m, or 0 if the window ends in termination.
        metadata: `episode_id`, `seed`, `policy`, `final_observation_valid`; in Procgen also `level_seed` and
            `level_complete`; and a Gymnasium environment's text observations as `text_<key>`.
        log_prob: [T] float32 under the behaviour policy, exploration included. NaN where the action has no
            density, and None if the source did not record it.
        physics: [T+1, P] float64, MuJoCo's state; None outside the Control Suite.
    """

    observation: Mapping[str, np.ndarray]
    action: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    n_step_return: np.ndarray
    n_step_discount: np.ndarray
    metadata: Mapping[str, Any]
    log_prob: np.ndarray | None = None
    physics: np.ndarray | None = None

    @property
    def terminated(self) -> bool:
        """Whether the episode reached a terminal state, so that no value is bootstrapped after it."""
        return bool(self.discount[-1] == 0)

    @property
    def truncated(self) -> bool:
        """Whether the episode was cut off, for example by a time limit."""
        return not self.terminated

    def __len__(self) -> int:
        return len(self.action)

    def __repr__(self) -> str:
        end = 'terminated' if self.terminated else 'truncated'
        return (
            f'Episode(id={self.metadata.get("episode_id")}, {len(self)} steps, return {self.reward.sum():.1f}, {end})'
        )
