"""Goal forms of tasks: what a state has achieved, the same state under another goal, and its reward.

States are [..., S], as in `observation['state']`.
"""

import dataclasses

import numpy as np

_LINK, _FINGER_RADIUS = 0.12, 0.01


@dataclasses.dataclass(frozen=True)
class Reacher:
    """The state is two joint angles, the way from the finger to the target, and two velocities."""

    target_radius: float

    def achieved(self, state: np.ndarray) -> np.ndarray:
        """Returns [..., 2], where the finger is."""
        angles = np.cumsum(state[..., :2], -1)
        return _LINK * np.stack([np.cos(angles).sum(-1), np.sin(angles).sum(-1)], -1)

    def with_goal(self, state: np.ndarray, goal: np.ndarray) -> np.ndarray:
        return np.concatenate([state[..., :2], goal - self.achieved(state), state[..., 4:]], -1)

    def reward(self, state: np.ndarray) -> np.ndarray:
        """For one simulator step that ends in this state."""
        return np.linalg.norm(state[..., 2:4], axis=-1) <= self.target_radius + _FINGER_RADIUS


GOAL_FORMS = {'reacher-easy': Reacher(0.05), 'reacher-hard': Reacher(0.015)}
