"""Writes the `pixelroll` shell command for a set of arguments, as dataset cards and checkpoints show it."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any


def shell_command(words: Iterable[str], arguments: Mapping[str, Any]) -> str:
    """Returns a `pixelroll` command, quoted for a POSIX shell.

    Args:
        words: the subcommand, and any positional arguments.
        arguments: values by flag name. A bool becomes a switch, and a list repeats its flag for each item.
    """
    flags = []
    for name, value in arguments.items():
        if isinstance(value, bool):
            flags.append(f'--{name}' if value else f'--no{name}')
        else:
            flags += [f'--{name}={item}' for item in (value if isinstance(value, list) else [value])]
    return shlex.join(['pixelroll', *words, *flags])
