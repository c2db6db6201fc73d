"""A copy of a TensorFlow residual network that computes its own gradients.

Each layer's `forward` keeps what its `backward` needs, and both return a buffer that the next call overwrites.
`backward` takes the loss's gradient for the layer's output and returns that for its input. If `train` is true, it also
stores the gradients of the layer's weights.
"""

import math
from typing import NamedTuple

import numpy as np

from ...framework import Tensor
from ..layers import Dense
from ..residual import LayerNorm, ResidualBlock, ResidualMlp
from . import kernels
from .matmul import matmul

_LINE = 16  # The floats in a cache line. Vectors that straddle two lines load half as fast.


def _zeros(*shape: int) -> np.ndarray:
    """Returns float32 zeros that start at a cache line."""
    size = math.prod(shape)
    room = np.zeros(size + _LINE, np.float32)
    return room[-room.ctypes.data // room.itemsize % _LINE :][:size].reshape(shape)


class _Buffers(dict[tuple[int, ...], np.ndarray]):
    """Arrays by their shape, each made on first use."""

    def __missing__(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.setdefault(shape, _zeros(*shape))


class _Parameter(NamedTuple):
    """One variable's part of the network's flat weights and of its flat gradients."""

    value: np.ndarray
    gradient: np.ndarray


_Parameters = dict[int, _Parameter]  # By the id of the TensorFlow variable.


class _Dense:
    def __init__(self, layer: Dense, parameters: _Parameters) -> None:
        self._kernel = parameters[id(layer.kernel)]
        self._bias = parameters[id(layer.bias)]
        self._inputs, self._outputs = self._kernel.value.shape
        self._transposed = _zeros(self._outputs, self._inputs)
        self._no_bias = _zeros(max(self._inputs, self._outputs))
        self._forward_buffers, self._backward_buffers = _Buffers(), _Buffers()

    def forward(self, x: np.ndarray) -> np.ndarray:
        self._x = x
        out = self._forward_buffers[len(x), self._outputs]
        matmul(x, self._kernel.value, self._bias.value, out)
        return out

    def store_gradients(self, gradient: np.ndarray) -> None:
        matmul(self._x.T, gradient, self._no_bias, self._kernel.gradient)
        kernels.sum_rows(gradient, self._bias.gradient)

    def backward(self, gradient: np.ndarray, train: bool) -> np.ndarray:
        if train:
            self.store_gradients(gradient)
        out = self._backward_buffers[len(gradient), self._inputs]
        kernels.transpose(self._kernel.value, self._transposed)
        matmul(gradient, self._transposed, self._no_bias, out)
        return out


class _LayerNorm:
    def __init__(self, layer: LayerNorm, parameters: _Parameters) -> None:
        self._scale = parameters[id(layer.scale)]
        self._offset = parameters[id(layer.offset)]
        self._kept, self._outputs = _Buffers(), _Buffers()

    def forward(self, x: np.ndarray) -> np.ndarray:
        out = self._outputs[x.shape]
        kernels.normalize(x, self._scale.value, self._offset.value, self._kept[x.shape], self._kept[x.shape[:1]], out)
        return out

    def backward(self, gradient: np.ndarray, train: bool) -> np.ndarray:
        unit, inverse_std = self._kept[gradient.shape], self._kept[gradient.shape[:1]]
        if train:
            kernels.sum_products(gradient, unit, self._scale.gradient)
            kernels.sum_rows(gradient, self._offset.gradient)
        kernels.normalize_backward(gradient, self._scale.value, unit, inverse_std)
        return gradient


class _Block:
    def __init__(self, block: ResidualBlock, parameters: _Parameters) -> None:
        self._norm = _LayerNorm(block.norm, parameters)
        self._widen = _Dense(block.widen, parameters)
        self._narrow = _Dense(block.narrow, parameters)

    def forward(self, x: np.ndarray) -> np.ndarray:
        self._inner = self._widen.forward(self._norm.forward(x))
        kernels.relu(self._inner)
        out = self._narrow.forward(self._inner)
        out += x
        return out

    def backward(self, gradient: np.ndarray, train: bool) -> np.ndarray:
        inner = self._narrow.backward(gradient, train)
        kernels.zero_unless_positive(inner, self._inner)
        out = self._norm.backward(self._widen.backward(inner, train), train)
        out += gradient
        return out


class Network:
    """Computes `head(trunk(x))` and its gradients, starting from those modules' weights.

    Attributes:
        weights: all the weights, as one flat array.
        gradients: what `store_gradients` last found, in the same order.
    """

    def __init__(self, trunk: ResidualMlp, head: Dense) -> None:
        self._variables: list[Tensor] = [*trunk.variables, *head.variables]
        starts = np.cumsum([0, *(math.ceil(math.prod(each.shape) / _LINE) * _LINE for each in self._variables)])
        self.weights, self.gradients = _zeros(starts[-1]), _zeros(starts[-1])
        self._parameters: _Parameters = {}
        for start, variable in zip(starts, self._variables, strict=False):
            part = slice(start, start + math.prod(variable.shape))
            parameter = _Parameter(*(flat[part].reshape(variable.shape) for flat in (self.weights, self.gradients)))
            parameter.value[...] = variable.numpy()
            self._parameters[id(variable)] = parameter
        self._entry = _Dense(trunk.entry, self._parameters)
        blocks = [_Block(block, self._parameters) for block in trunk.blocks]
        self._layers = [*blocks, _LayerNorm(trunk.norm, self._parameters), _Dense(head, self._parameters)]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Returns the [B, outputs] result for [B, inputs] float32 `x`. The next call overwrites it."""
        x = self._entry.forward(x)
        for layer in self._layers:
            x = layer.forward(x)
        return x

    def store_gradients(self, gradient: np.ndarray) -> None:
        """Sets `gradients`, given the loss's [B, outputs] gradient for the last call's result."""
        self._entry.store_gradients(self._backward(gradient, train=True))

    def input_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """Returns the loss's gradient for the last call's input, given that for its result."""
        return self._entry.backward(self._backward(gradient, train=False), train=False)

    def write_back(self) -> None:
        """Copies the weights into the TensorFlow modules that this network was made from."""
        for variable in self._variables:
            variable.assign(self._parameters[id(variable)].value)

    def _backward(self, gradient: np.ndarray, train: bool) -> np.ndarray:
        gradient = np.ascontiguousarray(gradient, np.float32)
        for layer in reversed(self._layers):
            gradient = layer.backward(gradient, train)
        return gradient
