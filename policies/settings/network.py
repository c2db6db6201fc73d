"""The sizes of networks."""

import dataclasses
from typing import NamedTuple

from ...datagen.errors import require_choice
from .checks import at_least, widths


class ConvLayer(NamedTuple):
    filters: int
    kernel: int
    stride: int = 1
    pool: int = 1  # The side and the stride of a max-pool after it.


CONVOLUTIONS = {
    'pooled': (ConvLayer(16, 4, stride=2, pool=2), ConvLayer(32, 3, pool=2), ConvLayer(32, 3)),
    'narrow': (ConvLayer(16, 4, stride=4), ConvLayer(32, 3, stride=2), ConvLayer(32, 3)),
    'coarse': (ConvLayer(32, 4, stride=4), ConvLayer(32, 2, stride=2)),
    'dreamer': tuple(ConvLayer(filters, 4, stride=2) for filters in (32, 64, 128, 256)),
    'drq': (ConvLayer(32, 3, stride=2), ConvLayer(32, 3), ConvLayer(32, 3), ConvLayer(32, 3)),
}


@dataclasses.dataclass(frozen=True)
class NetworkSettings:
    """The sizes of an actor, and of any critic.

    Attributes:
        encoder: the convolutions that read pixels.
        projection: the width of a normalised bottleneck after them; 0 for none.
        hidden: the widths of the dense layers that follow.
    """

    encoder: str
    projection: int
    hidden: tuple[int, ...]

    def __post_init__(self) -> None:
        require_choice('encoder', self.encoder, (*CONVOLUTIONS, 'motion', 'impala', 'parts', 'centered'))
        at_least(0, self, 'projection')
        widths(self, 'hidden')
