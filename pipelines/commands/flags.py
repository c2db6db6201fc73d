"""Builds a command's flags from its function's options, parses them, and writes the command's help."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags as absl_flags

from ...datagen.core.errors import UsageError, nearest, require
from ..api.kinds import BOOLEAN
from ..api.options import Option
from .wording import with_flags

_RENAMED = {'settings': 'set'}
_WIDTH = 110


class Flags:
    """The flags of one command.

    Each option of the function is a flag of the same name, but for three cases: a positional option is a plain
    argument, `settings` is --set, and `beam_options` is whatever follows `--`.

    Args:
        command: the command's name.
        function: the API function that it calls.
        json_help: adds the flag --json, with this description.
    """

    def __init__(self, command: str, function: Callable[..., Any], json_help: str | None = None) -> None:
        self._command = command
        self._function = function
        self._groups: dict[str, list[Option[Any]]] = vars(function)['options'].groups()
        if json_help:
            json = Option(BOOLEAN, False, json_help)
            json.name = 'json'
            self._groups.setdefault('', []).append(json)
        options = [option for group in self._groups.values() for option in group]
        self._positional = [option for option in options if option.positional]
        self._takes_beam_options = any(option.name == 'beam_options' for option in options)
        self._by_flag = {_flag_name(option): option for option in options if _is_flag(option)}

    def reword(self, message: str) -> str:
        """Returns a library message with this command's arguments written as they are typed in a shell."""
        return with_flags(message, self._by_flag, [option.name for option in self._positional])

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        """Returns the function's keyword arguments, for only those flags that were given.

        Args:
            words: what follows the command's name on the command line.
        """
        cut = words.index('--') if '--' in words else len(words)
        parser = self._parser()
        try:
            plain_words = parser([self._command, *words[:cut]])[1:]
        except absl_flags.UnrecognizedFlagError as error:
            similar = nearest(f'--{error.flagname}', [f'--{flag}' for flag in self._by_flag])
            hint = f'The nearest are {similar}' if similar else 'It takes none'
            raise UsageError(f'{self._command} has no flag --{error.flagname}. {hint}.') from None
        except absl_flags.Error as error:
            raise UsageError(f'{str(error).rstrip(".")}; see `pixelroll {self._command} --help`.') from None

        arguments = {
            option.name: option.kind.from_typed(option.name, parser[flag].value)
            for flag, option in self._by_flag.items()
            if parser[flag].present
        }
        if not self._takes_beam_options:
            require(cut == len(words), f'{self._command} takes nothing after `--`; flags are written --name=value.')
        elif words[cut + 1 :]:
            arguments['beam_options'] = list(words[cut + 1 :])
        return arguments | self._positional_arguments(plain_words)

    def help(self) -> str:
        """Returns the text of `pixelroll COMMAND --help`."""
        description = (inspect.getdoc(self._function) or '').partition('Args:')[0].partition('Returns:')[0]
        paragraphs = [textwrap.fill(self.reword(each), _WIDTH) for each in description.strip().split('\n\n')]
        for title, options in self._groups.items():
            entries = [self._entry(option) for option in options]
            paragraphs.append('\n'.join([f'{title}:', *entries] if title else entries))
        return '\n\n'.join([f'usage: {self._usage()}', *paragraphs])

    def _parser(self) -> absl_flags.FlagValues:
        """Returns a parser that keeps each value as text, for the option's kind to parse."""
        parser = absl_flags.FlagValues()
        for flag, option in self._by_flag.items():
            if option.kind is BOOLEAN:
                define = absl_flags.DEFINE_boolean
            else:
                define = absl_flags.DEFINE_multi_string if option.kind.repeatable else absl_flags.DEFINE_string
            define(flag, None, option.help, flag_values=parser)
        return parser

    def _positional_arguments(self, words: list[str]) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        for option in self._positional:
            if words and option.kind.repeatable:
                arguments[option.name] = words
                words = []
            elif words:
                arguments[option.name] = words[0]
                words = words[1:]
        if words:
            raise UsageError(f'Unexpected argument {words[0]!r}; flags are written --name=value, in `{self._usage()}`.')
        return arguments

    def _usage(self) -> str:
        words = ['pixelroll', self._command, *map(_spelling, self._positional)]
        words += ['[flags]'] if self._by_flag else []
        words += ["[-- Beam's options]"] if self._takes_beam_options else []
        return ' '.join(words)

    def _entry(self, option: Option[Any]) -> str:
        text = self.reword(option.help)
        if _is_flag(option) and option.kind.repeatable:
            text += (
                ' May be repeated, or list several with commas between.' if option.kind.splits else ' May be repeated.'
            )
        indent = ' ' * 6
        body = textwrap.fill(text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
        return f'  {_spelling(option)}\n{body}'


def _is_flag(option: Option[Any]) -> bool:
    return not option.positional and option.name != 'beam_options'


def _flag_name(option: Option[Any]) -> str:
    return _RENAMED.get(option.name, option.name)


def _spelling(option: Option[Any]) -> str:
    """Returns an option as the help shows it, with its default: PATH, --seed=42 or --[no]dynamic."""
    if option.positional:
        word = option.name.upper() + ('...' if option.kind.repeatable else '')
        return f'[{word}]' if option.default_text else word
    if not _is_flag(option):
        return "-- Beam's options"
    if option.kind is BOOLEAN:
        return f'--[no]{option.name}' if option.default is None else f'--{option.name}'
    return f'--{_flag_name(option)}' if option.default is None else f'--{_flag_name(option)}={option.default}'
