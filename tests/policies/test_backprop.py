"""The hand-written kernels and gradients, against numpy and TensorFlow's automatic differentiation."""

import numpy as np
import pytest

from pixelroll.policies.framework import tf
from pixelroll.policies.learners.adam import Adam
from pixelroll.policies.learners.backprop.matmul import matmul
from pixelroll.policies.learners.backprop.network import Network
from pixelroll.policies.learners.backprop.optimizer import AdamW
from pixelroll.policies.learners.layers import Dense
from pixelroll.policies.learners.residual import ResidualMlp


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ('rows', 'depth', 'columns'), [(1, 1, 1), (7, 5, 17), (13, 33, 70), (12, 64, 128), (5, 3, 100)]
)
def test_matmul_equals_numpys_and_writes_nothing_past_its_output(rows, depth, columns):
    rng = np.random.default_rng(0)
    right, bias = normal(rng, depth, columns), normal(rng, columns)
    for left in (normal(rng, rows, depth), normal(rng, depth, rows).T):
        room = np.full((rows + 70, columns), 7, np.float32)
        matmul(left, right, bias, room[:rows])
        np.testing.assert_allclose(room[:rows], left @ right + bias, atol=1e-4)
        assert (room[rows:] == 7).all()


def test_a_networks_output_and_gradients_equal_tensorflows():
    rng = np.random.default_rng(0)
    trunk, head = ResidualMlp(rng, 5, (20, 20)), Dense(rng, 20, 3)
    variables = [*trunk.variables, *head.variables]
    for variable in variables:  # Biases start at 0 and scales at 1, which would hide mistakes.
        variable.assign_add(0.3 * normal(rng, *variable.shape))
    network = Network(trunk, head)
    x, weights = tf.constant(normal(rng, 9, 5)), normal(rng, 9, 3)
    with tf.GradientTape() as tape:
        tape.watch(x)
        output = head(trunk(x))
        loss = tf.reduce_sum(output * weights)
    for_input, *for_variables = tape.gradient(loss, [x, *variables])

    np.testing.assert_allclose(network(x.numpy()), output, atol=1e-4)
    np.testing.assert_allclose(network.input_gradient(weights), for_input, atol=1e-4)
    network.store_gradients(weights)
    network.weights[:] = network.gradients
    network.write_back()
    for variable, expected in zip(variables, for_variables, strict=True):
        np.testing.assert_allclose(variable, expected, atol=2e-4)


def test_adamw_equals_tensorflows_adam_with_the_weights_shrunk_before_each_step():
    rng = np.random.default_rng(0)
    weights = normal(rng, 37)
    variable = tf.Variable(weights.copy())
    ours, theirs = AdamW(weights, 0.1, decay=0.5), Adam([variable], 0.1)
    for gradient in normal(rng, 5, 37):
        ours.step(gradient)
        variable.assign(variable * (1 - 0.1 * 0.5))
        theirs.apply([tf.constant(gradient)])
    np.testing.assert_allclose(weights, variable, atol=1e-4)
