"""A suite with no physics and discrete actions, whose environment writes every frame into the same array."""

import numpy as np
from dm_env import specs

from pixelroll import datagen


class GuessEnv(datagen.Env):
    """Shows a digit as the frame's brightness, and pays for naming it. The digit 0 ends the episode."""

    def __init__(self, config):
        super().__init__(config)
        self._frame = np.zeros((config.image_size, config.image_size, 3), np.uint8)

    def action_spec(self):
        return specs.DiscreteArray(10)

    def _start(self, seed):
        self._rng = np.random.default_rng(seed)
        return self._show_digit()

    def _advance(self, action):
        reward = float(action == self._digit)
        observation = self._show_digit()
        return observation, reward, float(self._digit != 0), self._digit == 0

    def _show_digit(self):
        self._digit = int(self._rng.integers(10))
        self._frame[:] = 25 * self._digit
        return {'pixels': self._frame}


class GuessSuite:
    def describe(self, name, options):
        return datagen.TaskInfo(
            key='guess', suite='guess', discrete=True, simulator_steps=8, extra_options=('image_size',)
        )

    def open(self, config):
        return GuessEnv(config)

    def fingerprint(self, task):
        return {}


suite = GuessSuite()
