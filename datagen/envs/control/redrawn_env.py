"""An environment for learning to see past distractors: it draws new ones many times in an episode.

An episode otherwise shows one camera, palette and background, so a long run would meet only a few hundred of them.
"""

import numpy as np

from ...core.config import EnvConfig
from ...core.seeds import MAX_SEED, Stream, generator
from ...distractors.backgrounds import procedural
from ...distractors.backgrounds.library import Backgrounds
from ...distractors.backgrounds.varied import VariedClip
from ..env import Observation
from .control_env import ControlEnv

_DRAWS_PER_SCENE = 8  # A new scene costs as much as twenty steps.


class RedrawnEnv(ControlEnv):
    """Redraws for the observations at multiples of `period`. Its episodes are pure functions of their seeds too.

    In place of the built-in clips it shows ever new ones of their kind, so that those stay unseen, for evaluation.
    """

    def __init__(self, config: EnvConfig, period: int) -> None:
        super().__init__(config)
        self._period = period
        self._rng = generator(Stream.REDRAWS)
        self._observations = self._scene = 0

    def _start(self, seed: int) -> Observation:
        self._rng, self._observations = generator(Stream.REDRAWS, seed), 0
        return super()._start(seed)

    def _observe(self) -> Observation:
        draws, since = divmod(self._observations, self._period)
        self._observations += 1
        if not since:
            if draws % _DRAWS_PER_SCENE == 0:
                self._scene = int(self._rng.integers(procedural.CLIPS, MAX_SEED))
            seed = int(self._rng.integers(MAX_SEED))
            self.view(self.config).redraw(seed, None if self.config.background_dir else self._backgrounds(seed))
        return super()._observe()

    def _backgrounds(self, seed: int) -> Backgrounds:
        clip = VariedClip(procedural.ProceduralClip(self._scene), np.random.default_rng(seed))
        return Backgrounds('procedural', [clip])
