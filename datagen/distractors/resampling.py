"""Resamples other distractors many times in an episode, so that a policy can learn to see past them.

An episode otherwise shows one camera pose, palette and background, so a long run would meet only a few hundred.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.seeds import MAX_SEED
from ..rendering.distractor import Camera, Distractor, Overrides, combined_overrides, reset_all
from .background import BackgroundDistractor
from .backgrounds import procedural
from .backgrounds.library import Backgrounds
from .backgrounds.varied import VariedClip

_SAMPLES_PER_SCENE = 8  # Building a new procedural scene costs as much as twenty steps.


class ResamplingDistractor:
    """Resets `distractors` with a new seed for every `period`-th observation.

    It counts observations by the calls to `advance`, so the `View` that renders with it must call that at every step.

    Args:
        distractors: the distractors to resample, by name.
        period: the number of observations that share one sample.
        dynamic: whether the distractors also advance between two samples.
        new_clips: replace the built-in clips of the 'background' distractor with ever new clips of the same kind, so
            that the built-in ones stay unseen for evaluation.
    """

    def __init__(self, distractors: Mapping[str, Distractor], period: int, dynamic: bool, new_clips: bool) -> None:
        self._distractors = dict(distractors)
        self._period = period
        self._dynamic = dynamic
        self._new_clips = new_clips and isinstance(distractors.get('background'), BackgroundDistractor)

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        self._physics = physics
        self._camera = camera
        self._rng = rng
        self._steps = 0
        self._resample()

    def advance(self, simulator_steps: int) -> None:
        self._steps += 1
        if self._steps % self._period == 0:
            self._resample()
        elif self._dynamic:
            for distractor in self._distractors.values():
                distractor.advance(simulator_steps)

    def overrides(self) -> Overrides:
        return combined_overrides(self._distractors)

    def _resample(self) -> None:
        """Resets every distractor with a new seed.

        A new background is a random crop and recolouring of one procedural clip. That clip, whose index is `_scene`,
        is replaced only now and then, because making one is slow.
        """
        if (self._steps // self._period) % _SAMPLES_PER_SCENE == 0:
            self._scene = int(self._rng.integers(procedural.CLIPS, MAX_SEED))
        seed = int(self._rng.integers(MAX_SEED))
        if self._new_clips:
            clip = VariedClip(procedural.ProceduralClip(self._scene), np.random.default_rng(seed))
            self._distractors['background'] = BackgroundDistractor(Backgrounds('procedural', [clip]))
        reset_all(self._distractors, self._physics, self._camera, seed)
