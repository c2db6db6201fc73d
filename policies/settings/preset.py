"""All the numbers of one algorithm, and changing them by name."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from ...datagen.core.errors import UsageError, nearest, require
from .checks import present
from .experience import SourceSettings
from .network import NetworkSettings

HARMLESS = ('memory_mb',)  # These change no result, so a run may resume with others.


@dataclasses.dataclass(frozen=True)
class Preset:
    """Every number of one algorithm. Field names are unique across the three parts, so users see one flat list."""

    network: NetworkSettings
    feed: SourceSettings
    learner: Any

    def flat(self) -> dict[str, Any]:
        return dict(pair for part in (self.network, self.feed, self.learner) for pair in present(part, vars(part)))

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Returns a copy with those settings. Values may be text, as on a command line: `3e-4`, `true`, `256,256`."""
        known = self.flat()
        for name in changes:
            require(name in known, f'This algorithm has no setting {name!r}. The nearest are {nearest(name, known)}.')
        values = {name: _parse(name, value, known[name]) for name, value in changes.items()}
        if values.get('hindsight', 'none') != 'none':
            values.setdefault('n_step', 1)  # The later steps of a longer return were taken towards another goal.
        return self.replaced(values)

    def replaced(self, values: Mapping[str, Any]) -> Self:
        def update(part: Any) -> Any:
            return dataclasses.replace(part, **{name: values[name] for name in values if name in vars(part)})

        return type(self)(update(self.network), update(self.feed), update(self.learner))


def _parse(name: str, value: Any, like: Any) -> Any:
    text = ','.join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    try:
        if isinstance(like, bool):
            return {'true': True, 'false': False}[text.lower()]
        if isinstance(like, tuple):
            return tuple(int(item) for item in text.split(','))
        if isinstance(like, int) and float(text).is_integer():
            return int(float(text))
        return type(like)(text)
    except (KeyError, ValueError):
        example = ','.join(map(str, like)) if isinstance(like, tuple) else str(like).lower()
        raise UsageError(f'{name} takes a value like {example}; got {text!r}.') from None
