import math

import numpy as np
import pytest
from dm_env import specs
from scipy import stats

from pixelroll import datagen
from pixelroll.datagen.core.policy import Categorical, ClippedNormal, SquashedNormal, Uniform
from pixelroll.datagen.rollouts.actions import Exploration, make_sampler

LOW, HIGH = np.float32([-1, -0.8]), np.float32([1.1, 0.8])
BOX, THREE = specs.BoundedArray((2,), np.float32, LOW, HIGH), specs.DiscreteArray(3)
NORMAL = SquashedNormal(np.float32([0.3, -0.5]), np.float32([0.4, 0.7]))


def draw(spec, distribution, count=4000, **exploration):
    sampler, rng = make_sampler(spec, Exploration(**exploration)), np.random.default_rng(0)
    return map(np.array, zip(*(sampler.sample(distribution, rng) for _ in range(count)), strict=True))


@pytest.mark.parametrize(
    ('noise', 'epsilon', 'greedy'), [(0, 0, False), (0.3, 0.25, False), (0.3, 0, True), (0, 1, True)]
)
def test_continuous_actions_have_the_density_that_is_stored(noise, epsilon, greedy):
    actions, log_probs = draw(BOX, NORMAL, action_noise=noise, epsilon=epsilon, greedy=greedy)
    normal = stats.norm(NORMAL.mean, np.sqrt((not greedy) * NORMAL.std**2 + noise**2 + 1e-30))

    def cdf(action):
        return normal.cdf(np.arctanh(np.clip(2 * (action - LOW) / (HIGH - LOW) - 1, -1 + 1e-12, 1 - 1e-12)))

    actions = actions.astype(np.float64)
    density = ((cdf(actions + 1e-6) - cdf(actions - 1e-6)) / 2e-6).prod(axis=1)  # By differences, with no Jacobian.
    expected = np.log((1 - epsilon) * density + epsilon / (HIGH - LOW).prod())
    np.testing.assert_allclose(log_probs, expected, atol=5e-3)
    ranks = (1 - epsilon) * cdf(actions) + epsilon * (actions - LOW) / (HIGH - LOW)
    assert all(stats.kstest(column, 'uniform').pvalue > 0.01 for column in ranks.T)


@pytest.mark.parametrize(('noise', 'epsilon'), [(0, 0), (0.3, 0.25)])
def test_a_clipped_normal_has_a_density_within_the_bounds_and_none_on_them(noise, epsilon):
    actions, log_probs = draw(BOX, ClippedNormal(NORMAL.mean, NORMAL.std), action_noise=noise, epsilon=epsilon)
    normal = stats.norm(LOW + (NORMAL.mean + 1) / 2 * (HIGH - LOW), np.hypot(NORMAL.std, noise) * (HIGH - LOW) / 2)
    np.testing.assert_allclose((actions == LOW).mean(axis=0), (1 - epsilon) * normal.cdf(LOW), atol=0.02)
    np.testing.assert_allclose((actions == HIGH).mean(axis=0), (1 - epsilon) * normal.sf(HIGH), atol=0.02)
    inside = ((actions > LOW) & (actions < HIGH)).all(axis=1)
    density = (1 - epsilon) * normal.pdf(actions).prod(axis=1) + epsilon / (HIGH - LOW).prod()
    np.testing.assert_allclose(log_probs, np.where(inside, np.log(density), np.nan), atol=1e-4)
    below = (1 - epsilon) * normal.cdf(0.7) + epsilon * (0.7 - LOW) / (HIGH - LOW)
    np.testing.assert_allclose((actions < 0.7).mean(axis=0), below, atol=0.02)


def test_log_prob_stays_right_where_tanh_saturates():
    spec = specs.BoundedArray((1,), np.float32, -1, 1)
    (action,), (log_prob,) = draw(spec, SquashedNormal(np.array([30.0]), np.array([1e-9])), count=1)
    z = np.random.default_rng(0).standard_normal()
    assert action == 1 and log_prob == pytest.approx(stats.norm.logpdf(z) - math.log(1e-9) + 60 - math.log(4), abs=1e-3)


def test_a_greedy_continuous_action_has_no_density():
    (action,), (log_prob,) = draw(BOX, NORMAL, count=1, greedy=True)
    np.testing.assert_allclose(action, LOW + (np.tanh(NORMAL.mean) + 1) / 2 * (HIGH - LOW), atol=1e-6)
    assert math.isnan(log_prob)


@pytest.mark.parametrize(
    ('distribution', 'exploration', 'chances'),
    [
        (Categorical(np.log([1, 2, 7]) + 50), {}, [0.1, 0.2, 0.7]),
        (Categorical(np.log([1, 2, 7])), {'epsilon': 0.3}, [0.07 + 0.1, 0.14 + 0.1, 0.49 + 0.1]),
        (Categorical(np.log([1, 7, 2])), {'epsilon': 0.3, 'greedy': True}, [0.1, 0.8, 0.1]),
        (Categorical(np.array([0, 0, -np.inf])), {}, [0.5, 0.5, 0]),
        (Uniform(), {}, [1 / 3] * 3),
    ],
)
def test_discrete_actions_have_the_chances_that_are_stored(distribution, exploration, chances):
    actions, log_probs = draw(THREE, distribution, **exploration)
    np.testing.assert_allclose(np.exp(log_probs), np.array(chances)[actions])
    np.testing.assert_allclose(np.bincount(actions, minlength=3) / len(actions), chances, atol=0.025)


@pytest.mark.parametrize(
    ('spec', 'distribution'),
    [
        (THREE, Categorical(np.array([0, np.nan, 1]))),
        (THREE, Categorical(np.zeros(4))),
        (BOX, SquashedNormal(np.array([0, np.nan]), np.ones(2))),
        (BOX, Categorical(np.zeros(2))),
    ],
)
def test_a_broken_distribution_is_never_sampled(spec, distribution):
    with pytest.raises(datagen.UsageError):
        draw(spec, distribution, count=1)
