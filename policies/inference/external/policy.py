"""Makes a policy of a model, once it has been held to the task."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....datagen.core import tasks
from ....datagen.core.errors import PixelrollError, UsageError, require
from ....datagen.core.policy import Distribution, PolicySpec
from ..litert import observation_shape, wrong_observation
from . import storage
from .description import MissingSettings
from .inputs import Inputs
from .network import Model
from .outputs import Outputs
from .target import target_of


def label_of(model: Model) -> str:
    step = '' if model.step is None else f'-{model.step}'
    return f'{model.description.fields.get("algorithm", model.kind)}{step}-{model.digest[:8]}'


class ExternalPolicy:
    def __init__(self, model: Model, env_name: str | None) -> None:
        if env_name is None:
            raise UsageError(f'{model.location} has to be matched to an environment; give env_name.')
        task = tasks.parse_name(env_name)
        questions = MissingSettings(model.location, model.description)
        trained = questions.stated('task') or task.key
        require(
            trained.partition('-')[0] == task.domain,
            f'{model.location} was trained on {trained}, not {task.key}; choose another --env_name or --policy.',
        )
        target = target_of(task)
        self._model, self.digest = model, model.digest
        self._network = model.load(target, questions)
        self._inputs = Inputs(self._network.ports, target, questions)
        self._outputs = Outputs(self._network, target, questions)
        frames = self._inputs.frames
        self.spec = PolicySpec(
            questions.stated('algorithm') or model.kind,
            observation='pixels' if frames else 'state',
            task=questions.stated('task'),
            action_repeat=questions.stated('action_repeat'),
            image_size=frames.size if frames else None,
            camera_id=questions.stated('camera_id') if frames else None,
            frame_stack=frames.stack if frames else None,
            state_size=target.state_size if self._inputs.reads_state else None,
            action_size=target.action_size,
            discrete=target.discrete,
        )
        questions.settle()
        self._try_once()

    def initial_state(self) -> Any:
        return self._network.initial_state()

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        if self._inputs.frames:
            pixels = observation.get('pixels')
            if pixels is None or pixels.shape != observation_shape(self.spec) or pixels.dtype != np.uint8:
                raise wrong_observation(self.spec)
        if self._inputs.reads_state and np.shape(observation.get('state', ())) != (self.spec.state_size,):
            raise wrong_observation(PolicySpec(observation='state', state_size=self.spec.state_size))
        outputs, state = self._network.run(self._inputs(observation), state)
        return self._outputs(outputs), state

    def summary(self, action_repeat: int, camera_id: int) -> str:
        """How the model is run, in words, so that a user can see a mismatch that no check can."""
        sentences = [f'{label_of(self._model)} reads {self._inputs}, and gives {self._outputs}.']
        unstated = [f'action_repeat={action_repeat}'] if self.spec.action_repeat is None else []
        if self._inputs.frames and self.spec.camera_id is None:
            unstated.append(f'camera_id={camera_id}')
        if unstated and not self.spec.discrete:
            sentences.append(
                f'It runs with {" and ".join(unstated)}; if it was trained otherwise, say so in '
                f'{self._model.description.location}.'
            )
        return ' '.join(sentences)

    def _try_once(self) -> None:
        rng, observation = np.random.default_rng(0), {}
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
