"""Loads a distractor from outside the package by its name, `module:factory`, and checks what it returns."""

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
        self._model: Any = None
        self._called: set[str] = set()  # The methods that have run in this episode.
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
        self._model = getattr(physics, 'model', None)
        self._called.clear()
        self._call('reset', physics, camera, rng)

    def advance(self, simulator_steps: int) -> None:
        self._call('advance', simulator_steps)

    def overrides(self) -> Overrides:
        overrides = self._call('overrides')
        if not isinstance(overrides, Overrides):
            raise UsageError(
                f'`overrides` of {self._reference} must return a datagen.Overrides; got a {type(overrides).__name__}.'
            )
        if hasattr(self._model, 'mat_rgba'):  # Elsewhere, the view refuses these fields.
            self._check_colors('colors', overrides.colors, self._model.mat_rgba)
            self._check_colors('geom_colors', overrides.geom_colors, self._model.geom_rgba)
            require(
                overrides.camera_pose is None or list(map(np.shape, overrides.camera_pose)) == [(3,), (9,)],
                f'`camera_pose` of {self._reference} must be a position [3] and a flattened rotation matrix [9].',
            )
        return overrides

    def _check_colors(self, field: str, colors: Any, own: np.ndarray) -> None:
        """Raises UsageError unless `colors` is None or can replace the model's `own` RGBA array."""
        if colors is None:
            return
        colors = np.asarray(colors)
        wanted = f'`{field}` of {self._reference} must be RGBA from 0 to 1, of shape {own.shape}'
        require(colors.shape == own.shape, f'{wanted}; got shape {colors.shape}.')
        outside = colors[~((colors >= 0) & (colors <= 1)) & (colors != own)]
        if outside.size:
            raise UsageError(f'{wanted}; got the value {outside[0]:g}.')

    def _call(self, method: str, *arguments: Any) -> Any:
        """Calls one of the user's methods, and raises `UsageError` if any call so far has changed the simulator."""
        thorough = method not in self._called  # Reading everything at every step would be slow.
        self._called.add(method)
        before = self._watch and self._watch.snapshot(thorough)
        result = lookup.call(self._reference, getattr(self._distractor, method), *arguments)
        # The change stays in the simulator, where making it a second time would not show.
        self._changed_physics |= before != (self._watch and self._watch.snapshot(thorough))
        if self._changed_physics:
            raise UsageError(
                f'The distractor {self._reference} changed the simulator, which it may only read. Return changes of '
                'the look from `overrides`; for other physics, write a suite of your own.'
            )
        return result
