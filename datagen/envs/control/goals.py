"""Rewrites a task's states and rewards for another goal, as hindsight relabelling needs.

States are [..., S], as in `observation['state']`.
"""

import dataclasses

import numpy as np

_LINK = 0.12  # The length of each of the arm's two links.
_FINGER_RADIUS = 0.01


@dataclasses.dataclass(frozen=True)
class Reacher:
    """Reacher's goals. Its state is two joint angles, the vector from the finger to the target, and two velocities."""

    target_radius: float

    def achieved(self, state: np.ndarray) -> np.ndarray:
        """Returns [..., 2], where the finger is."""
        angles = np.cumsum(state[..., :2], -1)
        return _LINK * np.stack([np.cos(angles).sum(-1), np.sin(angles).sum(-1)], -1)

    def with_goal(self, state: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Returns `state` as it would be observed with the target at `goal` [..., 2]."""
        return np.concatenate([state[..., :2], goal - self.achieved(state), state[..., 4:]], -1)

    def reward(self, state: np.ndarray) -> np.ndarray:
        """Returns the reward of one simulator step that ends in `state`: true where the finger touches the target."""
        return np.linalg.norm(state[..., 2:4], axis=-1) <= self.target_radius + _FINGER_RADIUS


GOAL_FORMS = {'reacher-easy': Reacher(0.05), 'reacher-hard': Reacher(0.015)}
