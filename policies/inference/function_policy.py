"""Makes a policy of a plain function from the observation dict to an action."""

import functools
import pickle
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...datagen.core import policy as protocol
from ...datagen.core.errors import UsageError, describe, require
from ...datagen.core.policy import Distribution, PolicySpec
from .code_digest import digest_of

PolicyFunction = Callable[[dict[str, np.ndarray]], Any]

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_TRIALS = 60
_TRIALS_WITH_MEMORY = 2000  # A step counter may change the action only late in an episode.
_HOW_TO_EXPLORE = (
    'For random actions, use `epsilon` or `action_noise`, or return a distribution such as '
    "`datagen.Categorical(logits)` or `datagen.ClippedNormal(mean, std)`, which is sampled from the episode's seed."
)


class FunctionPolicy:
    """A policy that calls a function on each observation.

    The function gets the environment's `state` and stacked `pixels`, where it has them. It returns an action in the
    environment's own units, or a distribution over actions.

    Args:
        function: the user's function.
        watch_generators: raise an error at any step in which the function samples a random number.

    Attributes:
        contents: every object that the function uses, directly or not.
    """

    def __init__(self, function: PolicyFunction, watch_generators: bool = False) -> None:
        self.spec = PolicySpec(observation='all')
        self.name = _name_of(function)
        self.function = function
        self._watch_generators = watch_generators
        self._failure: Exception | None = None
        try:  # Now, because calls may fill a cache that the function has captured.
            self._digest, self.contents = digest_of(function)
        except Exception as error:  # Evaluation needs no digest, so this is an error only once the digest is read.
            self._digest, self.contents = '', []
            self._failure = error
        self._generators = [each for each in self.contents if isinstance(each, _GENERATORS)]

    @property
    def digest(self) -> str:
        """The SHA-256 of the function's code and of the values that it uses."""
        if self._failure:
            raise not_portable(self.name, self._failure) from self._failure
        return self._digest

    @property
    def label(self) -> str:
        """The function's name, with the start of its digest to tell it from other functions of that name."""
        return f'{self.name}-{self._digest[:8]}' if self._digest else self.name

    def initial_state(self) -> None:
        """Returns None, because a function has no memory."""
        return None

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        """Returns the function's answer as a distribution, and None as the next state."""
        answer = self._call_watched(observation) if self._watch_generators else self._call(observation)
        return answer, None

    def check_repeatable(self, observations: Sequence[Mapping[str, np.ndarray]]) -> None:
        """Raises `UsageError` unless the function's answer depends on the observation alone.

        Args:
            observations: two different observations, which are given to the function many times in varying order.
        """
        expected = [_as_bytes(self._call_watched(each)) for each in observations]
        before, _ = digest_of(self.function)
        self._call(_copy(observations[-1]))
        after, _ = digest_of(self.function)
        for trial in range(_TRIALS if before == after else _TRIALS_WITH_MEMORY):
            index = trial // 2 % len(observations)  # Each observation comes both after itself and after the other.
            require(
                _as_bytes(self._call(_copy(observations[index]))) == expected[index],
                f'The policy {self.name} gave two answers to one observation, so its episodes could not be repeated. '
                f'{_HOW_TO_EXPLORE} For memory between steps, write a policy object with `initial_state`.',
            )

    def _call_watched(self, observation: Mapping[str, np.ndarray]) -> Distribution:
        """Calls the function, and raises `UsageError` if that advances a global or captured random generator."""
        # Try twice, since the first call may initialize a network, or seed the generator from the observation.
        for _ in range(2):
            before = self._generator_states()
            answer = self._call(_copy(observation))
            if self._generator_states() == before:
                return answer
        raise UsageError(
            f'The policy {self.name} samples from a random generator, so its episodes could not be repeated. '
            f'{_HOW_TO_EXPLORE}'
        )

    def _generator_states(self) -> list[object]:
        states = [random.getstate(), pickle.dumps([np.random.get_state(), *self._generators])]
        if torch := sys.modules.get('torch'):
            states.append(torch.get_rng_state().numpy().tobytes())
        return states

    def _call(self, observation: Mapping[str, np.ndarray]) -> Distribution:
        try:
            answer = self.function(dict(observation))
        except Exception as error:  # The user's own code.
            shapes = ', '.join(f'{key!r} of shape {array.shape}' for key, array in observation.items())
            raise UsageError(
                f'The policy {self.name} failed with {describe(error)}. Its one argument is a dict with {shapes}.'
            ) from error
        return answer if isinstance(answer, Distribution) else self._as_distribution(answer)

    def _as_distribution(self, action: Any) -> Distribution:
        try:
            array = np.asarray(action)
        except Exception:  # A ragged list, or a tensor that is on a GPU or has a gradient.
            array = np.array(None)
        if array.dtype.kind not in 'iuf':
            raise UsageError(
                f'The policy {self.name} returned a {type(action).__name__}, which is not an action. Return a numpy '
                'array of numbers, or one integer where actions are discrete.'
            )
        return protocol.Deterministic(array)


def not_portable(name: str, cause: Exception) -> UsageError:
    """Returns the error for a function or policy object that cannot be pickled."""
    return UsageError(
        f'The policy {name} uses an object that cannot be copied to worker processes ({cause}). Create that object '
        'inside a helper function with `functools.cache` in a module of your own, and call the helper from the policy.'
    )


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, '__name__', type(function).__name__).strip('<>')  # A lambda is named `<lambda>`.


def _copy(observation: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns a copy of an observation, since a function may edit its input in place."""
    return {key: array.copy() for key, array in observation.items()}


def _as_bytes(distribution: Distribution) -> list[bytes]:
    return [array.tobytes() for array in vars(distribution).values()]
