"""Computes n-step returns, lambda-returns and returns-to-go from one episode's rewards."""

import numpy as np
import numpy.typing as npt

from .errors import require


def n_step(reward: npt.ArrayLike, discount: npt.ArrayLike, n: int, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [T] float32 n-step returns and the [T] weights of their bootstraps.

    Row t covers m = min(n, T - t) steps, and bootstraps from observation t + m.

    Args:
        reward: [T], following action t.
        discount: [T], without gamma: 0 on the last step of a terminated episode, and 1 everywhere else.
        n: the number of rewards in a full window.
        gamma: the discount factor.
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


def lambda_returns(reward: npt.ArrayLike, discount: npt.ArrayLike, value: npt.ArrayLike, lam: float) -> np.ndarray:
    """Returns [..., T] float32 targets that blend every n-step return, from TD(0) at lam=0 to Monte Carlo at 1.

    Args:
        reward: [..., T], following action t.
        discount: [..., T], gamma included; 0 where the episode terminated.
        value: [..., T+1]; the last entry bootstraps a truncated episode.
        lam: lambda, from 0 to 1.
    """
    rewards, discounts, values = (np.asarray(each, np.float64) for each in (reward, discount, value))
    require(0 <= lam <= 1, f'`lam` must be from 0 to 1; got {lam}.')
    require(
        rewards.ndim
        and discounts.shape == rewards.shape
        and values.shape == (*rewards.shape[:-1], rewards.shape[-1] + 1),
        f'reward and discount must be [..., T] and value [..., T+1]; got {rewards.shape}, {discounts.shape} and '
        f'{values.shape}.',
    )
    targets = np.empty_like(rewards)
    following = values[..., -1]  # The target of step t + 1.
    for t in reversed(range(rewards.shape[-1])):
        following = rewards[..., t] + discounts[..., t] * ((1 - lam) * values[..., t + 1] + lam * following)
        targets[..., t] = following
    return targets.astype(np.float32)


def returns_to_go(reward: npt.ArrayLike, gamma: float = 1.0) -> np.ndarray:
    """Returns the [..., T] float32 discounted sums of one episode's rewards from each step to its end.

    Args:
        reward: [..., T], following action t.
        gamma: the discount factor, from 0 to 1.
    """
    require(0 <= gamma <= 1, f'`gamma` must be from 0 to 1; got {gamma}.')
    totals = np.array(reward, np.float64)
    span = 1
    while span < totals.shape[-1]:  # Each pass doubles the number of rewards that every sum covers.
        totals[..., :-span] += gamma**span * totals[..., span:]
        span *= 2
    return totals.astype(np.float32)
