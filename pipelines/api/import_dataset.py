"""`pipelines.import_dataset`: makes a dataset of another tool's files."""

import dataclasses
import pathlib
from collections.abc import Sequence

from ...datagen.core import paths
from ...datagen.core.errors import require
from ...datagen.envs import registry
from ...datasets.exchange import detection, importing, parquet_import
from ...datasets.exchange.hints import Hints
from ...datasets.metadata.manifest import EXPORT_FILE_NAME
from . import rebuilding
from .dataset_result import DatasetResult
from .function import public
from .kinds import BOOLEAN, INTEGER, NAMES, PATHS, TEXT
from .options import Option, Options
from .shared import EnvOptions, OutputOptions, RecipeOptions

_FORMATS = ', '.join([*detection.READERS, parquet_import.FORMAT])


class _Hints(Options):
    TITLE = 'What the files leave open'

    alignment = Option(
        TEXT,
        None,
        'How the rows of an .npz or of RLDS align observations, actions and rewards: dreamer, dreamerv3 or rlds.',
    )
    autoreset = Option(
        TEXT, None, 'How the environment reset itself, where nobody called reset: none, same_step or next_step.'
    )
    episode_end = Option(TEXT, None, 'How episodes ended, where the source does not say: terminated or truncated.')
    keep_last_step = Option(
        BOOLEAN,
        None,
        "Whether the step marked as an episode's last holds a real action and reward.",
        'as the data shows',
    )
    skip_observations = Option(NAMES, None, "Observations to leave out, by the source's names.")
    splits = Option(NAMES, None, "In RLDS, the source's training split, and optionally its test split.")
    time_limit = Option(
        INTEGER, None, 'In a table of transitions that marks no timeouts, the steps of a whole episode.'
    )
    zero_final = Option(TEXT, None, 'What a final observation of all zeros is: real or missing.')


class _Environment(Options):
    TITLE = 'Where the episodes were collected'

    env_name = EnvOptions.env_name.with_default('unknown, so that no policy can be evaluated on the dataset')
    action_repeat = EnvOptions.action_repeat.with_default("the domain's")
    camera_id = EnvOptions.camera_id.with_default("the domain's")
    distractor = EnvOptions.distractor
    distribution_mode = EnvOptions.distribution_mode


class ImportOptions(RecipeOptions, OutputOptions, _Hints, _Environment):
    """The arguments of `import_dataset`."""

    paths = Option(PATHS, (), "The other tool's files or folders.", positional=True)
    source_format = Option(TEXT, None, f'The format to read, where the files have several: {_FORMATS}.', 'detected')


@public
def import_dataset(options: ImportOptions) -> DatasetResult:
    """Makes a dataset of another tool's files. It detects their format, and never changes them.

    A Parquet export of pixelroll's own is restored as the dataset that it was, with that dataset's format and n-step
    settings as the defaults.

    Returns:
        The new dataset's `path` and counts, with `notes` on what the source lacks.

    Raises:
        UsageError: the files are ambiguous. The message names the argument that settles it.
    """
    roots = [paths.local_copy(path) for path in options.paths]
    if options.source_format == parquet_import.FORMAT or any(map(parquet_import.is_export, roots)):
        return _restore(roots, options)
    env_options = options.pick(_Environment.declared())
    env_name = env_options.pop('env_name', None)
    require(env_name or not env_options, f'`{min(env_options, default="")}` describes an environment; add `env_name`.')
    env = registry.resolve_config(env_name, **env_options) if env_name else None
    hints = options.pick(_Hints.declared())
    hints |= {name: tuple(value) for name, value in hints.items() if isinstance(value, list)}
    store = importing.import_files(
        options.paths, options.source_format, Hints(**hints), env, options.output(), 'action_repeat' in env_options,
        check=rebuilding.checker(options),
    )  # fmt: skip
    return DatasetResult.of(store)


def _restore(roots: Sequence[pathlib.Path], options: ImportOptions) -> DatasetResult:
    """Imports a Parquet export, which records all that the hints and the environment's options would say."""
    require(len(roots) == 1, 'Import one Parquet export at a time; `pixelroll merge` then combines the datasets.')
    (folder,) = roots
    require(
        parquet_import.is_export(folder),
        f"{folder} has no {EXPORT_FILE_NAME}; give the folder that pixelroll's `export` wrote.",
    )
    require(
        options.source_format in (None, parquet_import.FORMAT),
        f'{folder} is in the format parquet; leave `source_format` out.',
    )
    unused = options.pick([*RecipeOptions.declared(), *_Hints.declared(), *_Environment.declared()])
    require(not unused, f'A Parquet export records its own settings; leave `{min(unused, default="")}` out.')
    export = parquet_import.open_export(folder)
    store = parquet_import.restore(export, options.output(source=export.manifest))
    return dataclasses.replace(DatasetResult.of(store), source_format=parquet_import.FORMAT)
