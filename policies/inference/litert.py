"""Runs a checkpoint's LiteRT file: one observation at a time, on one thread, with no TensorFlow."""

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...datagen.core.errors import UsageError, require
from ...datagen.core.policy import Categorical, Distribution, PolicySpec, SquashedNormal
from ...datagen.core.stderr import muted
from . import checkpoint


def observation_shape(spec: PolicySpec) -> tuple[int | None, ...]:
    if spec.observation == 'pixels':
        return spec.image_size, spec.image_size, 3 * (spec.frame_stack or 1)
    return (spec.state_size,)


def wrong_observation(spec: PolicySpec) -> UsageError:
    kind = 'uint8' if spec.observation == 'pixels' else 'float32'
    return UsageError(
        f'This policy reads observation[{spec.observation!r}], a {kind} array of shape {observation_shape(spec)}; '
        'make the environment with the settings in `policy.spec`.'
    )


def last_action(spec: PolicySpec, observation: Mapping[str, np.ndarray], memory: Any, size: int) -> np.ndarray:
    """Checks what a recurrent policy was given. At an episode's start there is no last action, and any will do."""
    shape, dtype = ((), np.int32) if spec.discrete else ((spec.action_size or 0,), np.float32)
    require(
        isinstance(memory, np.ndarray) and memory.shape == (size,) and memory.dtype == np.float32,
        'This policy has a memory; give it `initial_state()` first, and then the state that it last returned.',
    )
    action = observation.get('last_action') if memory.any() else np.zeros(shape)
    require(
        action is not None and np.shape(action) == shape,
        "This policy has a memory; after the first step, give it the action taken as observation['last_action'].",
    )
    return np.asarray(action, dtype)


class LiteRtPolicy:
    """Not for use by two threads at once: load one for each."""

    def __init__(self, location: str, record: checkpoint.Record) -> None:
        self.spec = record.spec
        self.digest = record.files[checkpoint.LITERT]
        model = checkpoint.read_verified(location, self.digest)
        try:
            with muted():  # XNNPACK announces itself.
                library = importlib.import_module('ai_edge_litert.interpreter')
                self._interpreter = library.Interpreter(model_content=model, num_threads=1)
                self._interpreter.allocate_tensors()
                signature = self._interpreter.get_signature_runner()
                inputs, outputs = signature.get_input_details(), signature.get_output_details()
                del signature  # The interpreter refuses to run while anything refers to its internals.
        except (ValueError, RuntimeError) as error:
            reason = ' '.join(str(error).split())
            raise UsageError(f'LiteRT cannot run {location} ({reason}); use another checkpoint.') from error

        self._key = str(self.spec.observation)
        self._kind: Any = Categorical if self.spec.discrete else SquashedNormal
        names = ('logits',) if self.spec.discrete else ('mean', 'std')
        expected = {self._key: (1, *observation_shape(self.spec))} | dict.fromkeys(names, (1, self.spec.action_size))
        self._memory_size = size = int(inputs['memory']['shape'][-1]) if 'memory' in inputs else 0
        if size:
            action = (1,) if self.spec.discrete else (1, self.spec.action_size)
            expected |= {'memory': (1, size), 'next_memory': (1, size), 'last_action': action}
        require(
            {name: tuple(tensor['shape']) for name, tensor in (inputs | outputs).items()} == expected,
            f'{location} has other inputs or outputs than its {checkpoint.RECORD} says; restore that file.',
        )
        self._places = {name: tensor['index'] for name, tensor in (inputs | outputs).items()}
        self._outputs = [self._places[name] for name in names]

    def initial_state(self) -> np.ndarray | None:
        return np.zeros(self._memory_size, np.float32) if self._memory_size else None

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        interpreter, places = self._interpreter, self._places
        try:
            interpreter.set_tensor(places[self._key], observation[self._key][None])
        except (KeyError, IndexError, TypeError, ValueError):
            raise wrong_observation(self.spec) from None
        if size := self._memory_size:
            interpreter.set_tensor(places['last_action'], last_action(self.spec, observation, state, size)[None])
            interpreter.set_tensor(places['memory'], state[None])
        interpreter.invoke()
        state = interpreter.get_tensor(places['next_memory'])[0] if size else None
        return self._kind(*[interpreter.get_tensor(index)[0] for index in self._outputs]), state
