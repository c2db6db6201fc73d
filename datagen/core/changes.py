"""Compares the settings that stored work was made with against the settings asked for now.

A dataset, a training run and a benchmark run may each be resumed only with the same settings. All three checks use
`diff`, and word the refusal with `describe`.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class Change:
    """One setting whose stored value is not the wanted one.

    Attributes:
        path: the keys that lead to the setting, outermost first, such as `('env', 'image_size')`.
        stored: the stored value, or None if there is none.
        wanted: the wanted value, or None if there is none.
    """

    path: tuple[str, ...]
    stored: Any
    wanted: Any

    @property
    def name(self) -> str:
        """The innermost key, which is the name that a user gives the setting."""
        return self.path[-1]

    def __str__(self) -> str:
        return f'{self.name} {self.stored} -> {self.wanted}'


def diff(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[Change]:
    """Returns every setting that differs between two mappings, which may be nested.

    Values are compared as they would read back from JSON, so a tuple equals a list with the same items. A missing
    key counts as None. Where both sides hold a mapping, each of its settings is compared; any other value is
    compared whole.

    Args:
        stored: the settings that the existing work was made with.
        wanted: the settings asked for now.

    Returns:
        The changes, in the order of `stored`'s keys and then of the keys that only `wanted` has. The list is empty if
        the settings agree.
    """
    changes = []
    for key in {**stored, **wanted}:
        old = stored.get(key)
        new = wanted.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            changes += [dataclasses.replace(inner, path=(key, *inner.path)) for inner in diff(old, new)]
        elif not _same(old, new):
            changes.append(Change((key,), old, new))
    return changes


def describe(changes: Iterable[Change]) -> str:
    """Returns the changes as one line, such as `seed 1 -> 2; discount 0.9 -> 0.99`, or '' if there are none."""
    return '; '.join(str(change) for change in changes)


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return not diff(old, new)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_same, old, new))
    return old == new
