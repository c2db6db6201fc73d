"""Describes where episodes were first stored, with all that is needed to replay them."""

import dataclasses

from ...datagen.core.errors import require, require_choice
from .plan import Plan

# The metadata that a merge adds to each episode: its source's name, and the id that it has there.
SOURCE_NAME = 'source_dataset'
SOURCE_EPISODE_ID = 'source_episode_id'
SOURCE_METADATA = {SOURCE_NAME: 'str', SOURCE_EPISODE_ID: 'int'}


@dataclasses.dataclass(frozen=True)
class Source:
    """A dataset that gave episodes to a merge. It is never a merge itself, because a merge passes on its own sources.

    All sources of a merge have the same environment and simulator versions, so the manifest records those once.

    Attributes:
        name: what its episodes have as `source_dataset`. No other source of the merge has this name.
        digest: the checksum of its shards.
        command: what made its episodes as they now are: 'generate', 'train', 'rerender', 'import' or 'write'.
        plan: the plan that first collected the episodes, if there was one.
        relabelled: the episodes were collected in another task, so they may start where this task would not.
    """

    name: str
    digest: str
    command: str
    plan: Plan | None = None
    relabelled: bool = False

    def __post_init__(self) -> None:
        require_choice("a source's command", self.command, ('generate', 'train', 'rerender', 'import', 'write'))
        require(self.plan or self.command != 'generate', 'a generated source has no plan')

    @property
    def replayable(self) -> bool:
        """Whether pixelroll collected the episodes, so that their seeds and actions reproduce them."""
        return self.command not in ('import', 'write')

    @property
    def summary(self) -> str:
        """How the episodes were made, in a few words, such as `generate, policy zoo:state, seed 42`."""
        parts = [self.command]
        if self.plan:
            parts += [f'policy {" + ".join(policy.label for policy in self.plan.policies)}', f'seed {self.plan.seed}']
        return ', '.join([*parts, *(['relabelled'] if self.relabelled else [])])
