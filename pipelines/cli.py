"""`pixelroll <command>`: parses the flags, runs the command and turns its errors into one line."""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from .runtime.quiet import silence_libraries

_COMMANDS = {
    'generate': 'roll out policies and write a dataset',
    'package': 'make a finished dataset loadable by TFDS',
    'verify': "check a dataset's files, and replay its episodes",
    'show': "print a dataset's figures, and write its card",
    'rerender': "draw a dataset's episodes anew, or give them another task's rewards",
    'import': "convert another tool's files into a dataset",
    'export': "write a dataset in another tool's format",
    'train': 'train a policy',
    'evaluate': "measure a policy's return",
    'benchmark': 'train and score offline learners on datasets, and write a report',
    'list': 'list the environments, policies, algorithms and datasets',
    'doctor': 'show what works on this machine, and how fast',
}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    silence_libraries()  # Before numpy or anything else loads.
    from ..datagen.core.errors import PixelrollError, UsageError
    from ..datagen.rendering import gl_switch

    gl_switch.allowed = False
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        _run(arguments)
        sys.stdout.flush()
    except UsageError as error:
        _fail(error, 2)
    except BrokenPipeError:  # As in `pixelroll list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (PixelrollError, OSError) as error:
        _fail(error, 1)
    except KeyboardInterrupt:
        again = 'the same command without --overwrite' if '--overwrite' in arguments else 'the same command'
        _fail(f'Interrupted. What was finished is kept; {again} goes on from there.', 130)
    sys.exit(0)


def _fail(message: object, status: int) -> NoReturn:
    print('pixelroll:', ' '.join(str(message).splitlines()), file=sys.stderr)
    sys.exit(status)


def _run(argv: list[str]) -> None:
    from absl import flags as absl_flags

    from ..datagen.core.errors import PixelrollError, UsageError, nearest, require
    from .commands.wording import with_flags

    if not argv or argv[0] in ('help', '--help', '-h'):
        commands = '\n'.join(f'  {name:<11}{purpose}' for name, purpose in _COMMANDS.items())
        print(f'usage: pixelroll COMMAND [flags]\n\n{commands}\n\n`pixelroll COMMAND --help` lists the flags.')
        return
    if argv[0] == '--version':
        print(importlib.import_module('importlib.metadata').version('pixelroll'))
        return
    name = argv[0]
    require(name in _COMMANDS, f'Unknown command {name!r}; choose from {", ".join(_COMMANDS)}.')
    command = importlib.import_module(f'.commands.{name}', __package__)
    flags = absl_flags.FlagValues()
    command.define_flags(flags)
    ours = argv[: argv.index('--')] if '--' in argv else argv
    if '--help' in ours or '-h' in ours:
        print(command.__doc__, *(_describe(flags[flag]) for flag in flags), sep='\n')
        return
    try:
        arguments = flags(ours)[1:]
    except absl_flags.UnrecognizedFlagError as error:
        similar = nearest(f'--{error.flagname}', [f'--{flag}' for flag in flags])
        hint = f'The nearest are {similar}' if similar else 'It takes none'
        raise UsageError(f'{name} has no flag --{error.flagname}. {hint}.') from None
    except absl_flags.Error as error:
        raise UsageError(f'{str(error).rstrip(".")}; see `pixelroll {name} --help`.') from None
    try:
        command.run(flags, arguments + argv[len(ours) :])
    except PixelrollError as error:
        error.args = (with_flags(str(error), flags),)
        raise


def _describe(flag: object) -> str:
    import textwrap

    name, default, text = (getattr(flag, field) for field in ('name', 'default', 'help'))
    shown = '' if default in (None, []) or default is False else f'={default}'
    return f'  --{name}{shown}\n{textwrap.fill(text, 110, initial_indent=" " * 6, subsequent_indent=" " * 6)}'
