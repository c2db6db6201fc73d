"""Declares a function's options: each one's kind, default and description, in one place."""

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

from ...datasets.metadata.recipe import MadeWith
from .kinds import Kind

T = TypeVar('T')
V = TypeVar('V')

REQUIRED = 'required'  # As a `default_text`: the caller or a recipe must give the option.


class Option(Generic[T]):
    """One argument of a function, and so one flag of its command and one key of its recipe files.

    Declare it as an attribute of an `Options` class. On an instance, the attribute is the argument's value.

    Args:
        description: what it does, with other arguments named in backticks.
        default_text: says what a default of None stands for, such as "the source's".
        positional: it is required, and may be given without its name.
    """

    @overload
    def __init__(
        self: 'Option[V | None]', kind: Kind[V], default: None, description: str, default_text: str = ''
    ) -> None: ...
    @overload
    def __init__(
        self, kind: Kind[T], default: T, description: str, default_text: str = '', *, positional: bool = False
    ) -> None: ...
    def __init__(
        self, kind: Kind[Any], default: Any, description: str, default_text: str = '', *, positional: bool = False
    ) -> None:
        self.kind = kind
        self.default = default
        self.description = description
        self.default_text = default_text
        self.positional = positional
        self.name = ''

    def with_default(self, default_text: str) -> 'Option[T | None]':
        """Returns this option for a function that works out the default as `default_text` says."""
        other: Any = copy.copy(self)
        other.default = None
        other.default_text = default_text
        return other

    @property
    def help(self) -> str:
        """The description, followed by the default where only words can state it."""
        if self.default_text == REQUIRED:
            return f'{self.description} Required.'
        return f'{self.description} Default: {self.default_text}.' if self.default_text else self.description

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, options: None, owner: type) -> Self: ...
    @overload
    def __get__(self, options: 'Options', owner: type) -> T: ...
    def __get__(self, options: 'Options | None', owner: type) -> Any:
        return self if options is None else options.given.get(self.name, self.default)


class Options:
    """The arguments of one call. A subclass declares a group of options, and a function's class inherits its groups.

    Attributes:
        given: the values that the caller or the recipe gave, by name. The other options have their defaults.
        from_recipe: the names whose values came from the recipe.
        made_with: what the recipe records of its dataset's inputs, if it came with a dataset.
        recipe_policies: the recipe's `policy`, even if the caller gave that too.
    """

    TITLE: ClassVar[str] = ''  # The group's heading in the command's help.
    ALTERNATIVES: ClassVar[tuple[str, ...]] = ()  # Options that state the same thing, so that only one may be given.

    def __init__(
        self,
        given: Mapping[str, Any],
        from_recipe: Collection[str] = (),
        made_with: MadeWith | None = None,
        recipe_policies: Sequence[str] = (),
    ) -> None:
        self.given = given
        self.from_recipe = from_recipe
        self.made_with = made_with
        self.recipe_policies = recipe_policies

    @classmethod
    def groups(cls) -> dict[str, list[Option[Any]]]:
        """Returns the options under their groups' titles.

        A class without a title lists its own options first. One with a title adds them after those of its base. An
        option that is declared again, to change its default, keeps the place that its base gave it.
        """
        inherited = {
            option.name: title
            for base in cls.__bases__
            if issubclass(base, Options)
            for title, options in base.groups().items()
            for option in options
        }
        title = vars(cls).get('TITLE', '')
        own = {name: title for name, each in vars(cls).items() if isinstance(each, Option) and name not in inherited}
        groups: dict[str, list[Option[Any]]] = {}
        for name, heading in (inherited | own if title else own | inherited).items():
            groups.setdefault(heading, []).append(getattr(cls, name))
        return groups

    @classmethod
    def declared(cls) -> dict[str, Option[Any]]:
        """Returns every option by name: the function's own first, and then those of each group."""
        return {option.name: option for group in cls.groups().values() for option in group}

    def pick(self, names: Collection[str]) -> dict[str, Any]:
        """Returns the values of those options among `names` that were given."""
        return {name: self.given[name] for name in names if name in self.given}
