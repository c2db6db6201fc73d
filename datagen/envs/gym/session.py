"""`Session`: runs a Gymnasium environment's episodes, and converts what goes in and comes out."""

import contextlib
import dataclasses
import sys
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import PixelrollError, UsageError, describe, require
from ...core.tasks import ActionSpace
from ..env import Observation
from . import images, registration
from .actions import ActionLayout
from .observations import ObservationLayout
from .registration import Registration

_OPEN: 'weakref.WeakSet[Session]' = weakref.WeakSet()


@dataclasses.dataclass(frozen=True)
class Facts:
    """What one instance of an environment shows about it, as plain data.

    Attributes:
        discrete: whether actions are integers.
        actions: their bounds.
        frame_shapes: the height and width of each image observation, by the key that it is stored under.
        state_parts: where each other numeric observation lies in `state`.
        text_keys: the metadata names of the observations that are text.
        renders: whether `render()` can return frames.
        uses_opengl: whether its code imports a library that renders with OpenGL.
        score_range: the environment's `metadata['score_range']`, if it has one.
        notes: sentences on how it is stored, where that may surprise.
    """

    discrete: bool
    actions: ActionSpace
    frame_shapes: dict[str, tuple[int, int]]
    state_parts: dict[str, range]
    text_keys: tuple[str, ...]
    renders: bool
    uses_opengl: bool
    score_range: tuple[float, ...] | None
    notes: tuple[str, ...]


class Step(NamedTuple):
    """What follows a reset or an action. The arrays belong to the caller."""

    observation: Observation
    texts: dict[str, str]
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


class Session:
    """Holds one instance of an environment at a time. Any exception in its code becomes a one-line UsageError.

    Args:
        env_name: `gym:ID` or `gym:MODULE:ID`.
        frame_shape: the height and width of `pixels`, or None for observations without frames.
        render: take `pixels` from `render()`, because no observation is an image.
    """

    def __init__(self, env_name: str, frame_shape: tuple[int, int] | None = None, render: bool = False) -> None:
        self._registration = Registration(env_name)
        self._name = env_name
        self._frame_shape = frame_shape
        self._render = render
        self._env: Any = None
        self._layouts: tuple[ActionLayout, ObservationLayout] | None = None
        self._texts: dict[str, str] = {}
        self._seed = 0
        self._steps = 0
        _OPEN.add(self)

    def facts(self) -> Facts:
        """Starts an episode, and returns what the environment shows about itself."""
        self.start(0, True)
        assert self._layouts
        actions, observations = self._layouts
        metadata = self._env.metadata
        with self._reporting("in `metadata['score_range']`"):
            score_range = tuple(map(float, metadata['score_range'])) if 'score_range' in metadata else None
        return Facts(
            discrete=actions.discrete,
            actions=actions.bounds,
            frame_shapes=observations.frame_shapes,
            state_parts=observations.state_parts,
            text_keys=observations.text_keys,
            renders='rgb_array' in metadata.get('render_modes', ()),
            uses_opengl=registration.class_imports_opengl(self._env),
            score_range=score_range,
            notes=(*actions.notes, *observations.notes),
        )

    def start(self, seed: int, new_instance: bool, frames: bool = True) -> Step:
        """Starts the episode of `seed`.

        Args:
            seed: goes to the environment's `reset`.
            new_instance: make the environment anew, so that nothing of earlier episodes is left in it.
            frames: with False, the observation leaves out any frame that would have to be rendered.
        """
        self._seed = seed
        self._steps = 0
        with registration.headless():
            if new_instance or self._env is None:
                self._release()
                with self._reporting('while it was being made'):
                    self._env = self._registration.make(self._render)
            with self._reporting('in `reset`'):
                result = self._env.reset(seed=seed)
            require(
                isinstance(result, tuple) and len(result) == 2,
                f'`reset` of {self._name} must return an observation and an info dict, as Gymnasium specifies.',
            )
            if self._layouts is None:
                self._layouts = (
                    ActionLayout(self._env.action_space, self._name),
                    ObservationLayout(self._env.observation_space, result[0], self._name),
                )
            self._texts = self._layouts[1].texts(result[0])
            return Step(self._observe(result[0], frames), self._texts)

    def step(self, action: Any, repeat: int, frames: bool = True) -> Step:
        """Takes a flat `action` up to `repeat` times, stopping where the episode ends, and sums the rewards."""
        assert self._layouts
        actions, observations = self._layouts
        total = 0.0
        raw = None
        terminated = truncated = False
        for _ in range(repeat):
            given = actions.to_gym(action)  # A new copy each time, since an environment may scale it in place.
            self._steps += 1
            with self._reporting('in `step`'):
                raw, reward, terminated, truncated, _ = self._env.step(given)
                total += self._as_number(reward)
                terminated = bool(terminated)
                truncated = bool(truncated)
            if terminated or truncated:
                break
        if observations.texts(raw) != self._texts:
            raise UsageError(
                f'The text that {self._name} observes changed within an episode, and pixelroll stores it once an '
                'episode. Register the environment with an ObservationWrapper that drops the text or encodes it.'
            )
        return Step(self._observe(raw, frames), self._texts, total, terminated, truncated)

    def close(self) -> None:
        """Closes the environment."""
        _OPEN.discard(self)
        self._release()

    def _as_number(self, reward: Any) -> float:
        array = np.asarray(reward)
        if array.size != 1 or array.dtype.kind not in 'biuf':
            raise UsageError(f'A reward of {self._name} must be one number; got {array.tolist()!r}.')
        return float(array.item())

    def _observe(self, raw: Any, frames: bool) -> Observation:
        assert self._layouts
        layout = self._layouts[1]
        observation = layout.state(raw)  # Before `render`, which may write to the same arrays.
        if self._frame_shape is None:
            return observation
        if not self._render:
            observation |= layout.frames(raw)
            if observation['pixels'].shape[:2] != self._frame_shape:
                observation['pixels'] = images.resize(observation['pixels'], self._frame_shape)
        elif frames:
            with self._reporting('in `render`'):
                rendering = self._env.render()
            try:
                observation['pixels'] = images.resize(images.convert_rendering(rendering), self._frame_shape)
            except ValueError as error:
                raise UsageError(f'What `render` of {self._name} returned {error}.') from None
        return observation

    def _release(self) -> None:
        env, self._env = self._env, None
        # An environment's `close` shuts pygame down for the whole process, which frees the fonts that other instances
        # still draw with. So while there are others, this one is left to the garbage collector.
        shares_pygame = self._render and 'pygame' in sys.modules and any(each is not self for each in _OPEN)
        if env is not None and not shares_pygame:
            with self._reporting('in `close`'):
                env.close()

    @contextlib.contextmanager
    def _reporting(self, where: str) -> Iterator[None]:
        try:
            yield
        except PixelrollError:
            raise
        except Exception as error:  # The user's own code.
            when = f', at step {self._steps} of the episode with seed {self._seed},' if self._steps else ''
            cause = ' '.join(describe(error).split())
            raise UsageError(f'{self._name} failed {where}{when} with {cause}.') from error
