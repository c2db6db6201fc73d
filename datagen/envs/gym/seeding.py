"""Finds out by trial whether an environment's episodes are decided by their seeds and actions."""

import enum
import hashlib

import numpy as np
from dm_env import specs

from ...core.choices import is_discrete
from .child import ChildSession
from .session import Session, Step

# One episode is long, for randomness that comes late. The many short ones show a start that has only a few variants.
_LONG_STEPS = 200
_SHORT_STEPS = 5
_SHORT = 11


class Seeding(enum.Enum):
    """What decides an environment's episodes."""

    SEEDED = enum.auto()  # The seed and the actions.
    REMEMBERS = enum.auto()  # The seed and the actions in a new instance, but a used one keeps something past `reset`.
    UNSEEDED = enum.auto()  # Something else.


def find_seeding(session: Session | ChildSession, action_spec: specs.BoundedArray) -> Seeding:
    """Rolls out the same short episodes twice in new instances, and once in a reused one, and compares them."""
    short_frames = isinstance(session, Session)  # A new instance's first frame starts OpenGL again, which is slow.
    rng = np.random.default_rng(0)
    shape = (_LONG_STEPS, *action_spec.shape)
    if is_discrete(action_spec):
        actions = rng.integers(action_spec.minimum, action_spec.maximum, shape, np.int32, endpoint=True)
    else:
        actions = rng.uniform(action_spec.minimum, action_spec.maximum, shape).astype(np.float32)

    def roll_out(seed: int, steps: int, new_instance: bool, frames: bool) -> bytes:
        """Returns a digest of all that an episode's first steps give."""
        step = session.start(seed, new_instance, frames)
        digest = hashlib.sha256(_as_bytes(step))
        for count, action in enumerate(actions[:steps], 1):
            step = session.step(action, 1, frames and count == _SHORT_STEPS)
            digest.update(_as_bytes(step))
            if step.terminated or step.truncated:
                break
        return digest.digest()

    def trial(new_instances: bool) -> list[bytes]:
        """Returns the digests of one long episode, and then of the short ones."""
        digests = [roll_out(0, _LONG_STEPS, new_instances, frames=True)]
        return digests + [roll_out(1 + index, _SHORT_STEPS, new_instances, short_frames) for index in range(_SHORT)]

    first = trial(new_instances=True)
    if trial(new_instances=True) != first:
        return Seeding.UNSEEDED
    if trial(new_instances=False) == first:
        return Seeding.SEEDED
    # An environment that seeds itself once, when it is made, would give the same episode in every new instance.
    return Seeding.REMEMBERS if len(set(first[1:])) > 1 else Seeding.UNSEEDED


def _as_bytes(step: Step) -> bytes:
    return b''.join([*(array.tobytes() for array in step.observation.values()), repr(step[1:]).encode()])
