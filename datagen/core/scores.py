"""Old names, until their last users have moved."""

from ..envs.control.suite import _PUBLISHED as _A
from ..envs.procgen.suite import _PUBLISHED as _B
from ..envs.procgen.suite import _SCORE_RANGES as PROCGEN_RANGES  # noqa

PUBLISHED = _A | _B
CONTROL_RANGE = (0, 1000)


def reference_range(env):
    return env.task.score_range
