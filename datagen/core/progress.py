"""Shows the progress of long work: a bar on a terminal or in a notebook, and occasional lines in a log."""

import html
import sys
import time
from typing import Any, Protocol, Self

_LOG_SECONDS = 15
_NOTEBOOK_SECONDS = 0.25


class Progress:
    """A context manager that shows how much of some work is done. The bar disappears when the block ends.

    Args:
        total: how many units the whole work has; None if that is not known.
        unit: what is counted, in the plural, such as 'episodes'.
        description: names the work.
        initial: how many units an earlier run has done.
    """

    def __init__(self, total: int | None, unit: str, description: str, initial: int = 0) -> None:
        self._total = total
        if _in_notebook():
            kind = _NotebookBar
        elif sys.stderr.isatty():
            kind = _TerminalBar
        else:
            kind = _LogLines
        self._display: _Display = kind(total, unit, description, initial)

    def update_to(self, done: int, note: str = '') -> None:
        """Sets how many units are done. `note` is shown beside the count."""
        self._display.show(done if self._total is None else min(done, self._total), note)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._display.close()


def _in_notebook() -> bool:
    """Returns whether this process is a Jupyter kernel. A kernel has already imported IPython."""
    ipython = sys.modules.get('IPython')
    return ipython is not None and hasattr(ipython.get_ipython(), 'kernel')


class _Display(Protocol):
    def show(self, done: int, note: str) -> None: ...

    def close(self) -> None: ...


class _TerminalBar:
    def __init__(self, total: int | None, unit: str, description: str, initial: int) -> None:
        from tqdm import tqdm

        self._bar = tqdm(desc=description, total=total, initial=initial, unit=f' {unit}', leave=False, smoothing=0.05)

    def show(self, done: int, note: str) -> None:
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        self._bar.close()


class _LogLines:
    def __init__(self, total: int | None, unit: str, description: str, initial: int) -> None:
        self._total = total
        self._unit = unit
        self._description = description
        self._last_shown = time.monotonic()

    def show(self, done: int, note: str) -> None:
        if time.monotonic() - self._last_shown >= _LOG_SECONDS:
            self._last_shown = time.monotonic()
            count = f'{done:,}' if self._total is None else f'{done:,} of {self._total:,}'
            line = f'{self._description}: {count} {self._unit}'
            print(f'{line}, {note}' if note else line, file=sys.stderr, flush=True)

    def close(self) -> None:
        pass


class _NotebookBar:
    """One cell output that is updated in place.

    It is plain HTML. tqdm's notebook bar needs ipywidgets in the kernel and its extension in the browser, and leaves
    a dead widget in a saved notebook.
    """

    def __init__(self, total: int | None, unit: str, description: str, initial: int) -> None:
        from IPython.display import DisplayHandle

        self._total = total
        self._unit = unit
        self._description = description
        self._initial = initial
        self._began = self._last_shown = time.monotonic()
        self._output: Any = DisplayHandle()
        self._output.display(self._render(initial, ''), raw=True)

    def show(self, done: int, note: str) -> None:
        if time.monotonic() - self._last_shown >= _NOTEBOOK_SECONDS or done == self._total:
            self._last_shown = time.monotonic()
            self._output.update(self._render(done, note), raw=True)

    def close(self) -> None:
        self._output.update({'text/plain': ''}, raw=True)

    def _render(self, done: int, note: str) -> dict[str, str]:
        """Returns the bar by MIME type. A console that is attached to the kernel shows the plain text."""
        from tqdm import tqdm

        elapsed = time.monotonic() - self._began
        total = self._total or 0  # tqdm then shows only the count.
        text = tqdm.format_meter(
            done, total, elapsed, ncols=0, unit=f' {self._unit}', postfix=note, initial=min(self._initial, done)
        )
        position = f'value="{done}" max="{self._total}"' if self._total else ''  # Without one, the bar just moves.
        bar = f'<progress {position} style="vertical-align: middle"></progress>'
        return {
            'text/plain': f'{self._description}: {text}',
            'text/html': f'{html.escape(self._description)} {bar} {html.escape(text)}',
        }
