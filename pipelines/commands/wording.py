"""Rewrites the arguments that a library message names as the flags that a shell user would type."""

import re
from collections.abc import Container

_ARGUMENT = re.compile(r'`([a-z_]+)(?:=([^`]+))?`')
_SETTING = re.compile(r"'(\w+)': ('[^']*'|\([^)]*\)|\[[^]]*\]|[^,}]+)")


def with_flags(message: str, flags: Container[str], positional: Container[str] = ()) -> str:
    """Returns the message with each argument in backticks written as its flag. Other text in backticks stays.

    `masks` becomes --masks, `obs_type='pixels'` --obs_type=pixels, `overwrite=True` --overwrite, `dynamic=False`
    --nodynamic, `splits=['a', 'b']` --splits=a,b, and `settings={'shift': 0}` --set=shift=0.

    Args:
        flags: the names of the running command's flags.
        positional: the names of its plain arguments, which are written in capitals, as in its help.
    """

    def rewrite(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name == 'settings' and 'set' in flags:
            return ' '.join(f'--set={key}={_typed(each)}' for key, each in _SETTING.findall(value or '')) or '--set'
        if name == 'beam_options':
            return f'`-- {_typed(value).replace(",--", " --")}`' if value else 'the options after `--`'
        if name in positional and value is None:
            return name.upper()
        if name not in flags:
            return match[0]
        if value in (None, 'True'):
            return f'--{name}'
        return f'--no{name}' if value == 'False' else f'--{name}={_typed(value)}'

    return _ARGUMENT.sub(rewrite, message)


def _typed(value: str) -> str:
    """Returns a Python literal as it is typed on a command line."""
    if value.startswith(("'", '"')):
        return value[1:-1]
    return value.lower() if value in ('True', 'False') else re.sub(r"[()\[\]' ]", '', value).rstrip(',')
