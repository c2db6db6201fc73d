"""The charts of dataset cards and benchmark reports. Each is returned as an HTML `<figure>` with inline SVG."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import figures
from .markup import printable

_BINS = 30
_DENSITY_CELLS = 36  # Along each axis.
_DENSITY_RATIO = 3  # Between the counts of one shade and the next.
_BLUE = '#3b82d6'
_COLORS = ('#1f86c9', '#e69f00', '#009e73', '#cc79a7', '#d55e00', '#56b4e9', '#999933', '#888888')
_DASHES = ('solid', 'dashed', 'dotted', 'dashdot')  # For telling lines apart once the colours run out.


class Line(NamedTuple):
    """One series of a line chart.

    Attributes:
        name: its entry in the legend.
        color: any index from 0. Give a series the same index in every chart.
        x: [N].
        y: [N].
        band: [2, N], the lower and upper edges of a shaded interval; or None.
    """

    name: str
    color: int
    x: Any
    y: Any
    band: Any


def histogram(values: np.ndarray, caption: str, *, x_label: str, y_label: str) -> str:
    """Returns a histogram of the [N] values. The caption says how many were left out for not being finite."""
    with figures.new_axes(380, 200, margins=(62, 42, 20, 12)) as axes:
        _plot_histogram(axes, values, x_label, y_label, ticks=5)
        return figure(figures.to_svg(axes), '; '.join(filter(None, [caption, _not_finite(values)])))


def small_histograms(columns: Mapping[str, np.ndarray], *, y_label: str) -> list[str]:
    """Returns a small histogram of each column's [N] values, with the column's name on its x axis."""
    made = []
    with figures.new_axes(188, 130, margins=(56, 50, 14, 8)) as axes:  # Making axes is slow, so these are reused.
        for name, values in columns.items():
            bars = _plot_histogram(axes, values, name, y_label, ticks=2)
            made.append(figure(figures.to_svg(axes), _not_finite(values)))
            bars.remove()
    return made


def bins(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [K] counts and the [K+1] edges of a histogram of the finite values.

    Whole numbers get a bin each where there are few. Values that are equal, or too close for an axis to tell apart,
    get one bin with no width.
    """
    finite = values[np.isfinite(values)].astype(np.float64)
    if not len(finite):
        return np.zeros(1, np.int64), np.zeros(2)
    low = finite.min()
    high = finite.max()
    if high - low <= 1e-10 * abs(low):
        return np.array([len(finite)]), np.array([low, low])
    if high - low < 2 * _BINS and np.array_equal(finite, finite.round()):
        counts = np.bincount((finite - low).astype(np.int64))
        return counts, low - 0.5 + np.arange(len(counts) + 1)
    return np.histogram(finite, _BINS, (low, high))


def density(points: np.ndarray, caption: str, *, x_label: str, y_label: str, unit: str) -> str:
    """Returns a map of where the [N, 2] points lie. `unit` says what a point is, as a plural such as 'steps'."""
    counts, x_edges, y_edges = np.histogram2d(*points.T, bins=_DENSITY_CELLS)
    with figures.new_axes(400, 340, margins=(56, 42, 10, 10)) as axes:
        from matplotlib.collections import PolyCollection

        lows = [1]  # The smallest count of each shade.
        while _DENSITY_RATIO * lows[-1] <= counts.max():
            lows.append(_DENSITY_RATIO * lows[-1])
        for shade, low in enumerate(lows, 1):
            cells = [
                [(x_edges[x + dx], y_edges[y + dy]) for dx, dy in ((0, 0), (1, 0), (1, 1), (0, 1))]
                for x, y in np.argwhere((low <= counts) & (counts < _DENSITY_RATIO * low))
            ]
            opacity = shade / len(lows)
            label = f'{low:,} to {_DENSITY_RATIO * low - 1:,}'
            axes.add_collection(PolyCollection(cells, facecolor=_BLUE, alpha=opacity, linewidth=0, label=label))
        axes.autoscale_view()
        _label(axes, x_label, y_label)
        axes.legend(title=printable(f'{unit} in a cell'), loc='upper left', bbox_to_anchor=(1, 1))
        return figure(figures.to_svg(axes, fit=True), caption)


def lines(series: Sequence[Line], caption: str, *, x_label: str, y_label: str) -> str:
    """Returns a line chart of the series, with a legend. The y axis includes 0."""
    with figures.new_axes(360, 260, margins=(56, 42, 10, 10)) as axes:
        for line in series:
            cycle, index = divmod(line.color, len(_COLORS))
            if line.band is not None:
                axes.fill_between(line.x, *line.band, color=_COLORS[index], alpha=0.15, linewidth=0)
            marker = 'o' if len(line.x) == 1 else None  # A line of one point would be invisible.
            axes.plot(line.x, line.y, color=_COLORS[index], linestyle=_DASHES[cycle % len(_DASHES)], marker=marker)
        axes.update_datalim([(0, 0)], updatex=False)
        axes.autoscale_view()
        axes.locator_params(nbins=5)
        _label(axes, x_label, y_label)
        # Some releases of matplotlib drop an entry whose name starts with an underscore, so names are set afterwards.
        legend = axes.legend(axes.lines, ['line'] * len(series), loc='upper left', bbox_to_anchor=(1, 1))
        for text, line in zip(legend.get_texts(), series, strict=True):
            text.set_text(printable(line.name).replace('\n', r'\n'))
        return figure(figures.to_svg(axes, fit=True), caption)


def figure(picture: str, caption: str) -> str:
    """Returns a `<figure>`. `picture` is HTML, and `caption` is plain text, which may be empty."""
    below = f'<figcaption>{html.escape(caption)}</figcaption>' if caption else ''
    return f'<figure>{picture}{below}</figure>'


def _plot_histogram(axes: Any, values: np.ndarray, x_label: str, y_label: str, ticks: int) -> Any:
    """Plots the values with about `ticks` intervals on each axis, and returns the artist that shows the bars."""
    from matplotlib import ticker

    counts, edges = bins(values)
    if edges[0] == edges[-1]:
        axes.set_xticks([0], [f'{edges[0]:g}' if counts.any() else ''])
        axes.set_xlim(-3, 3)
        edges = [-0.5, 0.5]
    else:
        whole = edges[1] - edges[0] == 1
        axes.xaxis.set_major_locator(ticker.MaxNLocator(ticks + 1, steps=[1, 2, 3, 4, 5, 10], integer=whole))
        axes.xaxis.set_major_formatter(ticker.ScalarFormatter())
        margin = 0.03 * (edges[-1] - edges[0])
        axes.set_xlim(edges[0] - margin, edges[-1] + margin)
    axes.set_ylim(0, 1.05 * max(1, counts.max()))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(ticks + 1, steps=[1, 2, 5, 10], integer=True))
    _label(axes, x_label, y_label)
    formatter = axes.xaxis.get_major_formatter()
    formatter.set_locs(axes.get_xticks())
    axes.xaxis.labelpad = 14 if formatter.get_offset() else 4  # A common factor, such as 1e30, gets a line of its own.
    return axes.stairs(counts, edges, fill=True, color=_BLUE)


def _label(axes: Any, x_label: str, y_label: str) -> None:
    axes.set_xlabel(printable(x_label))
    axes.set_ylabel(printable(y_label))


def _not_finite(values: np.ndarray) -> str:
    count = np.count_nonzero(~np.isfinite(values))
    return f'{count:,} not finite' if count else ''
