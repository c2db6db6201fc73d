"""`PhysicsEnv`: the base class of environments whose state can be stored, restored and rendered from any view."""

import abc
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from ..core import cameras
from ..core.config import EnvConfig
from ..core.errors import require
from ..distractors.outside import OutsideDistractor
from ..rendering.distractor import Camera, Distractor
from ..rendering.view import FunctionRenderer, Renderer, View
from .env import Env, Observation

# Two starts this close are one start, rounded by two machines. Cheetah's reset simulates 200 steps, so errors grow.
START_TOLERANCE = 1e-6

# Takes one step many times with noise in its last bits. It yields, in batches, the outcomes so far by column name.
NoisyStep = Callable[[], Iterable[Mapping[str, np.ndarray]]]


class PhysicsEnv(Env):
    """An environment whose frames are a view of a simulator state, so its datasets can be re-rendered and relabelled.

    This class handles the action repeat, the time limit, views, distractors and replay. A subclass implements
    `action_spec` and the six methods from `reset_physics` to `draw`. They must work before the first reset too.

    Args:
        config: the environment's settings.
        physics: the simulator object that distractors may read. It defaults to the environment itself.

    Attributes:
        num_cameras: how many values `camera_id` can take.
        camera_names: each camera's name, by which `extra_cameras` can choose it, or '' for a camera without one.
        part_names: what each label of `draw` stands for. Label 0 is the background.
    """

    num_cameras: int = 1
    camera_names: tuple[str, ...] = ()
    part_names: tuple[str, ...] = ()
    _reuses_arrays = False

    def __init__(self, config: EnvConfig, physics: Any = None) -> None:
        require(
            config.test_distractor is None,
            '`test_distractor` is for a dataset, and an environment has one distractor; give it as `distractor`, with '
            "`split='test'` for held-out backgrounds.",
        )
        super().__init__(config)
        self.physics: Any = self if physics is None else physics
        self._simulator_steps = 0
        self._views: dict[EnvConfig, View] = {}
        self._view = self.view(config) if config.obs_type == 'pixels' else None

    @abc.abstractmethod
    def reset_physics(self, seed: int) -> None:
        """Puts the simulator in the initial state of the episode `seed`, whatever ran before."""

    @abc.abstractmethod
    def step_physics(self, action: Any, repeat: int) -> tuple[float, bool]:
        """Applies `action` for `repeat` simulator steps. Returns the summed reward, and whether the task terminated."""

    @abc.abstractmethod
    def get_state(self) -> np.ndarray:
        """Returns the simulator's state as [P] floats. With the episode's seed, it must decide all that follows."""

    @abc.abstractmethod
    def set_state(self, state: np.ndarray) -> None:
        """Restores a `state` that `get_state` returned, within the episode that is running."""

    @abc.abstractmethod
    def observe_state(self) -> np.ndarray:
        """Returns the [S] floats that a policy sees as `observation['state']`."""

    def draw(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """Renders the current state as `camera` sees it.

        Returns:
            The [H, W, 3] uint8 frame, and [H, W] uint8 labels that are 0 where a pixel shows only background.
        """
        raise NotImplementedError(f'{type(self).__name__} must implement `draw` to give frames.')

    def view(self, config: EnvConfig) -> View:
        """Returns the view of this simulation that `config` describes. It is kept in step from the next reset on."""
        if config not in self._views:
            require(
                config.camera_id < self.num_cameras,
                f'`camera_id` must be from 0 to {self.num_cameras - 1} in {config.task.key}; got {config.camera_id}.',
            )
            extra_ids = {cameras.frames_key(each): self._camera_id(each) for each in config.extra_cameras}
            extra_views = {
                key: self._open_view(Camera(camera_id, *config.frame_shape), config)
                for key, camera_id in extra_ids.items()
            }
            camera = Camera(config.camera_id, *config.frame_shape, config.masks, config.depth)
            self._views[config] = self._open_view(camera, config, extra_views)
        return self._views[config]

    def restart(self, seed: int, state: np.ndarray) -> dm_env.TimeStep:
        """Starts an episode from a stored state, which need not be one that this task would start in.

        Args:
            seed: the episode's seed. It decides what the state leaves out: targets, terrain and distractors.
            state: a row of an episode's `physics`.
        """
        time_step = self.reset(seed)
        own_start = self.physics_state()
        if np.array_equal(state, own_start):
            return time_step
        if same_start(state, own_start):
            self.set_state(state.copy())
        else:
            self._set_unrelated_start(state.copy())
        self._reset_views(seed)
        return dm_env.restart(self._observe())

    def step_to(self, action: Any, state: np.ndarray) -> tuple[dm_env.TimeStep, np.ndarray]:
        """Takes `action`, then moves the simulator to the stored `state`, so that rounding errors cannot add up.

        Returns:
            The time step, whose observation shows `state`, and the state that the action really reached.
        """
        reward, terminated = self.step_physics(action, self._next_repeat)
        reached = self.physics_state()
        if not np.array_equal(state, reached):
            self.set_state(state.copy())
        return self._time_step(*self._finish_step(reward, terminated)), reached

    def noisy_step(self, action: Any) -> NoisyStep:
        """Returns a function that repeats the coming step, with `action`, from starts with noise in their last bits.

        `verify` uses it to tell rounding on another machine from a real difference. By default it gives no outcomes,
        so any difference beyond the fixed tolerance counts as real.
        """
        return tuple

    def noisy_frames(self) -> list[Observation]:
        """Returns renderings of the current state with noise in its last bits, for `verify`. By default, none."""
        return []

    def observation_spec(self) -> dict[str, specs.Array]:
        """Returns the specs of `state`, and of the frames, mask and depth that the config asks for."""
        spec: dict[str, specs.Array] = {}
        for key, (dtype, shape) in self.config.pictures.items():
            is_frames = cameras.is_frames_key(key)
            spec[key] = specs.BoundedArray(shape, dtype, 0, 255, key) if is_frames else specs.Array(shape, dtype, key)
        return spec | {'state': specs.Array((len(self.observe_state()),), np.float32, 'state')}

    def physics_state(self) -> np.ndarray:
        """Returns a copy of `get_state()` as float64."""
        return np.array(self.get_state(), np.float64)

    def mask_labels(self) -> tuple[str, ...]:
        """Returns `part_names`, or () without `masks`."""
        return self.part_names if self.config.masks else ()

    def close(self) -> None:
        """Releases the renderers."""
        for view in self._views.values():
            view.close()

    def _camera_id(self, camera: str) -> int:
        """Returns the index of one of `extra_cameras`."""
        if cameras.is_camera_id(camera) and int(camera) < self.num_cameras:
            return int(camera)
        names = dict(enumerate(self.camera_names))
        known = (f'{index} ({names[index]})' if names.get(index) else str(index) for index in range(self.num_cameras))
        require(
            camera in self.camera_names,
            f'`extra_cameras` lists {camera!r}, but the cameras of {self.config.task.key} are {", ".join(known)}.',
        )
        return self.camera_names.index(camera)

    def _open_view(self, camera: Camera, config: EnvConfig, extra_views: Mapping[str, View] | None = None) -> View:
        """Returns a view of one camera, with distractors of its own.

        Every camera's distractors get the episode's same random numbers. So all cameras show the same colours and
        clip, and each one's frames equal those of a dataset that has that camera alone.
        """
        distractors = self._make_distractors(config)
        moves = config.dynamic if config.distraction.takes_dynamic else config.distraction.video
        return View(camera, distractors, self._open_renderer(camera, config), moves, extra_views)

    def _make_distractors(self, config: EnvConfig) -> Mapping[str, Distractor]:
        """Returns new distractors for one view, by the names that choose their random streams."""
        if config.distractor == 'none':
            return {}
        require(config.distraction.code, f'{config.task.suite_title} tasks have no built-in distractors.')
        return {config.distractor: OutsideDistractor(config.distractor)}

    def _open_renderer(self, camera: Camera, config: EnvConfig) -> Renderer:
        return FunctionRenderer(self.draw, camera)

    def _set_unrelated_start(self, state: np.ndarray) -> None:
        """Restores an initial state that is not the seed's own, such as another task's."""
        self.set_state(state)

    @property
    def _next_repeat(self) -> int:
        """How many simulator steps the next action lasts: the action repeat, or what is left of the episode."""
        return min(self.config.action_repeat, self.config.task.simulator_steps - self._simulator_steps)

    def _start(self, seed: int) -> Observation:
        self.reset_physics(seed)
        self._simulator_steps = 0
        self._reset_views(seed)
        return self._observe()

    def _advance(self, action: Any) -> tuple[Observation, float, float, bool]:
        return self._finish_step(*self.step_physics(action, self._next_repeat))

    def _finish_step(self, reward: float, terminated: bool) -> tuple[Observation, float, float, bool]:
        repeat = self._next_repeat
        self._simulator_steps += repeat
        for view in self._views.values():
            view.advance(repeat)
        return self._observe(), float(reward), 0.0 if terminated else 1.0, bool(terminated)

    def _reset_views(self, seed: int) -> None:
        for view in self._views.values():
            view.reset(self.physics, seed)

    def _observe(self) -> Observation:
        observation = self._view.render() if self._view else {}
        observation['state'] = np.array(self.observe_state(), np.float32)
        return observation


def same_start(one: np.ndarray, other: np.ndarray) -> bool:
    """Returns whether two initial states differ by no more than two machines' rounding."""
    return np.allclose(one, other, rtol=START_TOLERANCE, atol=START_TOLERANCE)
