"""Matches a model's inputs to a task's observations."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ....datagen.core.errors import require
from .description import MissingSettings
from .frames import Frames
from .network import InputSpec
from .target import Target

_Feed = Callable[[Mapping[str, np.ndarray]], np.ndarray]


class Inputs:
    """Each input is the frames, the whole state as one vector, or one of dm_control's observations, by its name."""

    def __init__(self, ports: Sequence[InputSpec], target: Target, questions: MissingSettings) -> None:
        require(ports, f'{questions.model} takes no observation; save the policy with one as its input.')
        self._target, self._questions = target, questions
        self._reads: list[str] = []
        self.frames: Frames | None = None
        self.reads_state = False
        whole = [port for port in ports if self._is_whole_state(port)]
        self._feeds = [self._feed(port, whole == [port]) for port in ports]

    def __call__(self, observation: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return [feed(observation) for feed in self._feeds]

    def __str__(self) -> str:
        return ' and '.join(self._reads)

    def _feed(self, port: InputSpec, whole_state: bool) -> _Feed:
        parts, questions = self._target.parts, self._questions
        if (name := self._part(port)) is not None:
            self._reads.append(name)
            return self._state_feed(port, list(parts[name]))
        if whole_state:
            orders = {'task': list(parts), 'alphabetical': sorted(parts)}
            if orders['task'] == orders['alphabetical']:
                names = orders[questions.stated('state_order') or 'task']
            else:  # dm_control flattens in its own order; tf.nest, dm-tree and Gym's Dict sort the names.
                names = orders[questions.needed('state_order', *orders)]
            self._reads.append(f'the state as [{", ".join(names)}]')
            return self._state_feed(port, [index for name in names for index in parts[name]])
        sizes = ', '.join(f'{name} {len(span)}' for name, span in parts.items())
        state = f' and a state of {self._target.state_size} floats ({sizes})' if parts else ''
        require(
            self.frames is None and sum(size != 1 for size in port.shape) >= 3,
            f'{questions.model} has the input {port}, but {self._target.key} gives only frames{state}, one step at a '
            f'time; choose another --env_name, or if that is a recurrent state, name it under "memory" in '
            f'{questions.location}.',
        )
        frames = self.frames = Frames(port, self._target, questions)
        self._reads.append(str(frames))
        return lambda observation: frames(observation['pixels'])

    def _part(self, port: InputSpec) -> str | None:
        name = port.name.rpartition('/')[2]
        span = self._target.parts.get(name)
        return name if span and port.dtype.kind == 'f' and math.prod(_shape(port)) == len(span) else None

    def _is_whole_state(self, port: InputSpec) -> bool:
        shape = _shape(port)
        vector = port.dtype.kind == 'f' and 1 <= len(shape) <= 3 and math.prod(shape) == shape[-1]
        return vector and shape[-1] == self._target.state_size and self._part(port) is None

    def _state_feed(self, port: InputSpec, indices: list[int]) -> _Feed:
        self.reads_state = True
        shaped = np.reshape(indices, _shape(port))
        return lambda observation: np.asarray(observation['state'][shaped], port.dtype)


def _shape(port: InputSpec) -> tuple[int, ...]:
    return tuple(1 if size is None else size for size in port.shape)
