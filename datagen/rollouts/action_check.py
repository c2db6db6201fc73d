"""Samples a stored episode's actions again from its policy, and compares them with the stored ones."""

import dataclasses
from typing import Any

import numpy as np
from dm_env import specs

from ..core.episode import Episode
from ..core.exploration import Exploration
from ..core.policy import Deterministic, Distribution
from .actions import make_sampler
from .following import Agreement
from .rollout import Actor, action_generator

# A network computes in float32, and its sums are ordered by the CPU's vector width.
_TOLERANCE = 1e-4  # As a share of 1 + |stored value|.
_OUTPUT_NOISE = 2e-5
_TRIALS = 16


class ActionCheck:
    """Checks that a policy really chose one episode's stored actions.

    The policy is given the stored observations and actions, so a difference at one step cannot reach the next.

    Args:
        actor: runs the policy. Its environment must be in the stored state at each call of `compare`.
        spec: the environment's action spec.
        episode: the stored episode.
        seed: the dataset's seed.
        exploration: the exploration that the episode was collected with.
        exact: tolerate no difference at all.
    """

    def __init__(
        self, actor: Actor, spec: specs.BoundedArray, episode: Episode, seed: int, exploration: Exploration, exact: bool
    ) -> None:
        self._actor = actor
        self._episode = episode
        self._exact = exact
        self._sampler = make_sampler(spec, exploration)
        self._rng = action_generator(seed, episode.metadata['seed'])
        self._state = actor.policy.initial_state()

    def compare(self, step: int) -> dict[str, Agreement]:
        """Compares one step's `action` and `log_prob`, by column name. Call it for every step, in order."""
        episode = self._episode
        assert episode.log_prob is not None
        observation = {key: rows[step] for key, rows in episode.observation.items()}
        last_action = episode.action[step - 1] if step else None
        distribution, self._state = self._actor.decide(observation, self._state, last_action)
        rng_state = self._rng.bit_generator.state
        stored = {'action': episode.action[step], 'log_prob': episode.log_prob[step]}
        found = self._sample(distribution)
        agreements = {name: self._agreement(stored[name], found[name]) for name in stored}
        if self._exact or not _across_a_threshold(stored, found):
            return agreements

        noise_rng = np.random.default_rng(0)
        for _ in range(_TRIALS):
            self._rng.bit_generator.state = rng_state
            found = self._sample(_with_noise(distribution, noise_rng))
            if all(self._agreement(stored[name], found[name]) is not Agreement.DIFFERENT for name in stored):
                return dict.fromkeys(stored, Agreement.ROUNDED)
        return agreements

    def _sample(self, distribution: Distribution) -> dict[str, Any]:
        action, log_prob = self._sampler.sample(distribution, self._rng)
        return {'action': action, 'log_prob': np.float32(log_prob)}

    def _agreement(self, stored: np.ndarray, found: Any) -> Agreement:
        if np.array_equal(stored, found, equal_nan=True):
            return Agreement.EQUAL
        if not self._exact and np.allclose(found, stored, rtol=_TOLERANCE, atol=_TOLERANCE):
            return Agreement.ROUNDED
        return Agreement.DIFFERENT


def _across_a_threshold(stored: dict[str, Any], found: dict[str, Any]) -> bool:
    """Returns whether the samples differ in a way that rounding could cause at a threshold.

    Rounding can tip a sample to the next discrete action, or over the bound past which its `log_prob` is NaN.
    """
    other_choice = stored['action'].dtype.kind == 'i' and np.any(stored['action'] != found['action'])
    return bool(other_choice or np.isnan(stored['log_prob']) != np.isnan(found['log_prob']))


def _with_noise(distribution: Distribution, rng: np.random.Generator) -> Distribution:
    """Returns the distribution with its logits or its mean moved about as far as rounding could move them."""
    if isinstance(distribution, Deterministic) and distribution.action.dtype.kind in 'iu':
        return distribution
    moved = {
        name: values + rng.normal(0, _OUTPUT_NOISE, values.shape)
        for name, values in vars(distribution).items()
        if name != 'std'
    }
    return dataclasses.replace(distribution, **moved)
