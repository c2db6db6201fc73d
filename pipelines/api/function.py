"""Turns a function of one `Options` object into the public function, whose arguments are those options."""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ...datagen.core.errors import nearest, require
from . import recipe_files
from .kinds import ArgumentError
from .options import Option, Options

OptionsT = TypeVar('OptionsT', bound=Options)
ResultT = TypeVar('ResultT')


def public(body: Callable[[OptionsT], ResultT]) -> Callable[..., ResultT]:
    """Returns the public form of `body`, whose one parameter is annotated with its `Options` class.

    The public function checks its arguments, adds those of any recipe and calls `body`. Its signature and the `Args:`
    of its docstring list the options, and its attribute `options` is the class, from which the command line builds
    its flags. An argument of None counts as not given.
    """
    options_class: type[OptionsT] = body.__annotations__['options']
    declared = options_class.declared()

    def function(*positional: Any, **keywords: Any) -> ResultT:
        given = _checked_arguments(body.__name__, declared, positional, keywords)
        if 'recipe' in given:
            options = recipe_files.combined(options_class, body.__name__, given)
        else:
            options = options_class(given)
        _check_combination(body.__name__, options)
        return body(options)

    signature = inspect.Signature(
        [_parameter(option) for option in declared.values()], return_annotation=body.__annotations__['return']
    )
    function.__name__ = function.__qualname__ = body.__name__
    function.__module__ = body.__module__
    function.__doc__ = _docstring(body, declared)
    vars(function).update(__signature__=signature, options=options_class)
    return function


def _checked_arguments(
    function_name: str, declared: Mapping[str, Option[Any]], positional: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the plain value of each argument that was given, by name."""
    names = [name for name, option in declared.items() if option.positional]
    if len(positional) > len(names):
        allowed = f'only {" and ".join(f"`{name}`" for name in names)}' if names else 'no argument'
        raise ArgumentError(
            f'{function_name} takes {allowed} by position, and got {len(positional)}. Give the others by name, and '
            'several values as one list.'
        )
    arguments = dict(zip(names, positional, strict=False))
    for name, value in keywords.items():
        if name not in declared:
            similar = nearest(f'`{name}`', [f'`{each}`' for each in declared])
            hint = f'The nearest are {similar}' if similar else 'It takes none'
            if name == 'set' and 'settings' in declared:
                hint = "Give a dict as `settings`, such as `settings={'batch_size': 256}`"
            raise ArgumentError(f'{function_name} has no argument `{name}`. {hint}.')
        if name in arguments:
            raise ArgumentError(f'{function_name} got `{name}` both by position and by name.')
        arguments[name] = value
    return {
        name: declared[name].kind.from_python(name, value) for name, value in arguments.items() if value is not None
    }


def _check_combination(function_name: str, options: Options) -> None:
    for name, option in options.declared().items():
        if _is_required(option) and not options.given.get(name):
            raise ArgumentError(f'{function_name} needs `{name}`. {option.description}')
    alternatives = [f'`{name}`' for name in options.pick(options.ALTERNATIVES)]
    require(len(alternatives) <= 1, f'Give {" or ".join(alternatives[:2])}, not both.')


def _is_required(option: Option[Any]) -> bool:
    return option.positional and not option.default_text


def _parameter(option: Option[Any]) -> inspect.Parameter:
    return inspect.Parameter(
        option.name,
        inspect.Parameter.POSITIONAL_OR_KEYWORD if option.positional else inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if _is_required(option) else option.default,
        annotation=option.kind.annotation | None if option.default is None else option.kind.annotation,
    )


def _docstring(body: Callable[..., Any], declared: Mapping[str, Option[Any]]) -> str:
    """Returns the body's docstring with an `Args:` section before its `Returns:`."""
    introduction, heading, rest = (inspect.getdoc(body) or '').partition('Returns:')
    lines = [
        textwrap.fill(
            f'{name}: {option.help}', 116, initial_indent=' ' * 4, subsequent_indent=' ' * 8, break_on_hyphens=False
        )
        for name, option in declared.items()
    ]
    arguments = '\n'.join(['Args:', *lines, '', '']) if lines else ''
    return f'{introduction}{arguments}{heading}{rest}'
