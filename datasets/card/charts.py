"""Small charts as inline SVG. All text is escaped here."""

import html
from collections.abc import Sequence

import numpy as np

from .figures import number

_WIDTH, _HEIGHT, _MARGIN = 300, 130, 18
_BINS, _CELLS = 30, 36


def histogram(values: np.ndarray, caption: str, whole: bool = False, small: bool = False) -> str:
    """With `whole`, each integer has a bar of its own where there are few."""
    low, high = float(values.min()), float(values.max())
    if low == high or (whole and high - low < 2 * _BINS):
        edges = np.arange(low - 0.5, high + 1)
    else:
        edges = np.linspace(low, high, _BINS + 1)
    counts, edges = np.histogram(values.astype(np.float64), edges)[0], edges.tolist()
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


def figure(picture: str, caption: str) -> str:
    return f'<figure>{picture}<figcaption>{html.escape(caption)}</figcaption></figure>'


def svg(width: float, height: float, marks: Sequence[str]) -> str:
    return f'<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">{"".join(marks)}</svg>'


def text(x: float, y: float, words: str, anchor: str = 'middle') -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{html.escape(words)}</text>'
