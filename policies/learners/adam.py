"""Adam on TensorFlow's fused kernel, with all its state in variables from the start."""

from collections.abc import Sequence

from ..framework import Tensor, tf

_BETA2 = 0.999


class Adam(tf.Module):
    def __init__(
        self,
        variables: Sequence[Tensor],
        rate: float,
        epsilon: float = 1e-8,
        max_norm: float | None = None,
        beta1: float = 0.9,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__()
        # Behind a function, so that checkpoints do not hold the weights under a second name.
        self._variables = lambda: list(variables)
        self._rate, self._epsilon, self._max_norm, self._beta1 = rate, epsilon, max_norm, beta1
        self._weight_decay = weight_decay
        self.count = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.means = [tf.Variable(tf.zeros_like(each), trainable=False) for each in variables]
        self.squares = [tf.Variable(tf.zeros_like(each), trainable=False) for each in variables]

    def gradients(self, loss: Tensor, tape: Tensor) -> list[Tensor]:
        """With respect to this optimiser's own variables, and no others. Those that the loss leaves out get 0."""
        return tape.gradient(loss, self._variables(), unconnected_gradients='zero')

    def apply(self, gradients: Sequence[Tensor]) -> None:
        variables = self._variables()
        if self._max_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_norm)
        count = tf.cast(self.count.assign_add(1), tf.float32)
        shared = {
            'beta1': self._beta1, 'beta2': _BETA2, 'beta1_power': self._beta1**count, 'beta2_power': _BETA2**count,
            'lr': self._rate, 'epsilon': self._epsilon,
        }  # fmt: skip
        for variable, mean, square, gradient in zip(variables, self.means, self.squares, gradients, strict=True):
            if self._weight_decay:  # Decoupled from the gradient, as in AdamW.
                variable.assign(variable * (1 - self._rate * self._weight_decay))
            tf.raw_ops.ResourceApplyAdam(var=variable.handle, m=mean.handle, v=square.handle, grad=gradient, **shared)
