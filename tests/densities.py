"""What `log_prob` should be, by TensorFlow Probability and from the stored actions alone."""

import numpy as np

from pixelroll import datasets
from pixelroll.policies.framework import agents
from tests.support import NUMPY, ok

agents('distributions.utils')  # Loads TensorFlow Probability quietly, and with the Keras that it needs.
import tensorflow_probability as tfp  # noqa: E402

tfd, tfb = tfp.distributions, tfp.bijectors


def generated(save_dir, *flags, episodes=1):
    ok('generate', *flags, NUMPY, f'--num_episodes={episodes}', f'--save_dir={save_dir}', '--name=d', '--overwrite')
    return list(datasets.load(save_dir / 'd'))


def stacks(episode, depth):
    """[T, depth, H, W, 3], oldest first."""
    steps = np.arange(len(episode))[:, None] + np.arange(1 - depth, 1)
    return episode.observation['pixels'][np.maximum(steps, 0)]


def squashed(mean, std, low, high):
    mean, std, low, high = (np.asarray(each, np.float64) for each in (mean, std, low, high))
    stretch = tfb.Chain([tfb.Shift((high + low) / 2), tfb.Scale((high - low) / 2), tfb.Tanh()])
    return tfd.Independent(tfd.TransformedDistribution(tfd.Normal(mean, std + 0 * mean), stretch), 1)


def plain(mean, std):
    mean = np.asarray(mean, np.float64)
    return tfd.MultivariateNormalDiag(mean, np.asarray(std, np.float64) + 0 * mean)


def with_epsilon(distribution, action, epsilon, low, high):
    low, high = (np.broadcast_to(each, action.shape[1:]).astype(np.float64) for each in (low, high))
    action = action.astype(np.float64)
    uniform = tfd.Independent(tfd.Uniform(low, high), 1)
    return np.log((1 - epsilon) * distribution.prob(action) + epsilon * uniform.prob(action))


def discrete(logits, action, epsilon=0.0):
    chances = tfd.Categorical(np.asarray(logits, np.float64)).probs_parameter()
    return tfd.Categorical(probs=(1 - epsilon) * chances + epsilon / chances.shape[-1]).log_prob(action).numpy()


def assert_clipped(episode, distribution, low, high, epsilon=0.0):
    """The density within the bounds, and NaN exactly where an action lies on one. Both must occur."""
    inside = ((episode.action > np.float32(low)) & (episode.action < np.float32(high))).all(axis=1)
    assert 0 < inside.sum() < len(inside) and (low <= episode.action).all() and (episode.action <= high).all()
    expected = np.where(inside, with_epsilon(distribution, episode.action, epsilon, low, high), np.nan)
    np.testing.assert_allclose(episode.log_prob, expected, atol=2e-3)
