"""Decides which policy of a mixture collects each episode."""

import fractions
import functools
import math

from ...datagen.core.errors import require

_MAX_PERIOD = 100_000


@functools.lru_cache(maxsize=8)
def schedule(weights: tuple[float, ...]) -> tuple[int, ...]:
    """Returns the index of the policy for each episode of one period. The schedule then repeats.

    However many episodes have been collected, each policy's count is within one of its share of them.

    Args:
        weights: each policy's share of the episodes. They need not sum to 1.
    """
    require(all(0 < weight < math.inf for weight in weights), f'`policy_weights` must be above 0; got {list(weights)}.')
    exact = [fractions.Fraction(str(weight)) for weight in weights]
    shares = [weight / sum(exact) for weight in exact]
    period = math.lcm(*(share.denominator for share in shares))
    require(period <= _MAX_PERIOD, '`policy_weights` are too finely divided; round them to four digits.')
    quotas = [int(share * period) for share in shares]
    counts = [0] * len(shares)
    order = []
    for episodes in range(1, period + 1):
        # Balinski and Young's quota method: of those not yet at their share, the one whose next turn is due soonest.
        behind = [index for index, quota in enumerate(quotas) if counts[index] * period < quota * episodes]
        chosen = min(behind, key=lambda index: (counts[index] + 1) / quotas[index])
        counts[chosen] += 1
        order.append(chosen)
    return tuple(order)
