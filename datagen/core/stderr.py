"""Hides the messages that native libraries write directly to stderr, which no logging setting can turn off."""

import contextlib
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Discards everything written to stderr within the `with` block, by Python or by native code."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, 'w') as sink, contextlib.redirect_stderr(sink):
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        os.dup2(original, 2)
        os.close(original)
