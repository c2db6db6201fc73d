"""What a dataset that `import` or `rerender` wrote was made from."""

import dataclasses

from ..datagen.config import EnvConfig
from ..datagen.errors import require_choice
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

    def __post_init__(self) -> None:
        require_choice("an origin's command", self.command, ('import', 'rerender'))
