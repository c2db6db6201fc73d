"""Runs a checkpoint's TF-Agents SavedModel. It is for checking an export; LiteRT is several times faster."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...datagen.core import paths
from ...datagen.core.policy import Categorical, Distribution, SquashedNormal
from ..extras import require_agents
from . import checkpoint
from .litert import last_action, model_input, observation_shape, wrong_observation


def saved_model_digest(record: checkpoint.Record) -> str:
    """Returns one SHA-256 over the checksums of all the SavedModel's files."""
    files = record.files_under(checkpoint.SAVED_MODEL)
    return hashlib.sha256(''.join(files[name] for name in sorted(files)).encode()).hexdigest()


class SavedModelPolicy:
    """A `Policy` that runs the SavedModel in one of our checkpoints.

    Args:
        location: the path or URL of the SavedModel's folder.
        record: the checkpoint's record, which the files' checksums must match.
    """

    def __init__(self, location: str, record: checkpoint.Record) -> None:
        require_agents('A SavedModel policy')
        self.spec = record.spec
        self.digest = saved_model_digest(record)
        folder = paths.local_copy(location)
        for name, digest in record.files_under(checkpoint.SAVED_MODEL).items():
            checkpoint.read_verified(folder / name, digest)

        from ..framework import agents, configure, tf

        configure(threads=1)
        time_steps = agents('trajectories.time_step')  # Also registers the distributions that the file names.
        self._model = tf.saved_model.load(str(folder))
        self._dtype = np.uint8 if self.spec.observation == 'pixels' else np.float32

        past = self._model.get_initial_state(tf.constant(1))
        self._memory_size = past[0].shape[1] if past else 0

        def parameters(observation: Any, *past: Any) -> tuple[list[Any], Any]:
            # Not a first step, at which TF-Agents would clear the memory.
            time_step = time_steps.transition(observation[None], tf.zeros(1), outer_dims=(1,))
            action, state, _ = self._model.distribution(time_step, tuple(each[None] for each in past))
            memory = state[0][0] if past else None
            if self.spec.discrete:
                return [action.logits[0]], memory
            gaussian = action.distribution.distribution  # Inside the squash and the sum over dimensions.
            return [gaussian.loc[0], gaussian.scale[0]], memory

        self._parameters = tf.function(parameters, autograph=False)

    def initial_state(self) -> np.ndarray | None:
        """Returns the memory at an episode's start, or None if the policy is not recurrent."""
        return np.zeros(self._memory_size, np.float32) if self._memory_size else None

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        """Returns the action distribution for one observation, and the next memory."""
        seen = model_input(self.spec, observation)
        if seen.shape != observation_shape(self.spec) or seen.dtype != self._dtype:
            raise wrong_observation(self.spec)
        kind: Any = Categorical if self.spec.discrete else SquashedNormal
        past = (state, last_action(self.spec, observation, state, self._memory_size)) if self._memory_size else ()
        parameters, memory = self._parameters(seen, *past)
        return kind(*[each.numpy() for each in parameters]), memory.numpy() if past else None
