"""Writes docs/reference/, one page for each package, from the docstrings of the names in its `__all__`.

Run it after changing a public docstring or signature: .venv/bin/python scripts/write_reference.py
"""

import dataclasses
import importlib
import inspect
import pathlib
import re
from collections.abc import Iterator
from typing import Any

import docstring_parser

PACKAGES = ('pipelines', 'datasets', 'datagen', 'policies')
FOLDER = pathlib.Path(__file__).parent.parent / 'docs' / 'reference'
_LINE_WIDTH = 100


def documented(package: str) -> dict[str, Any]:
    """Returns what a package's page describes, by heading: its `__all__`, then the classes that those return."""
    module = _package(package)
    found = {f'{package}.{name}': getattr(module, name) for name in module.__all__}
    for value in list(found.values()):
        for function in [member for _, member in members(value)] if inspect.isclass(value) else [value]:
            result = inspect.signature(function).return_annotation if inspect.isfunction(function) else None
            if _is_our_class(result) and not _is_exported(result):
                found[result.__name__] = result
    return found


def members(kind: Any) -> Iterator[tuple[str, Any]]:
    """Yields a class's public methods and properties, except those inherited from a class with its own section."""
    seen = set()
    for base in filter(_is_our_class, kind.__mro__):
        if base is not kind and _is_exported(base):
            break
        for name, member in vars(base).items():
            is_routine = inspect.isfunction(member) or isinstance(member, property)
            if is_routine and not name.startswith('_') and name not in seen:
                seen.add(name)
                yield name, member


def parameters(value: Any) -> list[inspect.Parameter]:
    """Returns the parameters of a function or of a class's constructor, without `self` and their annotations."""
    found = inspect.signature(value).parameters.values()
    return [each.replace(annotation=each.empty) for each in found if each.name != 'self']


def page(package: str) -> str:
    """Returns the Markdown of one package's page."""
    found = documented(package)
    parts = [
        f'# `pixelroll.{package}`',
        '<!-- scripts/write_reference.py writes this page from the docstrings. Edit those instead. -->',
        _prose(inspect.getdoc(_package(package)) or ''),
        ' · '.join(f'[`{name.rpartition(".")[2]}`](#{name.replace(".", "").lower()})' for name in found),
    ]
    for name, value in found.items():
        parts += _section('##', name, value, with_call=_is_exported(value) and _is_called_by_users(value))
        for member_name, member in members(value) if inspect.isclass(value) else ():
            parts += _section('###', f'{value.__name__}.{member_name}', member, with_call=inspect.isfunction(member))
    return '\n\n'.join(filter(None, parts)) + '\n'


def _package(name: str) -> Any:
    return importlib.import_module(f'pixelroll.{name}')


def _is_exported(value: Any) -> bool:
    return any(getattr(module, name) is value for module in map(_package, PACKAGES) for name in module.__all__)


def _is_our_class(value: Any) -> bool:
    return inspect.isclass(value) and value.__module__.startswith('pixelroll.')


def _is_called_by_users(value: Any) -> bool:
    """Returns whether a signature helps: for a function, a dataclass, or a class that documents its arguments."""
    if inspect.isclass(value):
        return dataclasses.is_dataclass(value) or 'Args:' in (inspect.getdoc(value) or '')
    return inspect.isfunction(value)


def _section(level: str, name: str, value: Any, with_call: bool) -> list[str]:
    """Returns the paragraphs that describe one function, class or property."""
    docstring = docstring_parser.parse(inspect.getdoc(value) or '', docstring_parser.DocstringStyle.GOOGLE)
    parts = [f'{level} `{name}`', _call(name, value) if with_call else '', _prose(docstring.description or '')]
    if inspect.isclass(value) and _is_exported(value.__base__):
        parts.append(f'A subclass of `{value.__base__.__name__}`.')
    for kind, title in (('param', 'argument'), ('attribute', 'attribute')):
        entries = [entry for entry in docstring.params if entry.args[0] == kind]
        rows = [f'| `{entry.arg_name}` | {_cell(entry.description)} |' for entry in entries]
        if rows:
            parts.append('\n'.join([f'| {title} | meaning |', '|---|---|', *rows]))
    for result in docstring.many_returns:
        text = ': '.join(filter(None, [result.type_name, result.description]))
        parts.append(f'**{"Yields" if result.is_generator else "Returns"}:** {_prose(text)}')
    parts += [f'**Raises** `{error.type_name}`: {_prose(error.description or "")}' for error in docstring.raises]
    return parts


def _call(name: str, value: Any) -> str:
    """Returns a code block with the signature, on several lines if it is long."""
    line = f'{name}{inspect.Signature(parameters(value))}'
    if len(line) > _LINE_WIDTH:
        arguments = re.split(r', (?=\*|\w+(?:=|,|$))', line[len(name) + 1 : -1])
        lines = ['   ']
        for argument in arguments:
            if len(lines[-1]) + len(argument) + 2 > _LINE_WIDTH:
                lines.append('   ')
            lines[-1] += f' {argument},'
        line = '\n'.join([f'{name}(', *lines, ')'])
    return f'```python\n{line}\n```'


def _prose(text: str) -> str:
    """Returns docstring text as Markdown. Outside code, `<name>` would be read as HTML, and `*` as emphasis."""
    pieces = re.split(r'(`[^`]*`|(?<=\n\n)(?:    .*\n?)+)', text.strip())
    return ''.join(piece if index % 2 else re.sub(r'[<*]', r'\\\g<0>', piece) for index, piece in enumerate(pieces))


def _cell(text: str | None) -> str:
    return _prose(' '.join((text or '').split())).replace('|', r'\|')


if __name__ == '__main__':
    FOLDER.mkdir(exist_ok=True)
    for package in PACKAGES:
        (FOLDER / f'{package}.md').write_text(page(package), encoding='utf-8')
