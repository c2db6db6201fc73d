"""Extra losses that shape an encoder. Each maps its features and the batch's observation to a scalar."""

import numpy as np

from ..framework import Tensor, tf
from . import losses
from .layers import Dense, Mlp
from .learner import Batch


class StatePrediction(tf.Module):
    """Regresses the simulator's state. Each of its numbers is standardised, so fast joints do not drown the angles."""

    def __init__(self, rng: np.random.Generator, features: int, state_size: int, width: int) -> None:
        super().__init__()
        self.trunk = Mlp(rng, features, (width,))
        self.head = Dense(rng, width, state_size)

    def __call__(self, features: Tensor, observation: Batch) -> Tensor:
        # The floor keeps a number that hardly varies from being blown up into noise.
        target = losses.standardized(observation['state'], floor=1e-2)
        return tf.reduce_mean(tf.square(self.head(self.trunk(features)) - target))
