"""Rewards for doing what the model cannot predict. Each comes from one-step models of the next embedding."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...framework import Tensor, tf
from ..layers import RELU_GAIN, Head, orthogonal
from .dynamics import Gaussian

_LEFT_OUT = 0.2  # Of a batch, for each member of an ensemble.


def disagreement(predictions: Tensor) -> Tensor:
    """Takes [members, N, size] to the [N] mean variance between members."""
    return tf.reduce_mean(tf.square(predictions - tf.reduce_mean(predictions, 0, keepdims=True)), [0, 2])


def jensen_renyi(members: Gaussian) -> Tensor:
    """MAX's utility (Shyam et al., 2019): the quadratic entropy of the members' mixture, less the mean of their own.

    Takes [members, N, size] to [N]. It is the mean over single numbers, since over whole vectors it would saturate.
    """
    variance = tf.square(members.std)
    both = variance[:, None] + variance[None]
    overlap = tf.exp(-0.5 * tf.square(members.mean[:, None] - members.mean[None]) / both) * tf.math.rsqrt(both)
    mixed, own = -tf.math.log(tf.reduce_mean(overlap, [0, 1])), tf.reduce_mean(0.5 * tf.math.log(2 * variance), 0)
    return tf.reduce_mean(mixed - own, -1)


class Ensemble(tf.Module):
    """Takes [N, inputs] to [members, N, outputs]."""

    def __init__(self, rng: np.random.Generator, members: int, sizes: Sequence[int]) -> None:
        super().__init__()
        shapes = list(itertools.pairwise(sizes))
        gains = [RELU_GAIN] * (len(shapes) - 1) + [1.0]
        self.kernels = [
            tf.Variable(np.stack([orthogonal(rng, shape, gain) for _ in range(members)]))
            for shape, gain in zip(shapes, gains, strict=True)
        ]
        self.biases = [tf.Variable(tf.zeros((members, 1, size))) for size in sizes[1:]]

    def __call__(self, x: Tensor) -> Tensor:
        x = x[None]
        for index, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            x = (tf.nn.relu(x) if index else x) @ kernel + bias
        return x


@dataclasses.dataclass(frozen=True)
class _Kind:
    """`error` takes the ensemble's output and the truth to [members, N]; `utility`, if any, the output to [N]."""

    outputs: int
    error: Callable[[Tensor, Tensor], Tensor]
    utility: Callable[[Tensor], Tensor] | None


def _squared_error(output: Tensor, target: Tensor) -> Tensor:
    return tf.reduce_mean(tf.square(output - target), -1)


def _surprise(output: Tensor, target: Tensor) -> Tensor:
    mean, std = Gaussian.of(output)
    return tf.reduce_mean(0.5 * tf.square((target - mean) / std) + tf.math.log(std), -1) + 0.5 * math.log(math.tau)


_KINDS = {
    'disagreement': _Kind(1, _squared_error, disagreement),
    'max': _Kind(2, _surprise, lambda output: jensen_renyi(Gaussian.of(output))),
    'prediction_error': _Kind(1, _squared_error, None),
}


class Curiosity(tf.Module):
    """Its reward is scaled to a mean of 1 on recent batches, so it does not fade as the model improves.

    An error cannot be had in imagination, where there is no truth, so for `prediction_error` a head learns it.
    """

    def __init__(
        self, rng: np.random.Generator, name: str, members: int, inputs: int, hidden: Sequence[int], embedding: int
    ) -> None:
        super().__init__()
        self._kind = kind = _KINDS[name]
        self.models = Ensemble(rng, members if kind.utility else 1, (inputs, *hidden, kind.outputs * embedding))
        self.expected_error = None if kind.utility else Head(rng, inputs, hidden, 1, gain=0.01)
        self.count, self.scale = (tf.Variable(each, trainable=False) for each in (0.0, 1.0))

    def __call__(self, features: Tensor, action: Tensor) -> Tensor:
        """Returns the [N] rewards for taking those actions in those states."""
        x = tf.concat([features, action], 1)
        if self.expected_error is not None:
            return self.expected_error(x)[:, 0]
        assert self._kind.utility
        return self._kind.utility(self.models(x)) / self.scale

    def loss(self, features: Tensor, action: Tensor, target: Tensor, weight: Tensor, generator: Any) -> Tensor:
        """Also updates the scale. `weight` is 0 on the rows that are no transition."""
        x = tf.concat([features, action], 1)
        output, total = self.models(x), tf.maximum(tf.reduce_sum(weight), 1)
        error = self._kind.error(output, target)
        raw = tf.stop_gradient(self._kind.utility(output) if self._kind.utility else error[0])
        step = 1 / self.count.assign(tf.minimum(self.count + 1, 50))
        scale = self.scale.assign_add(step * (tf.reduce_sum(tf.abs(raw) * weight) / total + 1e-12 - self.scale))
        kept = tf.cast(generator.uniform(tf.shape(error)) >= _LEFT_OUT, tf.float32)
        each = tf.reduce_mean(error * kept, 0)
        if self.expected_error is not None:
            each += tf.square(self.expected_error(x)[:, 0] - raw / scale)
        return tf.reduce_sum(each * weight) / total


class Goal(tf.Module):
    """What a behaviour maximises: the task's reward and curiosity, each with a weight."""

    def __init__(self, reward: Head, task_weight: float, curiosity: Curiosity | None = None, weight: float = 0) -> None:
        super().__init__()
        self.reward, self.curiosity = reward if task_weight else None, curiosity if weight else None
        self._weights = task_weight, weight

    def __call__(self, features: Tensor, action: Tensor, following: Tensor) -> Tensor:
        """Returns the [N] rewards of imagined transitions."""
        task = 0.0 if self.reward is None else self._weights[0] * self.reward(following)[:, 0]
        return task if self.curiosity is None else task + self._weights[1] * self.curiosity(features, action)
