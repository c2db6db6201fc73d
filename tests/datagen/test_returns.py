import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from pixelroll.datagen.core.returns import n_step


def naive(rewards, terminated, n, gamma):
    totals, weights = [], []
    for start in range(len(rewards)):
        total, weight, step = 0.0, 1.0, start
        while step < len(rewards) and step < start + n:
            total, weight, step = total + weight * rewards[step], weight * gamma, step + 1
        totals.append(total)
        weights.append(0.0 if terminated and step == len(rewards) else weight)
    return totals, weights


@given(
    rewards=st.lists(st.floats(-100, 100, width=32), min_size=1, max_size=30),
    terminated=st.booleans(),
    n=st.integers(1, 40),
    gamma=st.floats(0, 1),
)
@example([1.0, 2.0], False, 1, 0.9)
@example([1.0, 2.0], True, 1, 0.9)
@example([1.0, 2.0], False, 5, 0.9)
@example([3.0], True, 5, 0.0)
def test_matches_a_naive_loop(rewards, terminated, n, gamma):
    discount = [1] * (len(rewards) - 1) + [0 if terminated else 1]
    for found, expected in zip(n_step(rewards, discount, n, gamma), naive(rewards, terminated, n, gamma), strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_time_limit_keeps_the_bootstrap():
    total, weight = n_step(reward=[1, 2, 8], discount=[1, 1, 1], n=2, gamma=0.5)
    assert total.tolist() == [1 + 0.5 * 2, 2 + 0.5 * 8, 8]
    assert weight.tolist() == [0.25, 0.25, 0.5]  # The last window is one step long.


def test_termination_drops_it_from_every_window_that_reaches_the_end():
    assert n_step(reward=[1, 2, 8], discount=[1, 1, 0], n=2, gamma=0.5)[1].tolist() == [0.25, 0, 0]
