"""Runs a TF-Agents SavedModel, one observation at a time, on one CPU thread.

It calls the policy's `distribution` method, because `action` samples from TensorFlow's global generator, which an
episode's seed does not reset.
"""

import contextlib
import pathlib
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ....datagen.core.errors import PixelrollError, UsageError, require
from ....datagen.core.stderr import muted
from ...framework import Tensor, agents, configure, tf
from . import agents_distributions, storage
from .description import SettingsReader
from .network import InputSpec
from .target import Target

_FIRST, _MID = 0, 1  # TF-Agents' step types.
_PROBES = (-1.5, 0.25, 0.75)  # The points at which a model's bijector is compared with tanh.
_SAMPLER = re.compile(r'(Parameterized)?TruncatedNormal|Multinomial|Random[A-Z]\w*|Rng\w+|Stateful(?!Partitioned)\w+')


class AgentsNetwork:
    """A loaded TF-Agents policy. It implements `network.Network`.

    Its recurrent state is a pair: the next time step's type, and the policy's own state as a flat list.

    Args:
        graph: the SavedModel's folder.
        specs_file: the specs that `PolicySaver` wrote beside the graph.
        weights: a checkpoint folder whose weights replace the SavedModel's, or None.
    """

    def __init__(
        self,
        graph: pathlib.Path,
        specs_file: pathlib.Path,
        weights: pathlib.Path | None,
        target: Target,
        settings: SettingsReader,
    ) -> None:
        configure(threads=1)
        self._name = settings.model
        with self._explaining_errors('Cannot load', 'copy it again, or save it again with TF-Agents 0.19'):
            specs = agents('specs.tensor_spec').from_pbtxt_file(str(specs_file))
            self._spec = specs['collect_data_spec']
            self._state_spec = specs['policy_state_spec']
            self.in_env_units = self._check_actions(target)
            self._model = tf.saved_model.load(str(graph))
        if weights:
            with self._explaining_errors('Cannot put the weights into', 'give a whole checkpoint of this very policy'):
                self._restore(str(weights / 'variables' / 'variables'))
        leaves = agents('utils.nest_utils').flatten_with_joined_paths(self._spec.observation)
        self.input_specs = [
            InputSpec(path or 'observation', (1, *spec.shape), np.dtype(spec.dtype.as_numpy_dtype))
            for path, spec in leaves
        ]
        with self._explaining_errors('Cannot call', 'save it with PolicySaver, without input_fn_and_spec'):
            self._trace()

    @property
    def train_step(self) -> int:
        """The training step at which the weights were saved; -1 if PolicySaver was given no step counter."""
        return int(self._model.train_step.numpy())

    def initial_state(self) -> Any:
        """Returns the state at an episode's start, or None if the policy is not recurrent."""
        return (_FIRST, self._initial_memory) if self._initial_memory else None

    def run(self, inputs: list[np.ndarray], state: Any) -> tuple[Mapping[str, np.ndarray], Any]:
        """Runs one step. Returns the outputs by role, and the next state."""
        step_type, memory = state or (_FIRST, self._initial_memory)
        outputs, memory = self._call(step_type, 0.0, inputs, memory)
        return {role: outputs[role] for role in self.roles}, (_MID, memory)

    def check(self, inputs: list[np.ndarray]) -> None:
        """Raises UsageError if the policy reads the reward, or transforms its Gaussian by anything but tanh."""
        plain, rewarded = (self._call(_MID, reward, inputs, self._initial_memory) for reward in (0.0, 1.0))
        pairs = zip(tf.nest.flatten(plain), tf.nest.flatten(rewarded), strict=True)
        require(
            all(np.array_equal(one, other, equal_nan=True) for one, other in pairs),
            f'{self._name} reads the reward, and a policy is given only observations; save one that does not.',
        )
        if self.squash == 'tanh':
            low, high = (np.reshape(bound, -1) for bound in (self._spec.action.minimum, self._spec.action.maximum))
            for point, action in zip(_PROBES, plain[0]['squashed'], strict=True):
                if not np.allclose(action.reshape(-1), low + (high - low) * (np.tanh(point) + 1) / 2, atol=1e-5):
                    raise agents_distributions.unsupported('Gaussian with a transformation of its own', self._name)

    def _call(self, step_type: int, reward: float, inputs: list[np.ndarray], memory: list[Any]) -> tuple[Any, Any]:
        """Calls the traced function. Returns its outputs as arrays by role, and the policy's next state."""
        arguments = (np.int32(step_type), np.float32(reward), *inputs, *memory)
        with tf.device('CPU'):
            outputs, memory = self._function(*map(tf.convert_to_tensor, arguments))
        return {role: np.asarray(tensor) for role, tensor in outputs.items()}, memory

    def _check_actions(self, target: Target) -> bool:
        """Checks the model's action spec against the task.

        Returns True if the spec has the task's own bounds, and False if it has -1 and 1. Any other bounds are an error.
        """
        spec = self._spec.action
        remedy = 'choose another `env_name` or `policy`.'
        require(hasattr(spec, 'minimum'), f'{self._name} has nested or unbounded actions; wrap it in a module:factory.')
        size = spec.shape.num_elements()
        bounds = np.array([np.broadcast_to(bound, spec.shape).reshape(-1) for bound in (spec.minimum, spec.maximum)])
        if spec.dtype.is_integer:
            gives = (
                f'actions from {bounds.min()} to {bounds.max()}' if size == 1 else f'{size} discrete actions at once'
            )
            fits = target.discrete and bounds.tolist() == [[0], [target.action_size - 1]]
        else:
            gives = f'{size} continuous actions'
            fits = not target.discrete and size == target.action_size
        require(fits, f'{self._name} gives {gives}, but {target.key} takes {target.actions}; {remedy}')
        if target.bounds is None or np.allclose(bounds, target.bounds):
            return True
        require(
            (bounds == [[-1], [1]]).all(),
            f'{self._name} gives actions from {bounds.min():g} to {bounds.max():g}, which are neither the bounds of '
            f'{target.key} nor -1 and 1; {remedy}',
        )
        return False

    def _restore(self, prefix: str) -> None:
        """Loads a checkpoint's weights, and fails unless they match the model's variables."""
        stored = {
            name.split('/')[1] for name, _ in tf.train.list_variables(prefix) if name.startswith('model_variables/')
        }
        count = len(self._model.model_variables)
        if stored and len(stored) != count:  # TF-Agents would silently load part of a larger network.
            raise ValueError(f'it has {count} variables, and the checkpoint {len(stored)}')
        status = tf.train.Checkpoint(policy=self._model).read(prefix).expect_partial()
        status.assert_existing_objects_matched()

    def _trace(self) -> None:
        """Traces `_step` into one graph, and refuses a graph that contains a random operation."""
        self._batch = self._model.signatures['action'].inputs[0].shape[0] or 1
        fixed = not self._model.signatures['get_initial_state'].structured_input_signature[1]
        self._initial_memory = tf.nest.flatten(self._model.get_initial_state(*([] if fixed else [tf.constant(1)])))
        signature = [tf.TensorSpec((), tf.int32), tf.TensorSpec((), tf.float32)]
        signature += [tf.TensorSpec(input_spec.shape, input_spec.dtype) for input_spec in self.input_specs]
        signature += [tf.TensorSpec.from_tensor(each) for each in self._initial_memory]
        self._method = self._model.distribution
        self.squash = None
        self._function = tf.function(self._step, autograph=False).get_concrete_function(*signature)
        if self._function.structured_outputs is None:  # No `distribution` was saved; `action` may be deterministic.
            self._method = self._model.action
            self._function = tf.function(self._step, autograph=False).get_concrete_function(*signature)
        graph = self._function.graph.as_graph_def()
        for node in (*graph.node, *(node for function in graph.library.function for node in function.node_def)):
            require(
                not _SAMPLER.fullmatch(node.op),
                f'{self._name} samples random numbers inside its graph ({node.op}), so its episodes could not be '
                'repeated; save `agent.policy`, and explore with `epsilon` or `action_noise`.',
            )

    def _step(self, step_type: Tensor, reward: Tensor, *tensors: Tensor) -> Any:
        """Calls the policy on one time step. Returns the distribution's parameters by role, and the next state.

        `tensors` are the inputs followed by the policy's state. A model saved for a fixed batch size gets that many
        copies of the observation.
        """
        spec = self._spec
        batch = self._batch
        count = len(self.input_specs)

        def filled(specs: Any, value: Any) -> Any:
            return tf.nest.map_structure(lambda each: tf.fill([batch, *each.shape], tf.cast(value, each.dtype)), specs)

        copies = [tf.repeat(each, batch, axis=0) if batch > 1 else each for each in tensors[:count]]
        time_step = agents('trajectories.time_step').TimeStep(
            filled(spec.step_type, step_type),
            filled(spec.reward, reward),
            filled(spec.discount, 1),
            tf.nest.pack_sequence_as(spec.observation, copies),
        )
        step = self._method(time_step, tf.nest.pack_sequence_as(self._state_spec, tensors[count:]))
        if step is None:
            return None
        if tf.is_tensor(step.action) and self._method is self._model.action:
            found = agents_distributions.Parameters({'actions': step.action})
        else:
            found = agents_distributions.parameters_of(step.action, self._name)
        outputs = {role: tensor[0] for role, tensor in found.tensors.items()}
        self.roles = tuple(outputs)
        if 'mean' in outputs:
            self.squash = 'clip' if found.bijector is None else 'tanh'
        if found.bijector is not None:
            ones = tf.ones_like(found.tensors['mean'])
            outputs['squashed'] = tf.stack([found.bijector.forward(point * ones)[0] for point in _PROBES])
        return outputs, tf.nest.flatten(step.state)

    @contextlib.contextmanager
    def _explaining_errors(self, what: str, remedy: str) -> Iterator[None]:
        """Runs TensorFlow quietly on the CPU, and turns its errors into a UsageError that says what failed."""
        try:
            with muted(), warnings.catch_warnings(action='ignore'), tf.device('CPU'):
                yield
        except PixelrollError:
            raise
        except Exception as error:  # TensorFlow raises a dozen kinds.
            raise UsageError(f'{what} {self._name} ({storage.one_line(error)}); {remedy}.') from error
