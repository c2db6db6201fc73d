"""The policy that `distill` learns from."""

import dataclasses
from typing import Self

from ...datagen.core.policy import Policy
from ..inference import loading


@dataclasses.dataclass(frozen=True)
class Teacher:
    """A loaded teacher. Two teachers are equal if their weights are, wherever their files are."""

    digest: str
    source: loading.Source = dataclasses.field(compare=False)
    policy: Policy = dataclasses.field(compare=False)

    @classmethod
    def load(cls, teacher: loading.PolicyLike, env_name: str, action_repeat: int | None = None) -> Self:
        """Loads a teacher for an environment. `teacher` takes whatever `policies.load` does."""
        source = loading.resolve(teacher, env_name, action_repeat=action_repeat)
        policy = loading.load(source, env_name)
        return cls(policy.digest, source, policy)
