"""Limits what a recipe that came with a dataset may say. It is data from someone else, so it must not run code.

A recipe that the user wrote is like a shell script, and may give any option.
"""

from collections.abc import Mapping
from typing import Any

from ...datagen.core import env_names
from ...datagen.core.errors import require
from ...datasets.metadata.recipe import MADE_WITH
from .options import Option

# Beam's options can import a runner, and `overwrite` would delete a dataset that the caller did not mean to.
_CALLER_ONLY = ('beam_options', 'overwrite')


def check(values: Mapping[str, Any], given: Mapping[str, Any], declared: Mapping[str, Option[Any]]) -> None:
    """Raises UsageError if a dataset's recipe names code, a path or an action that the caller has not given too.

    `policy` is left to `rebuilding.policy_sources`, which takes only built-in policies from the recipe.

    Args:
        values: the recipe's.
        given: the caller's arguments.
        declared: the function's options.
    """
    for name, value in values.items():
        if name in given or name == 'policy':
            continue
        is_path = declared[name].kind.is_path and (name, value) != ('background_dir', 'builtin')
        require(
            not is_path and name not in _CALLER_ONLY,
            f'`{name}` is not taken from a recipe that came with a dataset. Give `{name}` yourself, or copy the recipe '
            f'out of its folder and delete its [{MADE_WITH}] tables to make it your own.',
        )
        require(
            not _names_code(name, value),
            f'`{name}` names the code {value!r}, and a recipe that came with a dataset never imports code. If you '
            f'trust it, give `{name}={value!r}` yourself.',
        )


def _names_code(name: str, value: Any) -> bool:
    if name == 'env_name':
        return env_names.names_module(value)
    return name in ('distractor', 'test_distractor') and ':' in value  # As in module:factory.
