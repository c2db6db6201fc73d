"""Actors and critics."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..framework import Tensor, tf
from ..settings.network import NetworkSettings
from ..settings.spaces import Spaces
from .distributions import Categorical, Distribution, SquashedNormal
from .encoders import Encoder, make_encoder
from .layers import Dense, Identity, Mlp, Projection

_MIN_LOG_STD, _MAX_LOG_STD = -5.0, 2.0
_UNIT_STD_LOGIT = math.log(-_MIN_LOG_STD / _MAX_LOG_STD)  # A head that outputs 0 then gives a std of 1.


def make_projection(rng: np.random.Generator, encoder: Encoder, settings: NetworkSettings) -> Projection | Identity:
    if isinstance(encoder, Identity) or not settings.projection:
        return Identity(encoder.size)
    return Projection(rng, encoder.size, settings.projection)


class Actor(tf.Module):
    """encoder -> projection -> trunk -> head. Learners may tap any stage; a checkpoint exports the whole.

    Args:
        fixed_std: the Gaussian's std, where that is not to be learned.
        trunk: builds the hidden layers from a generator, the input size and the widths.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        spaces: Spaces,
        settings: NetworkSettings,
        fixed_std: float | None = None,
        trunk: Callable[..., Any] = Mlp,
    ) -> None:
        super().__init__()
        self._discrete, self._fixed_std = spaces.discrete, fixed_std
        shape = spaces.observations[spaces.seen].shape
        self.encoder = make_encoder(rng, shape, settings.encoder, settings.pad_frames)
        self.projection = make_projection(rng, self.encoder, settings)
        self.trunk = trunk(rng, self.projection.size, settings.hidden)
        # Small weights, so that the first policy is the same wide one everywhere.
        outputs = spaces.action_size * (1 if spaces.discrete or fixed_std else 2)
        self.head = Dense(rng, self.trunk.size, outputs, gain=0.01)

    def __call__(self, observation: Tensor) -> Distribution:
        return self.distribution(self.hidden(self.encoder(observation)))

    def hidden(self, features: Tensor) -> Tensor:
        return self.trunk(self.projection(features))

    def distribution(self, hidden: Tensor) -> Distribution:
        output = self.head(hidden)
        if self._discrete:
            return Categorical(output)
        if self._fixed_std:
            return SquashedNormal(output, 0 * output + self._fixed_std)  # A constant would be no output in LiteRT.
        mean, spread = tf.split(output, 2, -1)
        log_std = _MIN_LOG_STD + (_MAX_LOG_STD - _MIN_LOG_STD) * tf.sigmoid(spread + _UNIT_STD_LOGIT)
        return SquashedNormal(mean, tf.exp(log_std))


class TwinCritic(tf.Module):
    """Two Q functions of an encoder's features. The encoder is not part of it, so that an actor can share it."""

    def __init__(
        self,
        rng: np.random.Generator,
        encoder: Encoder,
        action_size: int,
        settings: NetworkSettings,
        renormalized: bool = False,
    ) -> None:
        super().__init__()
        self.projection = make_projection(rng, encoder, settings)
        self.trunks = [Mlp(rng, self.projection.size + action_size, settings.hidden, renormalized) for _ in range(2)]
        self.heads = [Dense(rng, trunk.size, 1) for trunk in self.trunks]

    def __call__(self, features: Tensor, action: Tensor, training: bool = False) -> Tensor:
        """Returns [2, B]."""
        return self._values(tf.concat([self.projection(features), action], -1), training)

    def of_each(self, features: Tensor, actions: Tensor) -> Tensor:
        """Takes [B, K, A] actions to [2, B, K]."""
        count, size = actions.shape[1:]
        x = tf.concat([tf.repeat(self.projection(features), count, 0), tf.reshape(actions, [-1, size])], -1)
        return tf.reshape(self._values(x, False), [2, -1, count])

    def _values(self, x: Tensor, training: bool) -> Tensor:
        return tf.stack([head(trunk(x, training))[:, 0] for trunk, head in zip(self.trunks, self.heads, strict=True)])


class Value(tf.Module):
    def __init__(self, rng: np.random.Generator, encoder: Encoder, settings: NetworkSettings) -> None:
        super().__init__()
        self.projection = make_projection(rng, encoder, settings)
        self.trunk = Mlp(rng, self.projection.size, settings.hidden)
        self.head = Dense(rng, self.trunk.size, 1)

    def __call__(self, features: Tensor) -> Tensor:
        """Returns [B]."""
        return self.head(self.trunk(self.projection(features)))[:, 0]


class CriticAndValue(tf.Module):
    """A twin critic, with a value network beside it."""

    def __init__(self, rng: np.random.Generator, encoder: Encoder, action_size: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.twin, self.value = TwinCritic(rng, encoder, action_size, settings), Value(rng, encoder, settings)

    def __call__(self, features: Tensor, action: Tensor) -> Tensor:
        return self.twin(features, action)


def move_towards(target: Tensor, source: Tensor, fraction: Tensor) -> None:
    """Polyak averaging of one module's variables into those of its twin."""
    for old, new in zip(target.variables, source.variables, strict=True):
        old.assign_add(fraction * (new - old))


def keep_average(average: Tensor, source: Tensor, tau: float, updates: Tensor) -> None:
    """Early on the average is over the last tenth of the updates, so that it does not cling to the random start."""
    move_towards(average, source, tf.maximum(tau, 10 / tf.cast(updates + 9, tf.float32)))
