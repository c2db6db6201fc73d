"""Reports long work on stderr: a bar on a terminal, plain lines in a log."""

import sys
import time
from typing import Any, Self

_LINE_SECONDS = 15


class Progress:
    def __init__(self, total: int, unit: str, description: str, initial: int = 0) -> None:
        self._total, self._unit, self._description = total, unit, description
        self._last_line = time.monotonic()
        self._bar: Any = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(
                desc=description, total=total, initial=initial, unit=f' {unit}', leave=False, smoothing=0.05
            )

    def update_to(self, done: int, note: str = '') -> None:
        done = min(done, self._total)
        if self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(done - self._bar.n)
        elif time.monotonic() - self._last_line >= _LINE_SECONDS:
            self._last_line = time.monotonic()
            line = f'{self._description}: {done:,} of {self._total:,} {self._unit}'
            print(f'{line}, {note}' if note else line, file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
