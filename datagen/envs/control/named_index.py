"""Caches dm_control's look-ups by name, which are half the cost of most rewards and observations."""

from typing import Any

from ...rendering.mujoco_import import dm_mujoco


class _Remembering(dm_mujoco.index.FieldIndexer):
    """Caches the translation of names to indices. Values are still read from the simulator's own arrays."""

    def __init__(self, original: Any) -> None:
        self._field_name = original._field_name
        self._field = original._field
        self._axes = original._axes
        self._indices: dict[str, Any] = {}

    def __getitem__(self, key: Any) -> Any:
        text = repr(key)  # Keys hold lists and slices, which do not hash.
        if text not in self._indices:
            if 'array' in text:  # A long array's repr leaves items out.
                return super().__getitem__(key)
            self._indices[text] = self._convert_key(key)
        return self._field[self._indices[text]]


def remember_names(physics: Any) -> None:
    """Makes `physics.named` cache its look-ups.

    No other Physics is affected, because dm_control makes new classes for each one's `named.data` and `named.model`.
    """
    for struct in physics.named:
        for name, indexer in struct._asdict().items():
            setattr(type(struct), name, _Remembering(indexer))
