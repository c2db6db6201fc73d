"""V-D4RL's fixed distractors (Lu et al. 2023): one camera, one set of colours and one background for all episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..rendering.distractor import Camera, Distractor, Overrides, combined_overrides, reset_all

_SEEDS = {'fixed_easy': 1, 'fixed_medium': 2, 'fixed_hard': 3}  # Each picks another clip.


class FixedDistractor:
    """Resets `distractors` with the same seed in every episode, and never advances them.

    Args:
        distractors: the distractors to hold still, by name.
        mode: the mode's name. The seed follows from it alone, so every dataset of one mode and task looks the same.
    """

    def __init__(self, distractors: Mapping[str, Distractor], mode: str) -> None:
        self._distractors = distractors
        self._seed = _SEEDS[mode]

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        reset_all(self._distractors, physics, camera, self._seed)

    def advance(self, simulator_steps: int) -> None:
        pass

    def overrides(self) -> Overrides:
        return combined_overrides(self._distractors)
