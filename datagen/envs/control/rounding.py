"""Repeats a MuJoCo step or frame with noise in its last bits, to show how far rounding can move it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...rendering.view import View
from ..env import Observation

_TRIALS = 16  # A value on a threshold falls on the same side in every trial once in 65,536 times.
_STATE_NOISE = 1e-14
_NOISY_SIMULATOR_STEPS = 2048  # How long noise is tried before a value counts as different.
_POSE_NOISE = 1e-11  # A moving camera's position is not stored, so its rounding adds up over an episode.
_POSES = (
    'cam_xpos', 'cam_xmat', 'geom_xpos', 'geom_xmat', 'site_xpos', 'site_xmat', 'light_xpos', 'light_xdir', 'wrap_xpos',
)  # fmt: skip


def noisy_outcomes(
    physics: Any,
    state: np.ndarray,
    warm_start: np.ndarray,
    step: Callable[[Any], tuple[float, np.ndarray]],
    repeat: int,
) -> Iterator[dict[str, np.ndarray]]:
    """Takes one step many times, on a copy of `physics`, from starts with noise in their last bits.

    Args:
        state: the state before the step.
        warm_start: the solver's warm start before the step.
        step: takes the step in the physics that it is given, and returns the reward and the state observation.
        repeat: how many simulator steps that is.

    Yields:
        After each batch of trials, all outcomes so far as [trials, ...] arrays by column name. The first batch explains
        most differences, but collisions of meshes and ellipsoids have rare outcomes too.
    """
    physics = physics.copy(share_model=True)
    rng = np.random.default_rng(0)
    outcomes: dict[str, list[Any]] = {'physics': [], 'reward': [], 'observation/state': []}
    for _ in range(max(1, _NOISY_SIMULATOR_STEPS // (_TRIALS * repeat))):
        for _ in range(_TRIALS):
            physics.set_state(state + rng.normal(0, _STATE_NOISE * (1 + np.abs(state))))
            physics.forward()
            physics.data.qacc_warmstart[:] = warm_start
            reward, observation = step(physics)
            outcomes['physics'].append(physics.get_state())
            outcomes['reward'].append(reward)
            outcomes['observation/state'].append(observation)
        yield {name: np.array(values) for name, values in outcomes.items()}


def noisy_frames(physics: Any, view: View) -> list[Observation]:
    """Renders the current state several times with noise in the last bits of every pose, then restores them."""
    rng = np.random.default_rng(0)
    poses = [getattr(physics.data, name) for name in _POSES]
    originals = [pose.copy() for pose in poses]
    frames = []
    for _ in range(_TRIALS):
        for pose, original in zip(poses, originals, strict=True):
            pose[:] = original + rng.normal(0, _POSE_NOISE, pose.shape)
        frames.append(view.render())
    for pose, original in zip(poses, originals, strict=True):
        pose[:] = original
    return frames
