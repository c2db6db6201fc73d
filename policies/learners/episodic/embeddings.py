"""What trains the keys: one embedding's loss, and any of the extra terms. Each takes the heads and a `Sample`."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...framework import Tensor, tf
from ...settings.episodic import EpisodicSettings
from ..decoder import FrameDecoder
from ..layers import Dense
from .keys import Encoded, Keys, LatentKeys, MaskedKeys

_MARGIN, _SPARSITY = 1.0, 0.01


class Sample(NamedTuple):
    """Remembered transitions. Each is the others' negative, unless they start from the same state."""

    frame: Tensor
    now: Encoded
    positives: Sequence[Tensor]  # Each [B, key_size].
    next_key: Tensor
    action: Tensor  # [B, actions], one-hot
    reward: Tensor
    going: Tensor  # [B]: 0 at a termination, where `next_key` means nothing.
    value: Tensor  # [B], from the graph
    others: Tensor  # [B, B]: 1 where the two states differ.
    generator: Any


class Heads(tf.Module):
    """The weights that only losses use."""

    def __init__(self, rng: np.random.Generator, side: int, actions: int, settings: EpisodicSettings) -> None:
        super().__init__()
        size = settings.key_size
        self.value, self.change = Dense(rng, size, 1), Dense(rng, size, actions * size, gain=0.01)
        self.decoder = FrameDecoder(rng, size, side, (16, 16)) if settings.embedding == 'vae' else None


def _squares(keys: Tensor, others: Tensor) -> Tensor:
    """Returns the [B, B] squared distances."""
    return tf.reduce_sum(tf.square(keys[:, None] - others[None]), 2)


def _distances(keys: Tensor) -> Tensor:
    return tf.sqrt(_squares(keys, keys) + 1e-8)


def _over_pairs(x: Tensor, weight: Tensor) -> Tensor:
    return tf.reduce_sum(x * weight) / tf.maximum(tf.reduce_sum(weight), 1)


def _to_positives(sample: Sample) -> Tensor:
    """Returns [positives, B] squared distances."""
    return tf.reduce_sum(tf.square(sample.now.key - tf.stack(sample.positives)), 2)


def margin_contrast(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    push = tf.square(tf.nn.relu(_MARGIN - _distances(sample.now.key)))
    return tf.reduce_mean(_to_positives(sample)) + _over_pairs(push, sample.others)


def info_nce(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Picks the positive from among it and the `negatives` rows that follow in the batch."""
    rows = np.arange(sample.others.shape[0])
    ahead = (rows - rows[:, None]) % len(rows)
    negative = sample.others * ((ahead > 0) & (ahead <= settings.negatives)).astype(np.float32)
    rivals = tf.reduce_logsumexp(-_squares(sample.now.key, sample.now.key) - 1e9 * (1 - negative), 1)
    return tf.reduce_mean(tf.nn.softplus(rivals + _to_positives(sample)))


def value_error(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    return tf.reduce_mean(tf.square(heads.value(sample.now.key)[:, 0] - sample.value))


def sparse_attention(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """The mask pays for what it lets through, so it keeps what tells states apart and what predicts their value."""
    mask = _SPARSITY * tf.reduce_mean(sample.now.mask)
    return margin_contrast(heads, sample, settings) + value_error(heads, sample, settings) + mask


def beta_vae(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Only the value trains the mask over the latent."""
    _, _, mean, log_std = sample.now
    assert heads.decoder is not None and mean is not None and log_std is not None
    drawn = heads.decoder(mean + tf.exp(log_std) * sample.generator.normal(tf.shape(mean)))
    error = tf.reduce_sum(tf.square(drawn - (tf.cast(sample.frame[..., -3:], tf.float32) / 255 - 0.5)), [1, 2, 3])
    divergence = tf.reduce_sum(0.5 * (tf.square(mean) + tf.exp(2 * log_std) - 1) - log_std, 1)
    return tf.reduce_mean(error + settings.beta * divergence) + value_error(heads, sample, settings)


def bisimulation(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Two keys lie as far apart as their rewards and their next keys do (Zhang et al., 2021)."""
    later = _distances(tf.stop_gradient(sample.going[:, None] * sample.next_key))
    target = tf.abs(sample.reward[:, None] - sample.reward) + settings.discount * later
    return _over_pairs(tf.square(_distances(sample.now.key) - target), sample.others)


def transition_error(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Each action has a linear map from a key to the next."""
    key = sample.now.key
    changes = tf.reshape(heads.change(key), [-1, sample.action.shape[1], key.shape[1]])
    predicted = key + tf.reduce_sum(sample.action[..., None] * changes, 1)
    return tf.reduce_mean(sample.going * tf.reduce_sum(tf.square(predicted - sample.next_key), 1))


def neighbor_error(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """A state's value should be what its neighbours in the batch would give for it."""
    weights = tf.nn.softmax(-_squares(sample.now.key, sample.now.key) - 1e9 * (1 - sample.others))
    return tf.reduce_mean(tf.square(tf.reduce_sum(weights * sample.value, 1) - sample.value))


def causality(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Parts states in which the same action pays differently (Jonschkowski and Brock, 2015)."""
    same_action = sample.action @ tf.transpose(sample.action)
    pairs = sample.others * same_action * tf.cast(sample.reward[:, None] != sample.reward, tf.float32)
    return _over_pairs(tf.exp(-_squares(sample.now.key, sample.now.key)), pairs)


def weighted_product(heads: Heads, sample: Sample, settings: EpisodicSettings) -> Tensor:
    """Turns two keys away from each other, the more the further apart their values are."""
    unit = tf.math.l2_normalize(sample.now.key, 1)
    gaps = tf.abs(sample.value[:, None] - sample.value)
    return _over_pairs(gaps * (1 + unit @ tf.transpose(unit)), sample.others)


Loss = Callable[[Heads, Sample, EpisodicSettings], Tensor]


@dataclasses.dataclass(frozen=True)
class Embedding:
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
