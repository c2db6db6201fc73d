"""The losses that train the keys: one embedding's own loss, plus any of the extra `TERMS`.

Each takes the `Heads`, a `Sample` and the settings, and returns a scalar. In the formulas, `k` is a key, `k+` is the
key of its positive, and i and j index two different states of the batch.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...framework import Tensor, tf
from ...settings.episodic import EpisodicSettings
from ..decoder import FrameDecoder
from ..layers import Dense
from .keys import Encoded, Keys, LatentKeys, MaskedKeys

_MARGIN = 1.0
_SPARSITY = 0.01


class Sample(NamedTuple):
    """A batch of transitions from the memory. Rows are each other's negatives, unless they start in the same state."""

    frame: Tensor  # [B, H, W, C]
    now: Encoded  # The encoding of `frame`.
    positives: Sequence[Tensor]  # Each [B, key_size]: the keys of the next frames, or of augmented frames.
    next_key: Tensor  # [B, key_size]
    action: Tensor  # [B, actions], one-hot
    reward: Tensor  # [B]
    continues: Tensor  # [B]: 0 at a termination, where `next_key` means nothing.
    value: Tensor  # [B], from the graph
    others: Tensor  # [B, B]: 1 where the two states differ.
    generator: Any


class Heads(tf.Module):
    """The layers that only the losses use: a value head, a transition model (`change`) and the VAE's decoder."""

    def __init__(self, rng: np.random.Generator, side: int, actions: int, settings: EpisodicSettings) -> None:
        super().__init__()
        size = settings.key_size
        self.value = Dense(rng, size, 1)
        self.change = Dense(rng, size, actions * size, gain=0.01)
        self.decoder = FrameDecoder(rng, size, side, (16, 16)) if settings.embedding == 'vae' else None


def _squared_distances(keys: Tensor, others: Tensor) -> Tensor:
    """Returns the [B, B] squared distances between two batches of keys."""
    return tf.reduce_sum(tf.square(keys[:, None] - others[None]), 2)


def _distances(keys: Tensor) -> Tensor:
    return tf.sqrt(_squared_distances(keys, keys) + 1e-8)


def _weighted_mean(x: Tensor, weight: Tensor) -> Tensor:
    return tf.reduce_sum(x * weight) / tf.maximum(tf.reduce_sum(weight), 1)


def _to_positives(sample: Sample) -> Tensor:
    """Returns the [positives, B] squared distances from each key to its positives."""
    return tf.reduce_sum(tf.square(sample.now.key - tf.stack(sample.positives)), 2)


def margin_contrast(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """The contrastive loss (Hadsell et al., 2006): E[|k - k+|^2] + E[max(0, margin - |k_i - k_j|)^2]."""
    push = tf.square(tf.nn.relu(_MARGIN - _distances(sample.now.key)))
    return tf.reduce_mean(_to_positives(sample)) + _weighted_mean(push, sample.others)


def info_nce(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """InfoNCE (van den Oord et al., 2018), with minus the squared distance as the logit.

    The loss is the cross-entropy of picking the positive over the `negatives` rows that follow in the batch.
    """
    rows = np.arange(sample.others.shape[0])
    ahead = (rows - rows[:, None]) % len(rows)
    negative = sample.others * ((ahead > 0) & (ahead <= settings.negatives)).astype(np.float32)
    negatives = tf.reduce_logsumexp(-_squared_distances(sample.now.key, sample.now.key) - 1e9 * (1 - negative), 1)
    return tf.reduce_mean(tf.nn.softplus(negatives + _to_positives(sample)))


def value_error(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Returns E[(V(k) - value)^2], where V is a linear head and `value` comes from the graph."""
    return tf.reduce_mean(tf.square(heads.value(sample.now.key)[:, 0] - sample.value))


def sparse_attention(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Returns the contrastive loss, plus the value error, plus an L1 penalty on the attention mask.

    The penalty leaves the mask open only where the frame tells states apart or predicts their value.
    """
    mask = _SPARSITY * tf.reduce_mean(sample.now.mask)
    return margin_contrast(heads, sample, settings) + value_error(heads, sample, settings) + mask


def beta_vae(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """The beta-VAE loss (Higgins et al., 2017) on the newest frame, plus the value error.

    That is E[|decoded - frame|^2 + beta KL(posterior || N(0, I))]. Only the value error trains the mask on the latent.
    """
    _, _, mean, log_std = sample.now
    assert heads.decoder is not None and mean is not None and log_std is not None
    decoded = heads.decoder(mean + tf.exp(log_std) * sample.generator.normal(tf.shape(mean)))
    error = tf.reduce_sum(tf.square(decoded - (tf.cast(sample.frame[..., -3:], tf.float32) / 255 - 0.5)), [1, 2, 3])
    divergence = tf.reduce_sum(0.5 * (tf.square(mean) + tf.exp(2 * log_std) - 1) - log_std, 1)
    return tf.reduce_mean(error + settings.beta * divergence) + value_error(heads, sample, settings)


def bisimulation(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """The bisimulation loss (Zhang et al., 2021): E[(|k_i - k_j| - |r_i - r_j| - discount |k'_i - k'_j|)^2]."""
    next_distances = _distances(tf.stop_gradient(sample.continues[:, None] * sample.next_key))
    target = tf.abs(sample.reward[:, None] - sample.reward) + settings.discount * next_distances
    return _weighted_mean(tf.square(_distances(sample.now.key) - target), sample.others)


def transition_error(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Returns E[|k + f_a(k) - k'|^2], where each action has its own linear model f_a. Terminations add nothing."""
    key = sample.now.key
    changes = tf.reshape(heads.change(key), [-1, sample.action.shape[1], key.shape[1]])
    predicted = key + tf.reduce_sum(sample.action[..., None] * changes, 1)
    return tf.reduce_mean(sample.continues * tf.reduce_sum(tf.square(predicted - sample.next_key), 1))


def neighbor_error(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Returns E[(sum_j w_ij value_j - value_i)^2], with w_i = softmax_j(-|k_i - k_j|^2).

    It is small when a state's neighbours in the batch predict its value.
    """
    weights = tf.nn.softmax(-_squared_distances(sample.now.key, sample.now.key) - 1e9 * (1 - sample.others))
    return tf.reduce_mean(tf.square(tf.reduce_sum(weights * sample.value, 1) - sample.value))


def causality(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """The causality prior (Jonschkowski and Brock, 2015): E[exp(-|k_i - k_j|^2)].

    The mean is over pairs in which the same action got different rewards, so it pushes those states apart.
    """
    same_action = sample.action @ tf.transpose(sample.action)
    pairs = sample.others * same_action * tf.cast(sample.reward[:, None] != sample.reward, tf.float32)
    return _weighted_mean(tf.exp(-_squared_distances(sample.now.key, sample.now.key)), pairs)


def weighted_product(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Returns E[|value_i - value_j| (1 + cos(k_i, k_j))], which turns keys with different values apart."""
    unit = tf.math.l2_normalize(sample.now.key, 1)
    gaps = tf.abs(sample.value[:, None] - sample.value)
    return _weighted_mean(gaps * (1 + unit @ tf.transpose(unit)), sample.others)


Loss = Callable[[Heads, Sample, EpisodicSettings], Tensor]


@dataclasses.dataclass(frozen=True)
class Embedding:
    """One choice of the `embedding` setting: the network that computes keys, and the loss that trains it."""

    network: type[Keys]
    loss: Loss


EMBEDDINGS = {
    'contrastive': Embedding(Keys, margin_contrast),
    'infonce': Embedding(Keys, info_nce),
    'attention': Embedding(MaskedKeys, sparse_attention),
    'vae': Embedding(LatentKeys, beta_vae),
    'bisimulation': Embedding(Keys, bisimulation),
}
TERMS: dict[str, Loss] = {
    'value': value_error,
    'transition': transition_error,
    'neighbor': neighbor_error,
    'causality': causality,
    'product': weighted_product,
}
