"""Runs one command: parses its flags, calls its function, and prints the notices and the result."""

import contextlib
import importlib
import logging
import sys
from collections.abc import Callable, Iterator, Sequence

from ...datagen.core.errors import PixelrollError
from ...datasets.card import markup
from . import reports
from .flags import Flags
from .table import COMMANDS


def run(name: str, words: Sequence[str]) -> None:
    """Runs the command `name`, or prints its help.

    Args:
        words: what follows the command's name on the command line.

    Raises:
        PixelrollError: with a message that names flags in place of Python arguments.
    """
    command = COMMANDS[name]
    function = getattr(importlib.import_module('..', __package__), command.function)
    flags = Flags(name, function, command.json_help)
    own_words = words[: words.index('--')] if '--' in words else words
    if '--help' in own_words or '-h' in own_words:
        print(flags.help())
        return
    try:
        arguments = flags.parse(words)
        as_json = arguments.pop('json', False)
        with _notices_on_stderr(flags.reword):
            result = function(**arguments)
        for line in reports.lines(name, result, arguments, as_json):
            print(line if as_json else markup.printable(flags.reword(line)))
    except PixelrollError as error:
        error.args = (flags.reword(str(error)),)
        raise


class _NoticeFormatter(logging.Formatter):
    def __init__(self, reword: Callable[[str], str]) -> None:
        super().__init__()
        self._reword = reword

    def format(self, record: logging.LogRecord) -> str:
        return self._reword(record.getMessage())


@contextlib.contextmanager
def _notices_on_stderr(reword: Callable[[str], str]) -> Iterator[None]:
    """Prints the library's log messages, from `info` up, as plain lines."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_NoticeFormatter(reword))
    logger = logging.getLogger('pixelroll')
    level = logger.level
    propagate = logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Other libraries give the root logger a handler, which would print each line again.
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
