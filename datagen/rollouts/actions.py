"""Samples actions from a policy's distribution, with their log-probability under the whole behaviour policy.

The arithmetic is on plain floats, which for so few numbers are several times faster than numpy.
"""

import bisect
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from dm_env import specs

from ..core.choices import Choices, is_discrete
from ..core.errors import UsageError, require
from ..core.exploration import Exploration
from ..core.policy import Categorical, ClippedNormal, Deterministic, Distribution, SquashedNormal, Uniform

_LOG_SQRT_TAU = 0.5 * math.log(math.tau)
_NOISE_NEEDS_FLOATS = '`action_noise` applies to continuous actions; use `epsilon` for this task.'
_NOT_FINITE = 'The policy gave numbers that are not finite; its weights are damaged, so use another checkpoint.'


class DiscreteSampler:
    """Samples one of `spec.num_values` actions, with `exploration` applied."""

    def __init__(self, spec: specs.DiscreteArray, exploration: Exploration) -> None:
        require(not exploration.action_noise, _NOISE_NEEDS_FLOATS)
        self._count = spec.num_values
        self._exploration = exploration

    def sample(self, distribution: Distribution, rng: np.random.Generator) -> tuple[Any, float]:
        """Returns an action as an int, and its log-probability."""
        if isinstance(distribution, Uniform):
            return int(rng.random() * self._count), -math.log(self._count)
        if isinstance(distribution, Deterministic):
            distribution = self._certain_of(distribution.action)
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

    def _certain_of(self, action: np.ndarray) -> Categorical:
        """Returns the distribution that always gives `action`."""
        if action.shape != () or action.dtype.kind not in 'iu' or not 0 <= action < self._count:
            raise UsageError(
                f'The policy returned {action.tolist()!r}, but an action here is one integer from 0 to '
                f'{self._count - 1}.'
            )
        return Categorical(np.where(np.arange(self._count) == action, 0.0, -np.inf))


class IntegerSampler:
    """Samples actions that are several integers, or that do not count from 0, with `exploration` applied.

    Only logits have an entry for each combination of integers. A random or a fixed action takes no longer to sample
    when there are billions.
    """

    def __init__(self, spec: specs.BoundedArray, exploration: Exploration) -> None:
        require(not exploration.action_noise, _NOISE_NEEDS_FLOATS)
        self._choices = Choices(spec)
        self._exploration = exploration

    def sample(self, distribution: Distribution, rng: np.random.Generator) -> tuple[Any, float]:
        """Returns an int32 action in the spec's shape, and its log-probability."""
        choices = self._choices
        log_uniform = -math.log(choices.count)
        if isinstance(distribution, Uniform):
            return self._uniform(rng), log_uniform
        if not isinstance(distribution, Deterministic):
            choices.require_few()
            by_index = DiscreteSampler(specs.DiscreteArray(choices.count), self._exploration)
            index, log_prob = by_index.sample(distribution, rng)
            return choices.action(index), log_prob

        given = distribution.action
        fits = given.shape == choices.spec.shape and given.dtype.kind in 'iu'
        if not fits or not np.all((choices.low <= given) & (given <= choices.high)):
            raise UsageError(
                f'The policy returned {given.tolist()!r}, but actions here are integers from {choices.low.tolist()} to '
                f'{choices.high.tolist()}.'
            )
        epsilon = self._exploration.epsilon
        action = self._uniform(rng) if rng.random() < epsilon else given.astype(np.int32)
        if epsilon < 1 and np.array_equal(action, given):
            return action, math.log(1 - epsilon + epsilon * math.exp(log_uniform))
        return action, math.log(epsilon) + log_uniform

    def _uniform(self, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(rng.integers(self._choices.low, self._choices.high, endpoint=True), np.int32)


class ContinuousSampler:
    """Samples an action within the bounds of `spec`, with `exploration` applied.

    A policy's normal distribution is over normalized actions, whose bounds are -1 and 1.
    """

    def __init__(self, spec: specs.BoundedArray, exploration: Exploration) -> None:
        self._shape = spec.shape
        low = np.broadcast_to(spec.minimum, spec.shape).tolist()
        high = np.broadcast_to(spec.maximum, spec.shape).tolist()
        self._low = np.array(low, np.float32)
        self._high = np.array(high, np.float32)
        # The centre and the half-width of each dimension.
        self._ranges = [((top + bottom) / 2, (top - bottom) / 2) for bottom, top in zip(low, high, strict=True)]
        self._log_half = sum(math.log(half) for _, half in self._ranges)
        self._log_uniform = -self._log_half - len(low) * math.log(2)
        self._exploration = exploration

    def sample(self, distribution: Distribution, rng: np.random.Generator) -> tuple[Any, float]:
        """Returns an [A] float32 action and its log-density, which is NaN where the action has a point mass."""
        if isinstance(distribution, Uniform):
            return self._unnormalize(rng.uniform(-1, 1, self._shape).tolist()), self._log_uniform
        if isinstance(distribution, Deterministic):
            return self._explore_around(distribution.action, rng)
        if not isinstance(distribution, SquashedNormal | ClippedNormal) or distribution.mean.shape != self._shape:
            raise UsageError(f'The policy must give {self._shape[0]} continuous actions; it was made for another task.')
        exploration = self._exploration
        mean = distribution.mean.tolist()
        own_std = distribution.std.tolist()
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

    def _explore_around(self, given: np.ndarray, rng: np.random.Generator) -> tuple[Any, float]:
        """Returns the given action as float32, unless `action_noise` or `epsilon` changes it, and its log-density."""
        if given.shape != self._shape:
            raise UsageError(
                f'The policy returned an action of shape {given.shape}, but the environment takes shape {self._shape}.'
            )
        action = given.astype(np.float32)
        if not np.all((self._low <= action) & (action <= self._high)):  # NaN fails too.
            raise UsageError(
                f'The policy returned the action {action.tolist()}, but actions must be from {self._low.tolist()} to '
                f'{self._high.tolist()}. Clip it with `np.clip`, or rescale it.'
            )
        exploration = self._exploration
        if exploration.action_noise:
            mean = [(x - center) / half for x, (center, half) in zip(action.tolist(), self._ranges, strict=True)]
            return self.sample(ClippedNormal(np.array(mean), np.zeros(self._shape)), rng)
        if exploration.epsilon and rng.random() < exploration.epsilon:
            action, _ = self.sample(Uniform(), rng)
        return action, self._log_uniform if exploration.epsilon == 1 else math.nan  # A single action has no density.

    def _unnormalize(self, units: Iterable[float]) -> np.ndarray:
        return np.array([center + half * x for (center, half), x in zip(self._ranges, units, strict=True)], np.float32)

    def _log_prob(self, raw: list[float], mean: list[float], std: list[float], squashed: bool) -> float:
        """Returns an action's log-density under the mixture of the policy and epsilon's uniform distribution.

        It works from `raw`, the sample before the squash, which float32 tanh would lose where it saturates.
        """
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


def make_sampler(
    spec: specs.BoundedArray, exploration: Exploration
) -> DiscreteSampler | IntegerSampler | ContinuousSampler:
    """Returns the sampler for an action `spec`. Its `sample(distribution, rng)` gives an action and its log_prob."""
    if isinstance(spec, specs.DiscreteArray):
        return DiscreteSampler(spec, exploration)
    if is_discrete(spec):
        return IntegerSampler(spec, exploration)
    return ContinuousSampler(spec, exploration)
