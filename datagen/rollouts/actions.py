"""Draws actions from a policy's distribution, with their log-probability under the whole behaviour policy.

The arithmetic is on plain floats, which for so few numbers are several times faster than numpy.
"""

import bisect
import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from dm_env import specs

from ..core.errors import UsageError, require
from ..core.policy import Categorical, ClippedNormal, Distribution, SquashedNormal, Uniform

_LOG_SQRT_TAU = 0.5 * math.log(math.tau)
_NOT_FINITE = 'The policy gave numbers that are not finite; its weights are damaged, so use another checkpoint.'


@dataclasses.dataclass(frozen=True)
class Exploration:
    """Changes to a policy's distribution, in the order that they apply.

    Attributes:
        greedy: take the most likely action.
        action_noise: the std of Gaussian noise added before the squash or the clip, where the bounds are -1 and 1.
        epsilon: the chance of a uniform action.
    """

    greedy: bool = False
    action_noise: float = 0.0
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        require(0 <= self.epsilon <= 1, f'epsilon must be from 0 to 1; got {self.epsilon}.')
        require(0 <= self.action_noise < math.inf, f'action_noise must be 0 or more; got {self.action_noise}.')


class DiscreteSampler:
    def __init__(self, spec: specs.DiscreteArray, exploration: Exploration) -> None:
        require(not exploration.action_noise, 'action_noise applies to continuous actions; use --epsilon in Procgen.')
        self._count = spec.num_values
        self._exploration = exploration

    def sample(self, distribution: Distribution, rng: np.random.Generator) -> tuple[Any, float]:
        if isinstance(distribution, Uniform):
            return int(rng.random() * self._count), -math.log(self._count)
        if not isinstance(distribution, Categorical) or distribution.logits.shape != (self._count,):
            raise UsageError(f'The policy must give logits for {self._count} actions; it was made for another task.')
        logits = distribution.logits.tolist()
        peak = max(logits)
        weights = [math.exp(logit - peak) for logit in logits]
        require(math.isfinite(sum(weights)), _NOT_FINITE)
        if self._exploration.greedy:
            weights = [float(index == logits.index(peak)) for index in range(self._count)]
        if epsilon := self._exploration.epsilon:
            factor = (1 - epsilon) / sum(weights)
            weights = [weight * factor + epsilon / self._count for weight in weights]
        bounds = list(itertools.accumulate(weights))
        action = bisect.bisect_right(bounds, rng.random() * bounds[-1])  # The product stays below the total.
        return action, math.log(weights[action] / bounds[-1])


class ContinuousSampler:
    def __init__(self, spec: specs.BoundedArray, exploration: Exploration) -> None:
        self._shape = spec.shape
        low, high = (np.broadcast_to(bound, spec.shape).tolist() for bound in (spec.minimum, spec.maximum))
        self._ranges = [((top + bottom) / 2, (top - bottom) / 2) for bottom, top in zip(low, high, strict=True)]
        self._log_half = sum(math.log(half) for _, half in self._ranges)
        self._log_uniform = -self._log_half - len(low) * math.log(2)
        self._exploration = exploration

    def sample(self, distribution: Distribution, rng: np.random.Generator) -> tuple[Any, float]:
        if isinstance(distribution, Uniform):
            return self._unnormalize(rng.uniform(-1, 1, self._shape).tolist()), self._log_uniform
        if not isinstance(distribution, SquashedNormal | ClippedNormal) or distribution.mean.shape != self._shape:
            raise UsageError(f'The policy must give {self._shape[0]} continuous actions; it was made for another task.')
        exploration, mean, own_std = self._exploration, distribution.mean.tolist(), distribution.std.tolist()
        require(not min(own_std) < 0, 'The policy gave a std below 0; if that is its logarithm, take np.exp of it.')
        std = [math.hypot(0 if exploration.greedy else each, exploration.action_noise) for each in own_std]
        require(math.isfinite(sum(mean) + sum(std)), _NOT_FINITE)
        squashed = isinstance(distribution, SquashedNormal)
        if exploration.epsilon and rng.random() < exploration.epsilon:
            units = rng.uniform(-1 + 1e-12, 1, self._shape)
            raw = (np.arctanh(units) if squashed else units).tolist()
        else:
            noise = rng.standard_normal(self._shape).tolist()
            raw = [center + spread * each for center, spread, each in zip(mean, std, noise, strict=True)]
        units = map(math.tanh, raw) if squashed else (max(-1.0, min(x, 1.0)) for x in raw)
        return self._unnormalize(units), self._log_prob(raw, mean, std, squashed)

    def _unnormalize(self, units: Iterable[float]) -> np.ndarray:
        return np.array([center + half * x for (center, half), x in zip(self._ranges, units, strict=True)], np.float32)

    def _log_prob(self, raw: list[float], mean: list[float], std: list[float], squashed: bool) -> float:
        """Works from the sample before the squash, which float32 tanh would lose where it saturates."""
        epsilon = self._exploration.epsilon
        if epsilon == 1:
            return self._log_uniform
        if min(std) <= 0 or (not squashed and max(map(abs, raw)) >= 1):  # Such an action has a mass, not a density.
            return math.nan
        total = -self._log_half
        for x, center, spread in zip(raw, mean, std, strict=True):
            # log(1 - tanh(x)^2)
            log_slope = 2 * (math.log(2) - abs(x) - math.log1p(math.exp(-2 * abs(x)))) if squashed else 0.0
            total -= 0.5 * ((x - center) / spread) ** 2 + math.log(spread) + _LOG_SQRT_TAU + log_slope
        if epsilon:
            return float(np.logaddexp(math.log1p(-epsilon) + total, math.log(epsilon) + self._log_uniform))
        return total


def make_sampler(spec: specs.BoundedArray, exploration: Exploration) -> DiscreteSampler | ContinuousSampler:
    """Its `sample(distribution, rng)` returns an action for the environment, and the action's log-probability."""
    if isinstance(spec, specs.DiscreteArray):
        return DiscreteSampler(spec, exploration)
    return ContinuousSampler(spec, exploration)
