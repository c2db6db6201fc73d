"""Each loss is one pure function of tensors. Unless a shape is stated it is [B], and the result is a scalar."""

from ..framework import Tensor, tf
from .distributions import SquashedNormal

_SATURATED = 2.0  # tanh is 0.96 here.


def soft_value(q: Tensor, log_prob: Tensor, alpha: Tensor) -> Tensor:
    """Returns [B] one-sample values; `q` is [critics, B], for actions that the policy drew."""
    return tf.reduce_min(q, 0) - alpha * log_prob


def soft_target(reward: Tensor, discount: Tensor, next_q: Tensor, next_log_prob: Tensor, alpha: Tensor) -> Tensor:
    """Returns the [B] targets of a soft Q function.

    Args:
        discount: gamma included; 0 where the episode terminated, and not at a time limit.
        next_q: [critics, B], for an action that the policy drew at the next observation.
    """
    return tf.stop_gradient(reward + discount * soft_value(next_q, next_log_prob, alpha))


def critic_loss(q: Tensor, target: Tensor) -> Tensor:
    """The sum of the critics' mean squared errors; `q` is [critics, B]."""
    return tf.reduce_sum(tf.reduce_mean(tf.square(q - target), 1))


def discriminator_loss(q: Tensor, target: Tensor, policy_q: Tensor, scale: float) -> Tensor:
    """Raises Q on replayed actions and lowers it on the policy's, as far as the squared error allows.

    It is scale * exp(error / scale) to second order, less its constant, plus `policy_q`. Both Qs are [critics, B].
    """
    error = target - q
    return tf.reduce_sum(tf.reduce_mean(error + tf.square(error) / (2 * scale) + policy_q, 1))


def soft_actor_loss(q: Tensor, log_prob: Tensor, alpha: Tensor) -> Tensor:
    """`q` is [critics, B], for reparameterised draws from the policy."""
    return -tf.reduce_mean(soft_value(q, log_prob, tf.stop_gradient(alpha)))


def saturation_penalty(mean: Tensor) -> Tensor:
    """Zero until a [B, A] mean, before the squash, is all but at an action's bound."""
    return tf.reduce_mean(tf.reduce_sum(tf.square(tf.nn.relu(tf.abs(mean) - _SATURATED)), -1))


def weighted_cloning_loss(log_prob: Tensor, weight: Tensor) -> Tensor:
    """Makes replayed actions more likely where the weight is positive, and less where it is negative."""
    return -tf.reduce_mean(log_prob * tf.stop_gradient(weight))


def beats_all(q: Tensor, sampled_q: Tensor) -> Tensor:
    """Returns [B]: 1 where `q` is above each of the [samples, B] others, and otherwise 0."""
    return tf.cast(q > tf.reduce_max(sampled_q, 0), tf.float32)


def advantage_weight(q: Tensor, sampled_q: Tensor, temperature: float, cap: float) -> Tensor:
    """Returns [B] exponentiated advantages over the mean of the [samples, B] others."""
    return tf.minimum(tf.exp((q - tf.reduce_mean(sampled_q, 0)) / temperature), cap)


def expectile_loss(value: Tensor, target: Tensor, expectile: float) -> Tensor:
    """Least where `value` is that expectile of the targets: their mean at 0.5, and their maximum near 1."""
    error = tf.stop_gradient(target) - value
    return tf.reduce_mean(tf.where(error > 0, expectile, 1 - expectile) * tf.square(error))


def conservative_loss(q: Tensor, other_q: Tensor) -> Tensor:
    """The soft maximum of [..., B, actions] Qs, less the [..., B] Q of the data's action, summed over any critics."""
    return tf.reduce_sum(tf.reduce_mean(tf.reduce_logsumexp(other_q, -1) - q, -1))


def squared_distance(action: Tensor, target: Tensor) -> Tensor:
    return tf.reduce_mean(tf.square(action - target))


def coupled_action_loss(student: SquashedNormal, teacher: SquashedNormal, noise: Tensor) -> Tensor:
    """The mean squared gap between two policies' actions under the same [B, A] noise, and under its opposite.

    A divergence would have a student that is unsure of the state widen its Gaussian, and so act worse when sampled.
    """
    both = tf.stack([noise, -noise])
    return tf.reduce_mean(
        tf.square(tf.tanh(student.mean + student.std * both) - tf.tanh(teacher.mean + teacher.std * both))
    )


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
