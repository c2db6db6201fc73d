"""What a dataset that `import` or `rerender` wrote was made from."""

import dataclasses
from typing import Any

from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require_choice
from .plan import Plan


@dataclasses.dataclass(frozen=True)
class Part:
    """One shard of a re-rendered dataset's source."""

    split: str
    index: int
    episodes: int
    steps: int


@dataclasses.dataclass(frozen=True)
class Origin:
    """
    Attributes:
        name: the source's own name, and never its path.
        digest: of the source's shards or files, in order.
        format: of an import, the other tool's.
        notes: of an import, what the source lacks and what was left out.
        num_actions: of an import's discrete ones, where the source says.
        keep_last_step: the user said that the last step of each RLDS episode is a real one.
        hints: of an import, the other flags that told it how to read the source, as the command line takes them.
        importer_version: of an import. It rises when the same source gives different episodes.
        env, plan: of a re-rendering, the source's; the plan is that of whichever dataset first played the episodes.
        relabelled: they were played for another task, so they may start where this one's seeds would not.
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

    def __post_init__(self) -> None:
        require_choice("an origin's command", self.command, ('import', 'rerender'))

    def recipe(self) -> dict[str, Any]:
        """Returns what this origin adds to its dataset's recipe.

        Defaults are left out, so a stored dataset's recipe keeps its digest.
        """
        recipe: dict[str, Any] = {'source': f'{self.name} ({self.digest[:12]})'}
        if self.keep_last_step:
            recipe['keep_last_step'] = True
        if self.hints:
            recipe['read with'] = ' '.join(self.hints)
        if self.importer_version != 1:
            recipe['importer version'] = self.importer_version
        return recipe
