"""The policy that `distill` learns from."""

import dataclasses
from typing import Self

from ...datagen.core.policy import Policy
from ..inference import loading


@dataclasses.dataclass(frozen=True)
class Teacher:
    """Two are equal if their weights are, wherever their files lie."""

    digest: str
    source: loading.Source = dataclasses.field(compare=False)
    policy: Policy = dataclasses.field(compare=False)

    @classmethod
    def load(cls, location: str, env_name: str) -> Self:
        source = loading.resolve(location, env_name)
        policy = loading.load(source.location, env_name)
        return cls(policy.digest, source, policy)
