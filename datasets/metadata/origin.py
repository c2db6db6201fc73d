"""Records the source of a dataset that was imported, re-rendered, merged or written from a program's own episodes."""

import dataclasses
from typing import Any

from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require, require_choice
from .plan import Plan
from .source import Source


@dataclasses.dataclass(frozen=True)
class Part:
    """The size of one shard of a re-rendered or merged dataset, which is known before the shard is written."""

    split: str
    index: int
    episodes: int
    steps: int


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where the episodes came from, for a dataset that pixelroll did not collect itself.

    Attributes:
        command: what made the dataset: 'import', 'merge', 'rerender' or 'write'.
        name: the source's own name, and never its path. Empty after `write`, whose source has none.
        digest: the checksum of the source's shards or files, in order. Empty after `write`. For a merge, it also covers
            which episodes were taken.
        format: for an import, the other tool's format.
        notes: for an import or a merge, what the source lacks and what was left out.
        num_actions: for an import with discrete actions, how many there are, if the source says.
        keep_last_step: the user said that the last step of each RLDS episode is a real one.
        env: for a re-rendering, the source's environment.
        plan: for a re-rendering, the plan of the dataset that first collected the episodes.
        parts: for a re-rendering, the source's shards. For a merge, the planned shards.
        relabelled: the episodes were collected in another task, so they may start where this task would not.
        hints: for an import, the other flags that said how to read the source, as the command line takes them.
        importer_version: for an import. It rises when the same source gives different episodes.
        sources: for a merge, or a re-rendering of one, the datasets that first held the episodes.
    """

    command: str
    name: str
    digest: str
    format: str | None = None
    notes: tuple[str, ...] = ()
    num_actions: int | None = None
    keep_last_step: bool = False
    env: EnvConfig | None = None
    plan: Plan | None = None
    parts: tuple[Part, ...] = ()
    relabelled: bool = False
    hints: tuple[str, ...] = ()
    importer_version: int = 1
    sources: tuple[Source, ...] = ()

    def __post_init__(self) -> None:
        require_choice("an origin's command", self.command, ('import', 'merge', 'rerender', 'write'))
        require(self.command != 'merge' or (self.sources and self.parts), 'a merge has no sources or no shards')
        require(len({source.name for source in self.sources}) == len(self.sources), 'two sources have one name')

    def recipe(self) -> dict[str, Any]:
        """Returns what this origin adds to its dataset's recipe.

        Defaults are left out, so a stored dataset's recipe keeps its digest.
        """
        recipe: dict[str, Any] = {}
        if self.digest:
            recipe['source'] = f'{self.name} ({self.digest[:12]})'
        if self.keep_last_step:
            recipe['keep_last_step'] = True
        if self.hints:
            recipe['read with'] = ' '.join(self.hints)
        if self.importer_version != 1:
            recipe['importer version'] = self.importer_version
        return recipe
