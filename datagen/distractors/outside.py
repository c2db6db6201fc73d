"""Loads a distractor from outside the package by its name, `module:factory`, and checks what it returns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import lookup
from ..core.errors import UsageError, require
from ..rendering.distractor import Camera, Distractor, Overrides
from .physics_watch import PhysicsWatch


class OutsideDistractor:
    """The user's distractor that `reference` names. It turns the user's mistakes into one-line errors.

    Making one imports the user's module and calls the factory with no arguments. A distractor that changes the
    simulator is refused, because a replay would repeat the change, and so `verify` would accept the wrong episodes.
    """

    def __init__(self, reference: str) -> None:
        self._reference = reference
        self._watch: PhysicsWatch | None = None
        self._changed_physics = False
        factory = lookup.find(reference)
        require(callable(factory), f'{reference} must be a class or a function that returns a new distractor.')
        self._distractor: Distractor = lookup.call(reference, factory)
        for method in ('reset', 'advance', 'overrides'):
            require(
                callable(getattr(self._distractor, method, None)),
                f'{reference} did not return a distractor: its result has no method `{method}`.',
            )

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        self._watch = PhysicsWatch(physics)
        self._call(self._distractor.reset, physics, camera, rng, thorough=True)

    def advance(self, simulator_steps: int) -> None:
        self._call(self._distractor.advance, simulator_steps)

    def overrides(self) -> Overrides:
        overrides = self._call(self._distractor.overrides)
        if not isinstance(overrides, Overrides):
            raise UsageError(
                f'`overrides` of {self._reference} must return a datagen.Overrides; got a {type(overrides).__name__}.'
            )
        return overrides

    def _call(self, method: Callable[..., Any], *arguments: Any, thorough: bool = False) -> Any:
        """Calls one of the user's methods, and raises `UsageError` if any call so far has changed the simulator."""
        before = self._watch and self._watch.snapshot(thorough)
        result = lookup.call(self._reference, method, *arguments)
        # The change stays in the simulator, where making it a second time would not show.
        self._changed_physics |= before != (self._watch and self._watch.snapshot(thorough))
        if self._changed_physics:
            raise UsageError(
                f'The distractor {self._reference} changed the simulator, which it may only read. Return changes of '
                'the look from `overrides`; for other physics, write a suite of your own.'
            )
        return result
