"""Builds HTML pages that load nothing and run nothing, and tables for a page or a terminal."""

import html
from collections.abc import Iterable, Mapping

Rows = Mapping[str, Mapping[str, str]]

_STYLE = """
:root { color-scheme: light dark; --faint: #8888 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1020px; margin: 2em auto; padding: 0 1em }
h1, p, li, dd { overflow-wrap: anywhere }
h2 { margin-top: 1.6em; font-size: 1.15em; border-bottom: 1px solid var(--faint) }
.row { display: flex; flex-wrap: wrap; gap: 1em 1.2em; align-items: flex-end; margin: 1em 0 }
.wide { overflow-x: auto }
figure { margin: 0; max-width: 100% }
figcaption { font-size: 13px; opacity: .8; max-width: 320px }
img { width: 252px; image-rendering: pixelated; display: block }
svg { display: block; max-width: 100%; height: auto; overflow: visible }
svg text { fill: currentColor !important; font-family: inherit !important }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .2em 1.2em .2em 0; text-align: right; white-space: nowrap }
th:first-child { text-align: left }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15em 1.2em }
dt { font-weight: 600 }
dd { margin: 0 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8882; padding: .8em }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(title: str, parts: Iterable[str]) -> str:
    """Returns a whole page. `title` is plain text, and `parts` are the HTML of its body, in order."""
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">{tag("title", title)}<style>{_STYLE}</style>'
    )
    body = '\n'.join([tag('h1', title), *parts])
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'


def tag(name: str, words: object) -> str:
    """Returns an element, such as `<p>`, that shows `words` as plain text."""
    return f'<{name}>{html.escape(str(words))}</{name}>'


def row(figures: Iterable[str]) -> str:
    """Returns HTML figures side by side, wrapping where the page is too narrow."""
    return f'<div class="row">{"".join(figures)}</div>'


def definitions(entries: Mapping[str, object]) -> str:
    """Returns an HTML list of names and their values."""
    return f'<dl>{"".join(tag("dt", name) + tag("dd", value) for name, value in entries.items())}</dl>'


def table(rows: Rows) -> str:
    """Returns an HTML table. `rows` maps each row's name to its text by column."""
    head, *body = cells(rows)
    lines = [''.join(tag('th', cell) for cell in head)]
    lines += [tag('th', name) + ''.join(tag('td', cell) for cell in rest) for name, *rest in body]
    return f'<div class="wide"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'


def plain_table(rows: Rows) -> str:
    """Returns the same table as aligned text, for a terminal."""
    lines = cells(rows)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return '\n'.join('  '.join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for first, *rest in lines)


def cells(rows: Rows) -> list[list[str]]:
    """Returns a table as a grid of text, with the column names first and '' where a row lacks a column."""
    columns = list(dict.fromkeys(name for each in rows.values() for name in each))
    return [['', *columns], *([name, *(each.get(column, '') for column in columns)] for name, each in rows.items())]


def printable(words: str) -> str:
    """Returns the text with control characters spelled out. Names come from files, and a terminal would obey them."""
    return ''.join(each if each.isprintable() or each == '\n' else repr(each)[1:-1] for each in words)
