"""The world model: a sense, the dynamics, and heads for reward and continuation."""

from typing import Any, NamedTuple

import numpy as np

from ...framework import Tensor, tf
from ...settings.network import NetworkSettings
from ...settings.spaces import Spaces
from ...settings.world import WorldSettings
from ..layers import Head
from ..learner import Batch
from .dynamics import Dynamics, Gaussian
from .senses import Sight, make_sense

_SHOWN, _CONTEXT = 6, 5


class Experience(NamedTuple):
    """A batch of windows as the model saw it. Each is [length * B, ...], with time first."""

    features: Tensor
    embedding: Tensor
    action: Tensor  # That led here; one-hot if discrete.
    linked: Tensor  # 1 where the row before is real too, so that action, reward and discount say something.
    valid: Tensor  # 1 where the observation is real.
    reward: Tensor
    discount: Tensor  # 0 at a termination, and on padding.


class WorldModel(tf.Module):
    def __init__(
        self, rng: np.random.Generator, spaces: Spaces, network: NetworkSettings, settings: WorldSettings
    ) -> None:
        super().__init__()
        self._settings, self._seen = settings, spaces.seen
        self._discrete, self.action_size = spaces.discrete, spaces.action_size
        self.size = size = settings.deterministic + settings.stochastic
        self.sense = make_sense(rng, spaces, size, network, settings.decoder)
        self.dynamics = Dynamics(rng, settings.deterministic, settings.stochastic, spaces.action_size, self.sense.size)
        self.reward = Head(rng, size, network.hidden, 1, gain=0.01)
        self.continuation = Head(rng, size, network.hidden[:1], 1, gain=0.01) if settings.continuation_weight else None

    def vector(self, action: Tensor) -> Tensor:
        return tf.one_hot(action, self.action_size) if self._discrete else action

    def discounts(self, features: Tensor) -> Tensor:
        """Takes [N, size] states to the [N] weights of what follows them, gamma included."""
        going = tf.ones_like(features[:, 0]) if self.continuation is None else tf.sigmoid(self._going(features))
        return self._settings.discount * going

    def track(self, batch: Batch, generator: Any) -> None:
        """Updates the sense's statistics from one real observation of each window."""
        rows = tf.argmax(tf.cast(batch['mask'], tf.float32) + generator.uniform(batch['mask'].shape), 1)
        self.sense.track(tf.gather(batch['observation'][self._seen], rows, batch_dims=1))

    def losses(self, batch: Batch, generator: Any) -> tuple[Experience, dict[str, Tensor]]:
        """Returns all but the reward's."""
        observation = _time_first(batch['observation'][self._seen])
        seen, posterior = self._filter(batch, self.sense.embed(observation), generator)
        prior = self.dynamics.prior(seen.features[:, : self._settings.deterministic])
        fixed, linked = Gaussian(*map(tf.stop_gradient, posterior)), seen.linked * seen.valid
        losses = {
            'observation_loss': _mean(self.sense.error(seen.features, observation), seen.valid),
            # A window's first state has no past that could have predicted it.
            'divergence': _mean(posterior.divergence(prior), linked),
            'prior_loss': _mean(fixed.divergence(prior), linked),
        }
        if self.continuation is not None:
            surprise = tf.nn.sigmoid_cross_entropy_with_logits(seen.discount, self._going(seen.features))
            losses['continuation_loss'] = _mean(surprise, seen.linked)
        return seen, losses

    def reward_loss(self, features: Tensor, seen: Experience) -> Tensor:
        return _mean(0.5 * tf.square(self.reward(features)[:, 0] - seen.reward), seen.linked)

    def predictions(self, batch: Batch) -> np.ndarray | None:
        """Returns frames of a few windows side by side: the truth, the model's picture under it, and their difference.

        The model sees the first five frames, and from there on has only the actions.
        """
        if not isinstance(self.sense, Sight):
            return None
        chosen = np.argsort(~np.all(batch['mask'], 1), kind='stable')[:_SHOWN]
        truth, actions = batch['observation']['pixels'][chosen], batch['last_action'][chosen]
        features, frames = tf.zeros((len(chosen), self.size)), []
        for t in range(truth.shape[1]):
            action = self.vector(actions[:, t]) * float(t > 0)
            if t < _CONTEXT:
                features, _ = self.dynamics.observe(features, action, self.sense.embed(truth[:, t]))
            else:
                features = self.dynamics.imagine(features, action)
            drawn = self.sense.draw(features).numpy()
            gap = ((drawn.astype(int) - truth[:, t] + 255) // 2).astype(np.uint8)
            frames.append(np.vstack([np.hstack(list(row)) for row in (truth[:, t], drawn, gap)]))
        return np.array(frames)

    def _going(self, features: Tensor) -> Tensor:
        assert self.continuation is not None
        return self.continuation(features)[:, 0] + 3  # Most steps go on.

    def _filter(self, batch: Batch, embedding: Tensor, generator: Any) -> tuple[Experience, Gaussian]:
        count, length = batch['mask'].shape
        mask, valid = (tf.cast(_time_first(batch[name]), tf.float32) for name in ('mask', 'valid'))
        linked = mask * tf.concat([tf.zeros(count), mask[:-count]], 0)
        action = self.vector(_time_first(batch['last_action'])) * linked[:, None]
        noise = generator.normal((length * count, self._settings.stochastic))
        features, steps = tf.zeros((count, self.size)), []
        columns = (tf.split(each, length) for each in (linked[:, None], valid[:, None], action, embedding, noise))
        for link, shown, taken, embedded, jitter in zip(*columns, strict=True):
            features, posterior = self.dynamics.observe(features * link, taken, embedded, jitter)
            if self._discrete:
                # Procgen's frame after a termination is a repeat, which would give the termination away.
                recurrent = features[:, : self._settings.deterministic]
                blind = tf.concat([recurrent, self.dynamics.prior(recurrent).sample(jitter)], 1)
                features = blind + shown * (features - blind)
            steps.append((features, *posterior))
        features, mean, std = (tf.concat(column, 0) for column in zip(*steps, strict=True))
        reward, discount = _time_first(batch['reward']), _time_first(batch['discount']) * mask
        return Experience(features, embedding, action, linked, valid, reward, discount), Gaussian(mean, std)


def _time_first(x: Tensor) -> Tensor:
    """Takes [B, length, ...] to [length * B, ...]."""
    count, length, *rest = x.shape
    return tf.reshape(tf.transpose(tf.reshape(x, [count, length, -1]), [1, 0, 2]), [length * count, *rest])


def _mean(x: Tensor, weight: Tensor) -> Tensor:
    return tf.reduce_sum(x * weight) / tf.maximum(tf.reduce_sum(weight), 1)
