"""Wraps an external model as a `Policy`, after checking it against the task."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....datagen.core.errors import PixelrollError, UsageError, require
from ....datagen.core.policy import Distribution, PolicySpec
from ....datagen.envs.registry import describe
from ..litert import observation_shape, wrong_observation
from . import storage
from .description import SettingsReader
from .inputs import Inputs
from .network import Model
from .outputs import Outputs
from .target import target_of


def label_of(model: Model) -> str:
    """Returns a model's short name: its algorithm or format, its step if known, and the start of its digest."""
    step = '' if model.step is None else f'-{model.step}'
    return f'{model.description.fields.get("algorithm", model.kind)}{step}-{model.digest[:8]}'


class ExternalPolicy:
    """A `Policy` that runs an ONNX or TF-Agents model in the environment `env_name`.

    Raises:
        UsageError: if the model does not fit the task, or its description lacks a setting that is needed.
    """

    def __init__(self, model: Model, env_name: str | None) -> None:
        if env_name is None:
            raise UsageError(f'{model.location} has to be matched to an environment; give `env_name`.')
        task = describe(env_name)
        self._has_physics = task.has_physics
        settings = SettingsReader(model.location, model.description)
        trained = settings.get('task') or task.key
        require(
            trained.partition('-')[0] == task.domain,
            f'{model.location} was trained on {trained}, not {task.key}; choose another `env_name` or `policy`.',
        )
        target = target_of(env_name)
        self._model = model
        self.digest = model.digest
        self._network = model.load(target, settings)
        self._inputs = Inputs(self._network.input_specs, target, settings)
        self._outputs = Outputs(self._network, target, settings)
        frames = self._inputs.frames
        self.spec = PolicySpec(
            settings.get('algorithm') or model.kind,
            observation='pixels' if frames else 'state',
            task=settings.get('task'),
            action_repeat=settings.get('action_repeat'),
            image_size=frames.size if frames else None,
            camera_id=settings.get('camera_id') if frames else None,
            frame_stack=frames.stack if frames else None,
            state_size=target.state_size if self._inputs.reads_state else None,
            action_size=target.action_size,
            discrete=target.discrete,
        )
        settings.check_complete()
        self._try_once()

    def initial_state(self) -> Any:
        """Returns the recurrent state at an episode's start, or None if the model has none."""
        return self._network.initial_state()

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        """Returns the action distribution for one observation, and the next recurrent state."""
        if self._inputs.frames:
            pixels = observation.get('pixels')
            if pixels is None or pixels.shape != observation_shape(self.spec) or pixels.dtype != np.uint8:
                raise wrong_observation(self.spec)
        if self._inputs.reads_state and np.shape(observation.get('state', ())) != (self.spec.state_size,):
            raise wrong_observation(PolicySpec(observation='state', state_size=self.spec.state_size))
        outputs, state = self._network.run(self._inputs(observation), state)
        return self._outputs(outputs), state

    def summary(self, action_repeat: int, camera_id: int) -> str:
        """Describes in words how the model is run, so that a user can notice a mismatch that no check can detect.

        Args:
            action_repeat, camera_id: the run's values, which are mentioned if the description does not state them.
        """
        sentences = [f'{label_of(self._model)} reads {self._inputs}, and gives {self._outputs}.']
        unstated = [f'action_repeat={action_repeat}'] if self.spec.action_repeat is None else []
        if self._inputs.frames and self.spec.camera_id is None:
            unstated.append(f'camera_id={camera_id}')
        if unstated and self._has_physics:  # Without physics, neither option can be chosen.
            sentences.append(
                f'It runs with {" and ".join(unstated)}; if it was trained otherwise, say so in '
                f'{self._model.description.location}.'
            )
        return ' '.join(sentences)

    def _try_once(self) -> None:
        """Runs the model on a random observation, so that a mismatch is reported before any episode starts."""
        rng = np.random.default_rng(0)
        observation = {}
        if frames := self._inputs.frames:
            observation['pixels'] = rng.integers(256, size=(frames.size, frames.size, 3 * frames.stack), dtype=np.uint8)
        observation['state'] = rng.random(self.spec.state_size or 0, np.float32)
        inputs = self._inputs(observation)
        try:
            self._network.check(inputs)
            outputs, _ = self._network.run(inputs, self.initial_state())
        except PixelrollError:
            raise
        except Exception as error:  # Each runtime has its own family of errors.
            raise UsageError(
                f'{self._model.location} fails on one observation ({storage.one_line(error)}); save it so that it '
                'takes a batch of 1, or wrap it in a module:factory.'
            ) from error
        self._outputs.check(outputs)
