"""The Adam optimiser, on TensorFlow's fused kernel."""

from collections.abc import Sequence

from ..framework import Tensor, tf

_BETA2 = 0.999


class Adam(tf.Module):
    """Adam (Kingma and Ba, 2015). It creates all its state at once, so a checkpoint restores before the first step.

    Args:
        variables: the variables to train.
        rate: the learning rate.
        max_norm: if given, gradients are clipped to this global norm.

    Attributes:
        count: the number of steps taken.
        means, squares: the first and second moment estimates of each variable's gradient.
    """

    def __init__(
        self,
        variables: Sequence[Tensor],
        rate: float,
        epsilon: float = 1e-8,
        max_norm: float | None = None,
        beta1: float = 0.9,
    ) -> None:
        super().__init__()
        # The lambda hides the variables from `tf.Module`, so that checkpoints do not list them under a second name.
        self._variables = lambda: list(variables)
        self._rate = rate
        self._epsilon = epsilon
        self._max_norm = max_norm
        self._beta1 = beta1
        self.count = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.means = [tf.Variable(tf.zeros_like(each), trainable=False) for each in variables]
        self.squares = [tf.Variable(tf.zeros_like(each), trainable=False) for each in variables]

    def gradients(self, loss: Tensor, tape: Tensor) -> list[Tensor]:
        """Returns the gradient of `loss` for each of this optimiser's variables; zero where `loss` does not use one."""
        return tape.gradient(loss, self._variables(), unconnected_gradients='zero')

    def apply(self, gradients: Sequence[Tensor], rate_factor: Tensor = 1.0) -> None:
        """Takes one step along `gradients`, which are in the order of the variables, at `rate_factor` of the rate."""
        variables = self._variables()
        if self._max_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_norm)
        count = tf.cast(self.count.assign_add(1), tf.float32)
        shared = {
            'beta1': self._beta1, 'beta2': _BETA2, 'beta1_power': self._beta1**count, 'beta2_power': _BETA2**count,
            'lr': self._rate * rate_factor, 'epsilon': self._epsilon,
        }  # fmt: skip
        for variable, mean, square, gradient in zip(variables, self.means, self.squares, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(var=variable.handle, m=mean.handle, v=square.handle, grad=gradient, **shared)
