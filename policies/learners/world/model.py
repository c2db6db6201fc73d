"""The world model: an observation encoder and decoder, the latent dynamics, and reward and continuation heads."""

from typing import Any, NamedTuple

import numpy as np

from ...framework import Tensor, tf
from ...settings.network import NetworkSettings
from ...settings.spaces import Spaces
from ...settings.world import WorldSettings
from ..layers import Head
from ..learner import Batch
from .autoencoders import PixelAutoencoder, make_autoencoder
from .dynamics import Dynamics, Gaussian

_VIDEO_SEQUENCES = 6
_CONTEXT_FRAMES = 5


class LatentBatch(NamedTuple):
    """A batch of sequences after filtering by the model. Each field is [length * B, ...], time-major."""

    features: Tensor  # The posterior's latent state.
    embedding: Tensor  # Of the observation.
    action: Tensor  # The action that led to this step; one-hot if discrete.
    has_previous: Tensor  # 1 if this step and the one before are not padding, so action, reward and discount are real.
    valid: Tensor  # 1 where the observation is real.
    reward: Tensor
    discount: Tensor  # 0 at a termination, and on padding.


class WorldModel(tf.Module):
    """Learns to predict observations, rewards and terminations from a latent state (Hafner et al., 2020)."""

    def __init__(
        self, rng: np.random.Generator, spaces: Spaces, network: NetworkSettings, settings: WorldSettings
    ) -> None:
        super().__init__()
        self._settings = settings
        self._input_key = spaces.seen
        self._discrete = spaces.discrete
        self.action_size = spaces.action_size
        self.size = size = settings.deterministic + settings.stochastic
        # `sense` is the observations' encoder and decoder. The name is a checkpoint key.
        self.sense = make_autoencoder(rng, spaces, size, network, settings.decoder)
        self.dynamics = Dynamics(rng, settings.deterministic, settings.stochastic, spaces.action_size, self.sense.size)
        self.reward = Head(rng, size, network.hidden, 1, gain=0.01)
        self.continuation = Head(rng, size, network.hidden[:1], 1, gain=0.01) if settings.continuation_weight else None

    def action_vector(self, action: Tensor) -> Tensor:
        """Returns a batch of actions as [B, action_size] floats: one-hot if discrete, and otherwise unchanged."""
        return tf.one_hot(action, self.action_size) if self._discrete else action

    def discounts(self, features: Tensor) -> Tensor:
        """Returns [N] discounts for [N, size] latent states: gamma times the probability that the episode continues."""
        if self.continuation is None:
            return self._settings.discount * tf.ones_like(features[:, 0])
        return self._settings.discount * tf.sigmoid(self._continuation_logit(features))

    def track(self, batch: Batch, generator: Any) -> None:
        """Updates the autoencoder's normalising statistics from one random real observation of each sequence."""
        rows = tf.argmax(tf.cast(batch['mask'], tf.float32) + generator.uniform(batch['mask'].shape), 1)
        self.sense.track(tf.gather(batch['observation'][self._input_key], rows, batch_dims=1))

    def losses(self, batch: Batch, generator: Any) -> tuple[LatentBatch, dict[str, Tensor]]:
        """Filters a batch of sequences, and computes every loss of the model but the reward's.

        Args:
            batch: `observation`, `last_action`, `reward`, `discount`, `mask` (false on padding) and `valid` (true where
                the observation is real), each [B, length, ...].

        Returns:
            The filtered batch, and scalars by name: `observation_loss`; `divergence`, KL(posterior || prior);
            `prior_loss`, the same KL with no gradient to the posterior; and `continuation_loss` if that head exists.
        """
        observation = _time_first(batch['observation'][self._input_key])
        latents, posterior = self._filter(batch, self.sense.embed(observation), generator)
        prior = self.dynamics.prior(latents.features[:, : self._settings.deterministic])
        detached_posterior = Gaussian(*map(tf.stop_gradient, posterior))
        # The KL leaves out a sequence's first step: the prior has no history to predict it from.
        kl_weight = latents.has_previous * latents.valid
        reconstruction = self.sense.reconstruction_loss(latents.features, observation)
        losses = {
            'observation_loss': _weighted_mean(reconstruction, latents.valid),
            'divergence': _weighted_mean(posterior.divergence(prior), kl_weight),
            'prior_loss': _weighted_mean(detached_posterior.divergence(prior), kl_weight),
        }
        if self.continuation is not None:
            logit = self._continuation_logit(latents.features)
            cross_entropy = tf.nn.sigmoid_cross_entropy_with_logits(latents.discount, logit)
            losses['continuation_loss'] = _weighted_mean(cross_entropy, latents.has_previous)
        return latents, losses

    def reward_loss(self, features: Tensor, latents: LatentBatch) -> Tensor:
        """Returns half the mean squared error of the rewards predicted from [length * B, size] `features`."""
        return _weighted_mean(0.5 * tf.square(self.reward(features)[:, 0] - latents.reward), latents.has_previous)

    def prediction_video(self, batch: Batch) -> np.ndarray | None:
        """Returns a uint8 video of open-loop predictions for a few sequences, or None if the model reads states.

        The sequences are side by side. The rows show the true frames, the predicted frames and their difference. The
        model observes the first five frames, and after that has only the actions.
        """
        if not isinstance(self.sense, PixelAutoencoder):
            return None
        chosen = np.argsort(~np.all(batch['mask'], 1), kind='stable')[:_VIDEO_SEQUENCES]
        truth = batch['observation']['pixels'][chosen]
        actions = batch['last_action'][chosen]
        features = tf.zeros((len(chosen), self.size))
        frames = []
        for t in range(truth.shape[1]):
            action = self.action_vector(actions[:, t]) * float(t > 0)
            if t < _CONTEXT_FRAMES:
                features, _ = self.dynamics.observe(features, action, self.sense.embed(truth[:, t]))
            else:
                features = self.dynamics.imagine(features, action)
            predicted = self.sense.reconstruct(features).numpy()
            difference = ((predicted.astype(int) - truth[:, t] + 255) // 2).astype(np.uint8)
            frames.append(np.vstack([np.hstack(list(row)) for row in (truth[:, t], predicted, difference)]))
        return np.array(frames)

    def _continuation_logit(self, features: Tensor) -> Tensor:
        assert self.continuation is not None
        return self.continuation(features)[:, 0] + 3  # The bias reflects that most steps are not terminal.

    def _filter(self, batch: Batch, embedding: Tensor, generator: Any) -> tuple[LatentBatch, Gaussian]:
        """Runs the RSSM along each sequence, given time-major embeddings. Returns the latents and posteriors."""
        count, length = batch['mask'].shape
        mask, valid = (tf.cast(_time_first(batch[name]), tf.float32) for name in ('mask', 'valid'))
        has_previous = mask * tf.concat([tf.zeros(count), mask[:-count]], 0)
        action = self.action_vector(_time_first(batch['last_action'])) * has_previous[:, None]
        noise = generator.normal((length * count, self._settings.stochastic))
        features = tf.zeros((count, self.size))
        steps = []
        columns = (tf.split(each, length) for each in (has_previous[:, None], valid[:, None], action, embedding, noise))
        for step_has_previous, step_valid, step_action, step_embedding, step_noise in zip(*columns, strict=True):
            features, posterior = self.dynamics.observe(
                features * step_has_previous, step_action, step_embedding, step_noise
            )
            if self._discrete:
                # Use the prior where the frame is not valid. After a termination Procgen's frame is a repeat,
                # which would reveal the termination to the model.
                recurrent = features[:, : self._settings.deterministic]
                from_prior = tf.concat([recurrent, self.dynamics.prior(recurrent).sample(step_noise)], 1)
                features = from_prior + step_valid * (features - from_prior)
            steps.append((features, *posterior))
        features, mean, std = (tf.concat(column, 0) for column in zip(*steps, strict=True))
        reward = _time_first(batch['reward'])
        discount = _time_first(batch['discount']) * mask
        return LatentBatch(features, embedding, action, has_previous, valid, reward, discount), Gaussian(mean, std)


def _time_first(x: Tensor) -> Tensor:
    """Takes [B, length, ...] to [length * B, ...]."""
    count, length, *rest = x.shape
    return tf.reshape(tf.transpose(tf.reshape(x, [count, length, -1]), [1, 0, 2]), [length * count, *rest])


def _weighted_mean(x: Tensor, weight: Tensor) -> Tensor:
    return tf.reduce_sum(x * weight) / tf.maximum(tf.reduce_sum(weight), 1)
