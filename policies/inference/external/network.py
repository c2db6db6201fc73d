"""What ONNX and TF-Agents models have in common."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from .description import Description, MissingSettings
from .target import Target


@dataclasses.dataclass(frozen=True)
class InputSpec:
    """An input that takes an observation. Its shape includes any batch axis, and None is a size left open."""

    name: str
    shape: tuple[int | None, ...]
    dtype: np.dtype

    def __str__(self) -> str:
        return f'{self.name} ({self.dtype} [{", ".join("?" if size is None else str(size) for size in self.shape)}])'


class Network(Protocol):
    """A loaded model.

    Attributes:
        roles: what `run` gives: one of the forms that a description's `outputs` may have.
        squash: how a Gaussian's sample becomes an action, `tanh` or `clip`; None without a Gaussian.
        own_units: whether its actions are known to be in the environment's units, whatever the bounds.
    """

    ports: list[InputSpec]
    roles: tuple[str, ...]
    squash: str | None
    own_units: bool

    def initial_state(self) -> Any: ...

    def run(self, inputs: list[np.ndarray], state: Any) -> tuple[Mapping[str, np.ndarray], Any]:
        """Takes an array for each port, and returns one for each role, and the next state."""
        ...

    def check(self, inputs: list[np.ndarray]) -> None:
        """Refuses, by trying these inputs, a model that `run` would get wrong."""
        ...


class Model(Protocol):
    """A model's files, found and not yet loaded."""

    @property
    def location(self) -> str:
        """Stands for these very weights in any process."""
        ...

    @property
    def description(self) -> Description: ...

    @property
    def kind(self) -> str: ...

    @property
    def step(self) -> int | None: ...

    @property
    def digest(self) -> str: ...

    def load(self, target: Target, questions: MissingSettings) -> Network: ...
