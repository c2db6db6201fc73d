"""Each loss is one pure function of tensors. Unless a shape is stated it is [B], and the result is a scalar."""

from ..framework import Tensor, tf


def soft_target(reward: Tensor, discount: Tensor, next_q: Tensor, next_log_prob: Tensor, alpha: Tensor) -> Tensor:
    """Returns the [B] targets of a soft Q function.

    Args:
        discount: gamma included; 0 where the episode terminated, and not at a time limit.
        next_q: [critics, B], for an action that the policy drew at the next observation.
    """
    return tf.stop_gradient(reward + discount * (tf.reduce_min(next_q, 0) - alpha * next_log_prob))


def critic_loss(q: Tensor, target: Tensor) -> Tensor:
    """The sum of the critics' mean squared errors; `q` is [critics, B]."""
    return tf.reduce_sum(tf.reduce_mean(tf.square(q - target), 1))


def soft_actor_loss(q: Tensor, log_prob: Tensor, alpha: Tensor) -> Tensor:
    """`q` is [critics, B], for reparameterised draws from the policy."""
    return tf.reduce_mean(tf.stop_gradient(alpha) * log_prob - tf.reduce_min(q, 0))


def temperature_loss(log_alpha: Tensor, log_prob: Tensor, target_entropy: float) -> Tensor:
    """Lowers the temperature while the entropy is above its target, and raises it while below."""
    return log_alpha * tf.stop_gradient(-tf.reduce_mean(log_prob) - target_entropy)


def clipped_policy_loss(log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, clip: float) -> Tensor:
    ratio = tf.exp(log_prob - old_log_prob)
    return -tf.reduce_mean(tf.minimum(ratio * advantage, tf.clip_by_value(ratio, 1 - clip, 1 + clip) * advantage))


def clipped_value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip: float) -> Tensor:
    """Half the mean squared error, with nothing to gain from moving further than `clip` from the old value."""
    clipped = old_value + tf.clip_by_value(value - old_value, -clip, clip)
    return 0.5 * tf.reduce_mean(tf.maximum(tf.square(value - target), tf.square(clipped - target)))


def standardized(x: Tensor, floor: float = 1e-8) -> Tensor:
    """Gives each column of [B, ...] a mean of 0 and a variance of 1."""
    mean, variance = tf.nn.moments(x, [0])
    return (x - mean) / (tf.sqrt(variance) + floor)
