"""Makes matplotlib figures, and turns them into SVG for a page that may be light or dark.

matplotlib is imported on first use. pyplot is never imported, so a notebook's backend and open figures are untouched.
"""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

_GREY = '#888888'  # Visible on both light and dark pages. The page's style sheet colours the text.
_STYLE = {
    'svg.fonttype': 'none',  # Text stays text, for the browser to render.
    'svg.hashsalt': 'pixelroll',  # The same data then gives the same SVG.
    'text.parse_math': False,  # A user's name may hold dollar signs.
    'font.size': 9,
    'text.color': _GREY,
    'axes.labelcolor': _GREY,
    'axes.edgecolor': _GREY,
    'xtick.color': _GREY,
    'ytick.color': _GREY,
    'xtick.bottom': False,
    'ytick.left': False,
    'axes.grid': True,
    'axes.axisbelow': True,
    'grid.color': _GREY,
    'grid.alpha': 0.25,
    'axes.spines.top': False,
    'axes.spines.right': False,
    'axes.formatter.limits': (-3, 6),
    'legend.frameon': False,
}
_PIXELS_PER_INCH = 96


@contextlib.contextmanager
def new_axes(width: int, height: int, margins: tuple[int, int, int, int]) -> Iterator[Any]:
    """Yields the Axes of a new figure. Plot and call `to_svg` within the block, where our style replaces the caller's.

    Args:
        width: of the figure, in CSS pixels.
        height: of the figure, in CSS pixels.
        margins: the room for labels at the left, bottom, right and top. Fixed margins are much faster than a layout.
    """
    import matplotlib.figure
    import matplotlib.style

    left, bottom, right, top = margins
    with matplotlib.style.context(['default', _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing from')  # The browser has fonts that matplotlib lacks.
        figure = matplotlib.figure.Figure((width / _PIXELS_PER_INCH, height / _PIXELS_PER_INCH))
        yield figure.add_axes((left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height))


def to_svg(axes: Any, fit: bool = False) -> str:
    """Returns the figure of `axes` as an `<svg>` element. With `fit`, it grows to hold a legend of any size."""
    file = io.StringIO()
    axes.figure.savefig(
        file,
        format='svg',
        transparent=True,
        bbox_inches='tight' if fit else None,
        metadata=dict.fromkeys(('Creator', 'Date', 'Format', 'Type')),
    )
    document = file.getvalue()
    return document[document.index('<svg') :]
