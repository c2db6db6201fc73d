"""Loads a distractor from outside the package by its name, `module:factory`, and checks what it returns."""

from typing import Any

import numpy as np

from ..core import lookup
from ..core.errors import UsageError, require
from ..rendering.distractor import Camera, Distractor, Overrides


class OutsideDistractor:
    """The user's distractor that `reference` names. It turns the user's mistakes into one-line errors.

    Making one imports the user's module and calls the factory with no arguments.
    """

    def __init__(self, reference: str) -> None:
        self._reference = reference
        factory = lookup.find(reference)
        require(callable(factory), f'{reference} must be a class or a function that returns a new distractor.')
        self._distractor: Distractor = lookup.call(reference, factory)
        for method in ('reset', 'advance', 'overrides'):
            require(
                callable(getattr(self._distractor, method, None)),
                f'{reference} did not return a distractor: its result has no method `{method}`.',
            )

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        lookup.call(self._reference, self._distractor.reset, physics, camera, rng)

    def advance(self, simulator_steps: int) -> None:
        lookup.call(self._reference, self._distractor.advance, simulator_steps)

    def overrides(self) -> Overrides:
        overrides = lookup.call(self._reference, self._distractor.overrides)
        if not isinstance(overrides, Overrides):
            raise UsageError(
                f'`overrides` of {self._reference} must return a datagen.Overrides; got a {type(overrides).__name__}.'
            )
        return overrides
