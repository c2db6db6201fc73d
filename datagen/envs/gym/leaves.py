"""Walks Gymnasium's Dict and Tuple spaces, whose values are stored as flat arrays."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

Path = tuple[str | int, ...]  # The keys and positions that lead to a space within another.


def leaves(space: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yields each space in `space` that holds no others, with its path, in the order that Gymnasium flattens them."""
    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            yield from leaves(inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for position, inner in enumerate(space.spaces):
            yield from leaves(inner, (*path, position))
    else:
        yield path, space


def value_at(value: Any, path: Path) -> Any:
    """Returns the part of a nested value that `path` leads to."""
    for key in path:
        value = value[key]
    return value


def assemble(space: Any, values: Iterator[Any]) -> Any:
    """Returns the value of `space` whose leaves are the next `values`."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(inner, values) for key, inner in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(inner, values) for inner in space.spaces)
    return next(values)


def name_of(path: Path) -> str:
    """Returns a path as one name, such as `arm_position`, or '' for the whole space."""
    return '_'.join(map(str, path))


def in_words(kind: str, path: Path, space: Any) -> str:
    """Returns a leaf for an error message, such as `the observation 'goal', a Box of shape (3,),`."""
    name = f' {name_of(path)!r}' if path else ''
    shape = f' of shape {space.shape}' if space.shape else ''
    return f'the {kind}{name}, a {type(space).__name__}{shape},'
