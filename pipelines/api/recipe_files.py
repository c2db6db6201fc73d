"""Reads a recipe file, and combines its keys with the arguments that the caller gave."""

import dataclasses
import posixpath
import re
import tomllib
from collections.abc import Mapping
from typing import Any, TypeVar

from ...datagen.core import distraction, paths
from ...datagen.core.errors import UsageError, nearest, require
from ...datasets.metadata import manifest as manifests
from ...datasets.metadata import recipe as recipes
from ...datasets.metadata import typed_json
from ...datasets.metadata.recipe import MadeWith
from ...datasets.storage import store as stores
from ...datasets.storage.folder import open_folder
from . import recipe_trust
from .options import Option, Options

OptionsT = TypeVar('OptionsT', bound=Options)

_MAX_BYTES = 2**20
_WINDOWS_PATH = re.compile(r'^[A-Za-z]:[/\\]|[\\\x00-\x1f]')  # TOML reads the \n of "data\new" as a line break.
_PATH_REMEDY = 'Write a path of this machine, with forward slashes.'


@dataclasses.dataclass(frozen=True)
class _Recipe:
    """A recipe file's keys and values as TOML reads them. `from_dataset` means that someone else may have made it."""

    location: str
    table: dict[str, Any]
    from_dataset: bool


def combined(options_class: type[OptionsT], function_name: str, given: Mapping[str, Any]) -> OptionsT:
    """Returns the options that the caller gave, together with those of the recipe that they do not override.

    Args:
        given: the caller's arguments, with the recipe's location as `recipe`.

    Raises:
        UsageError: the recipe cannot be read, or a key is unknown or has an unfit value. The message names the key.
    """
    recipe = _read(given['recipe'])
    require(recipe.table, f'The recipe {recipe.location} has no keys.')
    table = dict(recipe.table)
    command = function_name.removesuffix('_dataset')
    try:
        made_with = _made_with(table.pop(recipes.MADE_WITH, None), command)
        values = _values(table, options_class, command)
        if recipe.from_dataset:
            require(command in recipes.COMMANDS, f'the keys describe a dataset, and {command} does not write one.')
            recipe_trust.check(values, given, options_class.declared())
    except UsageError as error:
        # These are the file's keys, which the command line must not rewrite as flags.
        message = re.sub(r'^`(\w+)`', r'the key \1', str(error))
        raise type(error)(f'In the recipe {recipe.location}, {message}') from None

    if recipe.from_dataset:
        made_with = made_with or MadeWith(command)
    recipe_policies = values.get('policy', [])
    for name in _displaced(values, given, options_class.ALTERNATIVES):
        values.pop(name, None)
    merged = values | dict(given)
    if 'settings' in values and 'settings' in given:
        merged['settings'] = values['settings'] | given['settings']
    return options_class(merged, values.keys() - given.keys(), made_with, recipe_policies)


def _displaced(values: Mapping[str, Any], given: Mapping[str, Any], alternatives: tuple[str, ...]) -> list[str]:
    """Returns the recipe's keys that an argument of another name overrides, or leaves with nothing to describe."""
    names = []
    if any(name in given for name in alternatives):
        names += alternatives
    given_format = 'numpy' if given.get('numpy_dataset') else given.get('format')
    recipe_format = 'numpy' if values.get('numpy_dataset') else values.get('format')
    if given_format and given_format != recipe_format:
        names += ['format', 'numpy_dataset', *(['compression'] if recipe_format else [])]
    if 'distractor' in given or 'test_distractor' in given:
        merged = {**values, **given}
        wanted = [distraction.parse(merged[key], key) for key in ('distractor', 'test_distractor') if key in merged]
        if 'distractor' in merged:  # Otherwise it follows from the environment's name or the source.
            names += [] if any(each.takes_dynamic for each in wanted) else ['dynamic']
            names += [] if any(each.has_backgrounds for each in wanted) else ['background_dir', 'distractor_version']
    if given.get('test_episodes') == 0:
        names.append('test_distractor')
    if given.get('obs_type') == 'state' and values.get('obs_type') != 'state':
        names += ['image_size', 'camera_id', 'frame_stack', 'masks', 'extra_cameras', 'depth']
    return names


def _read(path: str) -> _Recipe:
    """Reads a recipe file, or the recipe of the dataset at `path`."""
    require(path, '`recipe` is empty; give a TOML file or a dataset.')
    location = paths.absolute(path)
    if not paths.is_url(location):
        is_file = posixpath.isfile(location) and posixpath.basename(location) != manifests.FILE_NAME
        require(posixpath.exists(location), f'There is no recipe at {location}; give a TOML file or a dataset.')
    else:
        is_file = location.lower().endswith('.toml')
    if is_file:
        folder = open_folder(posixpath.dirname(location))
        data = folder.read(posixpath.basename(location), _MAX_BYTES)
        if data is None:
            raise UsageError(f'There is no recipe at {location}; give a TOML file or a dataset.')
        table = _parse(data, location)
        in_dataset = paths.is_url(location) or folder.stamp(manifests.FILE_NAME) is not None
        return _Recipe(location, table, from_dataset=in_dataset or recipes.MADE_WITH in table)

    store = stores.find(location)
    data = store.folder.read(recipes.FILE_NAME, _MAX_BYTES)
    if data is None or not store.manifest.complete:  # It is from an earlier release, or is still being written.
        data = recipes.to_toml(store.manifest)
    if data is None:
        raise UsageError(f'{store.path} has no recipe, because it was not generated, re-rendered or imported.')
    location = store.folder.where(recipes.FILE_NAME)
    return _Recipe(location, _parse(data, location), from_dataset=True)


def _parse(data: bytes, location: str) -> dict[str, Any]:
    require(len(data) <= _MAX_BYTES, f'{location} is over {_MAX_BYTES >> 20} MiB, so it is not a recipe.')
    try:
        text = data.decode('utf-8-sig')
    except UnicodeDecodeError:
        raise UsageError(f'The recipe {location} is not UTF-8 text, as TOML must be; save it as UTF-8.') from None
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f'The recipe {location} is not valid TOML: {error}. {_syntax_hint(text, error)}') from None


def _syntax_hint(text: str, error: BaseException) -> str:
    """Returns the line that TOML could not read, which shows its key, and the form that a line should have."""
    lines = text.rstrip().split('\n')
    number = re.search(r'at line (\d+)', str(error))  # tomllib has no attribute for it before Python 3.14.
    line = lines[min(int(number[1]), len(lines)) - 1 if number else -1].strip()
    if '\\' in line:
        return f'That line is {line[:100]!r}. {_PATH_REMEDY}'
    form = 'Give each key once, as in name = "walk", seed = 1, greedy = true or policy = ["random", "zoo:state"].'
    return f'That line is {line[:100]!r}. {form}'


def _made_with(table: Any, command: str) -> MadeWith | None:
    if table is None:
        return None
    try:
        made_with = typed_json.decode(MadeWith, table, recipes.MADE_WITH)
    except typed_json.UnknownFieldError as error:
        raise UsageError(
            f'{error}. Put a key of your own above [{recipes.MADE_WITH}]; if you added none, upgrade pixelroll.'
        ) from None
    except ValueError as error:
        raise UsageError(f'{error}. Restore [{recipes.MADE_WITH}], and put a key of your own above it.') from None
    require(
        made_with.command == command,
        f'the keys are those of {made_with.command!r}; give it to that command, not to {command}.',
    )
    return made_with


def _values(table: Mapping[str, Any], options_class: type[Options], command: str) -> dict[str, Any]:
    """Returns the plain value of each key, under the name of its option."""
    declared = {name: option for name, option in options_class.declared().items() if name != 'recipe'}
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace('-', '_').lstrip('_')
        name = 'settings' if name == 'set' else name
        if name not in declared:
            heading = 'Keys need no [heading] above them. ' if isinstance(value, dict) else ''
            raise UsageError(f'{command} has no key {key!r}. {heading}The nearest are {nearest(name, declared)}.')
        require(name not in values, f'`{name}` is given twice, in two spellings; keep one.')
        values[name] = _value(declared[name], value)
    alternatives = [name for name in options_class.ALTERNATIVES if name in values]
    require(len(alternatives) <= 1, f'give {" or ".join(alternatives[:2])}, not both.')
    return values


def _value(option: Option[Any], value: Any) -> Any:
    if isinstance(value, list) and len(value) == 1 and not option.kind.repeatable:
        value = value[0]
    plain = option.kind.from_typed(option.name, value)
    if option.kind.is_path:
        for path in plain if option.kind.repeatable else [plain]:
            require(not _WINDOWS_PATH.search(path), f'`{option.name}` is {path!r}, a Windows path. {_PATH_REMEDY}')
    return plain
