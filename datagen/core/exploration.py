"""`Exploration`: how a policy's distribution is changed before an action is sampled from it."""

import dataclasses
import math

from .errors import require


@dataclasses.dataclass(frozen=True)
class Exploration:
    """Changes to a policy's distribution, in the order that they apply.

    Attributes:
        greedy: take the most likely action.
        action_noise: the std of Gaussian noise added before the squash or the clip, where the bounds are -1 and 1.
        epsilon: the chance of a uniform action.
    """

    greedy: bool = False
    action_noise: float = 0.0
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        require(0 <= self.epsilon <= 1, f'`epsilon` must be from 0 to 1; got {self.epsilon}.')
        require(0 <= self.action_noise < math.inf, f'`action_noise` must be 0 or more; got {self.action_noise}.')
