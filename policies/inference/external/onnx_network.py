"""Runs an ONNX graph: one observation at a time, on one CPU thread."""

import importlib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ....datagen.core.errors import UsageError, require
from ....datagen.core.stderr import muted
from . import storage
from .description import CONTINUOUS_OUTPUTS, DISCRETE_OUTPUTS, MissingSettings
from .network import InputSpec
from .target import Target

_DTYPES = {'float': 'float32', 'double': 'float64', **{name: name for name in ('float16', 'uint8', 'int32', 'int64')}}
_SYNONYMS = {'action': 'actions', 'probs': 'probabilities'}


class OnnxNetwork:
    own_units = False

    def __init__(self, graph: bytes, target: Target, questions: MissingSettings) -> None:
        self._session = _session(graph, questions.model)
        inputs = {each.name: _port(each, questions.model) for each in self._session.get_inputs()}
        outputs = [each.name for each in self._session.get_outputs()]
        memory = questions.stated('memory') or {}
        _require_among(list(memory), list(inputs), 'input', questions)
        _require_among(list(memory.values()), outputs, 'output', questions)
        self._memory = [inputs[name] for name in memory]
        self.ports = [port for name, port in inputs.items() if name not in memory]

        named = _named_outputs([name for name in outputs if name not in memory.values()], target, questions)
        self.roles = tuple(named)
        self.squash = questions.needed('squash', 'tanh', 'clip') if 'mean' in named else None
        self._input_names = [port.name for port in (*self.ports, *self._memory)]
        self._output_names = [*named.values(), *memory.values()]

    def initial_state(self) -> list[np.ndarray] | None:
        return [np.zeros([size or 1 for size in port.shape], port.dtype) for port in self._memory] or None

    def run(self, inputs: list[np.ndarray], state: Any) -> tuple[Mapping[str, np.ndarray], Any]:
        feeds = dict(zip(self._input_names, (*inputs, *(state or ())), strict=True))
        results, count = self._session.run(self._output_names, feeds), len(self.roles)
        return dict(zip(self.roles, results[:count], strict=True)), results[count:] or None

    def check(self, inputs: list[np.ndarray]) -> None:
        """A second step shows whether the memory that comes out fits where it goes in."""
        self.run(inputs, self.run(inputs, self.initial_state())[1])


def _session(graph: bytes, model: str) -> Any:
    os.environ.setdefault('ORT_DISABLE_TELEMETRY', '1')  # Left to itself it reports to Microsoft.
    with muted():
        runtime: Any = importlib.import_module('onnxruntime')
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # Errors come as exceptions too.
    try:
        return runtime.InferenceSession(graph, options, providers=['CPUExecutionProvider'], enable_fallback=False)
    except Exception as error:  # Its errors have no base class of their own.
        raise UsageError(
            f'ONNX Runtime cannot run {model} ({storage.one_line(error)}); export it again, with standard operators.'
        ) from error


def _port(argument: Any, model: str) -> InputSpec:
    dtype = _DTYPES.get(argument.type.removeprefix('tensor(').removesuffix(')'))
    require(dtype, f'The input {argument.name} of {model} is a {argument.type}, which no observation is; drop it.')
    shape = tuple(size if isinstance(size, int) and size > 0 else None for size in argument.shape)
    return InputSpec(argument.name, shape, np.dtype(dtype))


def _named_outputs(outputs: list[str], target: Target, questions: MissingSettings) -> dict[str, str]:
    """Returns the output for each role. Outputs that are named for one form's roles need no description."""
    forms = DISCRETE_OUTPUTS if target.discrete else CONTINUOUS_OUTPUTS
    if stated := questions.stated('outputs'):
        _require_among(list(stated.values()), outputs, 'output', questions)
        for form in forms:
            if set(form) == set(stated):
                return {role: stated[role] for role in form}
        raise UsageError(
            f'{questions.model} gives {" and ".join(stated)}, but {target.key} takes {target.actions}; correct '
            f'"outputs" in {questions.location}, or choose another --env_name.'
        )
    by_role = {_SYNONYMS.get(name, name): name for name in outputs}
    named = [{role: by_role[role] for role in form} for form in forms if set(form) <= set(by_role)]
    if len(named) == 1:
        return named[0]
    fillers = outputs if len(outputs) == 1 else ['|'.join(outputs)] * 2
    possible = [dict(zip(form, fillers, strict=False)) for form in forms if len(form) <= len(outputs)]
    require(possible, f'{questions.model} gives only its memory; correct "memory" in {questions.location}.')
    return questions.needed('outputs', *(named or possible))


def _require_among(names: list[str], known: list[str], what: str, questions: MissingSettings) -> None:
    for name in names:
        require(
            name in known,
            f'{questions.location} names the {what} "{name}", but {questions.model} has {", ".join(known)}; '
            'choose from those.',
        )
        require(names.count(name) == 1, f'{questions.location} names the {what} "{name}" twice; correct one.')
