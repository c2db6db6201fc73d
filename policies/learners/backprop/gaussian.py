"""Samples of an actor's squashed Gaussian in numpy, with their gradient. `networks.Actor` defines the distribution."""

import math

import numpy as np

from ..networks import MAX_LOG_STD, MIN_LOG_STD, UNIT_STD_LOGIT

_LOG_STD_RANGE = MAX_LOG_STD - MIN_LOG_STD
_CONSTANT = 0.5 * math.log(math.tau) + 2 * math.log(2)


class SquashedSample:
    """A reparameterised sample: tanh(mean + std * noise).

    Args:
        output: the actor's [B, 2A] output, which gives the mean and the std.
        noise: [B, A] standard normal numbers.

    Attributes:
        action: [B, A], in [-1, 1].
        log_prob: its [B] log-density.
    """

    def __init__(self, output: np.ndarray, noise: np.ndarray) -> None:
        size = noise.shape[1]
        self._share = 0.5 + 0.5 * np.tanh(0.5 * (output[:, size:] + UNIT_STD_LOGIT))  # A sigmoid that cannot overflow.
        log_std = MIN_LOG_STD + _LOG_STD_RANGE * self._share
        self._offset = np.exp(log_std) * noise
        sample = output[:, :size] + self._offset
        self.action = np.tanh(sample)
        distance = np.abs(sample)
        squash = 2 * (distance + np.log1p(np.exp(-2 * distance)))  # -log(1 - action^2), but for a constant.
        self.log_prob = (squash - 0.5 * noise * noise - log_std).sum(1) - size * _CONSTANT

    def output_gradient(self, for_action: np.ndarray, for_log_prob: float) -> np.ndarray:
        """Returns a loss's [B, 2A] gradient for `output`, given its gradients for `action` and for each `log_prob`."""
        for_sample = for_action * (1 - self.action * self.action) + 2 * for_log_prob * self.action
        for_log_std = for_sample * self._offset - for_log_prob
        return np.concatenate([for_sample, for_log_std * _LOG_STD_RANGE * self._share * (1 - self._share)], 1)
