"""Runs a checkpoint's LiteRT file: one observation at a time, on one thread, with no TensorFlow."""

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..datagen.errors import UsageError, require
from ..datagen.policy import Categorical, Distribution, PolicySpec, SquashedNormal
from ..datagen.stderr import muted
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
        require(
            {name: tuple(tensor['shape']) for name, tensor in (inputs | outputs).items()} == expected,
            f'{location} has other inputs or outputs than its {checkpoint.RECORD} says; restore that file.',
        )
        self._input = inputs[self._key]['index']
        self._outputs = [outputs[name]['index'] for name in names]

    def initial_state(self) -> None:
        return None

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        interpreter = self._interpreter
        try:
            interpreter.set_tensor(self._input, observation[self._key][None])
        except (KeyError, IndexError, TypeError, ValueError):
            raise wrong_observation(self.spec) from None
        interpreter.invoke()
        return self._kind(*[interpreter.get_tensor(index)[0] for index in self._outputs]), None
