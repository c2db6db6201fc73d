"""Small charts as inline SVG. All text is escaped here."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .statistics import number

_WIDTH, _HEIGHT, _MARGIN = 300, 130, 18
_BINS, _CELLS = 30, 36
_COLORS = ('#0072b2', '#e69f00', '#009e73', '#cc79a7', '#d55e00', '#56b4e9', '#999933', '#888888')


class Line(NamedTuple):
    name: str
    color: int
    x: Any  # [N]
    y: Any  # [N]
    band: Any  # [2, N], or None


def histogram(values: np.ndarray, caption: str, whole: bool = False, small: bool = False) -> str:
    """Returns a figure of the finite values. With `whole`, each integer has a bar of its own where there are few."""
    finite = values[np.isfinite(values)].astype(np.float64)
    if len(finite) < len(values):
        caption += f'; {len(values) - len(finite):,} not finite'
    if not len(finite):
        return figure('', caption)
    low, high = float(finite.min()), float(finite.max())
    counts, edges = _bins(finite, low, high, whole)
    width, height = (_WIDTH // 2, _HEIGHT // 2) if small else (_WIDTH, _HEIGHT)
    bar = min(width / len(counts), width / 6)
    left = (width - bar * len(counts)) / 2
    marks = [f'<path class="axis" d="M0 {height}H{width}"/>']
    for index in np.flatnonzero(counts):
        tall = max(1.0, height * counts[index] / counts.max())
        marks.append(
            f'<rect x="{left + index * bar:.1f}" y="{height - tall:.1f}" width="{0.9 * bar:.1f}" height="{tall:.1f}">'
            f'<title>{counts[index]:,} from {number(edges[index])} to {number(edges[index + 1])}</title></rect>'
        )
    ends = [(width / 2, 'middle', low)] if low == high else [(left, 'start', low), (width - left, 'end', high)]
    marks += [text(x, height + 13, number(value), anchor) for x, anchor, value in ends]
    return figure(svg(width, height + _MARGIN, marks), caption)


def _bins(values: np.ndarray, low: float, high: float, whole: bool) -> tuple[np.ndarray, list[float]]:
    """Returns the counts and the edges. Values are binned by their offset from `low`, which resolves any range."""
    if low == high:
        return np.array([len(values)]), [low, high]
    if whole and high - low < 2 * _BINS:
        counts = np.bincount((values - low).astype(np.int64))
        return counts, (low - 0.5 + np.arange(len(counts) + 1)).tolist()
    counts = np.histogram((values - low) / (high - low), _BINS, (0, 1))[0]
    return counts, np.linspace(low, high, _BINS + 1).tolist()


def density(points: np.ndarray, caption: str) -> str:
    """Takes [N, 2]. Cells are darker by the logarithm of their counts."""
    counts = np.log1p(np.histogram2d(*points.T, bins=_CELLS)[0])
    side = 6
    marks = [f'<path class="axis" d="M0 0V{side * _CELLS}H{side * _CELLS}"/>']
    marks += [
        f'<rect x="{side * x}" y="{side * (_CELLS - 1 - y)}" width="{side}" height="{side}" '
        f'opacity="{0.15 + 0.85 * counts[x, y] / counts.max():.2f}"/>'
        for x, y in np.argwhere(counts)
    ]
    return figure(svg(side * _CELLS, side * _CELLS, marks), caption)


def lines(series: Sequence[Line], caption: str) -> str:
    left, top, width, height = 44, 8, 290, 190
    xs = np.concatenate([line.x for line in series])
    ys = np.concatenate([np.ravel(each) for line in series for each in (line.y, line.band) if each is not None])
    (x_low, x_high), (y_low, y_high) = ((min(0.0, each.min()), max(each.max(), 1e-9)) for each in (xs, ys))

    def points(x: Any, y: Any) -> list[str]:
        across = left + width * (np.asarray(x) - x_low) / (x_high - x_low)
        down = top + height * (y_high - np.asarray(y)) / (y_high - y_low)
        return [f'{one:.1f},{other:.1f}' for one, other in zip(across, down, strict=True)]

    marks = [f'<path class="axis" d="M{left} {top}V{top + height}H{left + width}"/>']
    for share in (0, 0.5, 1):
        marks.append(text(left + share * width, top + height + 14, number(x_low + share * (x_high - x_low))))
        marks.append(text(left - 4, top + 4 + (1 - share) * height, number(y_low + share * (y_high - y_low)), 'end'))
    for row, line in enumerate(series):
        color, key = _COLORS[line.color % len(_COLORS)], top + 8 + 15 * row
        if line.band is not None:
            outline = ' '.join(points(line.x, line.band[0]) + points(line.x, line.band[1])[::-1])
            marks.append(f'<polygon points="{outline}" fill="{color}" opacity="0.15"/>')
        stroke = f'fill="none" stroke="{color}" stroke-width="2"'
        marks.append(f'<polyline points="{" ".join(points(line.x, line.y))}" {stroke}/>')
        marks += [
            f'<path d="M{left + width + 10} {key}h14" {stroke}/>',
            text(left + width + 28, key + 4, line.name, 'start'),
        ]
    return figure(svg(left + width + 150, max(top + height + _MARGIN, 15 * len(series) + 20), marks), caption)


def figure(picture: str, caption: str) -> str:
    return f'<figure>{picture}<figcaption>{html.escape(caption)}</figcaption></figure>'


def svg(width: float, height: float, marks: Sequence[str]) -> str:
    return f'<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">{"".join(marks)}</svg>'


def text(x: float, y: float, words: str, anchor: str = 'middle') -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{html.escape(words)}</text>'
