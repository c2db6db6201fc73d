"""`pixelroll COMMAND`: runs the command, and turns its errors into one line and an exit status."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from .commands.table import COMMANDS
from .runtime.quiet import silence_libraries


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Runs the command line and exits: with 0, with 2 after a mistake in the arguments, or with 1 after a failure.

    Args:
        argv: the words after `pixelroll`; by default those of this process.
    """
    silence_libraries()  # It sets environment variables that numpy reads as it loads, so the imports come after it.
    from ..datagen.core.errors import PixelrollError, UsageError
    from ..datagen.rendering import gl_switch

    gl_switch.allowed = False
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        _dispatch(words)
        sys.stdout.flush()
    except UsageError as error:
        _fail(error, 2)
    except BrokenPipeError:  # As in `pixelroll list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (PixelrollError, OSError) as error:
        _fail(error, 1)
    except KeyboardInterrupt:
        again = 'the same command without --overwrite' if '--overwrite' in words else 'the same command'
        _fail(f'Interrupted. What was finished is kept; {again} goes on from there.', 130)
    sys.exit(0)


def _fail(message: object, status: int) -> NoReturn:
    print('pixelroll:', ' '.join(str(message).splitlines()), file=sys.stderr)
    sys.exit(status)


def _dispatch(words: list[str]) -> None:
    from ..datagen.core import install
    from ..datagen.core.errors import require

    if not words or words[0] in ('help', '--help', '-h'):
        commands = '\n'.join(f'  {name:<11}{command.purpose}' for name, command in COMMANDS.items())
        print(f'usage: pixelroll COMMAND [flags]\n\n{commands}\n\n`pixelroll COMMAND --help` lists the flags.')
        if install.is_light():
            print(f'This is {install.LIGHT}. Every command but doctor needs the full install.')
    elif words[0] == '--version':
        print(install.version())
    else:
        require(words[0] in COMMANDS, f'Unknown command {words[0]!r}; choose from {", ".join(COMMANDS)}.')
        if words[0] != 'doctor':
            install.require_full(f'The command {words[0]}')
        from .commands import running

        running.run(words[0], words[1:])
