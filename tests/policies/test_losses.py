import math

import numpy as np
import pytest

from pixelroll.policies.framework import agents, tf
from pixelroll.policies.learners import losses
from pixelroll.policies.learners.adam import Adam
from pixelroll.policies.learners.augment import random_shift
from pixelroll.policies.learners.distributions import Categorical, SquashedNormal
from pixelroll.policies.learners.encoders import make_encoder
from pixelroll.policies.learners.layers import BatchRenorm, Dense, Standardized
from pixelroll.policies.learners.networks import move_towards


def floats(*values):
    return tf.constant(values, tf.float32)


@pytest.fixture(scope='module')
def tfp():
    agents('policies')
    import tensorflow_probability

    return tensorflow_probability


def test_soft_target_takes_the_smaller_q_and_stops_at_a_termination():
    target = losses.soft_target(
        reward=floats(1, 2),
        discount=floats(0.5, 0),
        next_q=floats([10, 7], [6, 9]),
        next_log_prob=floats(-4, 3),
        alpha=0.25,
    )
    assert target.numpy().tolist() == [1 + 0.5 * (6 + 0.25 * 4), 2]


def test_critic_loss_sums_the_critics_mean_squared_errors():
    assert losses.critic_loss(floats([1, 2], [3, 6]), floats(0, 4)) == (1 + 4) / 2 + (9 + 4) / 2


def test_actor_loss_trades_the_smaller_q_against_entropy():
    assert losses.soft_actor_loss(floats([1, 8], [3, 6]), floats(2, -4), 0.5) == ((1 - 1) + (-2 - 6)) / 2


@pytest.mark.parametrize(('entropy', 'slope'), [(0.5, 1.5), (-3.0, -2.0)])
def test_temperature_falls_only_while_the_entropy_is_above_its_target(entropy, slope):
    log_alpha = tf.Variable(-2.0)
    with tf.GradientTape() as tape:
        loss = losses.temperature_loss(log_alpha, floats(-entropy), target_entropy=-1.0)
    assert tape.gradient(loss, log_alpha) == slope


@pytest.mark.parametrize(
    ('ratio', 'advantage', 'objective'),
    [(1.5, 2, 1.2 * 2), (0.5, 2, 0.5 * 2), (1.5, -2, 1.5 * -2), (0.5, -2, 0.8 * -2), (1.1, 2, 1.1 * 2)],
)
def test_policy_clipping_removes_gains_and_keeps_losses(ratio, advantage, objective):
    loss = losses.clipped_policy_loss(floats(math.log(ratio) - 1), floats(-1), floats(advantage), clip=0.2)
    assert float(loss) == pytest.approx(-objective)


@pytest.mark.parametrize(('value', 'error'), [(2.0, 3 - 1.2), (1.1, 3 - 1.1), (0.0, 3 - 0.0)])
def test_value_clipping_removes_gains_and_keeps_losses(value, error):
    loss = losses.clipped_value_loss(floats(value), old_value=floats(1), target=floats(3), clip=0.2)
    assert float(loss) == pytest.approx(error**2 / 2)


def test_the_discriminator_raises_replayed_q_and_lowers_the_policys():
    loss = losses.discriminator_loss(floats([1], [4]), target=floats(3), policy_q=floats([5], [7]), scale=10)
    assert float(loss) == pytest.approx((2 + 4 / 20 + 5) + (-1 + 1 / 20 + 7))


def test_cloning_weights():
    q, sampled = floats(2, 2, 2.1, 9), floats([1, 1, 1, 1], [1.5, 3, 3, 3])
    assert losses.beats_all(q, sampled).numpy().tolist() == [1, 0, 0, 1]
    np.testing.assert_allclose(losses.advantage_weight(q, sampled, 0.5, 20), np.exp([1.5, 0, 0.2, np.log(20)]), 1e-5)
    assert losses.weighted_cloning_loss(floats(-1, -3), weight=floats(4, -2)) == (4 - 6) / 2


def test_only_saturated_means_are_penalised():
    assert losses.saturation_penalty(floats([1.9, -3], [4, 0])) == (1 + 4) / 2


def test_batch_renormalisation_agrees_with_keras():
    agents('policies')
    import tf_keras

    ours, rng = BatchRenorm(3), np.random.default_rng(0)
    theirs = tf_keras.layers.BatchNormalization(renorm=True, renorm_clipping={'rmin': 1 / 3, 'rmax': 3, 'dmax': 5})
    for _ in range(3):
        x, slopes = floats(*rng.normal([0, 8, 1], [1, 2, 9], (16, 3))), floats(*rng.normal(size=(16, 3)))
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            outputs = [layer(x, training=True) for layer in (ours, theirs)]
        np.testing.assert_allclose(*outputs, atol=1e-4)
        np.testing.assert_allclose(*(tape.gradient(each, x, slopes) for each in outputs), atol=1e-4)
    np.testing.assert_allclose(ours(x, training=False), theirs(x, training=False), rtol=1e-2, atol=1e-2)


def test_a_tracked_state_comes_out_standardised():
    layer, rng = Standardized(3), np.random.default_rng(0)
    for _ in range(50):
        layer.track(floats(*rng.normal([5, -1, 2], [20, 0.2, 0], (200, 3))))
    np.testing.assert_allclose(layer(floats(25, -1.4, 3)), [1, -2, 10], atol=0.1)


def test_the_motion_encoder_is_a_convolution_of_the_changes_and_the_newest_frame():
    rng = np.random.default_rng(0)
    encoder, pixels = make_encoder(rng, (30, 30, 9), 'motion'), rng.integers(256, size=(2, 30, 30, 9), dtype=np.uint8)
    padded = np.pad(pixels, [(0, 0), (0, 2), (0, 2), (0, 0)])  # To whole patches of 4.
    first, second, third = np.split(padded.astype(np.float32) / 255 - 0.5, 3, -1)
    x = np.concatenate([8 * (second - first), 8 * (third - second), third], -1)
    x = tf.nn.relu(tf.nn.conv2d(x, tf.reshape(encoder.stem.kernel, [4, 4, 9, -1]), 4, 'VALID'))
    np.testing.assert_allclose(encoder(pixels), encoder.rest.convolve(x), atol=1e-3)


def test_squashed_normal_agrees_with_tensorflow_probability(tfp):
    rng = np.random.default_rng(0)
    mean, std, draw = rng.normal(size=(5, 3)), rng.uniform(0.1, 2, (5, 3)), rng.normal(0, 3, (5, 3))
    gaussian = tfp.distributions.MultivariateNormalDiag(mean, std)
    expected = tfp.distributions.TransformedDistribution(gaussian, tfp.bijectors.Tanh()).log_prob(np.tanh(draw))
    ours = SquashedNormal(*floats(mean, std))
    np.testing.assert_allclose(ours.log_prob(floats(*draw)), expected, rtol=1e-4)
    np.testing.assert_allclose(ours.entropy(), gaussian.entropy(), rtol=1e-5)


def test_categorical_agrees_with_its_probabilities():
    chances = np.array([0.7, 0.2, 0.1])
    ours = Categorical(floats(*np.tile(np.log(chances) + 5, (4000, 1))))
    draws = ours.sample(tf.random.Generator.from_seed(0)).numpy()
    np.testing.assert_allclose(np.bincount(draws) / 4000, chances, atol=0.03)
    np.testing.assert_allclose(ours.log_prob(draws), np.log(chances[draws]), rtol=1e-5)
    np.testing.assert_allclose(ours.entropy(), -chances @ np.log(chances), rtol=1e-5)


def test_adam_agrees_with_keras():
    ours, theirs = tf.Variable([1.0, -2.0]), tf.Variable([1.0, -2.0])
    adam, keras = Adam([ours], 0.1, 1e-5, max_norm=3), tf.keras.optimizers.Adam(0.1, epsilon=1e-5, global_clipnorm=3)
    for gradient in floats([1, 2], [-30, 40], [0.5, 0]):
        adam.apply([gradient])
        keras.apply_gradients([(gradient, theirs)])
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_a_target_moves_a_fraction_of_the_way():
    target, source = (Dense(np.random.default_rng(seed), 2, 2) for seed in (0, 1))
    expected = 0.9 * target.kernel.numpy() + 0.1 * source.kernel.numpy()
    move_towards(target, source, 0.1)
    np.testing.assert_allclose(target.kernel, expected, atol=1e-6)


def test_a_shift_is_a_crop_of_the_padded_frame_and_every_crop_occurs():
    frame = np.arange(6 * 6 * 6, dtype=np.uint8).reshape(6, 6, 6)
    padded = np.pad(frame, [(2, 2), (2, 2), (0, 0)], mode='edge')
    crops = {padded[y : y + 6, x : x + 6].tobytes() for y in range(5) for x in range(5)}
    shifted = random_shift(tf.constant(np.tile(frame, (400, 1, 1, 1))), 2, tf.random.Generator.from_seed(0))
    assert {each.tobytes() for each in shifted.numpy()} == crops
