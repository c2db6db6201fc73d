"""Intrinsic rewards for exploration. Each is computed from one-step models that predict the next embedding."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...framework import Tensor, tf
from ..layers import RELU_GAIN, Head, orthogonal
from .dynamics import Gaussian

_LEFT_OUT = 0.2  # The fraction of each batch that each ensemble member does not train on.


def disagreement(predictions: Tensor) -> Tensor:
    """Returns Plan2Explore's [N] rewards (Sekar et al., 2020): the variance between members, averaged over `size`.

    `predictions` is [members, N, size].
    """
    return tf.reduce_mean(tf.square(predictions - tf.reduce_mean(predictions, 0, keepdims=True)), [0, 2])


def jensen_renyi(members: Gaussian) -> Tensor:
    """Returns MAX's [N] utilities (Shyam et al., 2019): the Jensen-Renyi divergence of [members, N, size] Gaussians.

    That is the quadratic Renyi entropy of the members' mixture, minus the mean of their own entropies. It is computed
    for each dimension and averaged, because over whole vectors it would saturate.
    """
    variance = tf.square(members.std)
    pair_variance = variance[:, None] + variance[None]
    overlap = tf.exp(-0.5 * tf.square(members.mean[:, None] - members.mean[None]) / pair_variance) * tf.math.rsqrt(
        pair_variance
    )
    mixture_entropy = -tf.math.log(tf.reduce_mean(overlap, [0, 1]))
    member_entropy = tf.reduce_mean(0.5 * tf.math.log(2 * variance), 0)
    return tf.reduce_mean(mixture_entropy - member_entropy, -1)


class Ensemble(tf.Module):
    """Independent MLPs, evaluated together: [N, inputs] to [members, N, outputs].

    `sizes` lists the input size, the hidden widths and the output size.
    """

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
    """One choice of the `curiosity` setting.

    Attributes:
        outputs: the ensemble's outputs for each dimension of the embedding: 1 for a mean, 2 for a Gaussian.
        error: maps the ensemble's output and the true embedding to [members, N] losses.
        utility: maps the ensemble's output to [N] rewards; None if the reward is the error itself.
    """

    outputs: int
    error: Callable[[Tensor, Tensor], Tensor]
    utility: Callable[[Tensor], Tensor] | None


def _squared_error(output: Tensor, target: Tensor) -> Tensor:
    return tf.reduce_mean(tf.square(output - target), -1)


def _negative_log_likelihood(output: Tensor, target: Tensor) -> Tensor:
    mean, std = Gaussian.of(output)
    return tf.reduce_mean(0.5 * tf.square((target - mean) / std) + tf.math.log(std), -1) + 0.5 * math.log(math.tau)


_KINDS = {
    'disagreement': _Kind(1, _squared_error, disagreement),
    'max': _Kind(2, _negative_log_likelihood, lambda output: jensen_renyi(Gaussian.of(output))),
    'prediction_error': _Kind(1, _squared_error, None),
}


class Curiosity(tf.Module):
    """Learns one-step models of the next embedding, and rewards the actions whose outcome they are unsure of.

    The reward is scaled to a mean of 1 over recent batches, so it does not fade as the models improve. Imagined
    rollouts have no true embedding to compare with, so for `prediction_error` a head learns to predict the error.

    Args:
        name: 'disagreement', 'max' or 'prediction_error'.
        inputs: the size of a latent state and an action together.
        embedding: the size of the embedding to predict.
    """

    def __init__(
        self, rng: np.random.Generator, name: str, members: int, inputs: int, hidden: Sequence[int], embedding: int
    ) -> None:
        super().__init__()
        self._kind = kind = _KINDS[name]
        self.models = Ensemble(rng, members if kind.utility else 1, (inputs, *hidden, kind.outputs * embedding))
        self.expected_error = None if kind.utility else Head(rng, inputs, hidden, 1, gain=0.01)
        self.count = tf.Variable(0.0, trainable=False)
        self.scale = tf.Variable(1.0, trainable=False)

    def __call__(self, features: Tensor, action: Tensor) -> Tensor:
        """Returns the [N] intrinsic rewards, given [N, size] latent states and [N, A] actions."""
        x = tf.concat([features, action], 1)
        if self.expected_error is not None:
            return self.expected_error(x)[:, 0]
        assert self._kind.utility
        return self._kind.utility(self.models(x)) / self.scale

    def loss(self, features: Tensor, action: Tensor, target: Tensor, weight: Tensor, generator: Any) -> Tensor:
        """Returns the one-step models' scalar loss, and updates the reward's scale.

        Args:
            features, action: [N, ...] latent states, and the actions taken in them.
            target: the [N, embedding] embeddings of the next observations.
            weight: [N]: 1 for a real transition, and 0 for padding.
        """
        x = tf.concat([features, action], 1)
        output = self.models(x)
        total = tf.maximum(tf.reduce_sum(weight), 1)
        error = self._kind.error(output, target)
        raw_reward = tf.stop_gradient(self._kind.utility(output) if self._kind.utility else error[0])
        step = 1 / self.count.assign(tf.minimum(self.count + 1, 50))
        scale = self.scale.assign_add(step * (tf.reduce_sum(tf.abs(raw_reward) * weight) / total + 1e-12 - self.scale))
        kept = tf.cast(generator.uniform(tf.shape(error)) >= _LEFT_OUT, tf.float32)
        row_loss = tf.reduce_mean(error * kept, 0)
        if self.expected_error is not None:
            row_loss += tf.square(self.expected_error(x)[:, 0] - raw_reward / scale)
        return tf.reduce_sum(row_loss * weight) / total


class Goal(tf.Module):
    """The reward that a behaviour maximises: a weighted sum of the predicted task reward and the intrinsic reward."""

    def __init__(self, reward: Head, task_weight: float, curiosity: Curiosity | None = None, weight: float = 0) -> None:
        super().__init__()
        self.reward = reward if task_weight else None
        self.curiosity = curiosity if weight else None
        self._weights = task_weight, weight

    def __call__(self, features: Tensor, action: Tensor, next_features: Tensor) -> Tensor:
        """Returns the [N] rewards of imagined transitions, given the latent states before and after each action."""
        task = 0.0 if self.reward is None else self._weights[0] * self.reward(next_features)[:, 0]
        return task if self.curiosity is None else task + self._weights[1] * self.curiosity(features, action)
