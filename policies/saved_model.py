"""Runs a checkpoint's TF-Agents SavedModel. It is for checking an export; LiteRT is several times faster."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..datagen import remote
from ..datagen.policy import Categorical, Distribution, SquashedNormal
from . import checkpoint
from .extras import require_agents
from .litert import observation_shape, wrong_observation


def saved_model_digest(record: checkpoint.Record) -> str:
    """A SavedModel is several files, so this is the SHA-256 of theirs."""
    files = record.files_under(checkpoint.SAVED_MODEL)
    return hashlib.sha256(''.join(files[name] for name in sorted(files)).encode()).hexdigest()


class SavedModelPolicy:
    def __init__(self, location: str, record: checkpoint.Record) -> None:
        require_agents('A SavedModel policy')
        self.spec = record.spec
        self.digest = saved_model_digest(record)
        folder = remote.local_copy(location)
        for name, digest in record.files_under(checkpoint.SAVED_MODEL).items():
            checkpoint.read_verified(folder / name, digest)

        from .framework import agents, configure, tf

        configure(threads=1)
        time_steps = agents('trajectories.time_step')  # Also registers the distributions that the file names.
        self._model = tf.saved_model.load(str(folder))
        self._dtype = np.uint8 if self.spec.observation == 'pixels' else np.float32

        def parameters(observation: Any) -> list[Any]:
            action = self._model.distribution(time_steps.restart(observation[None], batch_size=1), ()).action
            if self.spec.discrete:
                return [action.logits[0]]
            gaussian = action.distribution.distribution  # Inside the squash and the sum over dimensions.
            return [gaussian.loc[0], gaussian.scale[0]]

        self._parameters = tf.function(parameters, autograph=False)

    def initial_state(self) -> None:
        return None

    def distribution(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[Distribution, Any]:
        seen = observation.get(str(self.spec.observation))
        if seen is None or seen.shape != observation_shape(self.spec) or seen.dtype != self._dtype:
            raise wrong_observation(self.spec)
        kind: Any = Categorical if self.spec.discrete else SquashedNormal
        return kind(*[each.numpy() for each in self._parameters(seen)]), None
