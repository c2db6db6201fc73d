"""Returns over windows of one episode."""

import numpy as np
import numpy.typing as npt


def n_step(reward: npt.ArrayLike, discount: npt.ArrayLike, n: int, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [T] float32 n-step returns and the [T] weights of their bootstraps.

    Row t covers m = min(n, T - t) steps, and bootstraps from observation t + m.

    Args:
        reward: [T], following action t.
        discount: [T], without gamma: 0 on the last step of a terminated episode, and 1 everywhere else.
    """
    rewards = np.asarray(reward, np.float64)
    steps = len(rewards)
    n = min(n, steps)
    total = np.zeros(steps)
    for k in range(n):
        total[: steps - k] += gamma**k * rewards[k:]
    start = np.arange(steps)
    length = np.minimum(n, steps - start)
    weight = np.float64(gamma) ** length * np.asarray(discount, np.float64)[start + length - 1]
    return total.astype(np.float32), weight.astype(np.float32)
