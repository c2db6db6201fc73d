"""The interfaces that ONNX and TF-Agents models both implement."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from .description import Description, SettingsReader
from .target import Target


@dataclasses.dataclass(frozen=True)
class InputSpec:
    """A model input that takes an observation. Its shape includes any batch axis, with None for an unknown size."""

    name: str
    shape: tuple[int | None, ...]
    dtype: np.dtype

    def __str__(self) -> str:
        return f'{self.name} ({self.dtype} [{", ".join("?" if size is None else str(size) for size in self.shape)}])'


class Network(Protocol):
    """A loaded model, which computes outputs from inputs.

    Attributes:
        input_specs: the inputs that take observations.
        roles: the meanings of the outputs, such as ('logits',) or ('mean', 'std').
        squash: how a Gaussian's sample becomes an action, 'tanh' or 'clip'; None without a Gaussian.
        in_env_units: whether its actions are known to be in the environment's units, as opposed to from -1 to 1.
    """

    input_specs: list[InputSpec]
    roles: tuple[str, ...]
    squash: str | None
    in_env_units: bool

    def initial_state(self) -> Any:
        """Returns the recurrent state at an episode's start, or None if the model has none."""
        ...

    def run(self, inputs: list[np.ndarray], state: Any) -> tuple[Mapping[str, np.ndarray], Any]:
        """Runs one step on an array for each input. Returns the outputs by role, and the next recurrent state."""
        ...

    def check(self, inputs: list[np.ndarray]) -> None:
        """Tries the model on these inputs, and raises an error if `run` would give wrong results for it."""
        ...


class Model(Protocol):
    """A model's files, which have been found but not loaded."""

    @property
    def location(self) -> str:
        """A path or URL that identifies exactly these weights in any process."""
        ...

    @property
    def description(self) -> Description:
        """The user's description file, which may be empty."""
        ...

    @property
    def kind(self) -> str:
        """The format: 'onnx' or 'tf_agents'."""
        ...

    @property
    def step(self) -> int | None:
        """The training step of the chosen checkpoint, or None."""
        ...

    @property
    def digest(self) -> str:
        """The SHA-256 of the graph, the weights and the description."""
        ...

    def load(self, target: Target, settings: SettingsReader) -> Network:
        """Loads the model to run on the task `target`."""
        ...
