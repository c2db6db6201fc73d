"""What each Q-learner for discrete actions is made of. Their numbers are presets, in `algorithms.py`."""

from functools import partial

from ..framework import Tensor, tf
from ..settings.learners import DiscreteSettings
from . import losses
from .distributions import Categorical
from .q_learning import Heads, QLearning, Rule, chosen

_FORBIDDEN = 1e6  # Taken off the logit of an action that the data does not support.


def _follow_q(heads: Heads, settings: DiscreteSettings) -> Tensor:
    return (heads.q - tf.reduce_max(heads.q, 1, keepdims=True)) / settings.temperature


def _follow_supported_q(heads: Heads, settings: DiscreteSettings) -> Tensor:
    likelihood = tf.exp(heads.logits - tf.reduce_max(heads.logits, 1, keepdims=True))
    return _follow_q(heads, settings) - _FORBIDDEN * tf.cast(likelihood < settings.threshold, tf.float32)


def _fitted(heads: Heads, settings: DiscreteSettings) -> Tensor:
    return heads.logits


def _expected(logits: Tensor, q: Tensor) -> Tensor:
    return tf.reduce_sum(tf.nn.softmax(logits) * q, 1)


def _under(policy: Tensor, heads: Heads, slow: Heads, settings: DiscreteSettings) -> Tensor:
    """As in double Q-learning, the live network chooses and the target network values."""
    return _expected(policy(heads, settings), slow.q)


def _clone(heads: Heads, action: Tensor, weight: Tensor) -> Tensor:
    return losses.weighted_cloning_loss(Categorical(heads.logits).log_prob(action), weight)


def _clone_by_advantage(heads: Heads, action: Tensor, q: Tensor, value: Tensor, settings: DiscreteSettings) -> Tensor:
    assert settings.advantage_temperature is not None and settings.max_weight is not None
    weight = losses.advantage_weight(q, value[None], settings.advantage_temperature, settings.max_weight)
    return _clone(heads, action, weight)


def _conservative(heads: Heads, slow: Heads, action: Tensor, settings: DiscreteSettings) -> Tensor:
    return settings.conservatism * losses.conservative_loss(chosen(heads.q, action), heads.q)


def _imitate(heads: Heads, slow: Heads, action: Tensor, settings: DiscreteSettings) -> Tensor:
    return _clone(heads, action, 1.0)


def _in_sample(heads: Heads, slow: Heads, action: Tensor, settings: DiscreteSettings) -> Tensor:
    assert settings.expectile is not None
    q = chosen(slow.q, action)
    value_loss = losses.expectile_loss(heads.value, q, settings.expectile)
    return value_loss + _clone_by_advantage(heads, action, q, heads.value, settings)


def _clone_the_better(heads: Heads, slow: Heads, action: Tensor, settings: DiscreteSettings) -> Tensor:
    return _clone(heads, action, losses.beats_all(chosen(heads.q, action), _expected(heads.logits, heads.q)[None]))


def _weigh_by_advantage(heads: Heads, slow: Heads, action: Tensor, settings: DiscreteSettings) -> Tensor:
    return _clone_by_advantage(heads, action, chosen(heads.q, action), _expected(heads.logits, heads.q), settings)


cql = gsf = partial(QLearning, Rule(_follow_q, partial(_under, _follow_q), _conservative))
bcq = partial(QLearning, Rule(_follow_supported_q, partial(_under, _follow_supported_q), _imitate))
iql = partial(QLearning, Rule(_fitted, lambda heads, slow, settings: heads.value, _in_sample))
crr = partial(QLearning, Rule(_fitted, partial(_under, _fitted), _clone_the_better))
awr = partial(QLearning, Rule(_fitted, partial(_under, _fitted), _weigh_by_advantage))
